"""The two workloads: their options, the calls that they make of a shard, and the timings that come back."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.benchmarks.calls import is_silent_on_atomics
from airflow_rocprof.core.model.comparisons import TUNING_FILE
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning import pace
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.process.run import Exit
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags
from airflow_rocprof.core.util.terminal import count_of
from airflow_rocprof.core.workloads.base import (
    UnsupportedShapeError,
    WorkloadOutput,
    WorkloadRun,
    gpu_problems,
)
from airflow_rocprof.core.workloads.bench.calls import (
    BenchCall,
    as_search,
    in_effect,
    logged_fields,
    logged_solution,
    make_call,
    method_of,
    steady_options,
)
from airflow_rocprof.core.workloads.bench.output import printed_key
from airflow_rocprof.core.workloads.bench.passes import Passes
from airflow_rocprof.core.workloads.bench.processes import Starter
from airflow_rocprof.core.workloads.bench.program import Program, parse_arguments

log = logging.getLogger(__name__)

_OUR_FLAGS = ("--device", "--parallel_devices", "--yaml", "--data", "-i", "--iters", "-j", "--cold_iters")
SEARCH_VARIABLE = "HIPBLASLT_TUNING_FILE"
"""With it, hipblaslt-bench tries every solution and appends the fastest to this file."""
_EMPTY_DATABASE = 1500  # Each process leaves a database, which starts at the size of this many dispatches.
_FILLING_KERNELS = 8  # For the matrices of a call.


class _Bench(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)] = pace.WINDOW_SECONDS
    """The length of one timing."""
    repeats: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """Timings of each shape. By default 3, and 1 in each round where builds take turns."""
    iters: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] | None = None
    cold_iters: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
    keep_solution: bool = False
    one_pass: bool = False
    """Time under the profiler, with the program's own defaults."""
    extra_args: Words = []
    name: ClassVar[str]
    library: ClassVar[str]

    def __post_init__(self) -> None:
        refuse_flags(self.extra_args, _OUR_FLAGS)
        parse_arguments(as_words(self.extra_args))

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        problems = gpu_problems(self.name, kind)
        if not tools.find(self.name):
            fix = f"Install or build {self.library}'s benchmark clients, and put them on PATH."
            problems.append(Problem(f"{self.name} was not found.", fix))
        elif not problems:
            self.program(tools)  # The answer is remembered, so that no lease waits for it.
        return problems

    def program(self, tools: Tools, gfx_target: str = "") -> Program:
        answer = tools.ask([tools.find(self.name) or self.name, "-h"])
        return Program.from_help(self.name, "" if answer.status else answer.text, gfx_target)

    def calls(self, benchmark: Benchmark, program: Program, refused: dict[Shape, str]) -> Iterator[BenchCall]:
        """The call of each shape that the program can run. The others go to ``refused``."""
        logged = logged_fields(benchmark, program)
        users = {name: count for name in pace.Loops._fields if (count := getattr(self, name)) is not None}
        users |= parse_arguments(as_words(self.extra_args))
        for shape in benchmark.shapes():
            try:
                call = make_call(shape, program, logged.get(shape, {}), keep_solution=self.keep_solution)
            except UnsupportedShapeError as error:
                refused[shape] = str(error)
                continue
            call = call.changed(users, without=pace.Loops._fields if "adaptive" in users else ())
            defaults = {} if self.one_pass else steady_options(program, call.options)
            yield BenchCall(shape, in_effect(call.options | defaults, program))

    def dispatches(self, benchmark: Benchmark) -> int | None:
        calls = list(self.calls(benchmark, program := Program(self.name), {}))
        processes = max(Counter(printed_key(call, program) for call in calls).values(), default=0)
        total = processes * _EMPTY_DATABASE
        for call in calls:
            loops = sum(pace.TRACE_LOOPS)
            if self.one_pass:
                loops = call.call_count
                loops += pace.FLUSH_KERNELS if "flush" in call.options else 0
            total += _FILLING_KERNELS + loops
        return total * (self.repeats or 1) if self.one_pass else total

    def begin(self, benchmark: Benchmark, job: Job) -> WorkloadRun:
        program = self.program(job.tools, job.device.gfx_target)
        output = WorkloadOutput(ending=Exit(0), traced_apart=not self.one_pass)
        passes = self.passes(list(self.calls(benchmark, program, output.refused)), program, job, output)
        return WorkloadRun(passes.run, passes.progress, lambda: self._collect(passes, benchmark))

    def passes(self, calls: list[BenchCall], program: Program, job: Job, output: WorkloadOutput) -> Passes:
        repeats = self.repeats or (1 if self.one_pass or job.rounds_dir else pace.REPEATS)
        return Passes(
            Starter(program, job, {}), calls, repeats, None if self.one_pass else self.seconds, output
        )

    def _collect(self, passes: Passes, benchmark: Benchmark) -> WorkloadOutput:
        output, program = passes.collect(), passes.starter.program
        if not self.one_pass:
            extra = parse_arguments(as_words(self.extra_args))
            methods = {call.shape: method_of(call, self.seconds, extra) for call in passes.calls}
            output.measurements = [replace(row, method=methods[row.shape]) for row in output.measurements]
        for name, text in output.overrides.items():
            log.warning("%s: %s", name, text)
        for name, text in self._unlike_the_log(logged_fields(benchmark, program), program, output):
            output.overrides[name] = text
            log.log(logging.DEBUG if passes.starter.job.rounds_dir else logging.INFO, "%s: %s", name, text)
        return output

    def _unlike_the_log(
        self, logged: Mapping[Shape, Mapping[str, Any]], program: Program, output: WorkloadOutput
    ) -> Iterator[tuple[str, str]]:
        """Where the calls that were timed may differ from those that were logged."""
        indices = {shape: i for shape, fields in logged.items() if (i := logged_solution(fields)) is not None}
        if indices and not self.keep_solution:
            text = "Left out, to time what the installed library selects. keep_solution=true keeps it."
            ran = {row.shape: row.solution for row in output.measurements if row.solution}
            if others := sum(ran.get(shape, str(index)) != str(index) for shape, index in indices.items()):
                text += (
                    f" {count_of(others, 'shape')} ran another solution than the log names. If the log is "
                    "from this build, the likely cause is the workspace, which a log does not tell. To set "
                    "it, use extra_args=[--workspace, BYTES]."
                )
            yield "solution_index", text
        if any(map(is_silent_on_atomics, logged.values())):
            default = "allowed" if program.allows_atomics else "forbidden"
            yield (
                "atomics",
                f"Where the log does not tell, they were {default}, as this rocBLAS does by default.",
            )


class HipblasltBench(_Bench, frozen=True):
    name = "hipblaslt-bench"
    library = "hipBLASLt"


class HipblasltSearch(HipblasltBench, frozen=True):
    """Tries every solution for each shape. The program appends the fastest to ``out/tuning.txt``."""

    def passes(self, calls: list[BenchCall], program: Program, job: Job, output: WorkloadOutput) -> Passes:
        starter = Starter(program, job, {SEARCH_VARIABLE: str(job.out_dir / TUNING_FILE)})
        return Passes(
            starter, [as_search(call, program) for call in calls], repeats=1, window=None, output=output
        )


class RocblasBench(_Bench, frozen=True):
    name = "rocblas-bench"
    library = "rocBLAS"
