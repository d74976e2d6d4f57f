"""Start a process tree that cannot outlive us."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

if TYPE_CHECKING:
    from airflow_rocprof.core.process.guard import GuardConfig

_GUARD = (sys.executable, "-P", "-m", "airflow_rocprof.core.process.guard")
TREE_VARIABLE = "AIRFLOW_ROCPROF_TREE"
"""Marks every process of a tree."""


@contextlib.contextmanager
def guarded(
    argv: Sequence[str],
    *,
    grace: float,
    env: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
    cores: Sequence[int] = (),
    writing_to: Path | None = None,
    status_file: Path | None = None,
    mark: str = "",
    **popen: Any,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run ``argv``, and yield the process that guards it, which exits with its status once all are gone.

    When the command ends, or the block does, the whole tree gets TERM, and KILL ``grace`` seconds later.
    If we die, it has two seconds.

    :param cores: The CPU cores to which the tree is pinned.
    :param writing_to: While files change in this folder, the grace is extended.
    :param status_file: Receives the command's own status, if it ends by itself, before the others are gone.
    :param mark: The value of ``TREE_VARIABLE``, for a caller that must carry it past a launcher.
    """
    tree = mark or secrets.token_hex(8)
    config: GuardConfig = {
        "argv": list(map(os.fspath, argv)),
        "env": {**(os.environ if env is None else env), TREE_VARIABLE: tree},
        "cwd": str(cwd) if cwd else None,
        "grace": grace,
        "cores": list(cores),
        "writing_to": str(writing_to) if writing_to else None,
        "status_file": str(status_file) if status_file else None,
    }
    # In a session of its own, the guard survives a KILL of our process group.
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, start_new_session=True, **popen) as guard:
        try:
            _tell(guard, json.dumps(config))
            yield guard
        finally:
            stop(guard)
            if guard.wait() < 0:
                _kill_marked(tree)


def stop(guard: subprocess.Popen[bytes]) -> None:
    """Begin to end the tree, without waiting for it."""
    _tell(guard, "")


def hurry(guard: subprocess.Popen[bytes]) -> None:
    """Cut the grace short, as our death would."""
    if guard.stdin:
        guard.stdin.close()


def _tell(guard: subprocess.Popen[bytes], line: str) -> None:
    unsent = f"{line}\n".encode()
    with contextlib.suppress(BrokenPipeError):
        while unsent and guard.stdin and not guard.stdin.closed:
            unsent = unsent[os.write(guard.stdin.fileno(), unsent) :]


def _kill_marked(tree: str) -> None:
    """The guard itself was killed, so its tree is known only by a variable that all of it inherited."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(TREE_VARIABLE) == tree:
                process.kill()
