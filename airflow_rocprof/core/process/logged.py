"""Run one of AMD's tools that needs no device, with its output in our log."""

import logging
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_rocprof.core.process.tree import guarded
from airflow_rocprof.core.util.errors import InputError, RocprofError

log = logging.getLogger(__name__)

_TAIL_LINES = 15


def run_logged(
    name: str,
    argv: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    pass_fds: Sequence[int] = (),
    secrets: Sequence[str] = (),
) -> None:
    """If it fails, the error has the end of its output."""
    tail: deque[str] = deque(maxlen=_TAIL_LINES)
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "pass_fds": pass_fds}
    with guarded(argv, grace=3, cwd=folder, env=environment, **pipes) as process:
        for raw in process.stdout or ():
            line = raw.decode(errors="replace").rstrip()
            for secret in secrets:
                line = line.replace(secret, "***")
            log.info("%s", line)
            tail.append(line)
        status = process.wait()
    if status:
        error = InputError if status == 2 else RocprofError  # argparse's status for a bad argument
        raise error("\n".join([f"{name} exited with status {status}:", *tail]))
