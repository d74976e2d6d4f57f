"""What the user asks of one shard's run, and that request made ready to run."""

import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from airflow_rocprof.core.benchmarks import Benchmark, GemmList, read_benchmark
from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.benchmarks.reading import list_file, stem_of
from airflow_rocprof.core.model.build import BUILD_FILE, Build, as_build, checked_labels
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.environment import VISIBILITY_VARIABLES
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import (
    COUNT,
    LABELS,
    NESTED_OPTIONS,
    SECONDS,
    VARIABLES,
    make_options,
    option,
)
from airflow_rocprof.core.workloads import default_workload, make_workloads
from airflow_rocprof.core.workloads.base import Workload
from airflow_rocprof.core.workloads.command import BareArguments, CommandWorkload

log = logging.getLogger(__name__)

DEFAULT_LEASE_TIMEOUT = 6 * 3600.0
DEFAULT_SILENCE_TIMEOUT = 3600.0
_LIMITS = ("timeout", "silence_timeout", "lease_timeout")

_NO_SHAPES = GemmList("csv", [], 0)


@dataclass(frozen=True, kw_only=True)
class ProfileRequest(ReadOptions):
    name: str | None = None
    """The result's name. By default the shard's stem, or else the program's name."""
    shard: Path | None = option(None, "The shard to run.", flags=(), templated=True)
    command: Sequence[str] = option(
        list,
        "A program and its arguments, with ``{shard}`` and ``{out}`` filled in. It hands back its timings as "
        "``{out}/measurements.csv``.",
        flags=(),
        templated=True,
    )
    command_name: str = option(
        "", "Names the result, and keeps its kernels apart from those of other commands.", flags=()
    )
    cwd: str | Path | None = option(
        None, "The command's working folder. By default a scratch folder.", flags=(), templated=True
    )
    devices: str = option(
        "auto",
        "``auto``, ``cpu``, or GPU numbers such as ``0,2``. The first free one wins.",
        flags=(),
        templated=True,
    )
    gpus: int = option(1, "How many devices a command gets at once, all of one model and on one host.", COUNT)
    device_model: str | None = option(
        None, "Take only a device of this model, as measurements name it.", "MODEL", templated=True
    )
    avoid_devices: Sequence[str] = option(
        list,
        "Ids of devices to take only if no other is free.",
        "HOST/ADDRESS",
        flags=("--avoid-device",),
        templated=True,
    )
    workload: str | None = option(
        None,
        "What runs the shard. By default the one that fits the device and the format.",
        "NAME",
        templated=True,
    )
    workload_options: Mapping[str, Any] = option(
        dict, "The workload's own options.", NESTED_OPTIONS, flags=("--workload-option",), templated=True
    )
    profiler: str | None = option(
        None,
        "By default ``rocprofv3`` on a GPU and ``none`` on a CPU.",
        "NAME",
        flags=("-b", "--profiler"),
        templated=True,
    )
    profiler_options: Mapping[str, Any] = option(
        dict, "The profiler's own options.", NESTED_OPTIONS, flags=("--profiler-option",), templated=True
    )
    env: Mapping[str, str] = option(
        dict, "Further variables for the workload, with ``{out}`` filled in.", VARIABLES, templated=True
    )
    build: Any = option(
        None,
        "The software under test: a ``Build``, or its YAML file. By default the settings and ``env``.",
        BUILD_FILE,
        templated=True,
    )
    labels: Mapping[str, Any] = option(
        dict,
        "Further labels of the build, such as its commit.",
        LABELS,
        flags=("--label",),
        templated=True,
    )
    timeout: float | None = option(
        None, "Seconds that the workload may run, not counting the wait for a device.", SECONDS
    )
    silence_timeout: float | None = option(
        DEFAULT_SILENCE_TIMEOUT,
        "Seconds that it may go without printing or writing a file. 0 for no limit.",
        SECONDS,
    )
    lease_timeout: float | None = option(DEFAULT_LEASE_TIMEOUT, "Seconds to wait for a free device.", SECONDS)
    """A limit of None is no limit."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.command, str):
            raise InputError("A command is a list of a program and its arguments. No shell reads it.")
        checked_gpus(self.gpus)
        # From a DAG's author, and from native templates, numbers and paths come where text is meant.
        plain = {
            "command": [str(word) for word in self.command],
            "shard": list_file(Path(self.shard)) if self.shard else None,
            "cwd": Path(self.cwd).expanduser().absolute() if self.cwd else None,
            "env": {name: str(value) for name, value in self.env.items()},
            "build": as_build(self.build or None),
            "labels": checked_labels(self.labels),
            **{name: _seconds(name, getattr(self, name)) for name in _LIMITS},
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)


def checked_gpus(count: object) -> int:
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise InputError(f"gpus must be a whole number of 1 or more, not {count!r}.")
    return count


def _seconds(name: str, limit: float | timedelta | None) -> float | None:
    if limit is None:
        return None
    seconds = limit.total_seconds() if isinstance(limit, timedelta) else float(limit)
    if not seconds >= 0:
        raise InputError(f"{name} must be 0 or more seconds, not {limit}.")
    return seconds


@dataclass(frozen=True, kw_only=True)
class ShardSetup:
    request: ProfileRequest
    settings: Settings
    selection: DeviceSelection
    benchmark: Benchmark
    """The shard's content. Empty for a command without one."""
    profiler: Profiler
    builds: list[Tools]
    workloads: list[Workload]
    """One for each build."""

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
        builds = builds or [request.build]
        selection = DeviceSelection.parse(request.devices)
        profiler = choose_profiler(request, settings)
        if benchmark is None:
            benchmark = read_benchmark(request.shard, request) if request.shard else _NO_SHAPES
            for note in benchmark.notes if isinstance(benchmark, GemmList) else ():
                log.warning("%s", note)
        if request.shard and not request.command:
            usual = request.workload or default_workload(selection.kind, benchmark.format)
            workloads = make_workloads(
                [build.workload or usual for build in builds], request.workload_options
            )
        elif named := [build for build in builds if build.workload not in ("", "command")]:
            raise InputError(
                f"The build {named[0].name} names a workload, which needs a shard and no command."
            )
        else:
            workloads = [_command_workload(request, profiler)] * len(builds)
        return cls(
            request=request,
            settings=settings,
            selection=selection,
            benchmark=benchmark,
            workloads=workloads,
            profiler=profiler,
            builds=[tools_of(build, request, settings) for build in builds],
        )

    @property
    def workload(self) -> Workload:
        """The first build's."""
        return self.workloads[0]

    @property
    def name(self) -> str:
        request = self.request
        if request.name:
            return request.name
        if request.shard:
            return stem_of(request.shard)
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
    if request.gpus > 1 and request.shard and not request.command:
        raise InputError("Only a command can use several GPUs at once. A benchmark's shards get one each.")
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
