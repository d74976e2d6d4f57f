"""The profile mode, which replays the workload once for each set of counters."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.script import write_script
from airflow_rocprof.core.process.tools import SHELL_SPECIALS, Tools, scratch_problems
from airflow_rocprof.core.profilers.base import ProfilerOutput
from airflow_rocprof.core.profilers.rocprof_compute.installed import Installed, find, require
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.errors import Problem
from airflow_rocprof.core.util.files import staged
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags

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
        # Some releases join the command and split it again by shell rules, and some take only a file path.
        # It passes on the app's output with a prefix, and drops what is unread when the app ends.
        app = write_script(job.work_dir / "app", command.argv, stdout=command.output, python=job.tools.python)
        argv = [tool.program, "profile", *as_words(self.extra_args), *self._choices(), *tool.rocpd_flags]
        # It deletes its target first, so that is a folder for it alone.
        argv += ["--name", _workload_name(job), *tool.folder_flags, str(job.profile_dir / "workload")]
        return replace(command, argv=[*argv, "--", str(app)], output=None)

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
