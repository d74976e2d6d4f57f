"""Start a process tree that cannot outlive us."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def guarded(argv: Sequence[str], *, grace: float, **popen: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run ``argv``. On leaving the block its whole tree gets TERM, and KILL ``grace`` seconds later."""
    guard = [sys.executable, "-I", str(Path(__file__).with_name("guard.py")), str(grace)]
    with subprocess.Popen([*guard, *argv], stdin=subprocess.PIPE, start_new_session=True, **popen) as process:
        yield process
