"""``airflow-rocprof compare``."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from airflow_rocprof.cli._options import add_options, given_options
from airflow_rocprof.core.compare.criteria import Criteria
from airflow_rocprof.core.history.runs import fetch_history, fetch_run
from airflow_rocprof.core.model.verdicts import Comparison, ShapeVerdict, Verdict
from airflow_rocprof.core.util.store import LOCAL

_LISTED: tuple[Verdict, ...] = ("regressed", "missing", "improved", "noisy")
_NOT_COLUMNS = ("shape", "history", "recheck", "first_ns", "second_ns")
_ROW = "{:<10} {:>8} {:>7} {:>7} {:>13} {:>13}  {}"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("current", type=Path, metavar="CURRENT", help="a package or a CSV of measurements")
    parser.add_argument(
        "--baseline",
        action="extend",
        nargs="+",
        required=True,
        metavar="PAST",
        help="packages, CSVs (oldest first), or folders of them",
    )
    parser.add_argument(
        "--format",
        choices=("table", "json"),
        default="table",
        help="a table of the shapes that moved (default), or a JSON list of all shapes",
    )
    add_options(parser, Criteria, "what counts as a change")
    parser.epilog = "Exits with 1 if a shape regressed or is missing."


def main(arguments: argparse.Namespace) -> int:
    from airflow_rocprof.core.compare.judge import compare  # --help need not wait for NumPy.

    criteria = Criteria(**given_options(arguments, Criteria))
    current = fetch_run(LOCAL, arguments.current)
    history = fetch_history(
        LOCAL, arguments.baseline, current, own=arguments.current, window=criteria.window, may_be_absent=False
    )
    comparison = compare(current, history, criteria)
    if arguments.format == "json":
        rows = (json.dumps(_columns(entry)) for entry in comparison.verdicts)
        print("[", ",\n".join(rows), "]", sep="\n", flush=True)
        print(comparison.message(), file=sys.stderr)
    else:
        _print_table(comparison)
    return 0 if comparison.passed else 1


def _columns(entry: ShapeVerdict) -> dict[str, Any]:
    others = {name: value for name, value in asdict(entry).items() if name not in _NOT_COLUMNS}
    return asdict(entry.shape) | others


def _print_table(comparison: Comparison) -> None:
    if entries := [entry for verdict in _LISTED for entry in comparison.ranked(verdict)]:
        print(_ROW.format("verdict", "change", "noise", "nights", "baseline ns", "ns", "shape"))
    for entry in entries:
        cells = (
            entry.verdict,
            _cell(entry.change, "+.1%"),
            _cell(entry.noise, ".1%"),
            f"{entry.nights}{' weak' if entry.weak else ''}",
            _cell(entry.baseline_ns, ",.0f"),
            _cell(entry.ns, ",.0f"),
            "; ".join((str(entry.shape), *entry.causes)),
        )
        print(_ROW.format(*cells))
    print(comparison.headline(), flush=True)
    for note in comparison.notes:
        print(note, file=sys.stderr)
    if not comparison.passed:
        failure = "airflow-rocprof compare: {regressed} regressed, {missing} missing."
        print(failure.format_map(comparison.counts()), file=sys.stderr)


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
