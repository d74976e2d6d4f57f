"""The roofline plot. Importing matplotlib is slow, so import this only when there is something to draw."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from airflow_rocprof.core.ranking.peaks import Peaks
from airflow_rocprof.core.ranking.rank import RankedShape
from airflow_rocprof.core.report.svg import COLOURS, inline_svg, page_style
from airflow_rocprof.core.util.printable import printable_line

_TYPE_COLOURS = [COLOURS[name] for name in ("accent", "warn", "good", "bad", "muted")]
_SMALLEST_AREA, _LARGEST_AREA = 12, 260
_NUMBER_PIXELS = 10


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
            label = f"{code}: {rate:,.4g} TFLOP/s"
            axes.plot([left, rate / slope, right], [left * slope, rate, rate], color=colour, label=label)
            members = {place: each for place, each in enumerate(shapes) if each.demand.math_type == code}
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
            figure, printable_line(f"The roofline of {peaks.name}"), list(map(_tooltip, shapes))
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


def _tooltip(entry: RankedShape) -> str:
    return printable_line(f"{entry.timing.shape}: {entry.tflops:,.1f} TFLOP/s, {entry.share:.1%} of the time")
