"""``airflow-rocprof ab``: the A/B's DAG, once, on a private Airflow."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from airflow_rocprof.cli._comparison import add_format, add_subjects, failure_of, print_comparison
from airflow_rocprof.cli._options import add_options, given_options
from airflow_rocprof.cli._private_run import add_run_arguments, checked_dag_arguments, run_dag
from airflow_rocprof.core.ab.options import AbOptions
from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.model.build_file import read_build
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import RocprofError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [BENCHMARK ...] --a BUILD.yaml --b BUILD.yaml --out DIR [options] [-- COMMAND ...]"
    )
    for flag, role in (("--a", "the build to compare with"), ("--b", "the build under test")):
        parser.add_argument(flag, type=Path, required=True, metavar="BUILD.yaml", help=role)
    add_subjects(parser)
    add_format(parser)
    add_options(parser, AbOptions, "how long it tries")
    add_options(parser, Criteria, "what counts as a change", without=("window",))
    add_run_arguments(parser, without=("build",))
    parser.epilog = f"{parser.epilog} Exits with 1 if B is slower on a shape, or a shape is missing."


def main(arguments: argparse.Namespace) -> int:
    a, b = read_build(arguments.a), read_build(arguments.b)
    own_arguments = {
        "a": build_as_data(a),
        "b": build_as_data(b),
        "regression_args": asdict(Criteria(**given_options(arguments, Criteria))) | {"of": arguments.of},
        **asdict(AbOptions(**given_options(arguments, AbOptions))),
    }
    run = run_dag(arguments, "ab_dag", checked_dag_arguments(arguments, [a, b]) | own_arguments)
    comparison = read_document(Comparison, Path(run.verdict["uri"])) if run.verdict else None
    if comparison:
        print_comparison(comparison, arguments.format)
    if run.package:
        print(run.package["uri"], file=sys.stdout if arguments.format == "table" else sys.stderr, flush=True)
    if run.verdict and comparison and not comparison.passed:
        # The run's error repeats the verdicts, which have just been printed.
        rest = run.error.replace(run.verdict["message"], "").strip()
        raise RocprofError(f"{failure_of(comparison)}\n{rest}".strip())
    if run.error:
        raise RocprofError(run.error)
    return 0
