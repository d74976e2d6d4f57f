"""Runs Tensile on each group of a shard, with the profiler around its client alone."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec

from airflow_rocprof.core.benchmarks import TensileConfig, read_benchmark
from airflow_rocprof.core.benchmarks.yaml_io import dump_yaml
from airflow_rocprof.core.devices.model import DeviceKind
from airflow_rocprof.core.errors import InputError, Problem
from airflow_rocprof.core.job import Command, Job, find_tool
from airflow_rocprof.core.options import Words, as_words, refuse_flags
from airflow_rocprof.core.profilers.base import Profiler
from airflow_rocprof.core.profilers.launcher import write_launcher
from airflow_rocprof.core.results.measurements import Measurement
from airflow_rocprof.core.settings import Settings
from airflow_rocprof.core.shapes import Shape
from airflow_rocprof.core.tools import SHELL_SPECIALS, find_version, scratch_problems
from airflow_rocprof.core.workloads.base import Harvest, benchmark_of, gpu_problems, part_of
from airflow_rocprof.core.workloads.steps import Step, write_steps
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

    def check(
        self, kind: DeviceKind, profiler: Profiler, settings: Settings, environment: Mapping[str, str]
    ) -> list[Problem]:
        return [
            *gpu_problems(self.name, kind),
            *_program_problems(settings, environment),
            *_client_problems(profiler, settings, environment),
            *scratch_problems("Tensile's run script", SHELL_SPECIALS, settings),
        ]

    def dispatches(self, shard: Path | None) -> int | None:
        if shard is None:
            return None
        groups = _config(read_benchmark(shard)).groups
        return sum(len(group.sizes) * group.kernel_count * group.runs_per_size for group in groups)

    def launch(self, job: Job, profiler: Profiler) -> Command:
        config = _config(benchmark_of(job))
        tensile = _located(job.settings.tensile_path, job)
        # For the package's logic step, whose settings the derived configs lack.
        (job.out_dir / "shard.yaml").write_text(dump_yaml(config.document), encoding="utf-8")
        steps, prefix = [], ""
        for run in _runs(config, job):
            derived = job.out_dir / f"config_{run.name}.yaml"
            derived.write_text(dump_yaml(derive(config, run.group, job.cpu_count)), encoding="utf-8")
            argv = [tensile, str(derived), str(run.output), *as_words(self.extra_args)]
            if job.settings.tensile_client:
                client = profiler.wrap(Command([_located(job.settings.tensile_client, job)]), run.job)
                argv += ["--prebuilt-client", str(_client_wrapper(client, run))]
                prefix = client.stderr_prefix
            else:
                _share_client_build(run, job)
            # Unbuffered, or a long build would look like silence.
            steps.append(Step(argv, {"PYTHONUNBUFFERED": "1"}, str(run.journal)))
        return Command(write_steps(steps, job.work_dir / "steps.json"), stderr_prefix=prefix)

    def collect(self, job: Job) -> Harvest:
        config = _config(benchmark_of(job))
        harvests = [run.harvest() for run in _runs(config, job)]
        compiling = [part.compile_seconds for part in harvests if part.compile_seconds is not None]
        return Harvest(
            measurements=_fastest_of_groups(harvests),
            reasons={shape: reason for part in harvests for shape, reason in part.reasons.items()},
            compile_seconds=sum(compiling) if compiling else None,
            overrides=overrides(config, job.cpu_count),
            versions=_versions(job.log_file),
            failure=next((part.failure for part in harvests if part.failure), ""),
        )


def _config(benchmark: object) -> TensileConfig:
    if not isinstance(benchmark, TensileConfig):
        raise InputError("The workload tensile needs a Tensile config, and this is a list of GEMMs.")
    return benchmark


def _runs(config: TensileConfig, job: Job) -> list[Run]:
    return [Run(group, part_of(job, number)) for number, group in enumerate(config.groups) if group.sizes]


def _located(program: str, job: Job) -> str:
    return str(Path(find_tool(program, job.settings, job.environment) or program).absolute())


def _client_wrapper(client: Command, run: Run) -> Path:
    """It also notes the client's time and status, which Tensile loses."""
    step = Step(client.argv, client.env, str(run.client_journal))
    return write_launcher(run.job.work_dir / "client", write_steps([step], run.job.work_dir / "steps.json"))


def _share_client_build(run: Run, job: Job) -> None:
    (build := job.work_dir / "client-build").mkdir(exist_ok=True)
    run.output.mkdir()
    (run.output / "0_Build").symlink_to(build)


def _fastest_of_groups(harvests: list[Harvest]) -> list[Measurement]:
    """Several groups may try their kernels on one size."""
    entrants: defaultdict[Shape, defaultdict[int, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for number, harvest in enumerate(harvests):
        for row in harvest.measurements:
            entrants[row.shape][number].append(row)
    winners = (min(by_group.values(), key=_best_time) for by_group in entrants.values())
    return [row for rows in winners for row in rows]


def _best_time(rows: list[Measurement]) -> float:
    return min(row.ns for row in rows)


def _versions(log_file: Path) -> dict[str, str]:
    with log_file.open("rb") as log:
        version = find_version(r"#\s+Tensile", log.read(_BANNER_BYTES).decode(errors="replace"))
    return {"tensile": str(version)} if version else {}


def _program_problems(settings: Settings, environment: Mapping[str, str]) -> list[Problem]:
    from airflow_rocprof.core.requirements import requirement_problems

    fix = "Set [rocprof] tensile_path to Tensile/bin/Tensile in a checkout of Tensile or TensileLite."
    if not settings.tensile_path:
        return [Problem("Tensile's path is not set.", fix)]
    if not (program := find_tool(settings.tensile_path, settings, environment)):
        return [Problem(f"Tensile's path, {settings.tensile_path}, is not an executable file.", fix)]
    checkout = Path(program).resolve().parent.parent.parent
    return requirement_problems(program, checkout / "requirements.txt", environment, _ESSENTIAL_PACKAGES)


def _client_problems(profiler: Profiler, settings: Settings, environment: Mapping[str, str]) -> list[Problem]:
    fix = "Build Tensile's client once, and set [rocprof] tensile_client to it"
    if settings.tensile_client and not find_tool(settings.tensile_client, settings, environment):
        return [
            Problem(f"Tensile's client, {settings.tensile_client}, is not an executable file.", f"{fix}.")
        ]
    if not settings.tensile_client and profiler.name != "none":
        cause = (
            f"Tensile cannot be profiled without a prebuilt client: {profiler.name} would attach to its "
            "pool of compilers too, and can wait for those forever."
        )
        return [Problem(cause, f"{fix}, or choose the profiler `none`.")]
    return []
