"""What each turn left, whether that is all that was asked for, and the shard result that the turns make."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import Benchmark
from airflow_rocprof.core.measure.databases import (
    Databases,
    kernel_resources,
    nodes_with_kernels,
    remove_secrets,
    sort_out,
    why_unrecorded,
)
from airflow_rocprof.core.measure.provenance import as_text, without_secrets
from airflow_rocprof.core.measure.request import ShardSetup
from airflow_rocprof.core.model.device import name_devices
from airflow_rocprof.core.model.measurements import (
    MEASUREMENTS_FILE,
    KernelTime,
    Measurement,
    is_valid_time,
    write_kernel_file,
    write_measurements,
)
from airflow_rocprof.core.model.shard_result import (
    NOT_STARTED,
    RESULT_FILE,
    BuildRecord,
    MissingShape,
    ShardResult,
)
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.loaded import fallback
from airflow_rocprof.core.process.run import Exit, how_it_ended, log_tail
from airflow_rocprof.core.process.supervise import CommandSeries
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers.base import Profiler, ProfilerOutput
from airflow_rocprof.core.rocpd.facts import dispatch_count, kernel_times
from airflow_rocprof.core.rocpd.write import label_shard
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.logins import withhold
from airflow_rocprof.core.util.options import as_words
from airflow_rocprof.core.workloads.base import Workload, WorkloadOutput, WorkloadRun

log = logging.getLogger(__name__)

# How argparse, which AMD's profilers use, and the benchmark programs refuse an argument.
_BAD_ARGUMENT = re.compile(
    r"error: (unrecognized arguments|argument -)|(unrecogni[sz]ed|unknown) option", re.I
)


class Turn(NamedTuple):
    """One run of the workload, in processes of its own."""

    build: int = 0
    """Its place among the builds."""
    round: int | None = None
    """Counts from 1. None if the shard is measured once."""
    shapes: frozenset[Shape] | None = None
    """Those to measure. None for all of the shard's."""
    profiled: bool = True
    search: Workload | None = None
    """A tuner's search or check, which runs in place of the shard's workload. Its timings are not kept."""
    may_fail: bool = False
    """Its failure is an answer for the schedule, and no failure of the shard."""
    step: str = ""
    finished: int = 0
    span: tuple[float, float] = (0.0, 1.0)
    """For showing progress: what the turn is, how many shapes need no more, and its part of all the work."""

    def workload(self, setup: ShardSetup) -> Workload:
        return self.search or setup.workloads[self.build]


@dataclass(frozen=True, kw_only=True)
class TurnResult:
    turn: Turn
    shard_name: str
    job: Job
    command: Command
    planned: dict[Shape, int | None]
    """The turn's shapes, with their call counts."""
    ending: Exit
    workload_output: WorkloadOutput
    profiler_name: str
    profiler_output: ProfilerOutput
    databases: Databases
    measurements: list[Measurement]
    log_tail: str
    """The end of the log as it was after this turn."""
    command_name: str = ""
    fallback: str = ""
    """How the installed software ran in the build's place. Its timings are then not kept."""

    @cached_property
    def kernels(self) -> list[KernelTime]:
        """The times of the kernels that the profiler recorded."""
        if self.fallback:
            return []
        try:
            timings = kernel_times(self.databases.sound, command=self.command_name)
        except InputError as error:  # A schema that is too new for us must not cost the result.
            log.warning("The kernels' times cannot be read: %s", error)
            return []
        recorded = {rank.gpu for row in timings for rank in row.ranks}
        gpus = _on_gpus(min(len(recorded), len(self.job.devices)))
        labels = {"shard": self.shard_name, "build": self.job.tools.build.name, "round": self.turn.round}
        return [replace(row, method=row.method + gpus, **labels) for row in timings]

    @cached_property
    def measured(self) -> set[Shape]:
        return {row.shape for row in self.measurements}

    @cached_property
    def missing(self) -> list[MissingShape]:
        default = self._how_it_ended() or self.fallback or "The workload gave no valid timing."
        reasons = self.workload_output.reasons | self.workload_output.refused
        return [
            MissingShape(shape, self.shard_name, reasons.get(shape, default))
            for shape in self.planned
            if shape not in self.measured and not self.turn.may_fail
        ]

    @cached_property
    def error(self) -> str:
        """Every reason for which the shard fails. Empty when it is complete."""
        if self.turn.may_fail and not self.ending.cancelled:
            return ""
        ended = self._how_it_ended()
        causes = [
            ended,
            self.fallback,
            self.profiler_output.refusal,
            self.workload_output.failure,
            self._missing_shapes(ended or self.fallback),
            *(f"A database is damaged: {cause}" for cause in list(self.databases.damaged.values())[:1]),
            self.profiler_output.failure or ("" if ended else self._missing_kernels()),
        ]
        # Programs and readers name files by their place in scratch, which is gone when anybody reads this.
        text = " ".join(filter(None, causes)).replace(f"{self.job.log_file.parent}/", "")
        return withhold(text, self.job.secrets) if text else ""

    @property
    def retryable(self) -> bool:
        if self.ending.status in NOT_STARTED or self.profiler_output.refusal or self.fallback:
            return False
        if self.ending.status != 0:
            return not (self.ending.status and _BAD_ARGUMENT.search(self.log_tail))
        # On a GPU, even a wrong result may be the card's fault, so another card is worth a try.
        hopeless = self.workload_output.refused | (
            self.workload_output.reasons if self.job.device.kind == "cpu" else {}
        )
        return not (self.missing and all(entry.shape in hopeless for entry in self.missing))

    def _how_it_ended(self) -> str:
        if not self.ending.status:
            return self.ending.stop_reason
        return f"{self.ending.speaker or 'The command'} {how_it_ended(self.ending.status)}."

    def _missing_shapes(self, ended: str) -> str:
        if not self.missing:
            return ""
        first = self.missing[0]
        count = f"{len(self.missing)} of {len(self.planned)} planned shapes are missing"
        return f"{count}, first {first.shape}{'.' if first.reason == ended else f': {first.reason}'}"

    def _missing_kernels(self) -> str:
        if not self.profiler_output.needs_kernels or self.databases.damaged:
            return ""
        if any(dispatch_count(path) for path in self.databases.sound):
            return ""
        return f"{self.profiler_name} recorded no kernel."


def _on_gpus(count: int) -> str:
    """Ends a method's name, since times on another number of GPUs are not comparable."""
    return f"+{count}gpus" if count > 1 else ""


def collect_turn(
    setup: ShardSetup,
    turn: Turn,
    benchmark: Benchmark,
    job: Job,
    profiler: Profiler,
    series: CommandSeries,
    run: WorkloadRun,
) -> TurnResult:
    # Output that cannot be read fails the shard, but does not cost the other evidence.
    try:
        from_workload = run.collect()
    except (RocprofError, OSError) as error:
        from_workload = WorkloadOutput(failure=f"The workload's results cannot be read: {error}")
    try:
        from_profiler = profiler.collect(job)
    except (RocprofError, OSError) as error:
        from_profiler = ProfilerOutput(failure=f"The profiler's output cannot be read: {error}")
    planned, rows = benchmark.shapes(), from_workload.measurements
    ending = series.ending if series.stopped else from_workload.ending or series.ending
    if job.shapes is not None:
        planned = {shape: count for shape, count in planned.items() if shape in job.shapes}
        rows = [row for row in rows if row.shape in planned]
    fell_back = fallback(job.tools, has_run=True) if rows or ending.status == 0 else None
    method = profiler.method + _on_gpus(len(job.devices))
    # Where two programs take turns, the rest of the method says whether they were timed alike.
    programs = "/".join(sorted({workload.name for workload in setup.workloads}))
    names = setup.benchmark.labels()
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
        command=series.commands[0] if series.commands else Command([]),
        planned=planned,
        command_name=setup.request.command_name,
        fallback=f"{fell_back.cause} {fell_back.fix}" if fell_back else "",
        ending=ending,
        log_tail=log_tail(job.log_file),
        workload_output=from_workload,
        profiler_name=profiler.name,
        profiler_output=from_profiler,
        databases=sort_out(from_profiler.databases + from_workload.databases),
        measurements=[
            replace(
                row,
                call_count=planned.get(row.shape) or row.call_count,
                method=f"{programs}+{row.method or method}",
                label=names.get(row.shape, row.label),
                **labels,
            )
            for row in rows
            if is_valid_time(row.ns) and not fell_back
        ],
    )


def describe_turns(
    setup: ShardSetup, builds: Sequence[BuildRecord], turns: Sequence[TurnResult], started_at: datetime
) -> ShardResult:
    first, failed = turns[0], [turn for turn in turns if turn.error]
    log_file = first.job.log_file
    databases = [path for turn in turns for path in turn.databases.sound]
    kernels = {row.kernel for row in kept_measurements(turns) if row.kernel}
    if not first.planned and not kernels:
        kernels |= {row.kernel for turn in turns for row in turn.kernels}
    missing = {entry.shape: entry for turn in reversed(turns) for entry in turn.missing}
    builds = [replace(build, versions=_versions(turns, place)) for place, build in enumerate(builds)]
    return ShardResult(
        name=as_text(setup.name),
        status="failed" if failed else "complete",
        error=as_text(_error(failed[0], builds)) if failed else "",
        failed_build=failed[0].turn.build if failed and len(builds) > 1 else None,
        log_tail=failed[0].log_tail if failed else "",
        retryable=any(turn.retryable for turn in failed or turns),
        exit_status=(failed or turns)[0].ending.status,
        device=first.job.device,
        devices=list(first.job.devices),
        unrecorded_devices=_unrecorded_devices(turns),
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
        overrides=_overrides(turns, builds) | first.profiler_output.overrides,
        start_seconds=first.workload_output.start_seconds,
        databases=[str(path.relative_to(log_file.parent)) for path in databases],
        kernels=kernel_resources(databases, kernels),
        measured_shapes=len(set().union(*(turn.measured for turn in turns)) - missing.keys()),
        missing=list(missing.values()),
    )


def kept_measurements(turns: Iterable[TurnResult]) -> Iterator[Measurement]:
    return (row for each in turns if not each.turn.search for row in each.measurements)


def write_result(draft: Path, result: ShardResult, turns: Sequence[TurnResult]) -> None:
    for turn in turns:
        remove_secrets(turn.databases, turn.job, named=turn.job.tools.environment)
        for database in turn.databases.sound:
            label_shard(database, result.name)
    write_measurements(kept_measurements(turns), draft / MEASUREMENTS_FILE)
    # The package of a benchmark's night takes its kernels from all shards' databases together.
    if not turns[0].planned or turns[0].turn.round:
        write_kernel_file((row for turn in turns for row in turn.kernels), draft)
    write_document(result, draft / RESULT_FILE)


def _unrecorded_devices(turns: Sequence[TurnResult]) -> list[str]:
    """Warns of them. Where no GPU at all recorded a kernel, the shard has failed and says so."""
    unrecorded: dict[str, None] = {}
    for turn in turns:
        job, databases = turn.job, turn.databases
        if len(job.devices) == 1 or job.device.kind == "cpu" or not turn.profiler_output.needs_kernels:
            continue
        nodes = nodes_with_kernels(databases.sound)
        silent = [device for device in job.devices if nodes and device.node not in nodes]
        if any(device.id not in unrecorded for device in silent):
            log.warning(
                "No kernel was recorded on %s. %s", name_devices(silent), why_unrecorded(databases, job)
            )
            unrecorded |= dict.fromkeys(device.id for device in silent)
    return list(unrecorded)


def _error(failed: TurnResult, builds: Sequence[BuildRecord]) -> str:
    if len(builds) == 1:
        return failed.error
    return f"With the build {builds[failed.turn.build]}, in round {failed.turn.round}: {failed.error}"


def _overrides(turns: Sequence[TurnResult], builds: Sequence[BuildRecord]) -> dict[str, str]:
    """Of each build's first turn. What does not hold for all builds names its own."""
    firsts = {each.turn.build: each.workload_output.overrides for each in reversed(turns)}
    found = {}
    for place, overrides in sorted(firsts.items()):
        for name, text in overrides.items():
            is_shared = all(others.get(name) == text for others in firsts.values())
            found[name if is_shared else f"{name} (build {builds[place].name})"] = text
    return found


def _versions(turns: Sequence[TurnResult], build: int) -> dict[str, str]:
    versions: dict[str, str] = {}
    for result in turns:
        if result.turn.build == build:
            versions |= result.profiler_output.versions | result.workload_output.versions
    return versions


def _commands(turns: Sequence[TurnResult]) -> list[list[str]]:
    """Those of each build's first turn, and of the first search. Later rounds repeat some of them."""
    firsts = {(bool(each.turn.search), each.turn.build): each.job for each in reversed(turns)}
    return [without_secrets(argv, job.tools) for _, job in sorted(firsts.items()) for argv in job.commands]


def _options(owner: object, tools: Tools) -> dict[str, Any]:
    """The fields of a workload or a profiler. An outside driver has none."""
    options = {name: getattr(owner, name) for name in getattr(owner, "__struct_fields__", ())}
    words = {name: value for name, value in options.items() if name in ("argv", "extra_args")}
    return options | {name: without_secrets(as_words(value), tools) for name, value in words.items()}
