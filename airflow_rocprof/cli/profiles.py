"""``merge``, ``summary``, ``timeline`` and ``query``: the commands on rocpd databases."""

import argparse
import logging
from pathlib import Path
from typing import Any, get_args

from airflow_rocprof.cli._arguments import add_options, add_settings, read_options, read_settings
from airflow_rocprof.cli._rows import add_format, print_note, print_rows
from airflow_rocprof.core.report.text import short_names
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.rocpd.query import run_query
from airflow_rocprof.core.rocpd.summary import SUBJECTS, Grouping, Summary, summarize
from airflow_rocprof.core.rocpd.timeline import Window, export_timeline
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.terminal import NAME_WIDTH

log = logging.getLogger(__name__)


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a database, folder, glob, .rpdb package or index file"
    )


def configure_merge(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.db",
        help="the merged database; above 256 partitions FILE_00.db, FILE_01.db and so on",
    )
    parser.add_argument(
        "--no-scrub", action="store_true", help="keep every environment variable, secrets included"
    )
    add_settings(parser, "keep_env", "scratch_dir")


def do_merge(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    print(*merge(arguments.inputs, arguments.out, settings=settings, scrub=not arguments.no_scrub), sep="\n")
    return 0


def configure_summary(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    parser.add_argument(
        "--of",
        choices=[*SUBJECTS, "time"],
        default="kernels",
        help="kernels (the default), memory copies, API calls, hardware counters, "
        "or how each process spent its time on each GPU",
    )
    parser.add_argument("--by", choices=get_args(Grouping), help="give each device or shard rows of its own")
    add_format(parser)
    add_settings(parser, "scratch_dir")


def do_summary(arguments: argparse.Namespace) -> int:
    if arguments.of == "time":
        return _summary_of_time(arguments)
    summary = summarize(arguments.inputs, of=arguments.of, by=arguments.by, settings=read_settings(arguments))
    if not summary.rows:
        log.info("The profiles have no records of this kind (%s).", arguments.of)
    print_rows(*(_for_reading(summary) if arguments.format == "table" else summary), arguments.format)
    return 0


def _summary_of_time(arguments: argparse.Namespace) -> int:
    # Imported here, since NumPy would slow the start of the other commands.
    from airflow_rocprof.core.rocpd import time_use

    if arguments.by:
        raise InputError("--of time has a row for each process and GPU, so it takes no --by.")
    if not (activities := time_use.read_activities(arguments.inputs, read_settings(arguments))):
        log.info("The profiles have no kernels and no copies.")
    print_rows(*time_use.as_summary(activities), arguments.format)
    for slowest in time_use.slowest_of(activities):
        print_note(f"The slowest is {slowest}.")
    for activity, gap in time_use.longest_gaps(activities) if arguments.format == "table" else ():
        print_note(f"A gap of {gap.ns / 1e6:,.3f} ms on {activity}, before {gap.before[:60]}")
    return 0


def _for_reading(summary: Summary) -> Summary:
    """Rounded, and with the name last and shortened, since a kernel's can fill several lines."""
    name = summary.columns.index("Name")
    short = short_names((str(row[name]) for row in summary.rows), NAME_WIDTH)

    def arrange(row: list[Any]) -> list[Any]:
        cells = [round(cell, 2) if isinstance(cell, float) and abs(cell) >= 0.01 else cell for cell in row]
        return [*cells[:name], *cells[name + 1 :], short.get(str(cells[name]), cells[name])]

    return Summary(arrange(summary.columns), [arrange(row) for row in summary.rows])


def configure_timeline(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    parser.add_argument(
        "--out", required=True, metavar="FILE.json", help="Chrome's trace events; FILE.json.gz is compressed"
    )
    add_options(parser, Window, "the window of time")
    add_settings(parser, "scratch_dir")


def do_timeline(arguments: argparse.Namespace) -> int:
    window = read_options(arguments, Window)
    print(export_timeline(arguments.inputs, arguments.out, window, read_settings(arguments)))
    return 0


def configure_query(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    parser.add_argument("sql", metavar="SQL", help="one statement, such as 'SELECT * FROM top_kernels'")
    add_format(parser)
    add_settings(parser, "scratch_dir")


def do_query(arguments: argparse.Namespace) -> int:
    with run_query(arguments.inputs, arguments.sql, read_settings(arguments)) as (columns, rows):
        print_rows(columns, rows, arguments.format)
    return 0
