"""The protocol of a workload: it turns a shard into a command, and the command's output into timings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem


@dataclass(frozen=True)
class WorkloadOutput:
    measurements: list[Measurement] = field(default_factory=list)
    """Shape, time and kernel. The runner fills in the other columns."""
    reasons: dict[Shape, str] = field(default_factory=dict)
    """Why a shape was not measured, where the workload knows."""
    refused: dict[Shape, str] = field(default_factory=dict)
    """Why the workload did not even try a shape, which it would not on any device."""
    databases: list[Path] = field(default_factory=list)
    """rocpd files that the workload wrote itself, under the job's ``out_dir``."""
    method: str = ""
    """How the times were taken, for the ``method`` column. Empty: the workload's name and the profiler's."""
    compile_seconds: float | None = None
    overrides: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    failure: str = ""
    """Why the shard fails, if the workload can tell more than the exit status does."""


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

    def launch(self, benchmark: Benchmark, job: Job) -> Command:
        """The command to run, with ``job.wrap`` around the part that uses the device."""

    def collect(self, benchmark: Benchmark, job: Job) -> WorkloadOutput:
        """Called however the command ended, so that a crash loses no finished timing."""


class UnsupportedShapeError(Exception):
    """Why a workload will not time a shape: it would compute something else."""


def gpu_problems(workload: str, kind: DeviceKind) -> list[Problem]:
    problem = Problem(f"The workload {workload} needs a GPU.", "Choose GPU devices, or the workload gemm.")
    return [] if kind == "gpu" else [problem]
