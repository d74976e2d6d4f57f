"""Cut a benchmark into shards and write them with their plan."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.benchmarks import Benchmark, GemmList, read_benchmark
from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, BenchmarkInfo, Plan, PlannedShard
from airflow_rocprof.core.benchmarks.tensile_shards import Part, render_config
from airflow_rocprof.core.documents import write_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.files import staged
from airflow_rocprof.core.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    shards: int
    name: str | None = None


def split_benchmark(benchmark: Path, out: Path, options: SplitOptions) -> Plan:
    source = read_benchmark(benchmark)
    shapes = list(source.shapes())
    name = options.name or benchmark.stem
    out.mkdir(parents=True, exist_ok=True)
    shards = []
    for index in range(min(options.shards, len(shapes))):
        part = shapes[index :: options.shards]
        file = out / f"{name}_{index:02}.{'csv' if source.format == 'csv' else 'yaml'}"
        file.write_text(_subset(source, set(part)))
        seconds = sum(shape.flops for shape in part) / 1e13
        shards.append(
            PlannedShard(name=file.stem, file=file.name, sizes=len(part), estimated_seconds=seconds)
        )
    digest = hashlib.sha256(benchmark.read_bytes()).hexdigest()
    info = BenchmarkInfo(name=name, file=benchmark.name, format=source.format, sha256=digest)
    plan = Plan(benchmark=info, shards=shards)
    write_document(plan, out / PLAN_FILE)
    return plan


def write_subset(benchmark: Path, shapes: Collection[Shape], out: Path) -> None:
    """Write a benchmark of these shapes alone, in the same format, with every group that runs them."""
    if not (text := _subset(read_benchmark(benchmark), set(shapes))):
        raise InputError(f"{benchmark} has none of the shapes that were asked for.")
    with staged(out) as draft:
        draft.write_text(text, encoding="utf-8")


def _subset(source: Benchmark, shapes: set[Shape]) -> str:
    if isinstance(source, GemmList):
        calls = [call for call in source.calls if call.shape in shapes]
        return source.render(calls) if calls else ""
    parts = [
        Part(group, group.kernels, sizes)
        for group in source.groups
        if (sizes := [size for size in group.sizes if size.shape in shapes])
    ]
    return render_config(source, parts) if parts else ""
