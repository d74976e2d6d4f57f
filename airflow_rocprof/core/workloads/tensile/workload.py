"""Tensile compiles each group of a shard with no GPU. Then its client runs alone, under the profiler."""

from collections.abc import Iterator

import msgspec

from airflow_rocprof.core.benchmarks import TensileConfig
from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.benchmarks.yaml_io import dump_yaml
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.job import Job
from airflow_rocprof.core.process.run import Exit, Progress
from airflow_rocprof.core.process.tools import SHELL_SPECIALS, Tools, scratch_problems
from airflow_rocprof.core.util.errors import InputError, Problem
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags
from airflow_rocprof.core.workloads.base import (
    Supervise,
    Supervisor,
    WorkloadOutput,
    WorkloadRun,
    gpu_problems,
)
from airflow_rocprof.core.workloads.tensile.compiling import Compiler
from airflow_rocprof.core.workloads.tensile.config import overrides
from airflow_rocprof.core.workloads.tensile.program import Tensile, program_problems
from airflow_rocprof.core.workloads.tensile.run import GroupRun

_OUR_FLAGS = ("-d", "--device", "--prebuilt-client", "--global-parameters")


class TensileWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    extra_args: Words = []
    name = "tensile"

    def __post_init__(self) -> None:
        refuse_flags(self.extra_args, _OUR_FLAGS)

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        return [
            *gpu_problems(self.name, kind),
            *program_problems(tools),
            *_client_problems(tools, recorded_by),
            *scratch_problems("Tensile's run script", SHELL_SPECIALS, tools.settings),
        ]

    def dispatches(self, benchmark: Benchmark) -> int | None:
        groups = _config(benchmark).groups
        return sum(len(group.sizes) * group.kernel_count * group.runs_per_size for group in groups)

    def compile(
        self, benchmark: Benchmark, job: Job, build: BuildRecord, supervisor: Supervisor
    ) -> Iterator[int]:
        config = _config(benchmark)
        compiler = Compiler(config, job, build, supervisor, as_words(self.extra_args))
        return (run.number for run in _runs(config, job) if compiler.compile(run))

    def begin(self, benchmark: Benchmark, job: Job) -> WorkloadRun:
        config = _config(benchmark)
        groups = _runs(config, job)

        def run(supervise: Supervise) -> None:
            for group in groups:
                for client in group.client_commands() if group.number in job.parts else ():
                    group.note_status(supervise(client).status or 0)

        def progress() -> Progress:
            timed = {shape for group in groups for shape in group.timed_shapes()}
            return Progress.of(len(timed), len(job.shapes or config.shapes()))

        return WorkloadRun(run, progress, lambda: _collect(config, groups, job))


def _collect(config: TensileConfig, groups: list[GroupRun], job: Job) -> WorkloadOutput:
    # For the package's logic step, whose settings the derived configs lack.
    (job.out_dir / "shard.yaml").write_text(dump_yaml(config.document), encoding="utf-8")
    outputs = [group.collect(config) for group in groups]
    failure = next((part.failure for part in outputs if part.failure), "")
    return WorkloadOutput(
        measurements=_fastest_of_groups(outputs),
        reasons={shape: reason for part in outputs for shape, reason in part.reasons.items()},
        overrides=overrides(config, job),
        versions=Tensile.of(job.tools).versions,
        failure=failure,
        not_compiled=any(part.not_compiled for part in outputs),
        ending=Exit(0) if not failure and all(group.statuses for group in groups) else None,
    )


def _config(benchmark: object) -> TensileConfig:
    if not isinstance(benchmark, TensileConfig):
        raise InputError("The workload tensile needs a Tensile config, and this is a list of GEMMs.")
    return benchmark


def _runs(config: TensileConfig, job: Job) -> list[GroupRun]:
    return [
        GroupRun(number, group, job)
        for number, group in enumerate(config.groups)
        if any(job.shapes is None or size.shape in job.shapes for size in group.sizes)
    ]


def _fastest_of_groups(outputs: list[WorkloadOutput]) -> list[Measurement]:
    """Several groups may try their kernels on one size."""
    fastest: dict[Shape, list[Measurement]] = {}
    for output in outputs:
        for shape, rows in grouped((row.shape, row) for row in output.measurements).items():
            fastest[shape] = min(fastest.get(shape, rows), rows, key=lambda own: min(row.ns for row in own))
    return [row for rows in fastest.values() for row in rows]


def _client_problems(tools: Tools, recorded_by: str) -> list[Problem]:
    fix = "Build Tensile's client once, and set [rocprof] tensile_client to it"
    client = tools.settings.tensile_client
    if client and not tools.find(client):
        return [Problem(f"Tensile's client, {client}, is not an executable file.", f"{fix}.")]
    if not client and recorded_by:
        cause = (
            f"Tensile cannot be profiled without a prebuilt client: {recorded_by} would attach to its "
            "pool of compilers too, and can wait for those forever."
        )
        return [Problem(cause, f"{fix}, or choose the profiler `none`.")]
    return []
