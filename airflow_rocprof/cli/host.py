"""``devices`` and ``doctor``: the commands that look at this host."""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from airflow_rocprof.cli._arguments import (
    ONE_DEVICE_OPTIONS,
    add_profile_options,
    add_settings,
    given_options,
    read_settings,
)
from airflow_rocprof.cli._progress import watching
from airflow_rocprof.cli._rows import print_rows
from airflow_rocprof.core.devices.discover import find_devices
from airflow_rocprof.core.devices.load import DeviceStatus, read_status
from airflow_rocprof.core.doctor import examine, smoke_test
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.util.errors import Problem

_HEADER = ("GPU", "MODEL", "PCI ADDRESS", "UUID", "MEMORY GiB", "LOAD", "STATE")

_SMOKE_LIMITS: dict[str, Any] = {"timeout": 600.0, "lease_timeout": 60.0}
_NO_WORKLOAD = Problem(
    "No workload can run a shape on this host, so there is nothing to try.",
    "Install hipblaslt-bench or rocblas-bench, or set [rocprof] torch_python or tensile_path.",
)


def configure_devices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    add_settings(parser, "sysroot", "lease_dir", "rocm_path")


def do_devices(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    gpus, problems = find_devices(DeviceSelection("gpu"), settings)
    statuses = read_status(gpus, settings)
    if arguments.json:
        print(json.dumps([_entry(status) for status in statuses], indent=1))
    elif statuses:
        print_rows(_HEADER, map(_row, statuses), "table")
    for problem in problems:
        print(problem, file=sys.stderr)
    return 0


def _entry(status: DeviceStatus) -> dict[str, Any]:
    gpu = status.device
    return {
        "index": gpu.index,
        "id": gpu.id,
        "model": gpu.model,
        "gfx_target": gpu.gfx_target,
        "pci_address": gpu.key,
        "uuid": gpu.uuid or None,
        **asdict(status.load),
        "lease_holder": status.holder or None,
        "foreign_work": bool(status.foreign_work),
        "passed_over": status.suspect,
    }


def _row(status: DeviceStatus) -> tuple[str, ...]:
    gpu, load = status.device, status.load
    memory = "/".join(map(_gib, (load.memory_used_bytes, load.memory_total_bytes)))
    busy = "?" if load.busy_percent is None else f"{load.busy_percent}%"
    state = status.obstacle() or ("passed over after failures" if status.suspect else "free")
    return str(gpu.index), gpu.model, gpu.key, gpu.uuid or "none", memory, busy, state


def _gib(size: int | None) -> str:
    return "?" if size is None else f"{size / 2**30:.1f}"


def configure_doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "benchmark", nargs="?", type=Path, metavar="BENCHMARK", help="check what this benchmark needs"
    )
    parser.add_argument(
        "--smoke", action="store_true", help="also take one tiny shape through profiler, merge and package"
    )
    parser.add_argument(
        "--device", "--devices", default="auto", metavar="ID", help="GPU numbers, auto (default) or cpu"
    )
    add_profile_options(parser, without=ONE_DEVICE_OPTIONS)


def do_doctor(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    options = _SMOKE_LIMITS | given_options(arguments, ProfileRequest)
    request = ProfileRequest(shard=arguments.benchmark, devices=arguments.device, **options)
    checkup = examine(request, settings)
    print(*checkup.notes, sep="\n", flush=True)
    problems = checkup.problems + ([_NO_WORKLOAD] if arguments.smoke and not checkup.workloads else [])
    for number, problem in enumerate(problems, 1):
        print(
            f"\nProblem {number} of {len(problems)}: {problem.cause}\n  Fix: {problem.advice}",
            file=sys.stderr,
        )
    if arguments.smoke and checkup.can_profile and checkup.workloads:
        with watching(verbose=arguments.verbose) as observer:
            outcome = smoke_test(replace(request, workload=checkup.workloads[0]), settings, observer)
        print(f"Smoke test: {outcome}")
    if problems:
        return 1
    print("No problem was found.")
    return 0
