"""The protocol of a workload: it turns a shard into a command, and the command's output into timings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from airflow_rocprof.core.devices.model import DeviceKind
from airflow_rocprof.core.errors import Problem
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
