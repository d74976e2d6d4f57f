"""AMD's rocprof-compute, called Omniperf until ROCm 6.2. It replays the workload for each set of counters."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
from packaging.version import Version

from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.launcher import Entry
from airflow_rocprof.core.process.tools import SHELL_SPECIALS, Tools, find_version, scratch_problems
from airflow_rocprof.core.profilers.base import ProfilerOutput
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.errors import Problem, SetupError
from airflow_rocprof.core.util.files import staged
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags

Mode = Literal["profile", "analyze"]

_FIRST_UNFIT_PANDAS = 3

_HARDWARE_BLOCKS = ("SQ", "SQC", "TA", "TD", "TCP", "TCC", "SPI", "CPC", "CPF")
# The database mode adds up to 44 characters, and MongoDB allows a name 63.
_LONGEST_NAME = 19
_OUR_FLAGS = (
    "--",
    "-n",
    "--name",
    "-p",
    "--path",
    "--output-directory",
    "--format-rocprof-output",
    "--device",
)


@dataclass(frozen=True)
class Installed:
    """The defaults describe Omniperf."""

    program: str
    version: Version
    folder_flags: tuple[str, ...] = ("--path",)
    rocpd_flags: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ("hardware block",)
    """The kinds of name that ``--block`` takes when profiling."""
    smi: str = "rocm-smi"
    """The program that it asks about the GPU when profiling. Empty once it uses a library."""
    profiles_without_packages: bool = False
    has_output_format: bool = False
    has_database_mode: bool = True


_CHANGES: dict[str, dict[str, Any]] = {
    "3.1.1": {"smi": "amd-smi"},
    "3.2": {"blocks": ("hardware block", "report id")},
    "3.3": {
        "blocks": ("report id",),
        "rocpd_flags": ("--format-rocprof-output", "rocpd", "--retain-rocpd-output"),
        "has_output_format": True,
    },
    "3.4": {"blocks": ("report id", "alias"), "has_database_mode": False, "smi": ""},
    "3.6": {"profiles_without_packages": True},
    "3.7": {"folder_flags": ("--output-directory",)},
    "3.8": {"folder_flags": ("--overwrite", "--output-directory")},
    "3.9": {"rocpd_flags": ("--retain-rocpd-output",)},
}


def find(tools: Tools, mode: Mode = "profile") -> tuple[Installed | None, list[Problem]]:
    """The tool if it starts, and what keeps it from working in this mode."""
    from airflow_rocprof.core.process.requirements import requirement_problems

    program = tools.find_profiler("rocprof-compute") or tools.find_profiler("omniperf")
    if not program:
        fix = "Install rocprofiler-compute, or set [rocprof] rocm_path."
        return None, [Problem("Neither rocprof-compute nor omniperf was found.", fix)]
    lists = [folder / "requirements.txt" for folder in tools.real_path(program).parents[:2]]
    problems = requirement_problems(program, next(filter(tools.read_text, lists), lists[0]), tools)
    answer = tools.ask([program, "--version"])
    if answer.status or not (version := find_version("version:", answer.text)):
        fix = "Install what it asks for. It compares versions as text, so it may want the very one it names."
        return None, problems or [Problem(f"{program} does not tell its version: {answer.summary}", fix)]
    tool = Installed(program, version)
    for since, changes in _CHANGES.items():
        if version >= Version(since):
            tool = replace(tool, **changes)
    return tool, [] if mode == "profile" and tool.profiles_without_packages else problems


def pandas_problems(program: str, tools: Tools) -> list[Problem]:
    """Its requirements admit pandas 3, under which it can profile, but its analysis ends in a ValueError."""
    from airflow_rocprof.core.process.requirements import Interpreter, interpreter_of

    python = interpreter_of(program, tools)
    if not isinstance(python, Interpreter):
        return []
    version = find_version("^", python.packages.get("pandas", ""))
    if not version or version.major < _FIRST_UNFIT_PANDAS:
        return []
    cause = f"{Path(program).name} cannot analyse under pandas 3, and {python.path} has pandas {version}."
    return [Problem(cause, f"Run: {python.path} -m pip install 'pandas<3'")]


def smi_problems(tools: Tools) -> list[Problem]:
    tool, _ = find(tools)
    if not tool or not tool.smi or tools.find(tool.smi):
        return []
    cause = f"rocprof-compute {tool.version} needs {tool.smi} to profile, which was not found."
    return [Problem(cause, f"Install ROCm's {tool.smi}, or set [rocprof] rocm_path.")]


def require(tools: Tools, mode: Mode = "profile") -> Installed:
    tool, problems = find(tools, mode)
    if tool is None or problems:
        raise SetupError.of(problems)
    return tool


class RocprofCompute(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    blocks: Words = []
    kernels: str | list[str] = []
    """Patterns of kernel names."""
    roofline: bool | Literal["only"] = False
    extra_args: Words = []
    name = "rocprof-compute"
    method = "rocprof-compute-counters"
    passes = 24  # For all the counters of an MI300X.
    needs_program = True

    def __post_init__(self) -> None:
        if self.blocks and self.roofline == "only":
            raise ValueError("blocks cannot be chosen for a roofline alone")
        refuse_flags(self.extra_args, _OUR_FLAGS)

    def check(self, tools: Tools) -> list[Problem]:
        tool, problems = find(tools)
        problems += scratch_problems(self.name, rf"{SHELL_SPECIALS}|\.\.", tools.settings)
        return problems + (self._block_problems(tool) if tool else [])

    def wrap(self, command: Command, job: Job) -> Command:
        tool = require(job.tools)
        argv = [tool.program, "profile", *as_words(self.extra_args), *self._choices(), *tool.rocpd_flags]
        # It deletes its target first, so that is a folder for it alone.
        argv += ["--name", _workload_name(job), *tool.folder_flags, str(job.profile_dir / "workload")]
        return replace(command, argv=[*argv, "--", str(_write_app(command, job))], output="")

    def collect(self, job: Job) -> ProfilerOutput:
        for log in job.profile_dir.glob("**/workload/log.txt"):
            _remove_environment(log)
        versions = {self.name: str(require(job.tools).version)}
        if databases := sorted(job.profile_dir.glob("**/workload/*.db")):
            return ProfilerOutput(databases, needs_kernels=True, versions=versions)
        recorded = any_has_rows(job.profile_dir.rglob("pmc_perf.csv"))
        return ProfilerOutput(
            versions=versions, failure="" if recorded else f"{self.name} recorded no kernel."
        )

    def _choices(self) -> list[str]:
        flags = ["--device", "0"] if self.roofline else ["--no-roof"]
        if self.roofline == "only":
            flags.append("--roof-only")
        if self.blocks:
            flags += ["--block", *as_words(self.blocks)]
        if self.kernels:
            flags += ["--kernel", *as_words(self.kernels)]
        return flags

    def _block_problems(self, tool: Installed) -> list[Problem]:
        return [
            Problem(
                f"rocprof-compute {tool.version} does not take the {_block_kind(block)} {block!r}.",
                f"Name each block by its {' or '.join(tool.blocks)}.",
            )
            for block in as_words(self.blocks)
            if _block_kind(block) not in tool.blocks
        ]


def _write_app(command: Command, job: Job) -> Path:
    """An executable that runs the command, with any further arguments.

    Some releases join a command and split it again by shell rules, and some take only a file's path. The
    tool also passes on the output with a prefix, and drops what is unread when the command ends.
    """
    entry = Entry(argv=command.argv, stdout=command.output)
    # Not a Python shebang, which cannot hold a path with a space. The shell sees only our own paths.
    start = shlex.join(entry.command(job.tools.python, job.work_dir))
    (app := job.work_dir / "app").write_text(f'#!/bin/sh\nexec {start} "$@"\n')
    app.chmod(0o755)
    return app


def _remove_environment(log: Path) -> None:
    """Since 3.3 the tool's own log has the workload's whole environment, on one line for each pass."""
    with staged(log) as draft, log.open("rb") as lines, draft.open("wb") as kept:
        kept.writelines(line for line in lines if b" env vars: " not in line)


def _block_kind(block: str) -> str:
    if block in _HARDWARE_BLOCKS:
        return "hardware block"
    return "report id" if re.fullmatch(r"\d+(\.\d+){0,2}", block) else "alias"


def _workload_name(job: Job) -> str:
    """Distinct within a run, because the database mode stores a workload under its name."""
    name = f"{job.shard.stem if job.shard else 'command'}_{job.profile_dir.name}"
    return re.sub(r"\W", "_", name, flags=re.ASCII)[-_LONGEST_NAME:]
