"""A build's programs, here or behind its launcher: where they are, whether they start, and their versions."""

import dataclasses
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from packaging.version import Version

from airflow_rocprof.core.model.build import SETTING_PATHS, Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.environment import (
    SYSTEM_PROGRAMS,
    program_folders,
    tool_environment,
    with_build,
    without_preload,
)
from airflow_rocprof.core.process.launcher import PATIENCE_SECONDS, Launcher
from airflow_rocprof.core.process.run import Captured, capture
from airflow_rocprof.core.util.errors import Problem

SHELL_SPECIALS = r"[^\w/.+@=,-]"

T = TypeVar("T")
_ANSWERS: dict[object, Captured] = {}


@dataclass(frozen=True)
class Tools:
    settings: Settings
    """With the build's paths in place of the installation's."""
    build: Build
    environment: Mapping[str, str]
    """What its programs receive, before a device is known."""
    own: Build
    """The build without the installation's ROCm. What this names must exist, and must be what runs."""
    found: dict[str, str] = field(default_factory=dict)
    """The path of each program that was asked for and found, by name. A result records these."""
    linked: set[str] = field(default_factory=set)
    mapped: set[str] = field(default_factory=set)
    """The libraries that its programs are linked to, and those that its processes were seen to load."""
    launcher: Launcher | None = None

    @classmethod
    def of(cls, settings: Settings, build: Build | None = None, env: Mapping[str, str] | None = None) -> Self:
        """The settings and ``env`` are the default build, which gives what ``build`` leaves out."""
        build = build or Build()
        env = dict(env or {})
        if build.rocm_path and (shared := env.get("LD_LIBRARY_PATH")):  # What all builds get comes last.
            env["LD_LIBRARY_PATH"] = f"{build.rocm_path}/lib{os.pathsep}{shared}"
        own = build = dataclasses.replace(build, env={**env, **build.env})
        if not build.rocm_path and settings.rocm_path != Settings.rocm_path:
            build = dataclasses.replace(build, rocm_path=Path(settings.rocm_path).absolute())
        paths: dict[str, Any] = {name: str(path) for name in SETTING_PATHS if (path := getattr(build, name))}
        settings = dataclasses.replace(settings, **paths)
        environment = with_build(tool_environment(settings), build)
        launcher = Launcher(build, settings, without_preload(environment)) if build.launcher else None
        return cls(settings, build, environment, own, launcher=launcher)

    @property
    def own_program_folders(self) -> list[str]:
        return program_folders(self.own)

    @property
    def python(self) -> str:
        """The interpreter for our own scripts. Behind a launcher it may be the image's, from 3.8 on."""
        return self.launcher.inside.python if self.launcher else sys.executable

    @property
    def seen_environment(self) -> Mapping[str, str]:
        """What its programs find: behind a launcher, the image has a say too."""
        return self.launcher.environment if self.launcher else self.environment

    def look(self, lookup: Callable[..., T], *arguments: object) -> T:
        """What a function of ``lookups`` says of the files that the build's programs see."""
        answer: T = self.launcher.look(lookup, *arguments) if self.launcher else lookup(*arguments)
        return answer

    def real_path(self, path: str) -> Path:
        return Path(self.look(lookups.real_path, path))

    def read_text(self, file: str | Path) -> str:
        """Up to its first megabyte. Empty if it is not there."""
        return self.look(lookups.read_text, str(file))

    def find(self, program: str) -> str | None:
        """The absolute path of a program. It is not resolved: a virtual environment's Python is a link."""
        return self._find_in([self.seen_environment["PATH"], f"{self.settings.rocm_path}/bin"], program)

    def find_profiler(self, name: str) -> str | None:
        """That of the ROCm which the workload uses, so ask for the workload's programs first.

        pip installs ROCm beside a virtual environment's Python, and a second ROCm in one process aborts it.
        """
        beside = (Path(path).parent for path in self.found.values())
        folders = [
            *program_folders(self.build),
            *(str(folder) for folder in beside if folder not in SYSTEM_PROGRAMS),
            *(self.seen_environment["PATH"], f"{self.settings.rocm_path}/bin", str(Path(self.python).parent)),
        ]
        return self._find_in(list(dict.fromkeys(folders)), name)

    def find_as_typed(self, program: str) -> str | None:
        """The build's own, or else the one that the caller's shell would run, which may be our Python."""
        has_own_path = "PATH" in self.build.env or (
            self.launcher and self.launcher.inside.environment.get("PATH") != self.environment["PATH"]
        )
        folders = [*program_folders(self.build), *os.get_exec_path()]
        return (None if has_own_path else self._find_in(folders, program)) or self.find(program)

    def _find_in(self, folders: list[str], program: str) -> str | None:
        if path := self.look(lookups.find_program, program, os.pathsep.join(folders)):
            self.found[Path(program).name] = path
        return path

    def ask(self, argv: Sequence[str]) -> Captured:
        """Run a quick command that uses no GPU. A good answer is remembered."""
        answers = self.launcher.answers if self.launcher else _ANSWERS
        question = (*argv,), (*self.environment.items(),)
        answer = answers.get(question) or self.ask_anew(argv, {})
        if not answer.status:
            answers[question] = answer
        return answer

    def ask_anew(self, argv: Sequence[str], variables: Mapping[str, str]) -> Captured:
        """As ``ask``, with further variables, and nothing is remembered."""
        if self.launcher:
            return self.launcher.ask(argv, {**self.environment, **variables})
        return capture(argv, env={**self.environment, **variables}, timeout=PATIENCE_SECONDS)


def find_version(label: str, text: str) -> Version | None:
    """The first dotted number that directly follows the pattern ``label``."""
    found = re.search(rf"{label}\s*v?(\d+(?:\.\d+)+)", text)
    return Version(found[1]) if found else None


def rocm_release(program: str, tools: Tools) -> Version | None:
    """The release of the ROCm installation in whose ``bin/`` a program lies."""
    return find_version("^", tools.read_text(tools.real_path(program).parent.parent / ".info" / "version"))


def scratch_problems(tool: str, special: str, settings: Settings) -> list[Problem]:
    """Whether the scratch folder's path matches ``special``, the characters that the tool would interpret."""
    folder = settings.scratch_root
    if found := re.search(special, str(folder)):
        cause = f"{tool} would misread the {found[0]!r} in the scratch folder's path, {folder}."
        return [Problem(cause, "Set [rocprof] scratch_dir to a path of letters, digits and dashes.")]
    return []
