"""The protocol of a workload: it turns a shard into commands, and their output into timings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import Exit, Progress
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem


@dataclass
class WorkloadOutput:
    measurements: list[Measurement] = field(default_factory=list)
    """Shape, time and kernel. The runner fills in the other columns.

    It also puts the workload's name before ``method``, which by default is the profiler's.
    """
    reasons: dict[Shape, str] = field(default_factory=dict)
    """Why a shape was not measured, where the workload knows."""
    refused: dict[Shape, str] = field(default_factory=dict)
    """Why a shape was not measured, where another try would end the same way on any device."""
    databases: list[Path] = field(default_factory=list)
    """rocpd files that the workload wrote itself, under the job's ``out_dir``."""
    overrides: dict[str, str] = field(default_factory=dict)
    start_seconds: float | None = None
    """How long one of its processes takes to start, if it has measured that."""
    versions: dict[str, str] = field(default_factory=dict)
    failure: str = ""
    """Why the shard fails, if the workload can tell more than the exit status does."""
    not_compiled: bool = False
    """A part could not be compiled, for which the device is not to blame."""
    ending: Exit | None = None
    """The ending that counts, if the workload has looked at each. Otherwise the first failure does."""
    traced_apart: bool = False
    """The timings come from processes that no profiler wraps, so they are the same without one."""


Supervise = Callable[[Command], Exit]
"""Runs a command. It raises ``Stopped`` once the run is cancelled or out of time."""


@dataclass(frozen=True)
class WorkloadRun:
    """A workload's part in one job."""

    run: Callable[[Supervise], object]
    """Runs its commands, with ``job.wrap`` around those that use the device."""
    progress: Callable[[], Progress]
    """Asked while a command runs."""
    collect: Callable[[], WorkloadOutput]
    """Called however the commands ended, so that a crash loses no finished timing."""


class Workload(Protocol):
    @property
    def name(self) -> str:
        """Also names its timer in the ``method`` column."""

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        """What this host lacks. The programs that it finds with ``tools`` identify the build.

        :param recorded_by: The profiler's name, for messages. Empty if nothing records.
        """

    def dispatches(self, benchmark: Benchmark) -> int | None:
        """About how many kernels it will launch, which sets a profile's size. None when unknown."""

    def begin(self, benchmark: Benchmark, job: Job) -> WorkloadRun: ...


class Supervisor(Protocol):
    """Both methods raise ``Stopped`` once the run is cancelled or out of time."""

    def run(self, command: Command) -> int:
        """Its exit status, or minus its fatal signal."""

    def pause(self) -> None:
        """Wait a moment."""


@runtime_checkable
class CompilingWorkload(Workload, Protocol):
    """It is run for some ``job.parts`` at a time, and collected after the last."""

    def compile(
        self, benchmark: Benchmark, job: Job, build: BuildRecord, supervisor: Supervisor
    ) -> Iterator[int]:
        """Compile into ``job.build_dir``, with no lease, and yield each part's number once it can run."""


class UnsupportedShapeError(Exception):
    """Why a workload will not time a shape: it would compute something else."""


def gpu_problems(workload: str, kind: DeviceKind) -> list[Problem]:
    fix = "Choose GPU devices. A CPU can only time shapes, with the workload gemm."
    return [] if kind == "gpu" else [Problem(f"The workload {workload} needs a GPU.", fix)]
