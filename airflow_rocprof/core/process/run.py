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

from airflow_rocprof.core.process.guard import GuardConfig, seconds_since_write, why_not_started
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.logins import WITHHELD

log = logging.getLogger(__name__)

StreamName = Literal["stdout", "stderr"]
Echo = Callable[[StreamName, str], None]
Write = Callable[[StreamName, bytes], object]

_CHUNK_BYTES = 2**16
_SHOWN_LINES = 5000
_SHOWN_BYTES = 2**20
_SAMPLE_SECONDS = 10.0
_SAMPLE_BYTES = 300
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
    copy: Callable[[bytes], object] = lambda data: None,
    speaker: str = "",
    secrets: Sequence[str] = (),
    limits: Limits | None = None,
    observer: Observer | None = None,
    on_tick: Callable[[int], Exit | None] = lambda guard_pid: None,
    grace: float = _GRACE_SECONDS,
    below_guard: bool = False,
    **placement: Any,
) -> Exit:
    """Run a program, and return when none of its processes is left.

    :param write: Gets all its output, in whole lines.
    :param copy: Gets its standard output unchanged, with a last line that was cut short.
    :param speaker: Goes before each line of its standard error.
    :param secrets: Are withheld from its output.
    :param on_tick: Called several times a second. It stops the program by returning why.
    :param below_guard: The caller is itself guarded. Its guard ends what the program leaves behind, and
        no time goes to starting another.
    :param placement: Further arguments of ``guarded``.
    """
    observer, clock = observer or Observer(), _Clock(limits or Limits())

    def reason_to_stop(pid: int, heard: bool) -> Exit | None:
        return CANCELLED if observer.cancelled() else on_tick(pid) or clock.check(heard=heard)

    pump = _Pump(
        _Stream("stdout", "", secrets, write, observer.echo, copy),
        _Stream("stderr", speaker and f"{speaker}: ", secrets, write, observer.echo),
        reason_to_stop,
    )
    if below_guard:
        return _run_below_guard(argv, pump, env, grace)
    return _run_guarded(argv, pump, env=env, grace=grace, **placement)


def _run_guarded(argv: Sequence[str], pump: "_Pump", pass_fds: Sequence[int] = (), **options: Any) -> Exit:
    reading, writing = os.pipe()
    with (
        os.fdopen(reading, "rb", buffering=0) as status,
        os.fdopen(writing, "wb"),
        guarded(argv, status_pipe=writing, pass_fds=[*pass_fds, writing], **_PIPES, **options) as guard,
    ):
        try:
            stopped = pump.follow(guard, status)
        finally:
            _stop(guard)
            try:
                pump.wait(guard)
                pump.drain()
            except BaseException:
                _hurry(guard)
                raise
    if stopped or pump.status is not None:
        return stopped or Exit(pump.status)
    return Exit(None, "The run was stopped by a signal from outside.", cancelled=True)


def _run_below_guard(argv: Sequence[str], pump: "_Pump", env: Mapping[str, str], grace: float) -> Exit:
    try:
        # Descriptors stay open, for the lease.
        process = subprocess.Popen(argv, env=env, close_fds=False, process_group=0, **_PIPES)
    except OSError as error:
        status, message = why_not_started(argv[0], error)
        pump.stderr.feed(os.fsencode(f"{message}\n"))
        return Exit(status)
    with _term_deferred(), process:
        if stopped := pump.follow(process):
            # TERM first, on which a profiler writes its database and a launcher ends its container.
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, number)
                pump.wait(process, grace)
        pump.drain()
    return stopped or Exit(process.returncode)


@contextlib.contextmanager
def _term_deferred() -> Iterator[None]:
    """The guard's TERM reaches us too. If we died first, a profiler would die of SIGPIPE as it shuts down."""
    received: list[int] = []
    previous = signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if received:
            signal.raise_signal(signal.SIGTERM)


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
                return Exit(None, f"The command was silent for {silence:g} s: no output, no file written.")
        return None


class _Pump:
    """Moves the output along, and reads the status. A program whose pipes are full cannot even shut down."""

    def __init__(
        self, stdout: "_Stream", stderr: "_Stream", reason_to_stop: Callable[[int, bool], Exit | None]
    ) -> None:
        self.stdout, self.stderr = stdout, stderr
        self.status: int | None = None
        self._reason_to_stop = reason_to_stop
        self._pipes = selectors.PollSelector()

    def follow(self, process: subprocess.Popen[bytes], status: IO[bytes] | None = None) -> Exit | None:
        """Until the process ends, a status comes, or there is a reason to stop, which is returned."""
        readers = {process.stdout: self.stdout.feed, process.stderr: self.stderr.feed}
        for pipe, reader in (readers | {status: self._take_status}).items():
            if pipe:
                self._pipes.register(pipe, selectors.EVENT_READ, reader)
        heard = False
        while self.status is None and process.poll() is None:
            if reason := self._reason_to_stop(process.pid, heard):
                return reason
            heard = self._step(_TICK if self._pipes.get_map() else _SHORT_TICK)
        return None

    def wait(self, process: subprocess.Popen[bytes], seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while process.poll() is None and time.monotonic() < deadline:
            self._step(_SHORT_TICK)

    def drain(self) -> None:
        """Read the rest of the output, but not for ever: a survivor could keep a pipe full."""
        deadline = time.monotonic() + 1
        while self._step(0) and time.monotonic() < deadline:
            pass
        self.stdout.flush()
        self.stderr.flush()

    def _step(self, wait: float) -> bool:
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
        self,
        name: StreamName,
        prefix: str,
        secrets: Sequence[str],
        write: Write,
        echo: Echo,
        copy: Callable[[bytes], object] = lambda data: None,
    ) -> None:
        self._name: StreamName = name
        self._prefix = prefix.encode()
        self._secrets = list(map(os.fsencode, secrets))
        self._write, self._echo, self._copy = write, echo, copy
        self._unfinished = b""
        self._lines_left = _SHOWN_LINES
        self._bytes_left = _SHOWN_BYTES
        self._next_sample: float | None = None

    def feed(self, chunk: bytes) -> None:
        self._copy(chunk)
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
        if self._next_sample is None:
            self._show_all(lines)
        elif time.monotonic() > self._next_sample:
            self._next_sample = time.monotonic() + _SAMPLE_SECONDS
            self._show(lines.rpartition(b"\n")[2][:_SAMPLE_BYTES])

    def _show_all(self, lines: bytes) -> None:
        for line in lines.split(b"\n"):
            self._lines_left -= 1
            self._bytes_left -= len(line)
            if self._lines_left < 0 or self._bytes_left < 0:
                self._next_sample = time.monotonic() + _SAMPLE_SECONDS
                message = "Much output on %s: from here on a line every %g s. The shard's log file has all."
                self._echo("stderr", message % (self._name, _SAMPLE_SECONDS))
                return
            self._show(line)

    def _show(self, line: bytes) -> None:
        self._echo(self._name, line.decode(errors="replace").rstrip("\r"))


def last_bytes(file: Path, count: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - count))
        return stream.read()


def log_tail(file: Path) -> str:
    # A NUL is not text to every database in which Airflow may keep this.
    text = last_bytes(file, _TAIL_BYTES).decode(errors="replace").replace("\0", "")
    return "\n".join(text.rstrip().splitlines()[-_TAIL_LINES:])
