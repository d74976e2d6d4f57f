"""``airflow-rocprof compare``."""

import argparse
import sys
from pathlib import Path

from airflow_rocprof.cli._comparison import add_format, add_subjects, failure_of, print_comparison
from airflow_rocprof.cli._options import add_options, given_options
from airflow_rocprof.core.ab.running import judge_ab, judge_two
from airflow_rocprof.core.history.runs import fetch_history, fetch_run, packaged_rechecks
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.shapes import Subjects
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.store import LOCAL


def configure(parser: argparse.ArgumentParser) -> None:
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
    add_format(parser)
    add_options(parser, Criteria, "what counts as a change")
    parser.epilog = "Exits with 1 if a shape or a kernel regressed or is missing."
    parser.set_defaults(usage_error=parser.error)


def main(arguments: argparse.Namespace) -> int:
    if not (arguments.baseline or arguments.paired):
        arguments.usage_error("the following arguments are required: --baseline")
    criteria = Criteria(**given_options(arguments, Criteria))
    judge = _paired if arguments.paired else _nightly
    comparison = judge(arguments.current, arguments.baseline or [], criteria, arguments.of)
    print_comparison(comparison, arguments.format)
    if not comparison.passed and arguments.format == "table":
        print(f"airflow-rocprof compare: {failure_of(comparison)}", file=sys.stderr)
    return 0 if comparison.passed else 1


def _nightly(run: Path, baseline: list[str], criteria: Criteria, of: Subjects | None) -> Comparison:
    from airflow_rocprof.core.compare.judge import compare  # --help need not wait for NumPy.

    current = fetch_run(LOCAL, run, of=of)
    history = fetch_history(LOCAL, baseline, current, criteria, own=run, may_be_absent=False)
    return compare(current, history, criteria, packaged_rechecks(LOCAL, run))


def _paired(run: Path, baseline: list[str], criteria: Criteria, of: Subjects | None) -> Comparison:
    if len(baseline) > 1:
        raise InputError(
            f"A paired comparison takes one baseline, with all rounds of A, not {len(baseline)}."
        )
    return judge_two(baseline[0], run, criteria, of=of) if baseline else judge_ab(run, criteria, of=of)
