"""The plots. Importing matplotlib is slow, so import this module only when there is something to draw."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.report import text
from airflow_rocprof.core.report.svg import COLOURS, VERDICT_COLOURS, inline_svg, page_style
from airflow_rocprof.core.report.timeline import Bar, Timeline
from airflow_rocprof.core.util.printable import printable

_BAR_COLOURS = {"complete": COLOURS["accent"], "failed": COLOURS["bad"], "recheck": COLOURS["warn"]}
_AXIS_UNITS = (("h", 3600.0), ("min", 60.0), ("s", 1.0))
_LABEL_LENGTH = 64


def history_plots(entries: Sequence[ShapeVerdict]) -> list[Markup | None]:
    """For each shape, its recent times and this run's. None for a shape without a history."""
    with page_style():
        # One figure serves all, since making axes costs more than drawing in them.
        figure = Figure(figsize=(2.5, 0.6))
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        return [_history_plot(figure, axes, entry) for entry in entries]


def _history_plot(figure: Figure, axes: Axes, entry: ShapeVerdict) -> Markup | None:
    if not (entry.history and entry.ns and entry.baseline_ns):
        return None
    times, now = [*entry.history, entry.ns], len(entry.history)
    usual = [entry.baseline_ns * (1 + side * 2 * (entry.noise or 0)) for side in (-1, 1)]
    colour = VERDICT_COLOURS[entry.verdict]
    drawn = [
        axes.axhspan(usual[0], usual[1], color=COLOURS["track"], linewidth=0),
        axes.axhline(entry.baseline_ns, color=COLOURS["muted"], linewidth=0.5, linestyle=(0, (4, 4))),
        *axes.plot(times[:-1], color=COLOURS["muted"], linewidth=1, marker="o", markersize=1.6),
        *axes.plot(
            [now - 1, now], times[-2:], color=colour, linewidth=1.2, marker="o", markersize=4, markevery=[1]
        ),
    ]
    low, high = min(*times, *usual), max(*times, *usual)
    margin = 0.12 * (high - low or high)
    axes.set(xlim=(-0.03 * now, 1.03 * now), ylim=(low - margin, high + margin))
    label = f"{entry.shape}: {text.count_of(now, 'earlier run')}, then {text.nanoseconds(entry.ns)}"
    plot = inline_svg(figure, printable(label))
    for artist in drawn:
        artist.remove()
    return plot


def timeline_plot(timeline: Timeline) -> Markup:
    """A lane per device: a thick bar for each shard's time, and a thin one for its estimate."""
    lanes, span = timeline.lanes, timeline.span or 1.0
    unit, size = next((unit, size) for unit, size in _AXIS_UNITS if span >= 4 * size or size == 1)
    tooltips: list[str] = []
    labels = [printable(lane.label)[:_LABEL_LENGTH] for lane in lanes] + (
        ["Unknown device"] if timeline.lost else []
    )
    with page_style():
        figure = Figure(figsize=(11.5, 0.35 + 0.38 * len(labels)), layout="constrained")
        axes = figure.add_subplot()
        for row, lane in enumerate(lanes):
            axes.broken_barh([(0, span / size)], (row - 0.36, 0.52), color=COLOURS["track"], linewidth=0)
            axes.broken_barh(
                [(bar.start / size, _visible(bar.actual, span) / size) for bar in lane.bars],
                (row - 0.36, 0.52),
                facecolors=[_BAR_COLOURS[bar.kind] for bar in lane.bars],
                linewidth=0,
                urls=[str(len(tooltips) + position) for position in range(len(lane.bars))],
            )
            tooltips += map(_tooltip, lane.bars)
            planned = [
                (bar.start / size, _visible(bar.planned, span) / size) for bar in lane.bars if bar.planned
            ]
            axes.broken_barh(planned, (row + 0.22, 0.1), color=COLOURS["muted"], linewidth=0, alpha=0.75)
            idle = f"{timeline.idle(lane):.0%} idle"
            axes.text(
                1.01,
                row - 0.1,
                idle,
                transform=axes.get_yaxis_transform(),
                va="center",
                color=COLOURS["muted"],
            )
        if timeline.lost:
            names = printable(text.some([record.name for record in timeline.lost]))
            axes.text(
                0, len(lanes) - 0.1, f"No result: {names}", va="center", color=COLOURS["bad"], clip_on=True
            )
        axes.set_yticks([row - 0.1 for row in range(len(labels))], labels)
        axes.set(xlim=(0, span / size), ylim=(len(labels) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(f"{{x:g}} {unit}")
        axes.tick_params(axis="y", length=0)
        axes.spines[:].set_visible(False)
        return inline_svg(figure, "The shards of each device over time", tooltips)


def _visible(seconds: float, span: float) -> float:
    """A bar's length, less a hairline that parts it from the next, and never too short to see."""
    hairline = span / 800
    return max(seconds - hairline, hairline)


def _tooltip(bar: Bar) -> str:
    planned = f", planned {text.seconds(bar.planned)}" if bar.planned is not None else ""
    return printable(f"{bar.result.name}: {text.seconds(bar.actual)}{planned}")
