"""Run commands, and look at files, behind a build's launcher."""

import dataclasses
import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.environment import VISIBILITY_VARIABLES, with_build
from airflow_rocprof.core.process.launcher_trial import PATIENCE_SECONDS, Inside, refusal, try_launcher
from airflow_rocprof.core.process.script import copy_into
from airflow_rocprof.core.process.tree import guarded
from airflow_rocprof.core.util.checksums import checksum
from airflow_rocprof.core.util.files import scratch_folder

_ENTRY = Path(__file__).with_name("entry.py")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "ROCM_PATH")
# The worker's own values of these name this host's folders, which mean nothing in an image.
_OF_THE_HOST = ("HOME", "TMPDIR", "ROCM_HOME", "ROCM_VERSION", "ROCM_VER")
_LONGEST_LOOK = 1800  # The checksums of ROCm's libraries take many gigabytes of reading.


class Launcher:
    """Its first use tries it out, and raises ``SetupError`` if it is not fit."""

    def __init__(self, build: Build, settings: Settings, environment: Mapping[str, str]) -> None:
        """``environment`` is what the launcher itself receives."""
        self._build, self._settings, self._environment = build, settings, environment
        self._answers: dict[str, Any] = {}

    @cached_property
    def inside(self) -> Inside:
        return try_launcher(self._words, self._build, self._settings, self._environment)

    @cached_property
    def environment(self) -> dict[str, str]:
        """What a program finds inside: the image's variables, with the build's own on top."""
        build = self._build if self.inside.has_rocm else dataclasses.replace(self._build, rocm_path="")
        found = {"PATH": os.defpath, **self.inside.environment}
        found["PATH"] += f"{os.pathsep}{self._settings.rocm_path}/bin"
        return with_build(found, build, is_folder=lambda path: True)

    def wrap(
        self, argv: Sequence[str], variables: Mapping[str, str], folder: Path, cwd: Path | None = None
    ) -> list[str]:
        """The command that runs ``argv`` inside. Arguments added to its end reach the program.

        :param variables: As the program would receive them with no launcher.
        :param folder: In scratch, for our own files. It also stands in for a ``cwd`` that is not inside.
        """
        forced, defaults = {}, {}
        for name, value in variables.items():
            is_inherited = os.environ.get(name) == value and name not in self._build.env
            if name in _SEARCH_PATHS:
                continue
            if not is_inherited or name in VISIBILITY_VARIABLES:
                forced[name] = value
            elif name not in _OF_THE_HOST:
                defaults[name] = value
        forced |= {name: self.environment[name] for name in _SEARCH_PATHS if name in self.environment}
        folders = [str(path.absolute()) for path in (cwd, folder) if path]
        wanted = {"forced": forced, "defaults": defaults, "unset": VISIBILITY_VARIABLES, "folders": folders}
        entry, text = copy_into(folder, _ENTRY), json.dumps(wanted)
        (file := entry.with_name(f"{checksum(text.encode())[:16]}.json")).write_text(text)
        return [*self._words, self.inside.python, "-IS", str(entry), str(file), *argv]

    def ask(self, argv: Sequence[str], variables: Mapping[str, str]) -> tuple[int, str]:
        """The status and the output of a quick command. A good answer is remembered."""
        if (key := ascii([argv, variables])) in self._answers:
            return 0, self._answers[key]
        with scratch_folder(self._settings.scratch_root) as folder:
            status, text = self._run(self.wrap(argv, variables, folder), folder, PATIENCE_SECONDS)
        if not status:
            self._answers[key] = text
        return status, text

    def look(self, lookup: Callable[..., Any], *arguments: object) -> Any:
        """What a function of ``lookups`` returns inside. It is remembered."""
        if (question := json.dumps([lookup.__name__, arguments])) in self._answers:
            return self._answers[question]
        with scratch_folder(self._settings.scratch_root) as folder:
            files = folder / "question.json", folder / "answer.json"
            files[0].write_text(question)
            argv = [self.inside.python, "-IS", copy_into(folder, Path(lookups.__file__)), *files]
            _, text = self._run([*self._words, *map(str, argv)], folder, _LONGEST_LOOK)
            if not files[1].exists():
                raise refusal(self._build, f"failed: {' '.join(text.split())[-400:]}", "Try it by hand.")
            self._answers[question] = json.loads(files[1].read_text())
        return self._answers[question]

    @cached_property
    def _words(self) -> list[str]:
        """The launcher is a program of this host, also where the build sets PATH for its image."""
        program, *arguments = self._build.launcher
        folders = os.pathsep.join([self._environment["PATH"], *os.get_exec_path()])
        return [lookups.find_program(program, folders) or program, *arguments]

    def _run(self, argv: list[str], folder: Path, seconds: float) -> tuple[int, str]:
        with (folder / "output").open("w+", errors="replace") as output:
            with guarded(argv, grace=1, env=self._environment, stdout=output, stderr=output) as guard:
                try:
                    status = guard.wait(seconds)
                except subprocess.TimeoutExpired:
                    return 127, f"It did not end within {seconds:g} s."
            output.seek(0)
            return status, output.read()
