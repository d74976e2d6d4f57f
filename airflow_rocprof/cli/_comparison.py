"""How the commands that judge print their comparison."""

import argparse
import sys
from collections import Counter

from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.report.exports import as_json, as_table
from airflow_rocprof.core.report.exports_junit import as_junit
from airflow_rocprof.core.report.exports_markdown import as_markdown
from airflow_rocprof.core.util.printable import printable_line

_BEGINNINGS_SHOWN = 5
_FORMATS = {"table": as_table, "json": as_json, "markdown": as_markdown, "junit": as_junit}


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=tuple(_FORMATS),
        default="table",
        help="a table of the shapes that moved (default), a JSON list of all shapes, a comment for a pull "
        "request, or test results for a CI server",
    )


def add_subjects(parser: argparse.ArgumentParser, verb: str = "judge") -> None:
    parser.add_argument(
        "--of",
        choices=("shapes", "kernels"),
        help=f"what to {verb}. By default what the run was judged by, or else its shapes if it has any",
    )


def print_comparison(comparison: Comparison, form: str) -> None:
    """Standard output gets the chosen format alone. What it leaves unsaid goes to standard error."""
    print(_FORMATS[form](comparison), flush=True)
    unsaid = [comparison.message()]
    if form == "table":
        beginnings = Counter(entry.since() for entry in comparison.ranked("regressed") if entry.first_bad)
        unsaid = [
            printable_line(f"{count} regressed: {since}.")
            for since, count in beginnings.most_common(_BEGINNINGS_SHOWN)
        ]
        unsaid += [*comparison.other_notes(), comparison.how_to_accept()]
    for line in filter(None, unsaid):
        print(line, file=sys.stderr)


def failure_of(comparison: Comparison) -> str:
    """Why a comparison did not pass, in a few words."""
    counts = comparison.counts()
    if counts["regressed"] or counts["missing"]:
        return "{regressed} regressed, {missing} missing.".format_map(counts)
    return "not everything was measured." if comparison.failure else "not everything could be compared."
