"""Several supervised commands that count as one: they share a time limit, and have one outcome."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.supervise import Observer, Outcome, supervise

_LEAST_SECONDS = 0.001


class Series:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self.commands: list[Command] = []
        self.seconds = 0.0
        self.outcome = Outcome(0)
        """Why it was stopped, or else the first status that is not 0."""

    @property
    def stopped(self) -> bool:
        return self.outcome.status is None

    def run(self, command: Command, job: Job, on_tick: Callable[[], None] = lambda: None) -> Outcome:
        left = job.timeout and max(_LEAST_SECONDS, job.timeout - self.seconds)
        # The supervisor names its own files after the work folder.
        own = replace(job, timeout=left, work_dir=Path(tempfile.mkdtemp(dir=job.work_dir)))
        started = time.monotonic()
        outcome = supervise(command, own, self._observer, on_tick)
        self.seconds += time.monotonic() - started
        self.commands.append(command)
        # The limit that the user set, not what was left of it.
        reason = outcome.stop_reason.replace(f"limit of {left or 0:g} s", f"limit of {job.timeout or 0:g} s")
        self.note(replace(outcome, stop_reason=reason))
        return outcome

    def note(self, outcome: Outcome) -> None:
        if self.outcome.status == 0 or (outcome.status is None and not self.stopped):
            self.outcome = outcome
