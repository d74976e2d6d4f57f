"""Run a job's commands within its limits, and keep the evidence if they ruin the scratch folder."""

import errno
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, get_args

from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.process.environment import without_preload
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.loaded import Watcher
from airflow_rocprof.core.process.run import (
    CANCELLED,
    Echo,
    Exit,
    Limits,
    Observer,
    StreamName,
    Write,
    run_program,
)

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

_RESERVE_BYTES = 16 * 2**20
_PROBE_BYTES = 2**18
_KEPT_BYTES = 2**18
"""Of each end of a log that does not fit."""
_GAP = b"\n[Part of the log is missing here, because the disk was full.]\n"

# Seconds between TERM and KILL. A profiler writes its database when it is told to stop.
_PROFILER_GRACE = 10.0
_BARE_GRACE = 3.0

_SHOWN_LINES = 5000
_SHOWN_BYTES = 2**20
_SAMPLE_SECONDS = 10.0
_SAMPLE_BYTES = 300


class Stopped(Exception):
    """No further command of a series may run. The reason is in its ``ending``."""


class CommandSeries:
    """Supervised commands that count as one: they share a time limit, and have one ending."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._shown = {stream: _Shown(stream, observer.echo) for stream in get_args(StreamName)}
        self.commands: list[Command] = []
        self.seconds = 0.0
        self.ending = Exit(0)
        """Why it was stopped, or else the first status that is not 0."""

    @property
    def stopped(self) -> bool:
        return self.ending.status is None

    def run(self, command: Command, job: Job, on_tick: Callable[[], None] = lambda: None) -> Exit:
        """Raises ``Stopped`` if it is cancelled, or passes one of the job's limits."""
        started = time.monotonic()
        with job.log_file.open("a+b", buffering=0) as file:
            log = _Log(file)
            with tempfile.TemporaryFile(dir=job.log_file.parent) as reserve:
                with suppress(OSError):  # Set aside the room that a failed result needs.
                    os.posix_fallocate(reserve.fileno(), 0, _RESERVE_BYTES)
                ending = self._supervise(command, job, log, on_tick)
                error = log.error or _lack_of_room(job.log_file.parent)
            if fault := _mend_scratch(job, log, error):  # No further turn could succeed.
                ending = Exit(None, fault, cancelled=True, interruption=ending.interruption)
        self.seconds += time.monotonic() - started
        self.commands.append(command)
        if not (ending.silent and command.patience):
            self.note(ending)
        if self.stopped:
            raise Stopped
        return ending

    def note(self, ending: Exit) -> None:
        if self.ending.status == 0 or (ending.status is None and not self.stopped):
            self.ending = ending

    def _supervise(self, command: Command, job: Job, log: "_Log", on_tick: Callable[[], None]) -> Exit:
        libraries = Watcher(job.tools)

        def tick(guard_pid: int) -> Exit | None:
            if self._observer.cancelled():
                return CANCELLED
            on_tick()
            if job.lease:  # What a compiler loads is not what is measured.
                libraries.look(guard_pid)
            return CANCELLED if log.error else None

        def write(stream: StreamName, lines: bytes) -> None:
            log.write(lines)
            self._shown[stream].show(lines.removesuffix(b"\n"))

        silence, folders = (
            command.patience or job.silence_timeout,
            (job.profile_dir, job.out_dir, job.work_dir),
        )
        try:
            with _copies(command, log) as copy:
                return run_program(
                    command.argv,
                    env=without_preload(job.environment) | command.env,
                    write=write,
                    copy=copy,
                    speaker=command.speaker,
                    secrets=command.secrets,
                    limits=Limits(timeout=job.timeout, spent=self.seconds, silence=silence, folders=folders),
                    on_tick=tick,
                    grace=_PROFILER_GRACE if job.profiler else _BARE_GRACE,
                    pass_fds=job.lease,
                    cwd=job.cwd,
                    cores=job.cores,
                    writing_to=job.profile_dir,
                    mark=job.mark,
                )
        except BaseException as error:  # Airflow's execution_timeout is no Exception, nor is Ctrl-C.
            return interrupted(error)


def interrupted(error: BaseException) -> Exit:
    return Exit(None, "The run was interrupted.", cancelled=True, interruption=error)


@contextmanager
def _copies(command: Command, log: "_Log") -> Iterator[Write]:
    """Yields what writes the command's output to the files that it names."""
    paths = {"stdout": command.output, "stderr": command.errors}
    with ExitStack() as stack:
        files = {name: stack.enter_context(Path(path).open("wb", 0)) for name, path in paths.items() if path}
        yield lambda stream, data: log.write_to(files[stream], data) if stream in files else None


class _Shown:
    """Shows one stream's lines to the observer. Of a flood of them, it shows only a sample."""

    def __init__(self, stream: StreamName, echo: Echo) -> None:
        self._stream: StreamName = stream
        self._echo = echo
        self._lines_left, self._bytes_left = _SHOWN_LINES, _SHOWN_BYTES
        self._next_sample: float | None = None

    def show(self, lines: bytes) -> None:
        if self._next_sample is None:
            self._show_all(lines)
        elif time.monotonic() > self._next_sample:
            self._next_sample = time.monotonic() + _SAMPLE_SECONDS
            self._show_one(lines.rpartition(b"\n")[2][:_SAMPLE_BYTES])

    def _show_all(self, lines: bytes) -> None:
        for line in lines.split(b"\n"):
            self._lines_left -= 1
            self._bytes_left -= len(line)
            if self._lines_left < 0 or self._bytes_left < 0:
                self._next_sample = time.monotonic() + _SAMPLE_SECONDS
                message = "Much output on %s: from here on a line every %g s. The shard's log file has all."
                self._echo("stderr", message % (self._stream, _SAMPLE_SECONDS))
                return
            self._show_one(line)

    def _show_one(self, line: bytes) -> None:
        self._echo(self._stream, line.decode(errors="replace").rstrip("\r"))


class _Log:
    """The command's log file. Once the disk refuses more, its end is kept in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._end = b""
        self.error: OSError | None = None

    def write(self, data: bytes) -> None:
        self._end = (self._end + data)[-_KEPT_BYTES:]
        self.write_to(self._file, data)

    def write_to(self, file: IO[bytes], data: bytes) -> None:
        try:
            while data and not self.error:
                data = data[file.write(data) :]
        except OSError as error:
            self.error = error

    def keep_both_ends(self) -> None:
        size = self._file.seek(0, os.SEEK_END)
        with suppress(OSError):
            self._file.truncate(min(_KEPT_BYTES, size // 4))
            self._file.write(_GAP + self._end[-max(size // 2, 4096) :])

    def copy_to(self, path: Path) -> None:
        self._file.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(self._file, copy)


def _mend_scratch(job: Job, log: _Log, lack_of_room: OSError | None) -> str:
    """After the command, make the folders fit for collecting. Return what was wrong with them."""
    if log.error:
        log.keep_both_ends()
    for folder in (job.work_dir, job.out_dir, job.profile_dir):
        folder.mkdir(parents=True, exist_ok=True)
    if not job.log_file.is_file():
        log.copy_to(job.log_file)
        return "The scratch folder was removed during the run, with the results in it."
    if not lack_of_room:
        return ""
    _drop_unfinished_line(job.out_dir / MEASUREMENTS_FILE)
    large = _drop_large_files(job.out_dir) + _drop_large_files(job.profile_dir)
    return (
        f"There is no room left in the scratch folder {job.tools.settings.scratch_root} "
        f"({lack_of_room.strerror}).{''.join(large[:3])} Make room, or choose another [rocprof] scratch_dir."
    )


def _lack_of_room(folder: Path) -> OSError | None:
    """By trying, since the disk's free space says nothing of a quota."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            os.posix_fallocate(probe.fileno(), 0, _PROBE_BYTES)
    except OSError as error:
        return error if error.errno in NO_ROOM else None
    return None


def _drop_large_files(folder: Path) -> list[str]:
    """They would fill the next disk too, or keep this one full. Return a sentence about each."""
    dropped = []
    for file in folder.rglob("*"):
        with suppress(OSError):
            if (size := file.lstat().st_size) > _RESERVE_BYTES and file.name != MEASUREMENTS_FILE:
                file.unlink()
                dropped.append(f" {file.name} had grown to {size / 1e6:,.0f} MB, and is not kept.")
    return dropped


def _drop_unfinished_line(file: Path) -> None:
    """A number that was cut short would pass for a timing."""
    with suppress(OSError), file.open("r+b") as lines:
        lines.truncate(sum(len(line) for line in lines if line.endswith(b"\n")))
