"""Outside drivers: an executable ``NAME-profile`` is the profiler NAME."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers.base import ProfilerOutput
from airflow_rocprof.core.rocpd.facts import dispatch_count
from airflow_rocprof.core.util.errors import InputError, Problem

OUT_VARIABLE = "AIRFLOW_ROCPROF_OUT"
_SUFFIX = "-profile"


@dataclass(frozen=True)
class Driver:
    name: str
    program: Path
    passes = 1
    needs_program = False

    @property
    def method(self) -> str:
        return self.name

    def check(self, tools: Tools) -> list[Problem]:
        tools.find(str(self.program))
        return []

    def wrap(self, command: Command, job: Job) -> Command:
        env = command.env | {OUT_VARIABLE: str(job.profile_dir)}
        argv = [str(self.program), *command.argv]
        return replace(command, argv=argv, env=env, speaker=self.program.name)

    def collect(self, job: Job) -> ProfilerOutput:
        return ProfilerOutput(sorted(filter(_is_rocpd, job.profile_dir.rglob("*.db"))))


def _is_rocpd(path: Path) -> bool:
    """A driver may write other databases too. One that is named like rocprofv3's counts even if damaged."""
    try:
        dispatch_count(path)
    except InputError:
        return path.name.endswith("_results.db")
    return True


def find_drivers(settings: Settings) -> dict[str, Driver]:
    """By name, from the configured folders and then PATH. The first of a name wins."""
    drivers: dict[str, Driver] = {}
    # After su or sudo, PATH may name folders that this user cannot enter.
    folders = (*settings.driver_dirs, *os.get_exec_path())
    for folder in (folder for folder in folders if os.access(folder, os.X_OK)):
        for program in sorted(Path(folder).glob(f"?*{_SUFFIX}")):
            if os.access(program, os.X_OK) and program.is_file():
                name = program.name.removesuffix(_SUFFIX)
                drivers.setdefault(name, Driver(name, program.absolute()))
    return drivers
