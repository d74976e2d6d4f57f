"""Any program of the user's."""

import re
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, read_measurements
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import Progress
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import InputError, Problem
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.workloads.base import WorkloadOutput, WorkloadRun

_PLACEHOLDER = re.compile(r"\{shard\}|\{out\}")


class CommandWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    argv: list[str]
    name = "command"

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        if self._program(tools):
            return []
        cause = f"The program {self.argv[0]!r} was not found, or is not executable."
        return [Problem(cause, "Give the absolute path of an executable file.")]

    def dispatches(self, benchmark: Benchmark) -> int | None:
        return None

    def begin(self, benchmark: Benchmark, job: Job) -> WorkloadRun:
        command = self.command(job)
        return WorkloadRun(
            run=lambda supervise: supervise(command),
            progress=lambda: _progress(benchmark, job),
            collect=lambda: _collect(benchmark, job),
        )

    def command(self, job: Job) -> Command:
        if job.shard is None and any("{shard}" in word for word in self.argv):
            raise InputError("The command has a {shard}, but there is no shard.")
        places = {"{shard}": str(job.shard and job.reachable(job.shard)), "{out}": str(job.out_dir)}
        argv = [self._program(job.tools) or self.argv[0], *self.argv[1:]] if self.argv else []
        return job.wrap(Command([_PLACEHOLDER.sub(lambda found: places[found[0]], word) for word in argv]))

    def _program(self, tools: Tools) -> str | None:
        return tools.find_as_typed(self.argv[0])


class BareArguments(CommandWorkload, frozen=True):
    """Words for a profiler that alone knows what they mean. The first need not be a program."""

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        return []

    def command(self, job: Job) -> Command:
        return super().command(job) if job.shard else job.wrap(Command(self.argv))

    def _program(self, tools: Tools) -> None:
        return None


def _progress(benchmark: Benchmark, job: Job) -> Progress:
    measured = {row.shape for row in _collect(benchmark, job).measurements}
    return Progress.of(len(measured.intersection(benchmark.shapes())), len(benchmark.shapes()))


def _collect(benchmark: Benchmark, job: Job) -> WorkloadOutput:
    file = job.out_dir / MEASUREMENTS_FILE
    meant = _unambiguous_shapes(benchmark.shapes())
    rows = read_measurements(file) if file.exists() else []
    rows = [replace(row, shape=meant.get(row.shape, row.shape), method="") for row in rows]
    return WorkloadOutput(rows)


def _unambiguous_shapes(planned: Iterable[Shape]) -> dict[Shape, Shape]:
    """The planned shape that a row without a ``problem_key`` must mean, where there is only one."""
    alike = grouped((replace(shape, problem_key=""), shape) for shape in planned)
    return {bare: shapes[0] for bare, shapes in alike.items() if len(shapes) == 1}
