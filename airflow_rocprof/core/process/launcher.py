"""Run commands, and look at files, behind a build's launcher. It is tried out before its first use."""

import dataclasses
import itertools
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import psutil

from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.environment import VISIBILITY_VARIABLES, with_build
from airflow_rocprof.core.process.run import CANCELLED, Captured, Exit, capture
from airflow_rocprof.core.util.errors import Problem, SetupError
from airflow_rocprof.core.util.files import checksum, lock_holder, scratch_folder

PATIENCE_SECONDS = 120

_SECONDS_TO_CLEAR = 5
_CLIENTS_OF_A_DAEMON = ("docker", "nerdctl", "podman-remote", "kubectl", "ssh", "srun")
_NO_SCRATCH = re.compile(r"can't open file|\[Errno (13|30)\]")  # As Python says it
_DAEMON = (
    "has a daemon run its command, which would outlive a killed task and use the GPU without a lease",
    "Use Apptainer, bubblewrap or a local Podman. For Slurm, use --slurm, or slurm= in a DAG.",
)

_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "ROCM_PATH")
# The worker's own values of these name this host's folders, which mean nothing in an image.
_OF_THE_HOST = ("HOME", "TMPDIR", "ROCM_HOME", "ROCM_VERSION", "ROCM_VER")
_LONGEST_LOOK = 1800  # The checksums of ROCm's libraries take many gigabytes of reading.


class Inside(msgspec.Struct, frozen=True):
    """What a program finds behind the launcher."""

    python: str
    """Runs our scripts there: our own interpreter if it starts, and else the image's."""
    environment: dict[str, str]
    render_nodes: list[str]
    has_rocm: bool
    """Whether the build's ``rocm_path`` is there."""


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """What ``entry.py`` does before it becomes a command."""

    argv: Sequence[str] = ()
    """The command's first words. Any on the command line follow them."""
    forced: Mapping[str, str] = {}
    defaults: Mapping[str, str] = {}
    unset: Sequence[str] = ()
    """Variables to set, those to set unless they are, and those to remove."""
    folders: Sequence[str] = ()
    """The first that exists becomes the working folder."""
    stdin: int = 0
    """The descriptor from which it reads."""
    stdout: str = ""
    """A file to which it appends."""

    def command(self, python: str, folder: Path) -> list[str]:
        """``folder`` gets its files, and ``python`` must start where the command runs."""
        script = copy_into(folder, Path(__file__).with_name("entry.py"))
        text = json.dumps(msgspec.to_builtins(self))  # Unlike msgspec's, it keeps a file name's stray bytes.
        (file := script.with_name(f"{checksum(text.encode())[:16]}.json")).write_text(text)
        return [python, "-IS", str(script), str(file)]


def copy_into(folder: Path, file: Path) -> Path:
    """A copy for use behind a launcher, which shares the scratch folder and perhaps no other."""
    copy = folder / ".launcher" / file.name
    copy.parent.mkdir(exist_ok=True)
    return Path(shutil.copyfile(file, copy))


class Launcher:
    """Its first use tries it out, and raises ``SetupError`` if it is not fit."""

    def __init__(self, build: Build, settings: Settings, environment: Mapping[str, str]) -> None:
        """``environment`` is what the launcher itself receives."""
        self._build, self._settings, self._environment = build, settings, environment
        self.answers: dict[object, Any] = {}
        """Starting a container is slow, so nothing is asked twice."""

    @cached_property
    def inside(self) -> Inside:
        if _is_client_of_a_daemon(self._words):
            raise self._refusal(*_DAEMON)
        outputs = []
        for python in (sys.executable, "python3"):
            with scratch_folder(self._settings.scratch_root) as folder:
                found = self._try_out(python, folder)
            if isinstance(found, Inside):
                self._check_gpus(found)
                return found
            outputs.append(found)
        if any(_NO_SCRATCH.search(output.text) for output in outputs):
            cause = f"does not share the scratch folder {self._settings.scratch_root}"
            raise self._refusal(cause, "Bind that folder at the same path, writable.")
        cause = f"cannot run python3: {outputs[-1].summary}"
        raise self._refusal(cause, "Check its words, and that its image has Python 3.8 or later on PATH.")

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
        entry = Entry(forced=forced, defaults=defaults, unset=VISIBILITY_VARIABLES, folders=folders)
        return [*self._words, *entry.command(self.inside.python, folder), *argv]

    def ask(self, argv: Sequence[str], variables: Mapping[str, str]) -> Captured:
        """Run a quick command inside."""
        with scratch_folder(self._settings.scratch_root) as folder:
            wrapped = self.wrap(argv, variables, folder)
            return capture(wrapped, env=self._environment, timeout=PATIENCE_SECONDS, grace=1)

    def look(self, lookup: Callable[..., Any], *arguments: object) -> Any:
        """What a function of ``lookups`` returns inside."""
        if (question := json.dumps([lookup.__name__, arguments])) not in self.answers:
            with scratch_folder(self._settings.scratch_root) as folder:
                argv, answer = self._lookup_command(self.inside.python, question, folder)
                said = capture(argv, env=self._environment, timeout=_LONGEST_LOOK)
                if not answer.exists():
                    raise self._refusal(f"failed: {said.summary}", "Try it by hand.")
                self.answers[question] = json.loads(answer.read_text())
        return self.answers[question]

    @cached_property
    def _words(self) -> list[str]:
        """The launcher is a program of this host, also where the build sets PATH for its image."""
        program, *arguments = self._build.launcher
        folders = os.pathsep.join([self._environment["PATH"], *os.get_exec_path()])
        return [lookups.find_program(program, folders) or program, *arguments]

    def _lookup_command(self, python: str, question: str, folder: Path) -> tuple[list[str], Path]:
        """The command, and the file that gets its answer."""
        script, answer = copy_into(folder, Path(lookups.__file__)), folder / "answer.json"
        (file := folder / "question.json").write_text(question)
        return [*self._words, python, "-IS", str(script), str(file), str(answer)], answer

    def _try_out(self, python: str, folder: Path) -> Inside | Captured:
        """Start a program that lingers inside, and see whose it is. The output if it does not start."""
        question = [lookups.surroundings.__name__, [self._settings.sysroot, str(self._build.rocm_path)]]
        argv, answer = self._lookup_command(python, json.dumps(question), folder)
        (lock := folder / "lock").touch()
        deadline = time.monotonic() + PATIENCE_SECONDS

        def examine(guard_pid: int) -> Exit | None:
            nonlocal deadline
            if answer.exists() and lock.exists():
                try:
                    self._check_that_we_can_end(lock_holder(lock), guard_pid)
                finally:
                    lock.unlink()  # It then ends by itself, and the launcher clears its container away.
                deadline = time.monotonic() + _SECONDS_TO_CLEAR
            if time.monotonic() < deadline:
                return None
            if lock.exists():
                cause = f"started nothing within {PATIENCE_SECONDS} s"
                raise self._refusal(cause, "Fetch or build its image beforehand.")
            return CANCELLED

        said = capture([*argv, str(lock)], env=self._environment, on_tick=examine, grace=1)
        if not answer.exists():
            return said
        if lock.exists():  # The launcher has ended, and left its program behind.
            lock.unlink()
            raise self._refusal(*_DAEMON)
        return Inside(**json.loads(answer.read_text()))

    def _check_that_we_can_end(self, pid: int | None, guard: int) -> None:
        """The guard ends its descendants. The lock gives the program's id as this host knows it."""
        if pid is None or pid not in (each.pid for each in psutil.Process(guard).children(recursive=True)):
            raise self._refusal(*_DAEMON)
        try:
            os.kill(pid, 0)
        except PermissionError:
            cause = "runs its command as another user, so a killed task could not end it"
            raise self._refusal(cause, "Run the container as the worker's own user, without sudo.") from None

    def _check_gpus(self, inside: Inside) -> None:
        """ROCm numbers the GPUs that it may open. With only some, the mask could name another card."""
        ours = lookups.render_nodes(self._settings.sysroot)
        if inside.render_nodes and inside.render_nodes != ours:
            cause = f"shows {len(inside.render_nodes)} of the {len(ours)} GPUs, which renumbers them"
            raise self._refusal(cause, "Give it all of /dev/dri. The mask then leaves only the leased GPU.")

    def _refusal(self, cause: str, fix: str) -> SetupError:
        program = Path(self._build.launcher[0]).name  # Its further words may hold a secret.
        who = f"The launcher {program} of the build {self._build.name or 'under test'}"
        return SetupError(str(Problem(f"{who} {cause.rstrip('.')}.", fix)))


def _is_client_of_a_daemon(words: Sequence[str]) -> bool:
    """By its name. The trial finds any other, but has to start a container for that."""
    names = [Path(word).name for word in words]
    # As in ``sudo docker run``. Another word of such a name may be a folder.
    wrapped = [name for name, verb in itertools.pairwise(names) if verb in ("run", "exec")]
    return any(name in _CLIENTS_OF_A_DAEMON for name in (names[0], *wrapped))
