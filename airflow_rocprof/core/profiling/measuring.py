"""The builds' turns on one device, and when that device is held."""

import dataclasses
import logging
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.series import Series
from airflow_rocprof.core.process.supervise import Observer, Outcome, supervise
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.profiling.collecting import collect_turn
from airflow_rocprof.core.profiling.compilation import Compilation
from airflow_rocprof.core.profiling.jobs import Jobs
from airflow_rocprof.core.profiling.provenance import as_text, without_secrets
from airflow_rocprof.core.profiling.turns import Turn, TurnResult
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.base import CompilingWorkload

log = logging.getLogger(__name__)

Schedule = Callable[[Sequence[TurnResult]], Sequence[Turn]]
"""Given the turns so far, it names the next ones. The run ends when it names none."""


def once(done: Sequence[TurnResult]) -> Sequence[Turn]:
    return [] if done else [Turn()]


class Measurer:
    """Turns that are compared share one lease. A single turn lets go whenever it waits for the compiler."""

    def __init__(self, jobs: Jobs, builds: Sequence[BuildRecord], observer: Observer) -> None:
        self._jobs, self._builds, self._observer = jobs, builds, observer
        self._setup, self._holder = jobs.setup, jobs.holder
        self._compilations: list[Compilation] = []
        self._compiled_parts: list[list[int]] = []

    @property
    def compile_seconds(self) -> float | None:
        return sum(each.series.seconds for each in self._compilations) if self._compilations else None

    def run(self, schedule: Schedule) -> list[TurnResult]:
        with ExitStack() as running:
            self._compile(running, beforehand=schedule is not once)
            done: list[TurnResult] = []
            while turns := schedule(done):
                for turn in turns:
                    done.append(self._take(turn))
                    if done[-1].outcome.cancelled:
                        return done
        # The next holder goes by this. What would fail on any card says nothing of this one.
        if telling := [each for each in done if each.retryable and not each.workload_output.not_compiled]:
            self._holder.report(failed=all(result.error for result in telling))
        return done

    def _compile(self, running: ExitStack, *, beforehand: bool) -> None:
        if not isinstance(workload := self._setup.workload, CompilingWorkload):
            return
        self._holder.prepare_to_compile()
        for place, build in enumerate(self._builds):
            job = self._jobs.for_compiling(place)
            job.log_file.touch()
            compilation = Compilation(workload, self._setup.benchmark, job, build, self._observer)
            self._compilations.append(running.enter_context(compilation))
            if beforehand:
                self._compiled_parts.append(compilation.take_parts(wait_for_all=True))

    def _take(self, turn: Turn) -> TurnResult:
        setup = self._setup
        profiler = setup.profiler if turn.profiled else make_profiler("none", {}, setup.settings)
        job, benchmark = self._jobs.for_turn(turn, profiler), setup.benchmark
        if self._compilations:
            job, command, outcome = self._run_compiled(turn, job)
        else:
            self._holder.hold()
            job, benchmark = self._with_subset(turn, self._jobs.leased(job))
            command = self._announced(setup.workload.launch(benchmark, job), job)
            outcome = supervise(command, job, self._observer, self._sample)
        return collect_turn(setup, turn, benchmark, job, profiler, command, outcome)

    def _with_subset(self, turn: Turn, job: Job) -> tuple[Job, Benchmark]:
        if turn.shapes is None or not job.shard:
            return job, self._setup.benchmark
        write_subset(self._setup.benchmark, turn.shapes, subset := job.work_dir / job.shard.name)
        return dataclasses.replace(job, shard=subset), read_benchmark(subset)

    def _run_compiled(self, turn: Turn, job: Job) -> tuple[Job, Command, Outcome]:
        compilation, series = self._compilations[turn.build], Series(self._observer)
        job = dataclasses.replace(job, build_dir=compilation.job.build_dir, shapes=turn.shapes)
        if self._compiled_parts:
            self._holder.hold()
            job = self._run_parts(self._compiled_parts[turn.build], job, series)
        else:
            job = self._run_as_compiled(compilation, job, series)
        series.note(compilation.series.outcome)
        job.commands[:0] = compilation.job.commands
        command = next(iter(series.commands + compilation.series.commands), Command([]))
        return job, command, series.outcome

    def _run_as_compiled(self, compilation: Compilation, job: Job, series: Series) -> Job:
        try:
            while not series.stopped and (parts := compilation.take_parts()):
                self._holder.hold(returning=True)
                job = self._run_parts(parts, job, series)
                if not compilation.has_ready_parts:
                    self._holder.release()
        except RocprofError as error:  # The device did not come back. What was measured is kept.
            if not series.commands:
                raise
            series.note(Outcome(None, str(error), cancelled=self._observer.cancelled()))
        except BaseException as error:  # Airflow's execution_timeout is no Exception, nor is Ctrl-C.
            series.note(Outcome(None, "The run was interrupted.", cancelled=True, interruption=error))
        self._holder.release()
        compilation.abandon()
        return job

    def _run_parts(self, parts: list[int], job: Job, series: Series) -> Job:
        job = dataclasses.replace(self._jobs.leased(job), parts=parts)
        command = self._setup.workload.launch(self._setup.benchmark, job)
        series.run(self._announced(command, job), job, self._sample)
        return job

    def _announced(self, command: Command, job: Job) -> Command:
        shown = shlex.join(without_secrets(command.argv, job.tools))
        log.info("Running %s on %s: %s", as_text(self._setup.name), job.device, shown)
        return command

    def _sample(self) -> None:
        if self._holder.recorder:
            self._holder.recorder.sample()
