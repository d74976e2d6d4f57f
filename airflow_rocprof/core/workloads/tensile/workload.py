"""Runs Tensile on each group of a shard, with the profiler around its client alone."""

from collections import defaultdict
from pathlib import Path

import msgspec

from airflow_rocprof.core.benchmarks import TensileConfig
from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.benchmarks.yaml_io import dump_yaml
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.process.job import Command, Job
from airflow_rocprof.core.process.script import write_script
from airflow_rocprof.core.process.steps import Step, write_steps
from airflow_rocprof.core.process.tools import SHELL_SPECIALS, Tools, find_version, scratch_problems
from airflow_rocprof.core.util.errors import InputError, Problem
from airflow_rocprof.core.util.options import Words, as_words, refuse_flags
from airflow_rocprof.core.workloads.base import WorkloadOutput, gpu_problems
from airflow_rocprof.core.workloads.tensile.config import derive, overrides
from airflow_rocprof.core.workloads.tensile.run import Run

# A checkout's requirements also name accelerators and profilers that Tensile runs without.
_ESSENTIAL_PACKAGES = ("pyyaml", "msgpack", "joblib", "packaging")
_OUR_FLAGS = ("-d", "--device", "--prebuilt-client", "--global-parameters")
_BANNER_BYTES = 65536


class TensileWorkload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    extra_args: Words = []
    name = "tensile"

    def __post_init__(self) -> None:
        refuse_flags(self.extra_args, _OUR_FLAGS)

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        return [
            *gpu_problems(self.name, kind),
            *_program_problems(tools),
            *_client_problems(tools, recorded_by),
            *scratch_problems("Tensile's run script", SHELL_SPECIALS, tools.settings),
        ]

    def dispatches(self, benchmark: Benchmark) -> int | None:
        groups = _config(benchmark).groups
        return sum(len(group.sizes) * group.kernel_count * group.runs_per_size for group in groups)

    def launch(self, benchmark: Benchmark, job: Job) -> Command:
        config = _config(benchmark)
        tensile = _located(job.tools.settings.tensile_path, job)
        # For the package's logic step, whose settings the derived configs lack.
        (job.out_dir / "shard.yaml").write_text(dump_yaml(config.document), encoding="utf-8")
        steps, speaker = [], ""
        for run in _runs(config, job):
            derived = job.out_dir / f"config_{run.name}.yaml"
            derived.write_text(dump_yaml(derive(config, run.group, len(job.cores))), encoding="utf-8")
            argv = [tensile, str(derived), str(run.output), *as_words(self.extra_args)]
            if job.tools.settings.tensile_client:
                client = run.job.wrap(
                    Command([_located(job.tools.settings.tensile_client, job)]), launched=False
                )
                argv += ["--prebuilt-client", str(_client_wrapper(client, run))]
                speaker = client.speaker
            else:
                _share_client_build(run, job)
            # Unbuffered, or a long build would look like silence.
            steps.append(
                Step(
                    job.wrap(Command(argv), profiled=False).argv, {"PYTHONUNBUFFERED": "1"}, str(run.journal)
                )
            )
        return Command(write_steps(steps, job.work_dir / "steps.json"), speaker=speaker)

    def collect(self, benchmark: Benchmark, job: Job) -> WorkloadOutput:
        config = _config(benchmark)
        outputs = [run.collect() for run in _runs(config, job)]
        compiling = [part.compile_seconds for part in outputs if part.compile_seconds is not None]
        return WorkloadOutput(
            measurements=_fastest_of_groups(outputs),
            reasons={shape: reason for part in outputs for shape, reason in part.reasons.items()},
            compile_seconds=sum(compiling) if compiling else None,
            overrides=overrides(config, len(job.cores)),
            versions=_versions(job.log_file),
            failure=next((part.failure for part in outputs if part.failure), ""),
        )


def _config(benchmark: object) -> TensileConfig:
    if not isinstance(benchmark, TensileConfig):
        raise InputError("The workload tensile needs a Tensile config, and this is a list of GEMMs.")
    return benchmark


def _runs(config: TensileConfig, job: Job) -> list[Run]:
    return [Run(group, job.part(number)) for number, group in enumerate(config.groups) if group.sizes]


def _located(program: str, job: Job) -> str:
    return job.tools.find(program) or program


def _client_wrapper(client: Command, run: Run) -> Path:
    """It also notes the client's time and status, which Tensile loses."""
    step = Step(client.argv, client.env, str(run.client_journal))
    return write_script(run.job.work_dir / "client", write_steps([step], run.job.work_dir / "steps.json"))


def _share_client_build(run: Run, job: Job) -> None:
    (build := job.work_dir / "client-build").mkdir(exist_ok=True)
    run.output.mkdir()
    (run.output / "0_Build").symlink_to(build)


def _fastest_of_groups(outputs: list[WorkloadOutput]) -> list[Measurement]:
    """Several groups may try their kernels on one size."""
    entrants: defaultdict[Shape, defaultdict[int, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for number, output in enumerate(outputs):
        for row in output.measurements:
            entrants[row.shape][number].append(row)
    winners = (min(by_group.values(), key=_best_time) for by_group in entrants.values())
    return [row for rows in winners for row in rows]


def _best_time(rows: list[Measurement]) -> float:
    return min(row.ns for row in rows)


def _versions(log_file: Path) -> dict[str, str]:
    with log_file.open("rb") as log:
        version = find_version(r"#\s+Tensile", log.read(_BANNER_BYTES).decode(errors="replace"))
    return {"tensile": str(version)} if version else {}


def _program_problems(tools: Tools) -> list[Problem]:
    from airflow_rocprof.core.process.requirements import requirement_problems

    fix = "Set [rocprof] tensile_path to Tensile/bin/Tensile in a checkout of Tensile or TensileLite."
    if not tools.settings.tensile_path:
        return [Problem("Tensile's path is not set.", fix)]
    if not (program := tools.find(tools.settings.tensile_path)):
        return [Problem(f"Tensile's path, {tools.settings.tensile_path}, is not an executable file.", fix)]
    source = Path(program).resolve().parent.parent
    if (source / "Tensile.py").is_file():  # The program is a stub, and its package is what changes.
        tools.found["Tensile's source"] = str(source)
    checkout = source.parent
    return requirement_problems(program, checkout / "requirements.txt", tools, _ESSENTIAL_PACKAGES)


def _client_problems(tools: Tools, recorded_by: str) -> list[Problem]:
    fix = "Build Tensile's client once, and set [rocprof] tensile_client to it"
    if tools.settings.tensile_client and not tools.find(tools.settings.tensile_client):
        return [
            Problem(
                f"Tensile's client, {tools.settings.tensile_client}, is not an executable file.", f"{fix}."
            )
        ]
    if not tools.settings.tensile_client and recorded_by:
        cause = (
            f"Tensile cannot be profiled without a prebuilt client: {recorded_by} would attach to its "
            "pool of compilers too, and can wait for those forever."
        )
        return [Problem(cause, f"{fix}, or choose the profiler `none`.")]
    return []
