"""One turn of one build: what its workload, its profiler and its supervisor are told."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.environment import PRELOAD
from airflow_rocprof.core.process.launcher import copy_into
from airflow_rocprof.core.process.run import TREE_VARIABLE
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.files import checksum
from airflow_rocprof.core.util.logins import secrets_in


@dataclass(frozen=True)
class Command:
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    """Variables on top of the job's environment."""
    speaker: str = ""
    """The outside program that answers for the command. Its name goes before each line of standard error."""
    output: str = ""
    errors: str = ""
    """Files that must get the program's standard output and error, whole and unchanged."""
    patience: float | None = None
    """For how long it may be silent, in place of the job's limit. Its silence then ends no other command."""
    secrets: Sequence[str] = ()
    """The logins in its words and variables, which it may print."""


@dataclass(frozen=True, kw_only=True)
class Job:
    shard: Path | None
    devices: Sequence[Device]
    """Of one model. Only a command can have several."""
    cores: Sequence[int]
    """This job's share of the host's cores."""
    lease: Sequence[int]
    """The descriptors that hold the devices. The command's processes inherit them."""
    tools: Tools
    environment: Mapping[str, str]
    """All that the command receives: the allow-listed variables, the build's own and the device mask."""
    profiler: "Callable[[Command, Job], Command] | None"
    """Puts the profiler around a command. None if nothing records."""
    cwd: Path
    work_dir: Path
    """It is thrown away."""
    out_dir: Path
    """The workload's raw results, ``{out}`` to a command. Kept in the shard result."""
    profile_dir: Path
    """The profiler's output. Kept in the shard result."""
    log_file: Path
    """The command's standard output and error."""
    timeout: float | None = None
    silence_timeout: float | None = None
    build_dir: Path | None = None
    """What a workload that compiles has compiled, for all turns of the build. It is thrown away."""
    rounds_dir: Path | None = None
    """Where the shard is measured in rounds: for what this build's turns learn for later ones."""
    parts: Sequence[int] = ()
    """Those of its parts that are to run now."""
    shapes: frozenset[Shape] | None = None
    """Those that it is to measure, of the whole shard that it compiled. None for all."""
    commands: list[list[str]] = field(default_factory=list)
    """The command lines that were made for it, which the result records."""

    @property
    def device(self) -> Device:
        return self.devices[0]

    def wrap(self, command: Command, *, profiled: bool = True) -> Command:
        """A program's command with the profiler around it, and the build's launcher in front of both."""
        wrapped = self.profiler(command, self) if profiled and self.profiler else command
        lines = [[*self.tools.build.launcher, *wrapped.argv]]
        if not set(command.argv) <= set(wrapped.argv):  # The profiler has hidden the program in a script.
            lines.append(command.argv)
        self.commands.extend(lines)
        wrapped = replace(wrapped, secrets=self._secrets_in(lines))
        if not (launcher := self.tools.launcher):
            preload = {name: value for name, value in self.environment.items() if name == PRELOAD}
            return replace(wrapped, env=preload | wrapped.env)
        variables = {**self.environment, **wrapped.env, TREE_VARIABLE: self.mark}
        return replace(wrapped, argv=launcher.wrap(wrapped.argv, variables, self.work_dir, self.cwd))

    def reachable(self, file: Path) -> Path:
        """A file of this host, at a path where the build's programs can read it."""
        return copy_into(self.work_dir, file) if self.tools.launcher else file

    @property
    def secrets(self) -> list[str]:
        """The logins in its command lines and variables, which its programs may print or store."""
        return self._secrets_in(self.commands)

    def _secrets_in(self, commands: list[list[str]]) -> list[str]:
        words = [word for argv in commands for word in argv]
        return secrets_in(words, self.environment, self.tools.settings.keep_env)

    @property
    def mark(self) -> str:
        """Tells this run's processes from all others. Every run has a scratch folder of its own."""
        return checksum(bytes(self.log_file))[:16]

    def part(self, number: int) -> "Job":
        """For one of several profiled commands: this job with work and profile folders of its own."""
        name = f"{number:03}"
        part = replace(self, work_dir=self.work_dir / name, profile_dir=self.profile_dir / name)
        part.work_dir.mkdir(exist_ok=True)
        part.profile_dir.mkdir(exist_ok=True)
        return part
