"""The protocol of a profiler: it wraps a command, and finds what was recorded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.job import Command, Job
from airflow_rocprof.core.settings import Settings


@dataclass(frozen=True)
class Recording:
    databases: list[Path] = field(default_factory=list)
    """The rocpd files, under the job's ``profile_dir``."""
    needs_kernels: bool = False
    """Whether the shard fails unless ``databases`` hold a dispatch. False when they are not the record."""
    versions: dict[str, str] = field(default_factory=dict)
    failure: str = ""
    """Why the shard fails, if the profiler can tell."""
    refusal: str = ""
    """Why it fails, if the profiler would not record what was asked. It would not on another try either."""


class Profiler(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def method(self) -> str:
        """How it disturbs timings, for the ``method`` column: its name, and whether it counts."""

    @property
    def passes(self) -> int:
        """About how often it runs the command, which multiplies a profile's size."""

    def check(self, settings: Settings, environment: Mapping[str, str]) -> list[Problem]:
        """What this host lacks."""

    def wrap(self, command: Command, job: Job) -> Command:
        """Arguments added to the end of the result must reach the command.

        A workload may wrap several commands, each with subfolders of its own in ``job``.
        """

    def collect(self, job: Job) -> Recording:
        """Everything under the job's ``profile_dir``, at any depth."""


def any_has_rows(tables: Iterable[Path]) -> bool:
    """Whether one of the CSV files has more than its header."""
    for table in tables:
        with table.open("rb") as file:
            if file.readline() and file.readline().strip():
                return True
    return False
