"""What a workload and a profiler are told about the one run that they take part in."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from airflow_rocprof.core.devices.model import Device
from airflow_rocprof.core.settings import Settings


@dataclass(frozen=True)
class Command:
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    """Variables on top of the job's environment."""
    stderr_prefix: str = ""
    """Put before each line of the command's standard error."""
    output: Path | None = None
    """The file that must get the program's standard output, whole and unchanged."""


@dataclass(frozen=True)
class Job:
    shard: Path | None
    device: Device
    settings: Settings
    environment: Mapping[str, str]
    """All that the command receives: the allow-listed variables, the user's own and the device mask."""
    cpu_count: int
    """This job's share of the host's cores."""
    work_dir: Path
    """The command's working folder. It is thrown away, so builds belong here."""
    out_dir: Path
    """The workload's raw results, ``{out}`` to a command. Kept in the shard result."""
    profile_dir: Path
    """The profiler's output. Kept in the shard result."""
    log_file: Path
    """The command's standard output and error."""


def find_tool(name: str, settings: Settings, environment: Mapping[str, str]) -> str | None:
    # An empty entry would stand for the working folder.
    folders = filter(None, (environment.get("PATH"), f"{settings.rocm_path}/bin"))
    return shutil.which(name, path=":".join(folders))
