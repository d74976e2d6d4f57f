"""A request with its defaults filled in and its names looked up."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.devices.model import Device, DeviceSelection
from airflow_rocprof.core.environment import VISIBILITY_VARIABLES, tool_environment
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.job import find_tool
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.profilers.driver import Driver
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.shapes import Shape
from airflow_rocprof.core.workloads import default_workload, make_workload
from airflow_rocprof.core.workloads.base import Workload

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Recipe:
    request: ProfileRequest
    settings: Settings
    selection: DeviceSelection
    planned: dict[Shape, int | None]
    """The shard's shapes, with their call counts."""
    workload: Workload
    profiler: Profiler
    environment: dict[str, str]
    """The tools' environment, before a device is known."""

    @classmethod
    def of(cls, request: ProfileRequest, settings: Settings) -> Self:
        """Raises ``InputError`` for a bad argument or a bad shard."""
        _check_arguments(request)
        selection = DeviceSelection.parse(request.devices)
        profiler = choose_profiler(request, settings)
        benchmark = read_benchmark(request.shard) if request.shard else None
        if benchmark and not request.command:
            name = request.workload or default_workload(selection.kind, benchmark.format)
            workload = make_workload(name, request.workload_options)
        else:
            workload = _command_workload(request, profiler, settings)
        planned = benchmark.shapes() if benchmark else {}
        environment = tool_environment(settings, request.env)
        return cls(request, settings, selection, planned, workload, profiler, environment)

    @property
    def name(self) -> str:
        request = self.request
        if request.name:
            return request.name
        if request.shard:
            return request.shard.stem
        return self.profiler.name if isinstance(self.profiler, Driver) else Path(request.command[0]).name

    def job_environment(self, device: Device, cpu_count: int, work_dir: Path) -> dict[str, str]:
        threads = dict.fromkeys(_THREAD_COUNTS, str(cpu_count))
        # rocprofv3 would spool its records under the working folder, which may be the caller's.
        spool = {"ROCPROF_TMPDIR": str(work_dir)}
        mask = {"ROCR_VISIBLE_DEVICES": device.selector}
        return {**self.environment, **threads, **spool, **self.request.env, **mask}


def choose_profiler(request: ProfileRequest, settings: Settings) -> Profiler:
    default = "rocprofv3" if DeviceSelection.parse(request.devices).kind == "gpu" else "none"
    return make_profiler(request.profiler or default, request.profiler_options, settings)


def _check_arguments(request: ProfileRequest) -> None:
    if request.command and request.workload not in (None, "command"):
        raise InputError(f"Give a command or the workload {request.workload!r}, not both.")
    if request.workload and not (request.shard or request.command):
        raise InputError(f"The workload {request.workload!r} needs a shard.")
    if request.cwd and not Path(request.cwd).is_dir():
        raise InputError(f"The working folder {request.cwd} does not exist.")
    for name, value in request.env.items():
        if name in VISIBILITY_VARIABLES:
            raise InputError(
                f"{name} cannot be set: it would lead past the lease. Choose the devices instead."
            )
        if not name or "=" in name or "\0" in name + value:
            raise InputError(f"{name!r} cannot be an environment variable, or cannot have that value.")
    if any("\0" in word for word in request.command):
        raise InputError("An argument of the command holds a NUL character.")
    for limit in ("timeout", "silence_timeout", "lease_timeout"):
        if not (getattr(request, limit) or 0) >= 0:
            raise InputError(f"{limit} must be 0 or more seconds, not {getattr(request, limit)}.")


def _command_workload(request: ProfileRequest, profiler: Profiler, settings: Settings) -> Workload:
    argv = list(request.command)
    if not isinstance(profiler, Driver):
        if not argv:
            raise InputError("There is nothing to run. Give a shard or a command.")
        argv[0] = _locate(argv[0], request, settings)
    return make_workload("command", {**request.workload_options, "argv": argv})


def _locate(program: str, request: ProfileRequest, settings: Settings) -> str:
    """The program that the caller's shell would run. The workload has another folder and another PATH."""
    if os.sep in program:
        return str(Path(request.cwd or ".", program).absolute())
    found = shutil.which(program, path=request.env.get("PATH")) or find_tool(program, settings, {})
    return str(Path(found).absolute()) if found else program
