"""Any program of the user's."""

import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from airflow_rocprof.core.devices.model import DeviceKind
from airflow_rocprof.core.errors import InputError, Problem
from airflow_rocprof.core.job import Command, Job, find_tool
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.profilers.driver import Driver
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE, read_measurements
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.workloads.base import Harvest

_PLACEHOLDER = re.compile(r"\{shard\}|\{out\}")


class CommandWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    argv: list[str]
    name = "command"

    def check(
        self, kind: DeviceKind, profiler: Profiler, settings: Settings, environment: Mapping[str, str]
    ) -> list[Problem]:
        if isinstance(profiler, Driver):  # It alone knows what its arguments mean.
            return []
        if not self.argv:
            return [Problem("There is no command to run.", "Give a shard, or a command after '--'.")]
        if find_tool(self.argv[0], settings, environment):
            return []
        cause = f"The program {self.argv[0]!r} was not found, or is not executable."
        return [Problem(cause, "Give the absolute path of an executable file.")]

    def dispatches(self, shard: Path | None) -> int | None:
        return None

    def launch(self, job: Job, profiler: Profiler) -> Command:
        if job.shard is None and isinstance(profiler, Driver):
            return profiler.wrap(Command(self.argv), job)
        if job.shard is None and any("{shard}" in word for word in self.argv):
            raise InputError("The command has a {shard}, but there is no shard.")
        places = {"{shard}": str(job.shard), "{out}": str(job.out_dir)}
        argv = [_PLACEHOLDER.sub(lambda found: places[found[0]], word) for word in self.argv]
        return profiler.wrap(Command(argv), job)

    def collect(self, job: Job) -> Harvest:
        timings = job.out_dir / MEASUREMENTS_FILE
        return Harvest(read_measurements(timings) if timings.exists() else [])
