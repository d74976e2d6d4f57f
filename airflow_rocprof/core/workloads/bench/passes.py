"""The passes over a shard, under one lease: a check, a pilot, the timings, and a trace.

They run in a process of their own, below the supervisor, because each depends on what the last one printed.
"""

import json
import re
import sys
from pathlib import Path

import msgspec

from airflow_rocprof.core.model.datatypes import element_bytes
from airflow_rocprof.core.planning.estimate import model_seconds
from airflow_rocprof.core.planning.pace import ONE_CALL, TRACE_LOOPS, Loops, pilot_loops, window_loops
from airflow_rocprof.core.process.guard import as_exit_status
from airflow_rocprof.core.process.job import Command
from airflow_rocprof.core.workloads.bench.calls import BenchCall
from airflow_rocprof.core.workloads.bench.journal import Learned, Site, Untuned, note
from airflow_rocprof.core.workloads.bench.processes import Batches, Stage

TIMING = "timing"
_FILE = "passes.json"
_ONLY_WHEN_TIMING = ("flush", "v", "adaptive")
_TUNING_ERROR = re.compile(r"\[Error\]\[\w+\] (.*\boverride\b.*)", re.I)
# With our own import path, whatever the build's environment says.
_START = (
    f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as p; p.main(sys.argv[2])"
)


class Passes(msgspec.Struct, frozen=True, kw_only=True):
    site: Site
    calls: list[BenchCall]
    repeats: int
    window: float | None
    """The seconds of one timing. None to time under the profiler, with no pilot and no trace."""
    has_tuning_file: bool = False
    rounds_dir: str = ""

    def command(self) -> Command:
        (file := Path(self.site.work_dir, _FILE)).write_bytes(msgspec.json.encode(self))
        folders = json.dumps([str(Path(folder).absolute()) for folder in sys.path])
        speaker = self.site.profiled.speaker if self.site.profiled else ""
        return Command([sys.executable, "-I", "-c", _START, folders, str(file)], speaker=speaker)

    @classmethod
    def read(cls, work_dir: Path) -> "Passes":
        return msgspec.json.decode((work_dir / _FILE).read_bytes(), type=cls)

    def run(self) -> int:
        batches, calls = Batches(self.site, Learned.read(self.rounds_dir)), self.calls
        known = batches.processes.call_seconds
        self._prepare(batches, [call for call in calls if call.shape not in known])
        if self.window is not None:
            calls = [_paced(call, window_loops(known.get(call.shape, 1), self.window)) for call in calls]
        for _ in range(self.repeats):
            batches.run(calls, Stage(TIMING, profiled=self.window is None))
        batches.learned.write(self.rounds_dir)
        if self.window is not None and self.site.profiled:
            trace = Stage("trace", profiled=True, timed=False)
            batches.record((_brief(call, TRACE_LOOPS) for call in calls), trace)
        return batches.status

    def _prepare(self, batches: Batches, calls: list[BenchCall]) -> None:
        """What is done once for each call and build."""
        if self.site.program.is_rocblas:
            batches.check_statuses([_brief(call, ONE_CALL) for call in calls])
        # The model is often wrong by a factor of two, which would make windows and shards as uneven.
        piloted = [c for c in calls if self.has_tuning_file or (self.window is not None and c.needs_loops)]
        endings = batches.run(
            (_brief(call, pilot_loops(model_seconds(call.shape))) for call in piloted),
            Stage("pilot", checked=self.has_tuning_file),
        )
        errors = (_TUNING_ERROR.search(line) for ending in endings for line in ending.errors)
        if error := next(filter(None, errors), None):
            note(self.site.work_dir, Untuned(error[1]))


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


def main(file: str) -> None:
    sys.exit(as_exit_status(Passes.read(Path(file).parent).run()))
