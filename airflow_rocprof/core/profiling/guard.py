"""Runs a command so that none of its descendants outlives it, or the process that started this one.

A script, started by ``process.guarded``. As a subreaper it inherits every orphan, also one that called
``setsid``. Its standard input is a pipe that closes when the starter dies, in whatever way.
"""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
import time

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def _end_descendants(grace: float) -> None:
    for sign, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, 5.0)):
        deadline = time.monotonic() + patience
        told: set[psutil.Process] = set()
        while (alive := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
            for process in set(alive) - told:
                told.add(process)
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(sign)
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            time.sleep(0.02)


def main(grace: float, argv: list[str]) -> int:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = subprocess.Popen(argv, stdin=subprocess.DEVNULL, close_fds=False)
    while child.poll() is None and not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
    _end_descendants(grace)
    status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), sys.argv[2:]))
