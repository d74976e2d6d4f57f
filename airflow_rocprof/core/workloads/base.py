"""The protocol of a workload: it turns a shard into a command, and the command's output into timings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from airflow_rocprof.core.benchmarks import Benchmark, read_benchmark
from airflow_rocprof.core.devices.model import DeviceKind
from airflow_rocprof.core.errors import InputError, Problem
from airflow_rocprof.core.job import Command, Job
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.results.measurements import Measurement
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.shapes import Shape


@dataclass(frozen=True)
class Harvest:
    measurements: list[Measurement] = field(default_factory=list)
    """Shape, time and kernel. The runner fills in the other columns."""
    reasons: dict[Shape, str] = field(default_factory=dict)
    """Why a shape was not measured, where the workload knows."""
    refused: dict[Shape, str] = field(default_factory=dict)
    """Why the workload did not even try a shape, which it would not on any device."""
    databases: list[Path] = field(default_factory=list)
    """rocpd files that the workload wrote itself, under the job's ``out_dir``."""
    compile_seconds: float | None = None
    overrides: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    failure: str = ""
    """Why the shard fails, if the workload can tell more than the exit status does."""


class Workload(Protocol):
    @property
    def name(self) -> str:
        """Also names its timer in the ``method`` column."""

    def check(
        self, kind: DeviceKind, profiler: Profiler, settings: Settings, environment: Mapping[str, str]
    ) -> list[Problem]:
        """What this host lacks."""

    def dispatches(self, shard: Path | None) -> int | None:
        """About how many kernels it will launch, which sets a profile's size. None when unknown."""

    def launch(self, job: Job, profiler: Profiler) -> Command:
        """The command to run, with the profiler wrapped around the part that uses the device."""

    def collect(self, job: Job) -> Harvest:
        """Called however the command ended, so that a crash loses no finished timing."""


class UnsupportedShapeError(Exception):
    """Why a workload will not time a shape: it would compute something else."""


def benchmark_of(job: Job) -> Benchmark:
    if job.shard is None:
        raise InputError("This workload needs a shard.")
    return read_benchmark(job.shard)


def part_of(job: Job, number: int) -> Job:
    """For one of a job's several profiled commands: the job with its own work and profile folders."""
    part = replace(job, work_dir=job.work_dir / f"{number:03}", profile_dir=job.profile_dir / f"{number:03}")
    part.work_dir.mkdir(exist_ok=True)
    part.profile_dir.mkdir(exist_ok=True)
    return part


def gpu_problems(workload: str, kind: DeviceKind) -> list[Problem]:
    problem = Problem(f"The workload {workload} needs a GPU.", "Choose GPU devices, or the workload gemm.")
    return [] if kind == "gpu" else [problem]
