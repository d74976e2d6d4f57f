"""A build's programs on this host: where they are, whether they start, and their versions."""

import dataclasses
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from packaging.version import Version

from airflow_rocprof.core.model.build import SETTING_PATHS, Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.environment import tool_environment, with_build
from airflow_rocprof.core.util.errors import Problem

SHELL_SPECIALS = r"[^\w/.+@=,-]"

_PATIENCE_SECONDS = 120


class Answer(NamedTuple):
    status: int
    """127 when the program could not start or did not finish."""
    text: str

    @property
    def summary(self) -> str:
        return " ".join(self.text.split())[-400:] or f"exit status {self.status}"


@dataclass(frozen=True)
class Tools:
    settings: Settings
    """With the build's paths in place of the installation's."""
    build: Build
    environment: Mapping[str, str]
    """What its programs receive, before a device is known."""
    own_folders: Sequence[str]
    """Those that the build itself names, and that must therefore exist."""
    found: dict[str, str] = field(default_factory=dict)
    """The path of each program that was asked for and found, by name. A result records these."""

    @classmethod
    def of(cls, settings: Settings, build: Build | None = None, env: Mapping[str, str] | None = None) -> Self:
        """The settings and ``env`` are the default build, which gives what ``build`` leaves out."""
        build = build or Build()
        own_folders = [str(folder) for folder in (*build.path, build.rocm_path) if folder]
        if not build.rocm_path and settings.rocm_path != Settings.rocm_path:
            build = dataclasses.replace(build, rocm_path=Path(settings.rocm_path).absolute())
        build = dataclasses.replace(build, env={**(env or {}), **build.env})
        own: dict[str, Any] = {name: str(path) for name in SETTING_PATHS if (path := getattr(build, name))}
        settings = dataclasses.replace(settings, **own)
        return cls(settings, build, with_build(tool_environment(settings), build), own_folders)

    def find(self, program: str) -> str | None:
        """The absolute path of a program. It is not resolved: a virtual environment's Python is a link."""
        folders = f"{self.environment['PATH']}{os.pathsep}{self.settings.rocm_path}/bin"
        if not (path := shutil.which(program, path=folders)):
            return None
        self.found[Path(program).name] = str(Path(path).absolute())
        return self.found[Path(program).name]

    def ask(self, argv: Sequence[str]) -> Answer:
        """Run a quick command that uses no GPU. A good answer is remembered."""
        try:
            return Answer(0, _output_of((*self.build.launcher, *argv), tuple(self.environment.items())))
        except subprocess.CalledProcessError as error:
            return Answer(error.returncode, error.output)
        except (OSError, subprocess.TimeoutExpired) as error:
            return Answer(127, str(error))


@cache
def _output_of(argv: tuple[str, ...], environment: tuple[tuple[str, str], ...]) -> str:
    return subprocess.check_output(
        argv,
        env=dict(environment),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=_PATIENCE_SECONDS,
    )


def find_version(label: str, text: str) -> Version | None:
    """The first dotted number that directly follows the pattern ``label``."""
    found = re.search(rf"{label}\s*v?(\d+(?:\.\d+)+)", text)
    return Version(found[1]) if found else None


def rocm_release(program: str) -> Version | None:
    """The release of the ROCm installation in whose ``bin/`` a program lies."""
    stamp = Path(program).resolve().parent.parent / ".info" / "version"
    return find_version("^", stamp.read_text(errors="replace")) if stamp.is_file() else None


def scratch_problems(tool: str, special: str, settings: Settings) -> list[Problem]:
    """Whether the scratch folder's path matches ``special``, the characters that the tool would interpret."""
    folder = settings.scratch_root
    if found := re.search(special, str(folder)):
        cause = f"{tool} would misread the {found[0]!r} in the scratch folder's path, {folder}."
        return [Problem(cause, "Set [rocprof] scratch_dir to a path of letters, digits and dashes.")]
    return []
