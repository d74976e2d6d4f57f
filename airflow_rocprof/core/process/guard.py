"""Runs a command so that none of its descendants outlives it, or the process that started this one.

A program of its own, started by ``run.guarded``. As a subreaper it inherits every orphan, also one that
called ``setsid``. Its standard input is a pipe from the starter: the first line holds its config, a second
asks it to stop, and the end of the pipe means that the starter is dead, in whatever way.
"""

import contextlib
import ctypes
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
from typing import TypedDict

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_TICK = 0.02
_GRACE_WITHOUT_STARTER = 2.0
_LONGEST_WRITE = 300.0
_KILL_PATIENCE = 10.0


class GuardConfig(TypedDict):
    argv: list[str]
    env: dict[str, str]
    cwd: str | None
    grace: float
    cores: list[int]
    writing_to: str | None
    status_pipe: int | None


class Guard:
    def __init__(self, config: GuardConfig) -> None:
        self._config = config
        self._stop_wanted = False
        self._starter_died_at = math.inf
        self._command: subprocess.Popen[bytes] | None = None
        self._status: int | None = None

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._want_stop)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        if (status_pipe := self._config["status_pipe"]) is not None:
            os.set_inheritable(status_pipe, False)
        self._start()
        try:
            while self._reap() and self._status is None and not self._stop_wanted:
                self._tick()
            if self._status is not None and status_pipe is not None:
                with contextlib.suppress(BrokenPipeError):
                    os.write(status_pipe, str(self._status).encode())
        finally:
            self._ask_to_end()
            self._kill()
        status = -signal.SIGKILL if self._status is None else self._status
        return status if status >= 0 else 128 - status  # As a shell reports a fatal signal.

    def _start(self) -> None:
        config = self._config
        try:
            # Descriptors stay open, for the lease. In a group of its own, its `kill 0` does not reach us.
            self._command = subprocess.Popen(
                config["argv"],
                env=config["env"],
                cwd=config["cwd"],
                stdin=subprocess.DEVNULL,
                close_fds=False,
                process_group=0,
                preexec_fn=self._prepare_command,
            )
        except OSError as error:
            print(f"{config['argv'][0]} cannot be started: {error.strerror}.", file=sys.stderr)
            self._status = 127 if isinstance(error, FileNotFoundError) else 126

    def _prepare_command(self) -> None:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if self._config["cores"]:
            os.sched_setaffinity(0, self._config["cores"])

    def _want_stop(self, *_: object) -> None:
        self._stop_wanted = True

    def _tick(self) -> None:
        if self._starter_died_at < math.inf:
            time.sleep(_TICK)
        elif select.select([sys.stdin], [], [], _TICK)[0]:
            self._stop_wanted = True
            if not os.read(sys.stdin.fileno(), 1):
                self._starter_died_at = time.monotonic()

    def _reap(self) -> bool:
        """Collect the dead, and tell whether any descendant is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._command and ended[0] == self._command.pid and self._status is None:
                    self._status = self._command.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _ask_to_end(self) -> None:
        """TERM only once: what starts later may be a profiler's helper, and a second TERM can hang it."""
        if not self._reap():
            return
        _signal_descendants(signal.SIGTERM)
        asked_at = time.monotonic()
        deadline = asked_at + self._config["grace"]
        while self._reap():
            if (now := time.monotonic()) > deadline and (folder := self._config["writing_to"]):
                last_write = now - seconds_since_write(folder)
                deadline = min(last_write + self._config["grace"], asked_at + _LONGEST_WRITE)
            if now > min(deadline, self._starter_died_at + _GRACE_WITHOUT_STARTER):
                return
            self._tick()

    def _kill(self) -> None:
        deadline = time.monotonic() + _KILL_PATIENCE
        while self._reap():
            _signal_descendants(signal.SIGKILL)
            if time.monotonic() > deadline:
                _keep_descriptors()
                return
            time.sleep(_TICK)


def seconds_since_write(folder: str | os.PathLike[str]) -> float:
    """The age of the latest change under a folder."""
    latest = 0.0
    for parent, _, files in os.walk(folder):
        for name in (".", *files):
            # The change time, because a program cannot set it, as it can the modification time.
            with contextlib.suppress(OSError):
                latest = max(latest, os.lstat(f"{parent}/{name}").st_ctime)
    return time.time() - latest


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _signal_descendants(number: signal.Signals) -> None:
    import psutil  # A third of our start-up, under a lease, and most commands leave nothing behind.

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _keep_descriptors() -> None:
    """A process that is stuck in the driver outlasts KILL. Let the task end, but keep the device leased."""
    import psutil

    survivors = psutil.Process().children(recursive=True)
    if os.fork() == 0:
        os.closerange(0, 3)
        psutil.wait_procs(survivors)
        os._exit(0)


def _read_config() -> GuardConfig:
    # A buffer would swallow an early request to stop.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as pipe:
        line = pipe.readline()
    if not line.endswith(b"\n"):
        sys.exit("The starter died before it sent the config.")
    config: GuardConfig = json.loads(line)
    return config


if __name__ == "__main__":
    sys.exit(Guard(_read_config()).run())
