"""Runs a benchmark program once for each shape, so that a call that crashes costs only itself."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec

from airflow_rocprof.core.benchmarks import Benchmark, GemmList, read_benchmark
from airflow_rocprof.core.benchmarks.bench_commands import DEFAULT_LOOPS
from airflow_rocprof.core.devices.model import DeviceKind
from airflow_rocprof.core.errors import Problem
from airflow_rocprof.core.job import Command, Job, find_tool
from airflow_rocprof.core.options import Words, as_words, refuse_flags
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.shapes import Shape
from airflow_rocprof.core.workloads.base import (
    Harvest,
    UnsupportedShapeError,
    benchmark_of,
    gpu_problems,
    part_of,
)
from airflow_rocprof.core.workloads.bench.arguments import (
    Options,
    as_arguments,
    hipblaslt_options,
    rocblas_options,
)
from airflow_rocprof.core.workloads.bench.output import fastest_result
from airflow_rocprof.core.workloads.steps import Step, read_journal, write_steps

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

    def check(
        self, kind: DeviceKind, profiler: Profiler, settings: Settings, environment: Mapping[str, str]
    ) -> list[Problem]:
        problems = gpu_problems(self.name, kind)
        if not find_tool(self.name, settings, environment):
            fix = f"Install or build {self.library}'s benchmark clients, and put them on PATH."
            problems.append(Problem(f"{self.name} was not found.", fix))
        return problems

    def dispatches(self, shard: Path | None) -> int | None:
        total = 0
        for _, _, options in self._calls(read_benchmark(shard), {}) if shard else ():
            loops = (options.get(name, default) for name, default in DEFAULT_LOOPS.items())
            total += _EMPTY_DATABASE + sum(count for count in loops if isinstance(count, int))
        return total

    def launch(self, job: Job, profiler: Profiler) -> Command:
        program = find_tool(self.name, job.settings, job.environment) or self.name
        steps, prefix = [], ""
        for number, _, options in self._calls(benchmark_of(job), {}):
            part = part_of(job, number)
            argv = [program, *as_arguments(options), *as_words(self.extra_args)]
            command = profiler.wrap(Command(argv, output=_output(part)), part)
            steps.append(Step(command.argv, command.env, str(_journal(part)), str(command.output or "")))
            prefix = command.stderr_prefix
        return Command(write_steps(steps, job.work_dir / "steps.json"), stderr_prefix=prefix)

    def collect(self, job: Job) -> Harvest:
        harvest = Harvest()
        for number, shape, _ in self._calls(benchmark_of(job), harvest.refused):
            if not (endings := read_journal(_journal(part := part_of(job, number)))):
                continue
            if endings[0].status:
                harvest.reasons[shape] = f"{self.name} {endings[0]}."
                continue
            with _output(part).open(errors="replace") as output:
                result = fastest_result(output, shape)
            if result:
                harvest.measurements.append(result)
            else:
                harvest.reasons[shape] = f"{self.name} printed no valid result for it."
        return harvest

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
