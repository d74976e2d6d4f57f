"""``compare``, ``accept``, ``history`` and ``rank``: the commands on stored timings."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from airflow_rocprof.cli._arguments import (
    add_options,
    add_settings,
    add_subjects,
    given_options,
    read_options,
    read_settings,
    store_for,
)
from airflow_rocprof.cli._rows import add_format, print_note, print_rows
from airflow_rocprof.cli._verdicts import (
    EXIT_STATUSES,
    add_verdict_format,
    failure_of,
    print_comparison,
    print_ranking,
)
from airflow_rocprof.core.ab.stages import judge_ab, judge_two
from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.stages import judge_night
from airflow_rocprof.core.ranking.rank import rank_run
from airflow_rocprof.core.ranking.roofline import RankOptions
from airflow_rocprof.core.report.history.export import COLUMNS, export_history, history_rows
from airflow_rocprof.core.report.history.trends import Selection, Trends
from airflow_rocprof.core.report.text import short_subjects
from airflow_rocprof.core.runs.accepting import accept
from airflow_rocprof.core.util.errors import InputError, UndecidedError
from airflow_rocprof.core.util.options import make_options, positive_int
from airflow_rocprof.core.util.store import LOCAL
from airflow_rocprof.core.util.terminal import NAME_WIDTH, Figure

# The subject comes last, since a kernel's name may run to thousands of characters.
_TABLE_COLUMNS = ("night", "time (\N{MICRO SIGN}s)", "change", "verdict", "build", "measured on", "subject")


def configure_compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "current", type=Path, metavar="CURRENT", help="a package, a CSV of measurements or a rocpd database"
    )
    parser.add_argument(
        "--baseline",
        action="extend",
        nargs="+",
        metavar="PAST",
        help="packages, CSVs (oldest first), or folders of them",
    )
    parser.add_argument(
        "--paired",
        action="store_true",
        help="judge CURRENT as build B against the baseline as build A, by their column `round`. "
        "With no baseline, CURRENT holds both builds, and the first is A",
    )
    add_subjects(parser)
    add_verdict_format(parser)
    add_options(parser, Criteria, "what counts as a change")
    parser.epilog = EXIT_STATUSES


def do_compare(arguments: argparse.Namespace) -> int:
    if not (arguments.baseline or arguments.paired):
        arguments.usage_error("give a --baseline, or --paired for an A/B")
    criteria = read_options(arguments, Criteria)
    current, baseline, of = arguments.current, arguments.baseline or [], arguments.of
    if arguments.paired and len(baseline) > 1:
        raise InputError(
            f"A paired comparison takes one baseline, with all rounds of A, not {len(baseline)}."
        )
    comparison: AnyComparison
    if not arguments.paired:
        comparison = judge_night(current, baseline, criteria, of=of, may_be_first=False)
    elif baseline:
        comparison = judge_two(baseline[0], current, criteria, of=of)
    else:
        comparison = judge_ab(current, criteria, of=of)
    print_comparison(comparison, arguments.format)
    if not comparison.passed and arguments.format == "table":
        print(f"airflow-rocprof compare: {failure_of(comparison)}", file=sys.stderr)
    return {"passed": 0, "failed": 1, "undecided": UndecidedError.exit_status}[comparison.outcome]


def configure_accept(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="a package, or a CSV of measurements")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="TEXT",
        help="accept only this shape or kernel, as compare prints it, or those with these words, such as "
        "'m=4096 k=64'",
    )
    add_subjects(parser, "accept")
    parser.add_argument("--reason", default="", metavar="TEXT", help="why, to be kept in the marker")
    parser.epilog = "Writes NAME.rpdb.accepted beside the package. Remove that file to take it back."


def do_accept(arguments: argparse.Namespace) -> int:
    user = os.environ.get("USER", "")
    marker = accept(
        LOCAL, arguments.package, by=user, reason=arguments.reason, shapes=arguments.shape, of=arguments.of
    )
    print(marker)
    return 0


def configure_history(parser: argparse.ArgumentParser) -> None:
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


def do_history(arguments: argparse.Namespace) -> int:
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
    for note in (*trends.nights[-1].unlisted, *trends.notes):
        print_note(note)
    return 0


def _table_rows(trends: Trends) -> Iterator[tuple[Any, ...]]:
    short = short_subjects((series.subject for series in trends.subjects), NAME_WIDTH)
    subjects = [(str(series.setup), short[series.subject]) for series in trends.subjects]
    for night in trends.nights:
        label = night.label
        when = f"{label.time:%Y-%m-%d %H:%M}" if label.time else label.name
        build = " ".join([label.build, *(f"{name}={value}" for name, value in label.labels.items())]).strip()
        for point in night.points:
            time = None if point.ns is None else Figure(f"{point.ns / 1e3:,.2f}")
            change = None if point.change is None else Figure(f"{point.change:+z.1%}")
            yield when, time, change, point.verdict, build, *subjects[point.subject]


def configure_rank(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a package or a CSV of measurements")
    parser.add_argument("--top", type=positive_int, metavar="N", help="list only the first N shapes")
    add_format(parser)
    add_options(parser, RankOptions, "the roofline")
    add_settings(parser, "scratch_dir")


def do_rank(arguments: argparse.Namespace) -> int:
    options = make_options(RankOptions, given_options(arguments, RankOptions), "rank")
    with store_for(arguments, arguments.input) as store:
        ranking = rank_run(store, arguments.input, options)
    shapes = ranking.entries[: arguments.top]
    if arguments.format == "table":
        print_ranking(shapes)
    else:
        records = [entry.record() for entry in shapes]
        print_rows(list(records[0]), (list(record.values()) for record in records), arguments.format)
    for note in (ranking.headline(), *ranking.notes):
        print_note(note)
    return 0
