"""A request made ready to run: its shard read, its names looked up, and its builds' tools at hand."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from airflow_rocprof.core.benchmarks import Benchmark, GemmList, read_benchmark
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.environment import VISIBILITY_VARIABLES
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import make_options
from airflow_rocprof.core.workloads import default_workload, make_workload
from airflow_rocprof.core.workloads.base import Workload
from airflow_rocprof.core.workloads.command import BareArguments, CommandWorkload

log = logging.getLogger(__name__)

_NO_SHAPES = GemmList("csv", [], 0)


@dataclass(frozen=True, kw_only=True)
class ShardSetup:
    request: ProfileRequest
    settings: Settings
    selection: DeviceSelection
    benchmark: Benchmark
    """The shard's content. Empty for a command without one."""
    workload: Workload
    profiler: Profiler
    builds: list[Tools]

    @classmethod
    def of(
        cls,
        request: ProfileRequest,
        settings: Settings,
        builds: Sequence[Build] = (),
        benchmark: Benchmark | None = None,
    ) -> Self:
        """Raises ``InputError`` for a bad argument or a bad shard.

        :param builds: Those that take turns, in place of the request's own.
        :param benchmark: What the request's shard holds, if the caller has read it.
        """
        _check_arguments(request)
        selection = DeviceSelection.parse(request.devices)
        profiler = choose_profiler(request, settings)
        if benchmark is None:
            benchmark = read_benchmark(request.shard, request) if request.shard else _NO_SHAPES
            for note in benchmark.notes if isinstance(benchmark, GemmList) else ():
                log.warning("%s", note)
        if request.shard and not request.command:
            name = request.workload or default_workload(selection.kind, benchmark.format)
            workload = make_workload(name, request.workload_options)
        else:
            workload = _command_workload(request, profiler)
        return cls(
            request=request,
            settings=settings,
            selection=selection,
            benchmark=benchmark,
            workload=workload,
            profiler=profiler,
            builds=[tools_of(build, request, settings) for build in builds or [request.build]],
        )

    @property
    def name(self) -> str:
        request = self.request
        if request.name:
            return request.name
        if request.shard:
            return request.shard.stem
        return Path(request.command[0]).name if self.profiler.needs_program else self.profiler.name


def choose_profiler(request: ProfileRequest, settings: Settings) -> Profiler:
    default = "rocprofv3" if DeviceSelection.parse(request.devices).kind == "gpu" else "none"
    return make_profiler(request.profiler or default, request.profiler_options, settings)


def tools_of(build: Build, request: ProfileRequest, settings: Settings) -> Tools:
    """A build with the request's labels and variables."""
    labelled = dataclasses.replace(build, labels={**build.labels, **request.labels})
    tools = Tools.of(settings, labelled, request.env)
    for name, value in tools.build.env.items():
        if name in VISIBILITY_VARIABLES:
            raise InputError(
                f"{name} cannot be set: it would lead past the lease. Choose the devices instead."
            )
        if not name or "=" in name or "\0" in name + value:
            raise InputError(f"{name!r} cannot be an environment variable, or cannot have that value.")
    return tools


def _check_arguments(request: ProfileRequest) -> None:
    if request.command and request.workload not in (None, "command"):
        raise InputError(f"Give a command or the workload {request.workload!r}, not both.")
    if request.workload and not (request.shard or request.command):
        raise InputError(f"The workload {request.workload!r} needs a shard.")
    if request.cwd and not Path(request.cwd).is_dir():
        raise InputError(f"The working folder {request.cwd} does not exist.")
    if any("\0" in word for word in request.command):
        raise InputError("An argument of the command holds a NUL character.")


def _command_workload(request: ProfileRequest, profiler: Profiler) -> Workload:
    argv, kind = list(request.command), CommandWorkload if profiler.needs_program else BareArguments
    if profiler.needs_program:
        if not argv:
            raise InputError("There is nothing to run. Give a shard or a command.")
        if os.sep in argv[0]:  # The workload has another working folder than the caller.
            argv[0] = str(Path(request.cwd or ".", argv[0]).absolute())
    return make_options(kind, {**request.workload_options, "argv": argv}, "the workload command")
