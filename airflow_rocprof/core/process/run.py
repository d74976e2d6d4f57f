"""The one way to run a program: under a guard, so that none of its processes outlives us."""

import contextlib
import json
import logging
import math
import os
import selectors
import signal
import subprocess
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import psutil

from airflow_rocprof.core.process.guard import GuardConfig, seconds_since_write
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.logins import WITHHELD

log = logging.getLogger(__name__)

StreamName = Literal["stdout", "stderr"]
Echo = Callable[[StreamName, str], None]
Write = Callable[[StreamName, bytes], object]

_CHUNK_BYTES = 2**16
_TAIL_LINES = 20
_TAIL_BYTES = 3000

_GUARD = (sys.executable, "-P", str(Path(__file__).with_name("guard.py")))
_PIPES: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
_TICK = 0.1
_SHORT_TICK = 0.005
_GRACE_SECONDS = 3.0
_ERROR_LINES = 15
TREE_VARIABLE = "AIRFLOW_ROCPROF_TREE"
"""Marks every process of a tree."""


class Progress(NamedTuple):
    """How far a shard has come."""

    done: int
    total: int
    """Its shapes, and those of them that are done with ``step``."""
    share: float
    """Of all its steps together, from 0 to 1."""
    step: str = ""
    device: str = ""
    shard: str = ""

    @classmethod
    def of(cls, done: int, total: int) -> "Progress":
        return cls(done, total, done / max(1, total))


@dataclass(frozen=True, kw_only=True)
class Observer:
    """The caller's part in a run."""

    echo: Echo = lambda stream, line: None
    """Gets the program's lines. Of a flood of them, it gets only a sample."""
    cancelled: Callable[[], bool] = lambda: False
    """Asked several times a second, so that a signal handler need only set a flag."""
    progress: Callable[[Progress], object] | None = None


@dataclass(frozen=True, kw_only=True)
class Limits:
    """In seconds. None or 0 is no limit."""

    timeout: float | None = None
    spent: float = 0.0
    """What earlier programs have used of the timeout."""
    silence: float | None = None
    folders: Sequence[Path] = ()
    """A program that writes in one of these is not silent."""


@dataclass(frozen=True)
class Exit:
    """How a program ended."""

    status: int | None = None
    """Its own exit status, or minus its fatal signal. None if it was stopped."""
    stop_reason: str = ""
    cancelled: bool = False
    interruption: BaseException | None = None
    """An exception such as Ctrl-C. The caller raises it again once it has saved the result."""
    silent: bool = False
    """Whether it was stopped for its silence."""
    speaker: str = ""
    """The outside program that answers for it."""


CANCELLED = Exit(None, "The run was cancelled.", cancelled=True)


def how_it_ended(status: int) -> str:
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def run_program(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    write: Write = lambda stream, data: None,
    copy: Write = lambda stream, data: None,
    speaker: str = "",
    secrets: Sequence[str] = (),
    limits: Limits | None = None,
    on_tick: Callable[[int], Exit | None] = lambda guard_pid: None,
    grace: float = _GRACE_SECONDS,
    pass_fds: Sequence[int] = (),
    **placement: Any,
) -> Exit:
    """Run a program, and return when none of its processes is left.

    :param write: Gets all its output, in whole lines.
    :param copy: Gets its output unchanged, with a last line that was cut short.
    :param speaker: Goes before each line of its standard error.
    :param secrets: Are withheld from its output.
    :param on_tick: Called several times a second. It stops the program by returning why.
    :param placement: Further arguments of ``guarded``.
    """
    clock, stopped = _Clock(limits or Limits()), None
    streams = (
        _Stream("stdout", "", secrets, write, copy),
        _Stream("stderr", speaker and f"{speaker}: ", secrets, write, copy),
    )
    reading, writing = os.pipe()
    pipes: dict[str, Any] = {**_PIPES, "status_pipe": writing, "pass_fds": [*pass_fds, writing]}
    with (
        os.fdopen(reading, "rb", buffering=0) as status,
        os.fdopen(writing, "wb"),
        guarded(argv, env=env, grace=grace, **pipes, **placement) as guard,
    ):
        pump = _Pump(guard, status, streams)
        try:
            while not stopped and pump.status is None and guard.poll() is None:
                stopped = on_tick(guard.pid) or clock.check(heard=pump.step(_TICK))
        finally:
            pump.finish()
    if stopped or pump.status is not None:
        return stopped or Exit(pump.status, speaker=speaker)
    return Exit(None, "The run was stopped by a signal from outside.", cancelled=True)


class Captured(NamedTuple):
    status: int
    """127 when the program could not start or did not finish."""
    text: str
    """Both streams, in the order of their lines."""
    stdout: str

    @property
    def summary(self) -> str:
        return " ".join(self.text.split())[-400:] or f"exit status {self.status}"

    @property
    def last_line(self) -> str:
        return self.text.strip().rpartition("\n")[2]


def capture(argv: Sequence[str], *, timeout: float | None = None, **options: Any) -> Captured:
    """``run_program``, for a program whose output is small enough to keep."""
    chunks: list[tuple[StreamName, bytes]] = []
    ending = run_program(
        argv, write=lambda *chunk: chunks.append(chunk), limits=Limits(timeout=timeout), **options
    )
    text = b"".join(data for _, data in chunks).decode(errors="replace") + ending.stop_reason
    stdout = b"".join(data for stream, data in chunks if stream == "stdout").decode(errors="replace")
    return Captured(127 if ending.status is None else ending.status, text, stdout)


def run_logged(name: str, argv: Sequence[str], **options: Any) -> None:
    """``run_program``, for one of AMD's tools that must succeed. The error has the end of its output."""
    tail: deque[str] = deque(maxlen=_ERROR_LINES)

    def write(stream: StreamName, data: bytes) -> None:
        for line in data.decode(errors="replace").splitlines():
            log.info("%s", line)
            tail.append(line)

    status = run_program(argv, write=write, **options).status
    if status is None:
        raise RocprofError(f"{name} was stopped by a signal from outside.")
    if status:
        error = InputError if status == 2 else RocprofError  # argparse's status for a bad argument
        raise error("\n".join([f"{name} {how_it_ended(status)}:", *tail]))


@contextlib.contextmanager
def guarded(
    argv: Sequence[str],
    *,
    grace: float,
    env: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
    cores: Sequence[int] = (),
    writing_to: Path | None = None,
    status_pipe: int | None = None,
    mark: str = "",
    **popen: Any,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run ``argv``, and yield the process that guards it, which exits with its status once all are gone.

    When the command ends, or the block does, the whole tree gets TERM, and KILL ``grace`` seconds later.
    If we die, it has two seconds.

    :param cores: The CPU cores to which the tree is pinned.
    :param writing_to: While files change in this folder, the grace is extended.
    :param status_pipe: Receives the command's own status, if it ends by itself, before the others are gone.
    :param mark: The value of ``TREE_VARIABLE``, for a caller that must carry it past a launcher.
    """
    tree = mark or uuid.uuid4().hex
    config: GuardConfig = {
        "argv": list(map(os.fspath, argv)),
        "env": {**(os.environ if env is None else env), TREE_VARIABLE: tree},
        "cwd": str(cwd) if cwd else None,
        "grace": grace,
        "cores": list(cores),
        "writing_to": str(writing_to) if writing_to else None,
        "status_pipe": status_pipe,
    }
    # In a session of its own, the guard survives a KILL of our process group.
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, start_new_session=True, **popen) as guard:
        try:
            _tell(guard, json.dumps(config))
            yield guard
        finally:
            _stop(guard)
            if guard.wait() < 0:
                _kill_marked(tree)


def _stop(guard: subprocess.Popen[bytes]) -> None:
    """Begin to end the tree, without waiting for it."""
    _tell(guard, "")


def _hurry(guard: subprocess.Popen[bytes]) -> None:
    """Shorten the wait between TERM and KILL. The guard takes a closed pipe to mean that we have died."""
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


class _Clock:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._started = self._last_sign = time.monotonic()

    def check(self, *, heard: bool) -> Exit | None:
        now, timeout, silence = time.monotonic(), self._limits.timeout, self._limits.silence
        if timeout and self._limits.spent + now - self._started > timeout:
            return Exit(None, f"The command timed out: it passed its time limit of {timeout:g} s.")
        if heard:
            self._last_sign = now
        # A build folder is large, so the files are looked at only when the output has run out of time.
        if silence and now - self._last_sign > silence:
            self._last_sign = now - min(map(seconds_since_write, self._limits.folders), default=math.inf)
            if now - self._last_sign > silence:
                reason = f"The command was silent for {silence:g} s: no output, no file written."
                return Exit(None, reason, silent=True)
        return None


class _Pump:
    """Moves the output along, and reads the status. A program whose pipes are full cannot even shut down."""

    def __init__(
        self, guard: subprocess.Popen[bytes], status: IO[bytes], streams: Sequence["_Stream"]
    ) -> None:
        self.status: int | None = None
        self._guard, self._streams = guard, streams
        self._pipes = selectors.PollSelector()
        self._pipes.register(status, selectors.EVENT_READ, self._take_status)
        for pipe, stream in zip((guard.stdout, guard.stderr), streams, strict=True):
            assert pipe is not None
            self._pipes.register(pipe, selectors.EVENT_READ, stream.feed)

    def finish(self) -> None:
        """End the processes, and read the rest of their output."""
        _stop(self._guard)
        try:
            while self._guard.poll() is None:
                self.step(_SHORT_TICK)
            # If the guard was killed, a survivor could keep a pipe full for ever.
            deadline = time.monotonic() + 1
            while self.step(0) and time.monotonic() < deadline:
                pass
        except BaseException:
            _hurry(self._guard)
            raise
        for stream in self._streams:
            stream.flush()

    def step(self, wait: float) -> bool:
        """Wait a moment for output, and tell whether there was any."""
        ready = self._pipes.select(wait)
        for key, _ in ready:
            if chunk := os.read(key.fd, _CHUNK_BYTES):
                key.data(chunk)
            else:
                self._pipes.unregister(key.fileobj)
        return bool(ready)

    def _take_status(self, text: bytes) -> None:
        self.status = int(text)


class _Stream:
    """One of the two streams. It passes on whole lines, so that the two never mix within a line."""

    def __init__(
        self, name: StreamName, prefix: str, secrets: Sequence[str], write: Write, copy: Write
    ) -> None:
        self._name: StreamName = name
        self._prefix = prefix.encode()
        self._secrets = list(map(os.fsencode, secrets))
        self._write, self._copy = write, copy
        self._unfinished = b""

    def feed(self, chunk: bytes) -> None:
        self._copy(self._name, chunk)
        lines, newline, self._unfinished = (self._unfinished + chunk).rpartition(b"\n")
        if newline:
            self._pass_on(lines)
        if len(self._unfinished) >= _CHUNK_BYTES:
            # Hold back the end of this long line, where a secret may have begun.
            text = self._without_secrets(self._unfinished)
            cut = max(0, len(text) - max(map(len, self._secrets), default=0))
            self._unfinished = text[cut:]
            self._pass_on(text[:cut])

    def flush(self) -> None:
        unfinished, self._unfinished = self._unfinished, b""
        if unfinished:
            self._pass_on(unfinished)

    def _without_secrets(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret, WITHHELD.encode())
        return text

    def _pass_on(self, lines: bytes) -> None:
        lines = self._without_secrets(lines)
        if self._prefix:
            lines = self._prefix + lines.replace(b"\n", b"\n" + self._prefix)
        self._write(self._name, lines + b"\n")


def last_bytes(file: Path, count: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - count))
        return stream.read()


def log_tail(file: Path) -> str:
    # A NUL is not text to every database in which Airflow may keep this.
    text = last_bytes(file, _TAIL_BYTES).decode(errors="replace").replace("\0", "")
    return "\n".join(text.rstrip().splitlines()[-_TAIL_LINES:])
