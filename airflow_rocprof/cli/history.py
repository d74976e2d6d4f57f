"""``airflow-rocprof history``."""

import argparse
from collections.abc import Iterator
from typing import Any

from airflow_rocprof.cli._options import add_options, add_settings, given_options, read_settings
from airflow_rocprof.cli._rows import Figure, add_format, print_note, print_rows
from airflow_rocprof.cli._store import store_for
from airflow_rocprof.core.report.history.export import export_history
from airflow_rocprof.core.report.history.rows import COLUMNS, history_rows
from airflow_rocprof.core.report.history.selection import Selection
from airflow_rocprof.core.report.history.trends import Trends
from airflow_rocprof.core.util.options import make_options

# The subject comes last, since a kernel's name may run to thousands of characters.
_TABLE_COLUMNS = ("night", "time (\N{MICRO SIGN}s)", "change", "verdict", "build", "measured on", "subject")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a benchmark's packages or CSVs: a path or a URI")
    add_format(parser)
    parser.add_argument(
        "--out",
        action="append",
        default=[],
        metavar="FILE.db|FILE.html",
        help="write an SQLite file or a page, and print no rows. May be repeated",
    )
    add_options(parser, Selection, "filters")
    add_settings(parser, "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    selection = make_options(Selection, given_options(arguments, Selection), "history")
    with store_for(arguments, arguments.folder, *arguments.out) as store:
        trends, written = export_history(
            store, arguments.folder, arguments.out, selection, read_settings(arguments)
        )
    if written:
        print(*written, sep="\n")
    elif arguments.format == "table":
        print_rows(_TABLE_COLUMNS, _table_rows(trends), "table")
    else:
        print_rows(COLUMNS, history_rows(trends), arguments.format)
    for note in trends.notes:
        print_note(note)
    return 0


def _table_rows(trends: Trends) -> Iterator[tuple[Any, ...]]:
    subjects = [(str(series.setup), str(series.shape)) for series in trends.subjects]
    for night in trends.nights:
        label = night.label
        when = f"{label.time:%Y-%m-%d %H:%M}" if label.time else label.name
        build = " ".join([label.build, *(f"{name}={value}" for name, value in label.labels.items())]).strip()
        for point in night.points:
            time = None if point.ns is None else Figure(f"{point.ns / 1e3:,.2f}")
            change = None if point.change is None else Figure(f"{point.change:+z.1%}")
            yield when, time, change, point.verdict, build, *subjects[point.subject]
