"""The builds of a bisection. A revision is built when the search first needs it, with no lease."""

import dataclasses
import logging
import math
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from airflow_rocprof.core.bisection.options import BisectOptions
from airflow_rocprof.core.bisection.search import UnusableBuildError
from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.build_file import as_build, read_build
from airflow_rocprof.core.process.output import log_tail
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.process.tree import guarded
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.printable import printable_line

log = logging.getLogger(__name__)

_DESCRIPTION = "build.yaml"
_PLACEHOLDER = re.compile(r"\{revision\}|\{out\}")
_GRACE_SECONDS = 3
_TICK = 0.2


class Builds:
    """By their places. ``folder`` gets each revision's files, and ``logs`` what its command printed."""

    def __init__(
        self, options: BisectOptions, tools: Tools, observer: Observer, *, cwd: Path, folder: Path, logs: Path
    ) -> None:
        self._options, self._tools, self._observer = options, tools, observer
        self._cwd, self._folder, self._logs = cwd, folder, logs
        self._ready = dict(enumerate(map(as_build, options.builds)))
        names = [build.name for build in self._ready.values()] or list(map(str, options.revisions))
        self.names = [
            name if name and names.count(name) == 1 else f"{name} #{place + 1}".strip()
            for place, name in enumerate(names)
        ]

    def at(self, place: int) -> Build:
        if place not in self._ready:
            self._ready[place] = self._build(place)
        return dataclasses.replace(self._ready[place], name=self.names[place])

    def _build(self, place: int) -> Build:
        revision, out = str(self._options.revisions[place]), self._folder / f"{place:03}"
        out.mkdir()
        values = {"{revision}": revision, "{out}": str(out)}
        argv = [
            _PLACEHOLDER.sub(lambda found: values[found[0]], str(word))
            for word in self._options.build_command
        ]
        log_file = self._logs / f"{place:03}.log"
        log.info("Building %s.", printable_line(revision))
        if failure := self._run(argv, log_file):
            last_words = log_tail(log_file).rpartition("\n")[2]
            raise UnusableBuildError(place, f"Its build command {failure}. {last_words}".strip())
        build = _build_in(out)
        return dataclasses.replace(build, labels={"revision": revision, **build.labels})

    def _run(self, argv: list[str], log_file: Path) -> str:
        """How the command failed. Empty if it did not."""
        limit = self._options.build_timeout
        deadline = time.monotonic() + (limit or math.inf)
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with (
            log_file.open("wb") as output,
            guarded(
                argv,
                grace=_GRACE_SECONDS,
                env=self._tools.environment,
                cwd=self._cwd,
                stdout=output,
                stderr=output,
            ) as process,
        ):
            while process.poll() is None:
                if self._observer.cancelled():
                    raise RocprofError("The bisection was cancelled.")
                if time.monotonic() > deadline:
                    return f"passed its time limit of {limit:g} s"
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK)
        return f"exited with status {process.returncode}" if process.returncode else ""


def _build_in(folder: Path) -> Build:
    if (folder / _DESCRIPTION).is_file():
        return read_build(folder / _DESCRIPTION)
    if not (folder / "bin").is_dir():
        raise InputError(f"The build command succeeded, but left no bin and no {_DESCRIPTION} in {{out}}.")
    libraries = {"LD_LIBRARY_PATH": str(folder / "lib")} if (folder / "lib").is_dir() else {}
    return Build(path=[folder / "bin"], env=libraries)
