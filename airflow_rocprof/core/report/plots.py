"""The report's plots, as inline SVG. matplotlib is slow to import, so import this module only to draw."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from airflow_rocprof.core.model.datatypes import type_name
from airflow_rocprof.core.model.verdicts import NightVerdict
from airflow_rocprof.core.ranking.rank import RankedShape
from airflow_rocprof.core.ranking.roofline import Peaks
from airflow_rocprof.core.report import text
from airflow_rocprof.core.report.timeline import Bar, Timeline
from airflow_rocprof.core.util.terminal import count_of, printable, printable_line, some

# matplotlib knows no CSS variables, so it draws in placeholders for those of report.css.
_VARIABLES = ("text", "muted", "line", "track", "accent", "bad", "good", "warn")
COLOURS = {name: f"#0000f{position}" for position, name in enumerate(_VARIABLES)}
VERDICT_COLOURS = {
    "regressed": COLOURS["bad"],
    "improved": COLOURS["good"],
    "noisy": COLOURS["warn"],
    "unchanged": COLOURS["muted"],
}

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": COLOURS["text"],
    "xtick.color": COLOURS["muted"],
    "ytick.color": COLOURS["text"],
}

_BAR_COLOURS = {"complete": COLOURS["accent"], "failed": COLOURS["bad"], "recheck": COLOURS["warn"]}
_AXIS_UNITS = (("h", 3600.0), ("min", 60.0), ("s", 1.0))
_LABEL_LENGTH = 64

_TYPE_COLOURS = [COLOURS[name] for name in ("accent", "warn", "good", "bad", "muted")]
_SMALLEST_AREA, _LARGEST_AREA = 12, 260
_NUMBER_PIXELS = 10


@contextmanager
def page_style() -> Iterator[None]:
    """Draw in the page's style, whatever the user's matplotlibrc says."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        yield


def inline_svg(figure: Figure, label: str, tooltips: Sequence[str] = ()) -> Markup:
    """The figure as an element. An artist whose URL is a number gets that one of ``tooltips``."""
    file = io.StringIO()
    # The salt keeps the ids of the page's plots apart, and the same from one rendering to the next.
    with rc_context({"svg.hashsalt": label}):
        figure.savefig(file, format="svg", transparent=True)
    root = ElementTree.fromstring(file.getvalue())
    for element in list(root.iter()):
        _adapt(element, tooltips)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _adapt(element: ElementTree.Element, tooltips: Sequence[str]) -> None:
    """Drop what only a file of its own needs: namespaces, metadata, a style sheet and the groups' ids."""
    element.tag = _local(element.tag)
    element.attrib = {_local(name): value for name, value in element.items()}
    element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
    # Indentation would double the number of nodes that a browser builds.
    element.text, element.tail = (element.text or "").strip(), None
    if element.tag == "a":
        ElementTree.SubElement(element, "title").text = tooltips[int(element.attrib["href"])]
        element.tag, element.attrib = "g", {}
    elif element.tag == "g":
        element.attrib.pop("id", None)
    if declarations := element.get("style"):
        for name, placeholder in COLOURS.items():
            declarations = declarations.replace(placeholder, f"var(--{name})")
        element.set("style", declarations)


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def history_plots(entries: Sequence[NightVerdict]) -> list[Markup | None]:
    """For each shape, its recent times and this run's. None for a shape without a history."""
    with page_style():
        # One figure serves all, since making axes costs more than drawing in them.
        figure = Figure(figsize=(2.5, 0.6))
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        return [_history_plot(figure, axes, entry) for entry in entries]


def _history_plot(figure: Figure, axes: Axes, entry: NightVerdict) -> Markup | None:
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
    label = f"{entry.subject}: {count_of(now, 'earlier run')}, then {text.nanoseconds(entry.ns)}"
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
            names = printable(some([record.name for record in timeline.lost]))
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


def roofline_plot(shapes: Sequence[RankedShape], peaks: Peaks, numbered: Sequence[RankedShape]) -> Markup:
    """A roof for each type, and under it a dot for each shape, whose area grows with its share of the time.

    :param numbered: The shapes that the page lists. Their dots get their places in that list.
    """
    types = sorted({entry.demand.math_type for entry in shapes})
    roofs = {code: rate for code in types if (rate := peaks.tflops_of(code))}
    slope = (peaks.gbps or 0) / 1e3
    ridges = [rate / slope for rate in roofs.values()]
    spread = [*ridges, *map(_intensity, shapes)]
    left, right = min(spread) / 2, max(spread) * 3
    largest_share = max(entry.share for entry in shapes) or 1
    with page_style():
        figure = Figure(figsize=(11.5, 3.9), layout="constrained")
        axes = figure.add_subplot(xscale="log", yscale="log", xlim=(left, right))
        for (code, rate), colour in zip(roofs.items(), cycle(_TYPE_COLOURS)):
            label = f"{type_name(code)}: {rate:,.4g} TFLOP/s"
            axes.plot([left, rate / slope, right], [left * slope, rate, rate], color=colour, label=label)
            members = {place: each for place, each in enumerate(shapes) if each.demand.math_type == code}
            # The line leaves out the launch, which lowers a small shape's own roof far below it.
            own = [
                (_intensity(each), each.tflops / each.of_roofline)
                for each in members.values()
                if each.of_roofline
            ]
            axes.plot(*zip(*own, strict=True), "_", color=colour)
            axes.scatter(
                [_intensity(entry) for entry in members.values()],
                [entry.tflops for entry in members.values()],
                s=[_SMALLEST_AREA + _LARGEST_AREA * each.share / largest_share for each in members.values()],
                color=colour,
                alpha=0.4,
                linewidths=0,
                urls=list(map(str, members)),
            )
        _number_dots(axes, {number: entry for number, entry in enumerate(numbered, 1) if entry in shapes})
        _label_axes(axes, peaks)
        return inline_svg(
            figure, printable_line(f"The roofline of {peaks.name}"), list(map(_shape_tooltip, shapes))
        )


def _intensity(entry: RankedShape) -> float:
    return entry.demand.flops / entry.demand.bytes


def _number_dots(axes: Axes, entries: Mapping[int, RankedShape]) -> None:
    """A number that would cover an earlier one is left out."""
    axes.autoscale_view()
    taken: list[Sequence[float]] = []
    for number, entry in entries.items():
        position = (_intensity(entry), entry.tflops)
        pixels = axes.transData.transform(position).tolist()
        if all(math.dist(pixels, other) > _NUMBER_PIXELS for other in taken):
            taken.append(pixels)
            axes.annotate(str(number), position, ha="center", va="center_baseline", weight="bold")


def _label_axes(axes: Axes, peaks: Peaks) -> None:
    axes.set_xlabel("FLOPs per byte", color=COLOURS["muted"])
    axes.set_ylabel("TFLOP/s", color=COLOURS["muted"])
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.tick_params(length=0, labelcolor=COLOURS["muted"])
    axes.grid(color=COLOURS["line"], linewidth=0.5)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    axes.legend(title=printable_line(peaks.name), loc="lower right", frameon=False, alignment="left")


def _shape_tooltip(entry: RankedShape) -> str:
    return printable_line(f"{entry.name}: {entry.tflops:,.1f} TFLOP/s, {entry.share:.1%} of the time")
