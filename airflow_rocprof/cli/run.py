"""``airflow-rocprof run``: the nightly DAG, once, on a private Airflow."""

import argparse
from pathlib import Path

from airflow_rocprof.cli._private_run import add_run_arguments, checked_dag_arguments, run_dag
from airflow_rocprof.cli.rank import print_costliest
from airflow_rocprof.core.history.nights import read_night
from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.model.build_file import as_build, read_build
from airflow_rocprof.core.util.errors import RocprofError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [BENCHMARK ...] --out DIR [options] [-- COMMAND ...]"
    add_run_arguments(parser)
    parser.add_argument("--on-regression", choices=("fail", "warn"), default="fail", help="default: fail")
    parser.add_argument(
        "--reference",
        type=Path,
        metavar="BUILD.yaml",
        help="a good build, against which suspects are measured again to tell a slower machine",
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.reference and not arguments.benchmark:
        arguments.usage_error("--reference needs a BENCHMARK. For an application, use `ab`")
    reference = read_build(arguments.reference) if arguments.reference else None
    builds = [as_build(arguments.build), reference] if reference else []
    dag_arguments = checked_dag_arguments(arguments, builds)
    profile_args = dag_arguments["profile_args"]
    dag_arguments |= {
        "build": build_as_data(profile_args.pop("build", None)),
        "labels": profile_args.pop("labels", None),
        "reference": build_as_data(reference),
        "regression_args": {"on_regression": arguments.on_regression},
    }
    run = run_dag(arguments, "benchmark_dag", dag_arguments)
    if run.package:
        print_costliest(list(read_night(Path(run.package["uri"])).timings.values()))
        if run.verdict and not run.error:
            print(run.verdict["message"])
        print(run.package["uri"], flush=True)
    if run.error:
        raise RocprofError(run.error)
    return 0
