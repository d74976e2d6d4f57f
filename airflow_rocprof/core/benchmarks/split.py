"""Cut a benchmark into shards and write them with their plan."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import yaml

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, BenchmarkInfo, Plan, PlannedShard
from airflow_rocprof.core.documents import write_document

_FLOPS_PER_SECOND = 1e13


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    shards: int
    name: str | None = None


def split_benchmark(benchmark: Path, out: Path, options: SplitOptions) -> Plan:
    config = read_benchmark(benchmark)
    sizes = list(config.sizes())
    name = options.name or benchmark.stem
    out.mkdir(parents=True, exist_ok=True)
    shards = []
    for index in range(min(options.shards, len(sizes))):
        part = sizes[index :: options.shards]
        file = out / f"{name}_{index:02}.yaml"
        file.write_text(yaml.safe_dump(config.with_sizes(part), sort_keys=False, default_flow_style=None))
        seconds = sum(size.shape.flops for size in part) / _FLOPS_PER_SECOND
        shards.append(
            PlannedShard(name=file.stem, file=file.name, sizes=len(part), estimated_seconds=seconds)
        )
    digest = hashlib.sha256(benchmark.read_bytes()).hexdigest()
    info = BenchmarkInfo(name=name, file=benchmark.name, format=config.format, sha256=digest)
    plan = Plan(benchmark=info, shards=shards)
    write_document(plan, out / PLAN_FILE)
    return plan
