"""``doctor``: every problem of this host at once, each with its fix."""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.cli._profile_options import PROFILE_SETTINGS, add_profile_options, profile_arguments
from airflow_rocprof.core.doctor.checkup import examine
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.errors import Problem

_SMOKE_LIMITS: dict[str, Any] = {"timeout": 600.0, "lease_timeout": 60.0}
_NO_WORKLOAD = Problem(
    "No workload can run a shape on this host, so there is nothing to try.",
    "Install hipblaslt-bench or rocblas-bench, or set [rocprof] torch_python or tensile_path.",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "benchmark", nargs="?", type=Path, metavar="BENCHMARK", help="check what this benchmark needs"
    )
    parser.add_argument(
        "--smoke", action="store_true", help="also take one tiny shape through profiler, merge and package"
    )
    parser.add_argument(
        "--device", "--devices", default="auto", metavar="ID", help="GPU numbers, auto (default) or cpu"
    )
    add_profile_options(parser)
    add_settings(parser, *PROFILE_SETTINGS)


def main(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    options = _SMOKE_LIMITS | profile_arguments(arguments)
    request = ProfileRequest(shard=arguments.benchmark, devices=arguments.device, **options)
    checkup = examine(request, settings)
    print(*checkup.notes, sep="\n", flush=True)
    problems = checkup.problems + ([_NO_WORKLOAD] if arguments.smoke and not checkup.workloads else [])
    for number, problem in enumerate(problems, 1):
        print(
            f"\nProblem {number} of {len(problems)}: {problem.cause}\n  Fix: {problem.fix}", file=sys.stderr
        )
    if arguments.smoke and checkup.can_profile and checkup.workloads:
        # The package's report brings libraries that take a second to import.
        from airflow_rocprof.core.doctor.smoke import smoke_test

        outcome = smoke_test(dataclasses.replace(request, workload=checkup.workloads[0]), settings)
        print(f"Smoke test: {outcome}")
    if problems:
        return 1
    print("No problem was found.")
    return 0
