"""The passes over a shard, under one lease: a check, a pilot, the timings, and a trace."""

import re
import shlex
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from airflow_rocprof.core.model.datatypes import element_bytes
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning.estimate import model_seconds
from airflow_rocprof.core.planning.pace import ONE_CALL, TRACE_LOOPS, Loops, pilot_loops, window_loops
from airflow_rocprof.core.process.run import Progress
from airflow_rocprof.core.workloads.base import Supervise, WorkloadOutput
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.output import printed_versions
from airflow_rocprof.core.workloads.bench.processes import Batches, Stage, Starter

OVERRIDE_VARIABLE = "HIPBLASLT_TUNING_OVERRIDE_FILE"
"""With it, the library takes its solutions from such a file."""
_TIMING = "timing"
_ONLY_WHEN_TIMING = ("flush", "v", "adaptive")
_TUNING_ERROR = re.compile(r"\[Error\]\[\w+\] (.*\boverride\b.*)", re.I)


@dataclass(frozen=True)
class Passes:
    starter: Starter
    calls: list[BenchCall]
    repeats: int
    window: float | None
    """The seconds of one timing. None to time under the profiler, with no pilot and no trace."""
    output: WorkloadOutput
    """Gets the causes and the overrides as they are found."""

    def run(self, supervise: Supervise) -> None:
        batches, calls = Batches(self.starter, self.output, supervise), self.calls
        known = self.starter.call_seconds
        self._prepare(batches, [call for call in calls if call.shape not in known])
        if self.window is not None:
            calls = [_paced(call, window_loops(known.get(call.shape, 1), self.window)) for call in calls]
        for _ in range(self.repeats):
            batches.run(calls, Stage(_TIMING, profiled=self.window is None))
        batches.remember()
        if self.window is not None and self.starter.job.profiler:
            trace = Stage("trace", profiled=True, timed=False)
            batches.record((_brief(call, TRACE_LOOPS) for call in calls), trace)

    def _prepare(self, batches: Batches, calls: list[BenchCall]) -> None:
        """What is done once for each call and build."""
        is_rocblas = self.starter.program.is_rocblas
        if is_rocblas:
            batches.check_statuses([_brief(call, ONE_CALL) for call in calls])
        has_tuning_file = not is_rocblas and bool(self.starter.job.environment.get(OVERRIDE_VARIABLE))
        # The model is often wrong by a factor of two, which would make windows and shards as uneven.
        piloted = [
            call for call in calls if has_tuning_file or (self.window is not None and call.needs_loops)
        ]
        processes = batches.run(
            (_brief(call, pilot_loops(model_seconds(call.shape))) for call in piloted),
            Stage("pilot", checked=has_tuning_file),
        )
        errors = (_TUNING_ERROR.search(line) for process in processes for line in process.errors)
        if error := next(filter(None, errors), None):
            self.output.overrides[OVERRIDE_VARIABLE] = f"hipBLASLt ignored this tuning file: {error[1]}"

    def progress(self) -> Progress:
        processes, total, results = self.starter.processes, len(self.calls), Counter[str]()
        for process in processes:
            results[process.stage.name] += len(self.starter.results_so_far(process))
        stage, timings = processes[-1].stage.name, results[_TIMING]
        share = timings / (total * self.repeats)
        if stage != _TIMING or self.repeats == 1:
            return Progress(results[stage], total, share, stage)
        repeat = min(timings // total, self.repeats - 1)
        return Progress(timings - repeat * total, total, share, f"timing {repeat + 1} of {self.repeats}")

    def collect(self) -> WorkloadOutput:
        output, program, timings = (
            self.output,
            self.starter.program,
            defaultdict[Shape, list[Measurement]](list),
        )
        for process in self.starter.processes:
            output.versions |= printed_versions(process.lines())
            results = self.starter.results_so_far(process) if process.stage.name == _TIMING else {}
            for call in process.calls:
                if isinstance(row := results.get(call.shape), Measurement):
                    command = shlex.join([program.name, *program.arguments(call.options)])
                    timings[call.shape].append(replace(row, command=command))
        failed = output.reasons | output.refused
        output.measurements = [
            row for call in self.calls if call.shape not in failed for row in timings[call.shape]
        ]
        idle = [
            seconds for process in self.starter.processes if (seconds := process.idle_seconds) is not None
        ]
        output.start_seconds = statistics.median_low(idle) if idle else None
        return output


def _paced(call: BenchCall, loops: Loops) -> BenchCall:
    """With these loops, where the user has chosen none."""
    if not call.needs_loops:
        return call
    missing = {name: count for name, count in loops._asdict().items() if name not in call.options}
    return call.changed(missing)


def _brief(call: BenchCall, loops: Loops) -> BenchCall:
    extras = tuple(name for name in call.options if name.startswith("adaptive_"))
    return _with_few_copies(call.changed(loops._asdict(), without=_ONLY_WHEN_TIMING + extras))


def _with_few_copies(call: BenchCall) -> BenchCall:
    """rocblas-bench fills its whole buffer one copy at a time, and a profiler would record each."""
    if not isinstance(size := call.options.get("flush_memory_size"), int):
        return call
    shape = call.shape
    elements = (shape.m * shape.k + shape.k * shape.n + shape.m * shape.n) * shape.batch
    used = int(call.call_count * elements * element_bytes(shape.data_type))
    return call.changed({"flush_memory_size": min(size, used)})
