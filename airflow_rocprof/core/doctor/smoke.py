"""One tiny shape through the real profiler, the merge and the package."""

import dataclasses
from pathlib import Path

import yaml

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.packaging import build_package
from airflow_rocprof.core.packaging.verify import verify_package
from airflow_rocprof.core.planning.split import write_subset
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.runner import profile_shard
from airflow_rocprof.core.rocpd.facts import dispatch_count
from airflow_rocprof.core.rocpd.merge import merge
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.files import scratch_folder

_PROBLEM = {
    "OperationType": "GEMM",
    "DataType": "s",
    "TransposeA": False,
    "TransposeB": False,
    "Batched": True,
}
_GROUP = {"BenchmarkFinalParameters": [{"ProblemSizes": [{"Exact": [128, 128, 1, 128]}]}]}


def smoke_test(request: ProfileRequest, settings: Settings) -> str:
    """Say what worked, or raise what did not. With a shard in the request, its smallest shape is the one."""
    with scratch_folder(settings.scratch_root) as scratch:
        folder = scratch / "smoke"
        tiny = dataclasses.replace(request, shard=_tiny_benchmark(request, scratch))
        result = profile_shard(tiny, folder, settings)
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
