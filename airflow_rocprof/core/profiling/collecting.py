"""Make a shard result of what the turns left."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.model.kernel_file import write_kernel_file
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, is_valid_time, write_measurements
from airflow_rocprof.core.model.shard_result import RESULT_FILE, BuildRecord, ShardResult
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.output import log_tail
from airflow_rocprof.core.process.supervise import Outcome
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers.base import Profiler, ProfilerOutput
from airflow_rocprof.core.profiling.databases import kernel_resources, remove_secrets, sort_out
from airflow_rocprof.core.profiling.provenance import as_text, without_secrets
from airflow_rocprof.core.profiling.setup import ShardSetup
from airflow_rocprof.core.profiling.turns import Turn, TurnResult
from airflow_rocprof.core.rocpd.write import label_shard
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.options import as_words
from airflow_rocprof.core.workloads.base import WorkloadOutput


def collect_turn(
    setup: ShardSetup,
    turn: Turn,
    benchmark: Benchmark,
    job: Job,
    profiler: Profiler,
    command: Command,
    outcome: Outcome,
) -> TurnResult:
    # Output that cannot be read fails the shard, but does not cost the other evidence.
    try:
        from_workload = setup.workload.collect(benchmark, job)
    except (RocprofError, OSError) as error:
        from_workload = WorkloadOutput(failure=f"The workload's results cannot be read: {error}")
    try:
        from_profiler = profiler.collect(job)
    except (RocprofError, OSError) as error:
        from_profiler = ProfilerOutput(failure=f"The profiler's output cannot be read: {error}")
    planned, rows = benchmark.shapes(), from_workload.measurements
    if job.shapes is not None:
        planned = {shape: count for shape, count in planned.items() if shape in job.shapes}
        rows = [row for row in rows if row.shape in planned]
    method = f"{setup.workload.name}+{profiler.method}"
    labels = {
        "device_model": job.device.model,
        "shard": as_text(setup.name),
        "build": job.tools.build.name,
        "round": turn.round,
    }
    return TurnResult(
        turn=turn,
        shard_name=as_text(setup.name),
        job=job,
        command=command,
        planned=planned,
        command_name=setup.request.command_name,
        outcome=Outcome(0) if outcome.status and from_workload.harmless_status else outcome,
        log_tail=log_tail(job.log_file),
        workload_output=from_workload,
        profiler_name=profiler.name,
        profiler_output=from_profiler,
        databases=sort_out(from_profiler.databases + from_workload.databases),
        measurements=[
            replace(
                row,
                call_count=planned.get(row.shape) or row.call_count,
                method=row.method or method,
                **labels,
            )
            for row in rows
            if is_valid_time(row.ns)
        ],
    )


def describe_turns(
    setup: ShardSetup, builds: Sequence[BuildRecord], turns: Sequence[TurnResult], started_at: datetime
) -> ShardResult:
    first, failed = turns[0], [turn for turn in turns if turn.error]
    log_file = first.job.log_file
    databases = [path for turn in turns for path in turn.databases.sound]
    kernels = {row.kernel for turn in turns for row in turn.measurements if row.kernel}
    if not first.planned and not kernels:
        kernels |= {row.kernel for turn in turns for row in turn.kernels}
    missing = {entry.shape: entry for turn in reversed(turns) for entry in turn.missing}
    builds = [replace(build, versions=_versions(turns, place)) for place, build in enumerate(builds)]
    return ShardResult(
        name=as_text(setup.name),
        status="failed" if failed else "complete",
        error=as_text(_error(failed[0], builds)) if failed else "",
        log_tail=failed[0].log_tail if failed else "",
        retryable=any(turn.retryable for turn in failed or turns),
        exit_status=(failed or turns)[0].outcome.status,
        device=first.job.device,
        workload=setup.workload.name,
        profiler=setup.profiler.name,
        command=without_secrets(first.command.argv, first.job.tools),
        commands=_commands(turns),
        builds=builds,
        workload_options=_options(setup.workload, first.job.tools),
        profiler_options=_options(setup.profiler, first.job.tools),
        started_at=started_at,
        finished_at=datetime.now(UTC),
        versions=builds[0].versions,
        overrides=first.workload_output.overrides,
        databases=[str(path.relative_to(log_file.parent)) for path in databases],
        kernels=kernel_resources(databases, kernels),
        measured_shapes=len(set().union(*(turn.measured for turn in turns)) - missing.keys()),
        missing=list(missing.values()),
    )


def write_result(draft: Path, result: ShardResult, turns: Sequence[TurnResult]) -> None:
    for turn in turns:
        remove_secrets(turn.databases, turn.job, named=turn.job.tools.environment)
        for database in turn.databases.sound:
            label_shard(database, result.name)
    write_measurements((row for turn in turns for row in turn.measurements), draft / MEASUREMENTS_FILE)
    # The package of a benchmark's night takes its kernels from all shards' databases together.
    if not turns[0].planned or turns[0].turn.round:
        write_kernel_file((row for turn in turns for row in turn.kernels), draft)
    write_document(result, draft / RESULT_FILE)


def _error(failed: TurnResult, builds: Sequence[BuildRecord]) -> str:
    if len(builds) == 1:
        return failed.error
    return f"With the build {builds[failed.turn.build]}, in round {failed.turn.round}: {failed.error}"


def _versions(turns: Sequence[TurnResult], build: int) -> dict[str, str]:
    versions: dict[str, str] = {}
    for result in turns:
        if result.turn.build == build:
            versions |= result.profiler_output.versions | result.workload_output.versions
    return versions


def _commands(turns: Sequence[TurnResult]) -> list[list[str]]:
    """Those of each build's first turn. Later rounds repeat some of them."""
    firsts = {result.turn.build: result.job for result in reversed(turns)}
    return [without_secrets(argv, job.tools) for _, job in sorted(firsts.items()) for argv in job.commands]


def _options(owner: object, tools: Tools) -> dict[str, Any]:
    """The fields of a workload or a profiler. An outside driver has none."""
    options = {name: getattr(owner, name) for name in getattr(owner, "__struct_fields__", ())}
    words = {name: value for name, value in options.items() if name in ("argv", "extra_args")}
    return options | {name: without_secrets(as_words(value), tools) for name, value in words.items()}
