"""Which rocprof-compute this host has, and how its release differs from the others."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from packaging.version import Version

from airflow_rocprof.core.process.tools import Tools, find_version
from airflow_rocprof.core.util.errors import Problem, SetupError

Mode = Literal["profile", "analyze"]

_FIRST_UNFIT_PANDAS = 3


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

    program = tools.find("rocprof-compute") or tools.find("omniperf")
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
        raise SetupError("\n".join(map(str, problems)))
    return tool
