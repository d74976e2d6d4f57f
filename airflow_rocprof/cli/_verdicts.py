"""How the commands print verdicts and rankings."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence

from airflow_rocprof.cli._rows import print_rows
from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.model.measurements import Timing
from airflow_rocprof.core.model.subjects import with_label
from airflow_rocprof.core.ranking.rank import Ranked, RankedShape, rank
from airflow_rocprof.core.report.exports import as_json, as_junit, as_markdown, as_table
from airflow_rocprof.core.report.text import short_subjects
from airflow_rocprof.core.util.terminal import NAME_WIDTH, Figure, printable_line

EXIT_STATUSES = "Exits with 0 if it passed, 1 if it failed, and 3 if it is undecided."
_BEGINNINGS_SHOWN = 5
_COSTLIEST_SHOWN = 5
_FORMATS = {"table": as_table, "json": as_json, "markdown": as_markdown, "junit": as_junit}


def add_verdict_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=tuple(_FORMATS),
        default="table",
        help="a table of the shapes that moved (default), a JSON list of all shapes, a comment for a pull "
        "request, or test results for a CI server",
    )


def print_comparison(comparison: AnyComparison, form: str) -> None:
    """Standard output gets the chosen format alone. What it leaves unsaid goes to standard error."""
    print(_FORMATS[form](comparison), flush=True)
    unsaid = [comparison.message()]
    if form == "table":
        beginnings = Counter(entry.since() for entry in comparison.ranked("regressed") if entry.since())
        unsaid = [
            printable_line(f"{count} regressed: {since}.")
            for since, count in beginnings.most_common(_BEGINNINGS_SHOWN)
        ]
        unsaid += [*comparison.other_notes(), comparison.advice()]
    for line in filter(None, unsaid):
        print(line, file=sys.stderr)


def failure_of(comparison: AnyComparison) -> str:
    """Why a comparison did not pass, in a few words."""
    if undecided := comparison.undecided_text():
        return undecided
    failing, missing = sum(entry.fails for entry in comparison.verdicts), comparison.counts()["missing"]
    counts = {"regressed": failing, "missing": missing}
    if parts := [f"{count} {verdict}" for verdict, count in counts.items() if count]:
        return f"{', '.join(parts)}."
    title = comparison.title()
    return f"{title[0].lower()}{title[1:]}."


def print_costliest(timings: Sequence[Timing]) -> None:
    """The subjects whose calls take the most time together, for the end of a run."""
    if timings:
        ranking, models = rank(timings), ", ".join(sorted({timing.device_model for timing in timings}))
        subjects = "kernels" if ranking.kernels else "shapes"
        print(f"The costliest of {len(timings)} {subjects}, by calls and time, measured on {models}:")
        print_ranking(ranking.costliest()[:_COSTLIEST_SHOWN])


def print_ranking(entries: Sequence[Ranked]) -> None:
    shapes = [entry for entry in entries if isinstance(entry, RankedShape)]
    # A CPU's rate would round to nothing in TFLOP/s.
    unit, scale = ("TFLOP/s", 1) if any(entry.tflops >= 1 for entry in shapes) else ("GFLOP/s", 1e3)
    columns: dict[str, list[object]] = {
        "to win (\N{MICRO SIGN}s)": [_microseconds(entry.to_win_ns) for entry in shapes],
        "share": [Figure(f"{entry.share:.1%}") for entry in entries],
        "calls": [Figure(f"{entry.calls:,}") for entry in entries],
        "time (\N{MICRO SIGN}s)": [_microseconds(entry.timing.ns) for entry in entries],
        unit: [Figure(f"{entry.tflops * scale:,.1f}") for entry in shapes],
        "GB/s": [Figure(f"{entry.gbps:,.1f}") for entry in shapes],
        "of roofline": [
            Figure(f"{entry.of_roofline:.0%}") if entry.of_roofline else None for entry in shapes
        ],
        "bound": [entry.roof and entry.roof.bound for entry in shapes],
    }
    if len({entry.timing.device_model for entry in entries}) > 1:
        columns["device"] = [entry.timing.device_model for entry in entries]
    short = short_subjects((entry.timing.subject for entry in entries), NAME_WIDTH)
    columns["shape"] = [with_label(short[each.timing.shape], each.timing.label) for each in shapes]
    columns["kernel"] = [] if shapes else [short[entry.timing.subject] for entry in entries]
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    print_rows(list(filled), zip(*filled.values(), strict=True), "table")


def _microseconds(ns: float | None) -> Figure | None:
    return None if ns is None else Figure(f"{ns / 1e3:,.1f}")
