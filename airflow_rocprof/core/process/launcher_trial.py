"""Try a launcher out, before any build is trusted to it."""

import itertools
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from airflow_rocprof.core.model.build import Build
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process import lookups
from airflow_rocprof.core.process.script import copy_into
from airflow_rocprof.core.process.tree import guarded
from airflow_rocprof.core.util.errors import Problem, SetupError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.util.locking import lock_holder

PATIENCE_SECONDS = 120

_SECONDS_TO_CLEAR = 5
_CLIENTS_OF_A_DAEMON = ("docker", "nerdctl", "podman-remote", "kubectl", "ssh", "srun")
_NO_SCRATCH = re.compile(r"can't open file|\[Errno (13|30)\]")  # As Python says it
_DAEMON = (
    "has a daemon run its command, which would outlive a killed task and use the GPU without a lease",
    "Use Apptainer, bubblewrap or a local Podman. Under Slurm, run airflow-rocprof itself inside the job.",
)


class Inside(msgspec.Struct, frozen=True):
    """What a program finds behind the launcher."""

    python: str
    """Runs our scripts there: our own interpreter if it starts, and else the image's."""
    environment: dict[str, str]
    render_nodes: list[str]
    has_rocm: bool
    """Whether the build's ``rocm_path`` is there."""


def refusal(build: Build, cause: str, fix: str) -> SetupError:
    # Its further words may hold a secret.
    who = f"The launcher {Path(build.launcher[0]).name} of the build {build.name or 'under test'}"
    return SetupError(str(Problem(f"{who} {cause.rstrip('.')}.", fix)))


def try_launcher(
    words: Sequence[str], build: Build, settings: Settings, environment: Mapping[str, str]
) -> Inside:
    if _is_client_of_a_daemon(words):
        raise refusal(build, *_DAEMON)
    outputs = []
    for python in (sys.executable, "python3"):
        with scratch_folder(settings.scratch_root) as folder:
            found = _start([*words, python], folder, build, settings, environment)
        if isinstance(found, Inside):
            _check_gpus(found, build, settings)
            return found
        outputs.append(found)
    if any(map(_NO_SCRATCH.search, outputs)):
        cause = f"does not share the scratch folder {settings.scratch_root}"
        raise refusal(build, cause, "Bind that folder at the same path, writable.")
    cause = f"cannot run python3: {' '.join(outputs[-1].split())[-400:] or 'it printed nothing'}"
    raise refusal(build, cause, "Check its words, and that its image has Python 3.8 or later on PATH.")


def _is_client_of_a_daemon(words: Sequence[str]) -> bool:
    """By its name. The trial finds any other, but has to start a container for that."""
    names = [Path(word).name for word in words]
    # As in ``sudo docker run``. Another word of such a name may be a folder.
    wrapped = [name for name, verb in itertools.pairwise(names) if verb in ("run", "exec")]
    return any(name in _CLIENTS_OF_A_DAEMON for name in (names[0], *wrapped))


def _start(
    python: list[str], folder: Path, build: Build, settings: Settings, environment: Mapping[str, str]
) -> Inside | str:
    """Start a program that lingers inside, and see whose it is. The output if it does not start."""
    question, answer, lock = folder / "question.json", folder / "answer.json", folder / "lock"
    question.write_text(json.dumps([lookups.surroundings.__name__, [settings.sysroot, str(build.rocm_path)]]))
    lock.touch()
    argv = [*python, "-IS", *map(str, (copy_into(folder, Path(lookups.__file__)), question, answer, lock))]
    deadline = time.monotonic() + PATIENCE_SECONDS
    with (
        (folder / "output").open("wb") as output,
        guarded(argv, grace=1, env=environment, stdout=output, stderr=output) as guard,
    ):
        while not answer.exists() and guard.poll() is None:
            if time.monotonic() > deadline:
                cause = f"started nothing within {PATIENCE_SECONDS} s"
                raise refusal(build, cause, "Fetch or build its image beforehand.")
            time.sleep(0.01)
        if not answer.exists():
            return (folder / "output").read_text(errors="replace")
        try:
            _check_that_we_can_end(lock_holder(lock), guard.pid, build)
        finally:
            lock.unlink()  # It then ends by itself, and the launcher clears its container away.
            with suppress(subprocess.TimeoutExpired):
                guard.wait(_SECONDS_TO_CLEAR)
    return Inside(**json.loads(answer.read_text()))


def _check_that_we_can_end(pid: int | None, guard: int, build: Build) -> None:
    """The guard ends its descendants. The lock gives the program's id as this host knows it."""
    if pid is None or pid not in (process.pid for process in psutil.Process(guard).children(recursive=True)):
        raise refusal(build, *_DAEMON)
    try:
        os.kill(pid, 0)
    except PermissionError:
        cause = "runs its command as another user, so a killed task could not end it"
        raise refusal(build, cause, "Run the container as the worker's own user, without sudo.") from None


def _check_gpus(inside: Inside, build: Build, settings: Settings) -> None:
    """ROCm numbers the GPUs that it may open. With only some of them, the mask could name another card."""
    ours = lookups.render_nodes(settings.sysroot)
    if inside.render_nodes and inside.render_nodes != ours:
        cause = f"shows {len(inside.render_nodes)} of the {len(ours)} GPUs, which renumbers them"
        raise refusal(build, cause, "Give it all of /dev/dri. The mask then leaves only the leased GPU.")
