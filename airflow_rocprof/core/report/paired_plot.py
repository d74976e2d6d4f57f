"""The intervals of an A/B. Importing matplotlib is slow, so import this module only to draw."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.report import text
from airflow_rocprof.core.report.names import short_subjects
from airflow_rocprof.core.report.svg import COLOURS, VERDICT_COLOURS, inline_svg, page_style
from airflow_rocprof.core.util.printable import printable_line

_NAME_WIDTH = 28
_LABEL_LENGTH = 96


def interval_plot(entries: Sequence[ShapeVerdict], min_change: float) -> Markup:
    """A line for each shape's interval, and a dot for its change."""
    rows = range(len(entries))
    colours = [VERDICT_COLOURS[entry.verdict] for entry in entries]
    names = short_subjects((entry.shape for entry in entries), _NAME_WIDTH)
    changes = [entry.change or 0 for entry in entries]
    lows, highs = [entry.low or 0 for entry in entries], [entry.high or 0 for entry in entries]
    with page_style():
        figure = Figure(figsize=(11.5, 0.45 + 0.23 * len(entries)), layout="constrained")
        axes = figure.add_subplot()
        axes.axvspan(-min_change, min_change, color=COLOURS["track"], linewidth=0)
        axes.axvline(0, color=COLOURS["muted"], linewidth=0.6)
        axes.hlines(rows, lows, highs, colors=colours, linewidth=2)
        axes.scatter(changes, rows, s=24, c=colours, zorder=3, urls=[str(row) for row in rows])
        for row, entry in zip(rows, entries, strict=True):
            figures = f"{text.change(changes[row])}, {text.count_of(entry.rounds, 'round')}"
            axes.text(
                1.01, row, figures, transform=axes.get_yaxis_transform(), va="center", color=colours[row]
            )
        # One wide interval must not squeeze all the others.
        farthest = 3 * max(*map(abs, changes), min_change, 0.05)
        left, right = max(min(*lows, -min_change), -farthest), min(max(*highs, min_change), farthest)
        margin = 0.04 * (right - left)
        axes.set(xlim=(left - margin, right + margin), ylim=(len(entries) - 0.4, -0.6))
        axes.set_yticks(rows, [printable_line(names[entry.shape])[:_LABEL_LENGTH] for entry in entries])
        axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:+g}%" if share else "0"))
        axes.tick_params(axis="y", length=0)
        axes.spines[:].set_visible(False)
        return inline_svg(figure, "B's time against A's, one by one", [str(entry) for entry in entries])
