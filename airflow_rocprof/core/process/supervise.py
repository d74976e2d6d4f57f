"""Run a job's command within its limits, and tell how it ended."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from airflow_rocprof.core.process.activity import seconds_since_write
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.output import CHUNK_BYTES, Echo, Stream, echo_to_log
from airflow_rocprof.core.process.scratch import Log, watched_scratch
from airflow_rocprof.core.process.tree import guarded, hurry, stop

_TICK = 0.1
# Seconds between TERM and KILL. A profiler writes its database when it is told to stop.
_PROFILER_GRACE = 10.0
_BARE_GRACE = 3.0


@dataclass(frozen=True, kw_only=True)
class Observer:
    """The caller's part in a run."""

    echo: Echo = echo_to_log
    cancelled: Callable[[], bool] = lambda: False
    """Asked several times a second, so that a signal handler need only set a flag."""


@dataclass(frozen=True)
class Outcome:
    """How a command ended."""

    status: int | None = None
    """The command's own exit status, or minus its fatal signal. None if we stopped it."""
    stop_reason: str = ""
    cancelled: bool = False
    interruption: BaseException | None = None
    """What was raised in us meanwhile. The caller raises it again, once the evidence is safe."""


def supervise(command: Command, job: Job, observer: Observer, on_tick: Callable[[], None]) -> Outcome:
    """Returns when no process of the command is left."""
    with watched_scratch(job) as scratch:
        outcome = _run(command, job, scratch.log, observer, on_tick)
        if not (fault := scratch.mend()):
            return outcome
    # No further turn could succeed.
    return Outcome(None, fault, cancelled=True, interruption=outcome.interruption)


def _run(command: Command, job: Job, log: Log, observer: Observer, on_tick: Callable[[], None]) -> Outcome:
    status_file = job.work_dir.with_name(f"{job.work_dir.name}.status")
    with (
        guarded(
            command.argv,
            grace=_PROFILER_GRACE if job.profiler else _BARE_GRACE,
            env={**job.environment, **command.env},
            cwd=job.cwd,
            cores=job.cores,
            writing_to=job.profile_dir,
            status_file=status_file,
            mark=job.mark,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[] if job.lease is None else [job.lease],
        ) as guard,
    ):
        pump = _Pump(guard, f"{command.speaker}: " if command.speaker else "", log, observer.echo)
        limits = _Limits(job)
        try:
            outcome = None
            while outcome is None and guard.poll() is None and not status_file.exists() and not log.error:
                on_tick()
                outcome = _cancellation(observer) or limits.check(heard=pump.step())
        except BaseException as error:  # Airflow's execution_timeout is no Exception, nor is Ctrl-C.
            outcome = Outcome(None, "The run was interrupted.", cancelled=True, interruption=error)
        pump.finish()
    if outcome:
        return outcome
    if status_file.exists() and (status := status_file.read_text()):
        return Outcome(int(status))
    if not status_file.parent.is_dir():  # The command has removed the folder above its own.
        return Outcome(guard.returncode)
    return Outcome(None, "The run was stopped by a signal from outside.", cancelled=True)


def _cancellation(observer: Observer) -> Outcome | None:
    return Outcome(None, "The run was cancelled.", cancelled=True) if observer.cancelled() else None


class _Limits:
    def __init__(self, job: Job) -> None:
        self._folders = (job.profile_dir, job.out_dir, job.work_dir)
        self._job = job
        self._started = self._last_sign = time.monotonic()

    def check(self, *, heard: bool) -> Outcome | None:
        now, timeout, silence = time.monotonic(), self._job.timeout, self._job.silence_timeout
        if timeout and now - self._started > timeout:
            return Outcome(None, f"The command timed out: it passed its time limit of {timeout:g} s.")
        if heard:
            self._last_sign = now
        # A build folder is large, so the files are looked at only when the output has run out of time.
        if silence and now - self._last_sign > silence:
            self._last_sign = now - min(map(seconds_since_write, self._folders))
            if now - self._last_sign > silence:
                return Outcome(None, f"The command was silent for {silence:g} s: no output, no file written.")
        return None


class _Pump:
    """Moves the output along. A command whose pipes are full could not even shut down."""

    def __init__(self, guard: subprocess.Popen[bytes], prefix: str, log: Log, echo: Echo) -> None:
        self._guard = guard
        self._streams = Stream("stdout", "", log.write, echo), Stream("stderr", prefix, log.write, echo)
        self._pipes = selectors.PollSelector()
        for pipe, stream in zip((guard.stdout, guard.stderr), self._streams, strict=True):
            assert pipe is not None
            self._pipes.register(pipe, selectors.EVENT_READ, stream)

    def step(self) -> bool:
        """Wait a moment for output, and tell whether there was any."""
        ready = self._pipes.select(_TICK if self._pipes.get_map() else _TICK / 20)
        for key, _ in ready:
            if chunk := os.read(key.fd, CHUNK_BYTES):
                key.data.feed(chunk)
            else:
                self._pipes.unregister(key.fileobj)
        return bool(ready)

    def finish(self) -> None:
        """End the tree, and keep its last words."""
        stop(self._guard)
        try:
            while self._guard.poll() is None:
                self.step()
            # Without the guard, a survivor could keep a pipe full for ever.
            deadline = time.monotonic() + 1
            while self.step() and time.monotonic() < deadline:
                pass
        except BaseException:
            hurry(self._guard)
            raise
        for stream in self._streams:
            stream.flush()
