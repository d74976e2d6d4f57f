import argparse
import logging
from typing import Any, get_args

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.cli._rows import add_format, add_inputs, print_rows
from airflow_rocprof.core.rocpd.subjects import SUBJECTS
from airflow_rocprof.core.rocpd.summary import Grouping, Summary, summarize

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--of",
        choices=SUBJECTS,
        default="kernels",
        help="kernels (the default), memory copies, API calls or hardware counters",
    )
    parser.add_argument("--by", choices=get_args(Grouping), help="give each device or shard rows of its own")
    add_format(parser)
    add_settings(parser, "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    summary = summarize(arguments.inputs, of=arguments.of, by=arguments.by, settings=read_settings(arguments))
    if not summary.rows:
        log.info("The profiles have no records of this kind (%s).", arguments.of)
    print_rows(*(_for_reading(summary) if arguments.format == "table" else summary), arguments.format)
    return 0


def _for_reading(summary: Summary) -> Summary:
    """Rounded, and with the name last, since a kernel's can fill several lines."""
    name = summary.columns.index("Name")

    def arrange(row: list[Any]) -> list[Any]:
        cells = [round(cell, 2) if isinstance(cell, float) and abs(cell) >= 0.01 else cell for cell in row]
        return [*cells[:name], *cells[name + 1 :], cells[name]]

    return Summary(arrange(summary.columns), [arrange(row) for row in summary.rows])
