"""Take the builds' turns on one device. Compiling goes on beside them, with no lease."""

import dataclasses
import logging
import queue
import shlex
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Protocol, Self

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.devices.watch import Intruders, wait_until_unused
from airflow_rocprof.core.measure.device import Jobs
from airflow_rocprof.core.measure.provenance import as_text, without_secrets
from airflow_rocprof.core.measure.turns import Turn, TurnResult, collect_turn
from airflow_rocprof.core.model.device import name_devices
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.run import CANCELLED, Exit, Observer, Progress
from airflow_rocprof.core.process.supervise import CommandSeries, Stopped, interrupted
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.base import CompilingWorkload, WorkloadRun

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.05
_PROGRESS_SECONDS = 0.5
_PROGRESS_COST = 0.02
"""The most time that reading a workload's progress may take, as a share of the time between readings."""
_MOST_ANNOUNCED = 100
"""Commands of a turn. Where each call has a process of its own, there are thousands."""
_MOST_RETAKES = 2
_INTRUDER_PATIENCE_SECONDS = 10.0


class Schedule(Protocol):
    @property
    def terms(self) -> object:
        """All that decides how far it goes, such as its margin. A result on other terms is not reused."""

    def __call__(self, done: Sequence[TurnResult]) -> Sequence[Turn]:
        """Given the turns so far, the next ones. The run ends when there are none."""


class _Once:
    terms = None

    def __call__(self, done: Sequence[TurnResult]) -> Sequence[Turn]:
        return [] if done else [Turn()]


ONCE = _Once()


class Compilation:
    """Runs in a thread for the length of a ``with`` block."""

    def __init__(
        self,
        workload: CompilingWorkload,
        benchmark: Benchmark,
        job: Job,
        build: BuildRecord,
        observer: Observer,
    ) -> None:
        self.job = job
        self._parts = workload.compile(benchmark, job, build, self)
        self._ready: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._abandoned = False
        self._observer = dataclasses.replace(
            observer, cancelled=lambda: self._abandoned or observer.cancelled()
        )
        self._thread = ThreadPoolExecutor(1)
        self.series = CommandSeries(self._observer)

    def __enter__(self) -> Self:
        self._future = self._thread.submit(self._compile)
        return self

    def __exit__(self, *_: object) -> None:
        self.abandon()

    def abandon(self) -> None:
        """Returns when none of its processes is left."""
        self._abandoned = True
        self._thread.shutdown()

    @property
    def has_ready_parts(self) -> bool:
        return not self._ready.empty()

    def take_parts(self, *, wait_for_all: bool = False) -> list[int]:
        """Wait for parts that have not been taken yet. Empty when no more will come."""
        while not self._future.done() and (wait_for_all or not self.has_ready_parts):
            time.sleep(_PAUSE_SECONDS)
        if self._future.done():
            self._future.result()
        return [self._ready.get() for _ in range(self._ready.qsize())]

    def run(self, command: Command) -> int:
        return self.series.run(command, self.job).status or 0

    def pause(self) -> None:
        if self._observer.cancelled():
            self.series.note(CANCELLED)
            raise Stopped
        time.sleep(_PAUSE_SECONDS)

    def _compile(self) -> None:
        try:
            for part in self._parts:
                self._ready.put(part)
        except Stopped:
            pass
        except (RocprofError, OSError) as error:
            self.series.note(Exit(None, f"Compiling failed: {str(error).rstrip('.')}."))


class Measurer:
    """Turns that are compared share one lease. A single turn lets go whenever it waits for the compiler."""

    def __init__(self, jobs: Jobs, builds: Sequence[BuildRecord], observer: Observer) -> None:
        self._jobs, self._builds, self._observer = jobs, builds, observer
        self._setup, self._holder = jobs.setup, jobs.holder
        self._compilations: list[Compilation] = []
        self._compiled_parts: list[list[int]] = []
        self.disturbed = ""
        """Who else used the GPU during a turn that was kept."""

    @property
    def compile_seconds(self) -> float | None:
        return sum(each.series.seconds for each in self._compilations) if self._compilations else None

    def run(self, schedule: Schedule) -> list[TurnResult]:
        with ExitStack() as running:
            self._compile(running, beforehand=schedule is not ONCE)
            done: list[TurnResult] = []
            while turns := schedule(done):
                for turn in turns:
                    done.append(self._take_undisturbed(turn))
                    if done[-1].ending.cancelled:
                        return done
        # Record the card's health for its next holder. Failures that any card would have do not count.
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

    def _take_undisturbed(self, turn: Turn) -> TurnResult:
        """A turn beside another process is taken again, if that process leaves soon."""
        # Not repeated: a user's command, which may have side effects, and kernels timed during compiling.
        runs_once = turn.round is None and bool(self._setup.request.command or self._compilations)
        retakes = 0 if runs_once or self.disturbed else _MOST_RETAKES
        result = self._take(turn)
        for _ in range(retakes):
            if not self.disturbed or result.ending.cancelled:
                break
            if wait_until_unused(result.job.devices, self._setup.settings, _INTRUDER_PATIENCE_SECONDS):
                break
            log.warning("%s The timings are taken again.", self.disturbed)
            for folder in (result.job.work_dir, result.job.out_dir, result.job.profile_dir):
                shutil.rmtree(folder)
            self.disturbed = ""
            result = self._take(turn)
        return result

    def _run_watched(self, turn: Turn, job: Job, run: WorkloadRun, series: CommandSeries) -> None:
        """Run a workload's commands, while its GPUs and its progress are watched."""
        intruders = Intruders(job.devices, self._setup.settings)
        due = 0.0

        def tick() -> None:
            nonlocal due
            intruders.sample()
            for recorder in self._holder.recorders:
                recorder.sample()
            if self._observer.progress and (now := time.monotonic()) >= due:
                with suppress(RocprofError, OSError):  # A file may be half written.
                    self._observer.progress(self._progress(turn, job, run.progress()))
                due = now + max(_PROGRESS_SECONDS, (time.monotonic() - now) / _PROGRESS_COST)

        def supervise(command: Command) -> Exit:
            if len(series.commands) < _MOST_ANNOUNCED:
                name, shown = as_text(self._setup.name), shlex.join(without_secrets(command.argv, job.tools))
                self._observer.echo("stderr", f"Running {name} on {name_devices(job.devices)}: {shown}")
            return series.run(command, job, tick)

        try:
            run.run(supervise)
        except Stopped:
            pass
        except OSError as error:
            series.note(
                Exit(None, f"The workload's files cannot be written: {error.strerror}.", cancelled=True)
            )
        except BaseException as error:  # Airflow's execution_timeout is no Exception, nor is Ctrl-C.
            series.note(interrupted(error))
        self.disturbed = self.disturbed or intruders.finish()

    def _take(self, turn: Turn) -> TurnResult:
        setup = self._setup
        profiler = setup.profiler if turn.profiled else make_profiler("none", {}, setup.settings)
        job, benchmark = self._jobs.for_turn(turn, profiler), setup.benchmark
        job.log_file.touch()
        workload, series = turn.workload(setup), CommandSeries(self._observer)
        if isinstance(workload, CompilingWorkload):
            job = self._run_compiled(turn, job, series)
            run = workload.begin(benchmark, job)
        else:
            self._holder.hold()
            job, benchmark = self._with_subset(turn, self._jobs.leased(job))
            run = workload.begin(benchmark, job)
            self._run_watched(turn, job, run, series)
        return collect_turn(setup, turn, benchmark, job, profiler, series, run)

    def _with_subset(self, turn: Turn, job: Job) -> tuple[Job, Benchmark]:
        if turn.shapes is None or not job.shard:
            return job, self._setup.benchmark
        write_subset(self._setup.benchmark, turn.shapes, subset := job.work_dir / job.shard.name)
        return dataclasses.replace(job, shard=subset), read_benchmark(subset)

    def _run_compiled(self, turn: Turn, job: Job, series: CommandSeries) -> Job:
        compilation = self._compilations[turn.build]
        job = dataclasses.replace(job, build_dir=compilation.job.build_dir, shapes=turn.shapes)
        if self._compiled_parts:
            self._holder.hold()
            job = self._run_parts(self._compiled_parts[turn.build], turn, job, series)
        else:
            job = self._run_as_compiled(compilation, turn, job, series)
        series.note(compilation.series.ending)
        job.commands[:0] = compilation.job.commands
        series.commands += compilation.series.commands
        return job

    def _run_as_compiled(self, compilation: Compilation, turn: Turn, job: Job, series: CommandSeries) -> Job:
        try:
            while not series.stopped and (parts := compilation.take_parts()):
                self._holder.hold(returning=True)
                job = self._run_parts(parts, turn, job, series)
                if not compilation.has_ready_parts:
                    self._holder.release()
        except RocprofError as error:  # The device did not come back. What was measured is kept.
            if not series.commands:
                raise
            series.note(Exit(None, str(error), cancelled=self._observer.cancelled()))
        except BaseException as error:  # Airflow's execution_timeout is no Exception, nor is Ctrl-C.
            series.note(interrupted(error))
        self._holder.release()
        compilation.abandon()
        return job

    def _run_parts(self, parts: list[int], turn: Turn, job: Job, series: CommandSeries) -> Job:
        job = dataclasses.replace(self._jobs.leased(job), parts=parts)
        self._run_watched(turn, job, self._setup.workload.begin(self._setup.benchmark, job), series)
        return job

    def _progress(self, turn: Turn, job: Job, own: Progress) -> Progress:
        start, end = turn.span
        if turn.round:
            own = Progress(turn.finished, len(self._setup.benchmark.shapes()), own.share, turn.step)
        share = start + own.share * (end - start)
        return own._replace(share=share, device=name_devices(job.devices), shard=self._setup.name)
