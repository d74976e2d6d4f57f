"""What a run left, and whether that is all that was asked for. An exit status of 0 proves nothing."""

import re
import signal
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from airflow_rocprof.core.errors import RocprofError
from airflow_rocprof.core.job import Job
from airflow_rocprof.core.profilers.base import Recording
from airflow_rocprof.core.profilers.driver import Driver
from airflow_rocprof.core.profiling.databases import Databases, sort_out
from airflow_rocprof.core.profiling.output import log_tail
from airflow_rocprof.core.profiling.recipe import Recipe
from airflow_rocprof.core.profiling.supervise import Ending
from airflow_rocprof.core.profiling.timings import label_timings
from airflow_rocprof.core.results.measurements import Measurement
from airflow_rocprof.core.results.shard_result import MissingShape
from airflow_rocprof.core.rocpd.facts import dispatch_count
from airflow_rocprof.core.shapes import Shape
from airflow_rocprof.core.workloads.base import Harvest

_NOT_STARTED = (126, 127)
# How argparse, which AMD's profilers use, and the benchmark programs refuse an argument.
_BAD_ARGUMENT = re.compile(
    r"error: (unrecognized arguments|argument -)|(unrecogni[sz]ed|unknown) option", re.I
)


@dataclass(frozen=True)
class Findings:
    recipe: Recipe
    job: Job
    ending: Ending
    harvest: Harvest
    recording: Recording
    databases: Databases
    measurements: list[Measurement]

    @classmethod
    def collect(cls, recipe: Recipe, job: Job, ending: Ending) -> Self:
        """Output that cannot be read fails the shard, but does not cost the other evidence."""
        try:
            harvest = recipe.workload.collect(job)
        except (RocprofError, OSError) as error:
            harvest = Harvest(failure=f"The workload's results cannot be read: {error}")
        try:
            recording = recipe.profiler.collect(job)
        except (RocprofError, OSError) as error:
            recording = Recording(failure=f"The profiler's output cannot be read: {error}")
        databases = sort_out(recording.databases + harvest.databases)
        measurements = label_timings(harvest.measurements, recipe, job.device)
        return cls(recipe, job, ending, harvest, recording, databases, measurements)

    @cached_property
    def measured(self) -> set[Shape]:
        return {row.shape for row in self.measurements}

    @cached_property
    def missing(self) -> list[MissingShape]:
        default = self._how_it_ended() or "The workload gave no valid timing."
        reasons = self.harvest.reasons | self.harvest.refused
        return [
            MissingShape(shape, self.recipe.name, reasons.get(shape, default))
            for shape in self.recipe.planned
            if shape not in self.measured
        ]

    @cached_property
    def error(self) -> str:
        """Every reason for which the shard fails. Empty when it is complete."""
        ended = self._how_it_ended()
        causes = [
            ended,
            self.recording.refusal,
            self.harvest.failure,
            self._missing_shapes(ended),
            *(f"A database is damaged: {cause}" for cause in list(self.databases.damaged.values())[:1]),
            self.recording.failure or ("" if ended else self._missing_kernels()),
        ]
        # The scratch folder is gone by the time that anybody reads this.
        return " ".join(filter(None, causes)).replace(f"{self.job.log_file.parent}/", "")

    @property
    def retryable(self) -> bool:
        if self.ending.status in _NOT_STARTED or self.recording.refusal:
            return False
        if self.ending.status != 0:
            return not (self.ending.status and _BAD_ARGUMENT.search(log_tail(self.job.log_file)))
        # On a GPU even a named cause, such as a wrong result, may be the card's fault.
        hopeless = self.harvest.refused | (self.harvest.reasons if self.job.device.kind == "cpu" else {})
        return not (self.missing and all(entry.shape in hopeless for entry in self.missing))

    def _how_it_ended(self) -> str:
        profiler, status = self.recipe.profiler, self.ending.status
        who = profiler.program.name if isinstance(profiler, Driver) else "The command"
        if not status:
            return self.ending.stop_reason
        if status < 0:
            return f"{who} was killed by signal {-status} ({signal.strsignal(-status)})."
        return f"{who} exited with status {status}."

    def _missing_shapes(self, ended: str) -> str:
        if not self.missing:
            return ""
        first = self.missing[0]
        count = f"{len(self.missing)} of {len(self.recipe.planned)} planned shapes are missing"
        return f"{count}, first {first.shape}{'.' if first.reason == ended else f': {first.reason}'}"

    def _missing_kernels(self) -> str:
        if not self.recording.needs_kernels or self.databases.damaged:
            return ""
        if any(dispatch_count(path) for path in self.databases.sound):
            return ""
        return f"{self.recipe.profiler.name} recorded no kernel."
