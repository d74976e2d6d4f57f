"""Examine a host, and try the whole pipeline on it."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.devices.discover import access_problems, find_devices
from airflow_rocprof.core.devices.lease import lease_problems
from airflow_rocprof.core.measure.checks import folder_problems, free_bytes, host_problems
from airflow_rocprof.core.measure.request import ProfileRequest, ShardSetup, choose_profiler, tools_of
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.package.build import build_package
from airflow_rocprof.core.package.verify import verify_package
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.process.run import Observer
from airflow_rocprof.core.process.tools import Tools, find_version, rocm_release
from airflow_rocprof.core.profilers import make_profiler
from airflow_rocprof.core.profilers.base import Profiler, recorder_name
from airflow_rocprof.core.profilers.rocprof_compute import pandas_problems, smi_problems
from airflow_rocprof.core.rocpd.facts import dispatch_count
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.util.errors import Problem, RocprofError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.workloads import make_workload

_PROFILER_PROGRAMS = {
    "rocprofv3": ("rocprofv3",),
    "rocprof-compute": ("rocprof-compute", "omniperf"),
    "rocprof-sys": ("rocprof-sys-run",),
}

_PROBLEM = {
    "OperationType": "GEMM",
    "DataType": "s",
    "TransposeA": False,
    "TransposeB": False,
    "Batched": True,
}
_GROUP = {"BenchmarkFinalParameters": [{"ProblemSizes": [{"Exact": [128, 128, 1, 128]}]}]}


@dataclass
class Checkup:
    notes: list[str] = field(default_factory=list)
    """What is in order, and which optional tools are absent."""
    problems: list[Problem] = field(default_factory=list)
    workloads: list[str] = field(default_factory=list)
    """Those that can run here, the quickest to start first."""
    can_profile: bool = True
    """Whether the problems, if any, concern only tools that the request does not use."""

    def add(self, subject: str, detail: str, problems: list[Problem], *, needed: bool = True) -> None:
        self.can_profile &= not (needed and problems)
        self.notes.append(f"{subject}: {'not in order' if problems else detail}")
        self.problems += [problem for problem in problems if problem not in self.problems]


def examine(request: ProfileRequest, settings: Settings) -> Checkup:
    """Check the host, what the request names, and every other tool of ours that is installed or set up."""
    checkup = Checkup()
    selection = DeviceSelection.parse(request.devices)
    profiler = choose_profiler(request, settings)
    _examine_devices(checkup, selection, settings)
    scratch = settings.scratch_root
    problems = folder_problems([scratch])
    free = 0 if problems else free_bytes(scratch)
    checkup.add("Scratch folder", f"{scratch}, {free / 1e9:,.0f} GB free", problems)
    _examine_profilers(checkup, request, profiler, settings)
    if request.shard:
        setup = ShardSetup.of(request, settings)
        checkup.add(f"Workload {setup.workload.name}", f"can run {request.shard}", host_problems(setup))
        checkup.workloads.append(setup.workload.name)
    else:
        _examine_workloads(checkup, request, profiler, settings)
    return checkup


def _examine_devices(checkup: Checkup, selection: DeviceSelection, settings: Settings) -> None:
    devices, problems = find_devices(selection, settings)
    if selection.kind == "gpu":
        problems += access_problems(settings)
    models = ", ".join(sorted({device.model for device in devices}))
    checkup.add("Devices", f"{len(devices)} of {models}", list(dict.fromkeys(problems)))
    checkup.add("Lease folder", settings.lease_dir, lease_problems(devices, Path(settings.lease_dir)))


def _examine_profilers(
    checkup: Checkup, request: ProfileRequest, chosen: Profiler, settings: Settings
) -> None:
    tools = tools_of(request.build, request, settings)
    others = [] if request.profiler or not chosen.passes else _PROFILER_PROGRAMS
    for name in dict.fromkeys([chosen.name, *others]):
        found = (tools.find_profiler(program) for program in _PROFILER_PROGRAMS.get(name, ()))
        program = next(filter(None, found), None)
        if name != chosen.name and not program:
            checkup.notes.append(f"Profiler {name}: not installed (optional)")
            continue
        profiler = chosen if name == chosen.name else make_profiler(name, {}, settings)
        detail = _describe(program, tools) if program else "ready"
        problems = profiler.check(tools)
        if name == "rocprof-compute":
            problems += smi_problems(tools)
        checkup.add(f"Profiler {name}", detail, problems, needed=profiler is chosen)
        if name == "rocprof-compute" and program and (problems := pandas_problems(program, tools)):
            checkup.add("Analysis with rocprof-compute", "", problems, needed=False)


def _examine_workloads(
    checkup: Checkup, request: ProfileRequest, profiler: Profiler, settings: Settings
) -> None:
    tools = tools_of(request.build, request, settings)
    kind = DeviceSelection.parse(request.devices).kind
    present = {
        "hipblaslt-bench": tools.find("hipblaslt-bench"),
        "rocblas-bench": tools.find("rocblas-bench"),
        "gemm": tools.settings.torch_python,
        "tensile": tools.settings.tensile_path or tools.settings.tensile_client,
    }
    if request.workload or kind == "cpu":
        present = {request.workload or "gemm": "ready"}
    for name, detail in present.items():
        if not detail:
            checkup.notes.append(f"Workload {name}: not installed or not set up (optional)")
            continue
        workload = make_workload(name, request.workload_options if len(present) == 1 else {})
        problems = workload.check(kind, tools, recorded_by=recorder_name(profiler))
        checkup.add(f"Workload {name}", detail, problems, needed=False)
        if not problems:
            checkup.workloads.append(name)


def _describe(program: str, tools: Tools) -> str:
    answer = tools.ask([program, "--version"])
    parts = [program]
    if version := find_version(r"(?<!\w)(?:version:?|rocprof-sys-run)", answer.text):
        parts.append(f"version {version}")
    if release := find_version("rocm_version:", answer.text) or rocm_release(program, tools):
        parts.append(f"ROCm {release}")
    return ", ".join(parts)


def smoke_test(request: ProfileRequest, settings: Settings, observer: Observer | None = None) -> str:
    """Say what worked, or raise what did not. With a shard in the request, its smallest shape is the one."""
    with scratch_folder(settings.scratch_root) as scratch:
        folder = scratch / "smoke"
        tiny = dataclasses.replace(request, shard=_tiny_benchmark(request, scratch))
        result = profile_shard(tiny, folder, settings, observer=observer)
        if result.status == "failed":
            raise RocprofError(result.failure_message())
        databases = [folder / name for name in result.databases]
        merged = merge(databases, scratch / "merged.db", settings=settings) if databases else []
        package, manifest = build_package(merged, scratch / "smoke.rpdb", shard_results=[folder])
        if faults := verify_package(package):
            raise RocprofError(f"The package does not verify: {'; '.join(map(str, faults))}")
        dispatches = sum(map(dispatch_count, merged))
    record = f"{dispatches} dispatches were merged" if merged else "there is no database to merge"
    return (
        f"{result.workload} ran under {result.profiler} on {result.device}, {record}, "
        f"and the package is {manifest.status}."
    )


def _tiny_benchmark(request: ProfileRequest, folder: Path) -> Path:
    benchmark = request.shard
    tiny = folder / f"smoke{benchmark.suffix if benchmark else '.yaml'}"
    if benchmark:
        source = read_benchmark(benchmark, request)
        write_subset(source, [min(source.shapes(), key=lambda shape: shape.flops)], tiny)
    else:
        tiny.write_text(yaml.safe_dump({"GlobalParameters": {}, "BenchmarkProblems": [[_PROBLEM, _GROUP]]}))
    return tiny
