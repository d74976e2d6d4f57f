"""What one turn left, and whether that is all that was asked for. An exit status of 0 proves nothing."""

import logging
import re
import signal
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.shard_result import NOT_STARTED, MissingShape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.supervise import Outcome
from airflow_rocprof.core.profilers.base import ProfilerOutput
from airflow_rocprof.core.profiling.databases import Databases
from airflow_rocprof.core.rocpd.facts import dispatch_count
from airflow_rocprof.core.rocpd.kernel_times import kernel_times
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.workloads.base import WorkloadOutput

log = logging.getLogger(__name__)

# How argparse, which AMD's profilers use, and the benchmark programs refuse an argument.
_BAD_ARGUMENT = re.compile(
    r"error: (unrecognized arguments|argument -)|(unrecogni[sz]ed|unknown) option", re.I
)


class Turn(NamedTuple):
    """One run of the workload, in processes of its own."""

    build: int = 0
    """Its place among the builds."""
    round: int | None = None
    """Counts from 1. None if the shard is measured once."""
    shapes: frozenset[Shape] | None = None
    """Those to measure. None for all of the shard's."""
    profiled: bool = True


@dataclass(frozen=True, kw_only=True)
class TurnResult:
    turn: Turn
    shard_name: str
    job: Job
    command: Command
    planned: dict[Shape, int | None]
    """The turn's shapes, with their call counts."""
    outcome: Outcome
    workload_output: WorkloadOutput
    profiler_name: str
    profiler_output: ProfilerOutput
    databases: Databases
    measurements: list[Measurement]
    log_tail: str
    """The end of the log as it was after this turn."""
    command_name: str = ""

    @cached_property
    def kernels(self) -> list[Measurement]:
        """The times of the kernels that the profiler recorded."""
        try:
            timings = kernel_times(self.databases.sound, command=self.command_name)
        except InputError as error:  # A schema that is too new for us must not cost the result.
            log.warning("The kernels' times cannot be read: %s", error)
            return []
        build = self.job.tools.build.name
        return [replace(row, shard=self.shard_name, build=build, round=self.turn.round) for row in timings]

    @cached_property
    def measured(self) -> set[Shape]:
        return {row.shape for row in self.measurements}

    @cached_property
    def missing(self) -> list[MissingShape]:
        default = self._how_it_ended() or "The workload gave no valid timing."
        reasons = self.workload_output.reasons | self.workload_output.refused
        return [
            MissingShape(shape, self.shard_name, reasons.get(shape, default))
            for shape in self.planned
            if shape not in self.measured
        ]

    @cached_property
    def error(self) -> str:
        """Every reason for which the shard fails. Empty when it is complete."""
        ended = self._how_it_ended()
        causes = [
            ended,
            self.profiler_output.refusal,
            self.workload_output.failure,
            self._missing_shapes(ended),
            *(f"A database is damaged: {cause}" for cause in list(self.databases.damaged.values())[:1]),
            self.profiler_output.failure or ("" if ended else self._missing_kernels()),
        ]
        # The scratch folder is gone by the time that anybody reads this.
        return " ".join(filter(None, causes)).replace(f"{self.job.log_file.parent}/", "")

    @property
    def retryable(self) -> bool:
        if self.outcome.status in NOT_STARTED or self.profiler_output.refusal:
            return False
        if self.outcome.status != 0:
            return not (self.outcome.status and _BAD_ARGUMENT.search(self.log_tail))
        # On a GPU even a named cause, such as a wrong result, may be the card's fault.
        hopeless = self.workload_output.refused | (
            self.workload_output.reasons if self.job.device.kind == "cpu" else {}
        )
        return not (self.missing and all(entry.shape in hopeless for entry in self.missing))

    def _how_it_ended(self) -> str:
        who, status = self.command.speaker or "The command", self.outcome.status
        if not status:
            return self.outcome.stop_reason
        if status < 0:
            return f"{who} was killed by signal {-status} ({signal.strsignal(-status)})."
        return f"{who} exited with status {status}."

    def _missing_shapes(self, ended: str) -> str:
        if not self.missing:
            return ""
        first = self.missing[0]
        count = f"{len(self.missing)} of {len(self.planned)} planned shapes are missing"
        return f"{count}, first {first.shape}{'.' if first.reason == ended else f': {first.reason}'}"

    def _missing_kernels(self) -> str:
        if not self.profiler_output.needs_kernels or self.databases.damaged:
            return ""
        if any(dispatch_count(path) for path in self.databases.sound):
            return ""
        return f"{self.profiler_name} recorded no kernel."
