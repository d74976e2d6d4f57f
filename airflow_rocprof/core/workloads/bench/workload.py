"""Runs a benchmark program once for each shape, so that a call that crashes costs only itself."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec

from airflow_rocprof.core.benchmarks import Benchmark, GemmList
from airflow_rocprof.core.benchmarks.bench_commands import DEFAULT_LOOPS
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.steps import Step, read_journal, write_steps
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags
from airflow_rocprof.core.workloads.base import UnsupportedShapeError, WorkloadOutput, gpu_problems
from airflow_rocprof.core.workloads.bench.arguments import (
    Options,
    as_arguments,
    hipblaslt_options,
    rocblas_options,
)
from airflow_rocprof.core.workloads.bench.output import fastest_result, printed_versions

_EMPTY_DATABASE = 1500  # Each process leaves a database, which starts at the size of this many dispatches.


class _Bench(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    iters: Annotated[int, msgspec.Meta(ge=1)] | None = None
    cold_iters: Annotated[int, msgspec.Meta(ge=0)] | None = None
    extra_args: Words = []
    name: ClassVar[str]
    library: ClassVar[str]

    def __post_init__(self) -> None:
        refuse_flags(self.extra_args, ("--device", "--yaml", "--data", "-i", "--iters", "-j", "--cold_iters"))

    def options_for(self, shape: Shape, logged: Mapping[str, Any]) -> Options:
        raise NotImplementedError

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        problems = gpu_problems(self.name, kind)
        if not tools.find(self.name):
            fix = f"Install or build {self.library}'s benchmark clients, and put them on PATH."
            problems.append(Problem(f"{self.name} was not found.", fix))
        return problems

    def dispatches(self, benchmark: Benchmark) -> int | None:
        total = 0
        for _, _, options in self._calls(benchmark, {}):
            loops = (options.get(name, default) for name, default in DEFAULT_LOOPS.items())
            total += _EMPTY_DATABASE + sum(count for count in loops if isinstance(count, int))
        return total

    def launch(self, benchmark: Benchmark, job: Job) -> Command:
        program = job.tools.find(self.name) or self.name
        steps, speaker = [], ""
        for number, _, options in self._calls(benchmark, {}):
            part = job.part(number)
            argv = [program, *as_arguments(options), *as_words(self.extra_args)]
            command = part.wrap(Command(argv, output=_output(part)))
            steps.append(Step(command.argv, command.env, str(_journal(part)), str(command.output or "")))
            speaker = command.speaker
        return Command(write_steps(steps, job.work_dir / "steps.json"), speaker=speaker)

    def collect(self, benchmark: Benchmark, job: Job) -> WorkloadOutput:
        collected = WorkloadOutput()
        for number, shape, _ in self._calls(benchmark, collected.refused):
            if not (endings := read_journal(_journal(part := job.part(number)))):
                continue
            if endings[0].status:
                collected.reasons[shape] = f"{self.name} {endings[0]}."
                continue
            with _output(part).open(errors="replace") as output:
                lines = list(output)
            collected.versions.update(printed_versions(lines))
            result = fastest_result(lines, shape)
            if result:
                collected.measurements.append(result)
            else:
                collected.reasons[shape] = f"{self.name} printed no valid result for it."
        return collected

    def _calls(self, benchmark: Benchmark, refused: dict[Shape, str]) -> Iterator[tuple[int, Shape, Options]]:
        """The number and the options of each shape that the program can run. The others go to ``refused``."""
        logged: dict[Shape, Mapping[str, Any]] = {}
        if isinstance(benchmark, GemmList) and benchmark.format == self.library.lower():
            logged = {call.shape: call.fields for call in reversed(benchmark.calls)}
        loops = {name: count for name in DEFAULT_LOOPS if (count := getattr(self, name)) is not None}
        for number, shape in enumerate(benchmark.shapes()):
            try:
                yield number, shape, self.options_for(shape, logged.get(shape, {})) | loops
            except UnsupportedShapeError as error:
                refused[shape] = str(error)


class HipblasltBench(_Bench, frozen=True):
    name = "hipblaslt-bench"
    library = "hipBLASLt"

    def options_for(self, shape: Shape, logged: Mapping[str, Any]) -> Options:
        return hipblaslt_options(shape, logged)


class RocblasBench(_Bench, frozen=True):
    name = "rocblas-bench"
    library = "rocBLAS"

    def options_for(self, shape: Shape, logged: Mapping[str, Any]) -> Options:
        return rocblas_options(shape, logged)


def _journal(part: Job) -> Path:
    return part.work_dir / "journal"


def _output(part: Job) -> Path:
    return part.out_dir / f"{part.work_dir.name}.txt"
