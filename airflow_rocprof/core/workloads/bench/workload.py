"""The two workloads: their options, the calls that they make of a shard, and the timings that come back."""

import dataclasses
import logging
import shlex
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.benchmarks.calls import is_silent_on_atomics
from airflow_rocprof.core.model.comparisons import TUNING_FILE
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning import pace
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import Progress
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags
from airflow_rocprof.core.util.terminal import count_of
from airflow_rocprof.core.workloads.base import UnsupportedShapeError, WorkloadOutput, gpu_problems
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
from airflow_rocprof.core.workloads.bench.journal import (
    Ended,
    Entry,
    Failed,
    Site,
    Started,
    Unbatched,
    Untraced,
    Untuned,
    read_notes,
)
from airflow_rocprof.core.workloads.bench.output import printed_key, printed_versions, read_results
from airflow_rocprof.core.workloads.bench.passes import TIMING, Passes
from airflow_rocprof.core.workloads.bench.program import Options, Program, parse_arguments

log = logging.getLogger(__name__)

_OUR_FLAGS = ("--device", "--parallel_devices", "--yaml", "--data", "-i", "--iters", "-j", "--cold_iters")
SEARCH_VARIABLE = "HIPBLASLT_TUNING_FILE"
"""With it, hipblaslt-bench tries every solution and appends the fastest to this file."""
OVERRIDE_VARIABLE = "HIPBLASLT_TUNING_OVERRIDE_FILE"
"""With it, the library takes its solutions from such a file."""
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

    def launch(self, benchmark: Benchmark, job: Job) -> Command:
        program = self.program(job.tools, job.device.gfx_target)
        site, calls = Site.of(program, job), list(self.calls(benchmark, program, {}))
        return Passes(
            site=site,
            calls=calls,
            repeats=self.repeats or (1 if self.one_pass or job.rounds_dir else pace.REPEATS),
            window=None if self.one_pass else self.seconds,
            has_tuning_file=not program.is_rocblas and bool(job.environment.get(OVERRIDE_VARIABLE)),
            rounds_dir=str(job.rounds_dir or ""),
        ).command()

    def progress(self, benchmark: Benchmark, job: Job) -> Progress:
        passes = Passes.read(job.work_dir)
        started = [entry for entry in read_notes(job.work_dir) if isinstance(entry, Started)]
        stage, total = started[-1].stage if started else "", len(passes.calls)
        results = Counter[str]()
        for entry in started:
            results[entry.stage] += len(read_results(entry.lines(), entry.calls, passes.site.program))
        share = results[TIMING] / max(1, total * passes.repeats)
        if stage != TIMING or passes.repeats == 1:
            return Progress(results[stage], total, share, stage)
        repeat = min(results[TIMING] // total, passes.repeats - 1)
        return Progress(
            results[TIMING] - repeat * total, total, share, f"timing {repeat + 1} of {passes.repeats}"
        )

    def collect(self, benchmark: Benchmark, job: Job) -> WorkloadOutput:
        program = Passes.read(job.work_dir).site.program
        output = WorkloadOutput(traced_apart=not self.one_pass)
        calls = list(self.calls(benchmark, program, output.refused))
        notes, extra = list(read_notes(job.work_dir)), parse_arguments(as_words(self.extra_args))
        timings = _read_timings(notes, program, output)
        job.commands[:] = [entry.argv for entry in notes if isinstance(entry, Started)]
        for call in calls:
            if call.shape not in output.reasons and call.shape not in output.refused:
                method = "" if self.one_pass else method_of(call, self.seconds, extra)
                output.measurements.extend(replace(row, method=method) for row in timings[call.shape])
        for name, text in output.overrides.items():
            log.warning("%s: %s", name, text)
        for name, text in self._unlike_the_log(logged_fields(benchmark, program), program, output):
            output.overrides[name] = text
            log.log(logging.DEBUG if job.rounds_dir else logging.INFO, "%s: %s", name, text)
        idle = [entry.idle_seconds for entry in notes if isinstance(entry, Ended)]
        untraced = next((entry for entry in notes if isinstance(entry, Untraced)), None)
        return dataclasses.replace(
            output,
            failure=f"The timings are kept, but the trace {untraced.reason}" if untraced else "",
            start_seconds=statistics.median_low(idle) if idle else None,
        )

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

    def launch(self, benchmark: Benchmark, job: Job) -> Command:
        program = self.program(job.tools, job.device.gfx_target)
        calls = [as_search(call, program) for call in self.calls(benchmark, program, {})]
        site = Site.of(program, job, {SEARCH_VARIABLE: str(job.out_dir / TUNING_FILE)})
        return Passes(site=site, calls=calls, repeats=1, window=None).command()


class RocblasBench(_Bench, frozen=True):
    name = "rocblas-bench"
    library = "rocBLAS"


def _read_timings(
    notes: list[Entry], program: Program, output: WorkloadOutput
) -> dict[Shape, list[Measurement]]:
    """Each shape's timings. Versions, causes and overrides go to ``output``."""
    timings, options = defaultdict(list), dict[Shape, Options]()
    for entry in notes:
        if isinstance(entry, Started):
            output.versions.update(printed_versions(lines := entry.lines()))
            results = read_results(lines, entry.calls, program) if entry.stage == TIMING else {}
            for shape, result in results.items():
                if isinstance(result, Measurement):
                    timings[shape].append(result)
            options |= {call.shape: call.options for call in entry.calls if call.shape in results}
        elif isinstance(entry, Failed):
            (output.refused if entry.refused else output.reasons)[entry.shape] = entry.reason
        elif isinstance(entry, Unbatched):
            output.overrides[pace.UNBATCHED] = (
                f"Not used, so each call had a process of its own. {entry.reason}"
            )
        elif isinstance(entry, Untuned):
            output.overrides[OVERRIDE_VARIABLE] = f"hipBLASLt ignored this tuning file: {entry.words}"
    for shape, rows in timings.items():
        command = shlex.join([program.name, *program.arguments(options[shape])])
        rows[:] = (replace(row, command=command) for row in rows)
    return timings
