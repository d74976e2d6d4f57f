"""The part of a run that needs the lease: the builds' turns on one device."""

import dataclasses
import logging
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.reading import read_benchmark
from airflow_rocprof.core.devices.discover import core_share
from airflow_rocprof.core.devices.lease import Lease
from airflow_rocprof.core.devices.load import StateRecorder
from airflow_rocprof.core.model.measurements import is_valid_time
from airflow_rocprof.core.model.shard_result import LOG_FILE
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.process.supervise import Observer, supervise
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.profilers.base import Profiler, ProfilerOutput
from airflow_rocprof.core.profiling import result_folder
from airflow_rocprof.core.profiling.databases import sort_out
from airflow_rocprof.core.profiling.provenance import without_secrets
from airflow_rocprof.core.profiling.setup import ShardSetup
from airflow_rocprof.core.profiling.turns import Turn, TurnResult
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.workloads.base import WorkloadOutput

log = logging.getLogger(__name__)

Schedule = Callable[[Sequence[TurnResult]], Sequence[Turn]]
"""Given the turns so far, it names the next ones. The run ends when it names none."""

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def once(done: Sequence[TurnResult]) -> Sequence[Turn]:
    return [] if done else [Turn()]


class Measurer:
    """Runs turns on a leased device. Their files go into ``draft``, which becomes the shard result."""

    def __init__(self, setup: ShardSetup, held: Lease, draft: Path, observer: Observer) -> None:
        self._setup, self._held, self._draft, self._observer = setup, held, draft, observer
        self._cores = core_share(held.device, setup.settings)
        self.recorder = StateRecorder(held.device, setup.settings)

    def run(self, schedule: Schedule) -> list[TurnResult]:
        done: list[TurnResult] = []
        while turns := schedule(done):
            for turn in turns:
                done.append(self._take(turn))
                if done[-1].outcome.cancelled:
                    return done
        # The next holder goes by this. What would fail on any card says nothing of this one.
        if telling := [result for result in done if result.retryable]:
            self._held.report(failed=all(result.error for result in telling))
        return done

    def _take(self, turn: Turn) -> TurnResult:
        setup = self._setup
        profiler = setup.profiler if turn.profiled else make_profiler("none", {}, setup.settings)
        job, benchmark = self._job(turn, profiler), setup.benchmark
        if turn.shapes is not None and job.shard:
            write_subset(benchmark, turn.shapes, subset := job.work_dir / job.shard.name)
            job, benchmark = dataclasses.replace(job, shard=subset), read_benchmark(subset)
        command = setup.workload.launch(benchmark, job)
        log.info(
            "Running %s on %s: %s",
            setup.name,
            job.device,
            shlex.join(without_secrets(command.argv, job.tools)),
        )
        outcome = supervise(command, job, self._observer, self.recorder.sample)
        # Output that cannot be read fails the shard, but does not cost the other evidence.
        try:
            from_workload = setup.workload.collect(benchmark, job)
        except (RocprofError, OSError) as error:
            from_workload = WorkloadOutput(failure=f"The workload's results cannot be read: {error}")
        try:
            from_profiler = profiler.collect(job)
        except (RocprofError, OSError) as error:
            from_profiler = ProfilerOutput(failure=f"The profiler's output cannot be read: {error}")
        planned = benchmark.shapes()
        labels = {
            "device_model": job.device.model,
            "method": from_workload.method or f"{setup.workload.name}+{profiler.method}",
            "shard": setup.name,
            "build": job.tools.build.name,
            "round": turn.round,
        }
        return TurnResult(
            turn=turn,
            shard_name=setup.name,
            job=job,
            command=command,
            planned=planned,
            outcome=outcome,
            workload_output=from_workload,
            profiler_name=profiler.name,
            profiler_output=from_profiler,
            databases=sort_out(from_profiler.databases + from_workload.databases),
            measurements=[
                replace(row, call_count=planned.get(row.shape) or row.call_count, **labels)
                for row in from_workload.measurements
                if is_valid_time(row.ns)
            ],
        )

    def _job(self, turn: Turn, profiler: Profiler) -> Job:
        request, tools = self._setup.request, self._setup.builds[turn.build]
        name = "" if turn.round is None else f"round{turn.round:02}_build{turn.build}"
        work_dir = self._draft.with_name("work") / name
        out_dir = self._draft / result_folder.OUT_FOLDER / name
        profile_dir = self._draft / result_folder.PROFILE_FOLDER / name
        for folder in (work_dir, out_dir, profile_dir):
            folder.mkdir(parents=True)
        return Job(
            shard=request.shard.absolute() if request.shard else None,
            device=self._held.device,
            cores=self._cores,
            lease=self._held.descriptor,
            tools=tools,
            environment=self._environment(tools, work_dir, out_dir),
            profiler=profiler.wrap if profiler.passes else None,
            cwd=Path(request.cwd or work_dir),
            work_dir=work_dir,
            out_dir=out_dir,
            profile_dir=profile_dir,
            log_file=self._draft / LOG_FILE,
            timeout=request.timeout,
            silence_timeout=request.silence_timeout,
        )

    def _environment(self, tools: Tools, work_dir: Path, out_dir: Path) -> dict[str, str]:
        ours = dict.fromkeys(_THREAD_COUNTS, str(len(self._cores)))
        # rocprofv3 would spool its records under the working folder, which may be the caller's.
        ours["ROCPROF_TMPDIR"] = str(work_dir)
        named = {name: tools.environment[name].replace("{out}", str(out_dir)) for name in tools.build.env}
        return {**tools.environment, **ours, **named, "ROCR_VISIBLE_DEVICES": self._held.device.selector}
