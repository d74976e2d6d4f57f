"""``airflow-rocprof rank``."""

import argparse
from collections.abc import Sequence

from airflow_rocprof.cli._options import add_options, add_settings, given_options
from airflow_rocprof.cli._rows import Figure, add_format, print_note, print_rows
from airflow_rocprof.cli._store import store_for
from airflow_rocprof.cli._values import positive_int
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.ranking.peaks import RankOptions
from airflow_rocprof.core.ranking.rank import RankedShape, rank
from airflow_rocprof.core.ranking.runs import rank_run
from airflow_rocprof.core.util.options import make_options

_COSTLIEST_SHOWN = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a package or a CSV of measurements")
    parser.add_argument("--top", type=positive_int, metavar="N", help="list only the first N shapes")
    add_format(parser)
    add_options(parser, RankOptions, "the roofline")
    add_settings(parser, "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    options = make_options(RankOptions, given_options(arguments, RankOptions), "rank")
    with store_for(arguments, arguments.input) as store:
        ranking = rank_run(store, arguments.input, options)
    shapes = ranking.shapes[: arguments.top]
    if arguments.format == "table":
        _print_table(shapes)
    else:
        records = [entry.record() for entry in shapes]
        print_rows(list(records[0]), (list(record.values()) for record in records), arguments.format)
    for note in (ranking.headline(), *ranking.notes):
        print_note(note)
    return 0


def print_costliest(timings: Sequence[Measurement]) -> None:
    """The shapes whose calls take the most time together, for the end of a run."""
    if timings:
        models = ", ".join(sorted({timing.device_model for timing in timings}))
        subjects = "kernels" if timings[0].shape.launch else "shapes"
        print(f"The costliest of {len(timings)} {subjects}, by calls and time, measured on {models}:")
        _print_table(rank(timings).costliest()[:_COSTLIEST_SHOWN])


def _print_table(shapes: Sequence[RankedShape]) -> None:
    # A CPU's rate would round to nothing in TFLOP/s.
    unit, scale = ("TFLOP/s", 1) if any(entry.tflops >= 1 for entry in shapes) else ("GFLOP/s", 1e3)
    columns: dict[str, list[object]] = {
        "to win (\N{MICRO SIGN}s)": [_microseconds(entry.to_win_ns) for entry in shapes],
        "share": [Figure(f"{entry.share:.1%}") for entry in shapes],
        "calls": [Figure(f"{entry.calls:,}") for entry in shapes],
        "time (\N{MICRO SIGN}s)": [_microseconds(entry.timing.ns) for entry in shapes],
        unit: [Figure(f"{entry.tflops * scale:,.1f}") for entry in shapes],
        "GB/s": [Figure(f"{entry.gbps:,.1f}") for entry in shapes],
        "bound": [entry.roof and entry.roof.bound for entry in shapes],
    }
    if len({entry.timing.device_model for entry in shapes}) > 1:
        columns["device"] = [entry.timing.device_model for entry in shapes]
    of_kernels = any(entry.timing.shape.launch for entry in shapes)
    if of_kernels:
        del columns[unit], columns["GB/s"]
    columns["kernel" if of_kernels else "shape"] = [entry.timing.shape for entry in shapes]
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    print_rows(list(filled), zip(*filled.values(), strict=True), "table")


def _microseconds(ns: float | None) -> Figure | None:
    return None if ns is None else Figure(f"{ns / 1e3:,.1f}")
