"""Cut a benchmark into shards and write them with their plan."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import Benchmark, GemmList, read_benchmark
from airflow_rocprof.core.benchmarks.reading import (
    collector_paused,
    default_name,
    fetch_file,
    find_files,
    list_file,
)
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, Measurement
from airflow_rocprof.core.model.plan import BenchmarkInfo, EmptyGroup, Plan, PlannedShard
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.model.subjects import Subject
from airflow_rocprof.core.planning.estimate import Estimator
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.shard_folder import ShardFolder
from airflow_rocprof.core.planning.work import Portion, Shard, cut, find_lots, render, shard_seconds
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import checksum, file_checksum, staged
from airflow_rocprof.core.util.locations import Inputs, Location
from airflow_rocprof.core.util.store import LOCAL, Store
from airflow_rocprof.core.util.terminal import Figure, count_of, table_lines

log = logging.getLogger(__name__)

_UNITS = (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3))


class Timings(NamedTuple):
    name: str
    measurements: Sequence[Measurement]
    results: Sequence[ShardResult] = ()
    """Of a package's shards, which tell what starting the workload's processes took."""


class Split(NamedTuple):
    plan: Plan
    files: dict[str, bytes]
    """The content of each shard, by its file's name."""


Divide = Callable[[Benchmark, Estimator, SplitOptions], tuple[Benchmark, Sequence[Shard]]]
"""Makes the shards, and gives the benchmark of which they are parts."""


def balanced(
    source: Benchmark, estimator: Estimator, options: SplitOptions
) -> tuple[Benchmark, Sequence[Shard]]:
    return source, cut(find_lots(source, estimator, options), options)


def split_benchmark(
    benchmark: Inputs,
    out: Location,
    options: SplitOptions,
    timings: Timings | None = None,
    *,
    store: Store = LOCAL,
    check: Callable[[Plan], None] = lambda plan: None,
    divide: Divide = balanced,
) -> Plan:
    """Split a benchmark into the folder ``out``. If the input or ``check`` fails, nothing is written.

    :param benchmark: A file, a package, a glob pattern, or a list of these.
    """
    locations = find_files(benchmark, store)
    # Of a package, only the measurements are needed.
    paths = [fetch_file(location, store, lambda name: name == MEASUREMENTS_FILE) for location in locations]
    plan, files = plan_split(paths, options, timings, divide)
    check(plan)
    ShardFolder(out, store).install(plan, files, inputs=locations)
    return plan


@collector_paused()
def plan_split(
    benchmark: Path | Sequence[Path],
    options: SplitOptions,
    timings: Timings | None = None,
    divide: Divide = balanced,
) -> Split:
    """Make the shards and their plan, and write nothing."""
    paths = [benchmark] if isinstance(benchmark, Path) else benchmark
    source = read_benchmark(paths, options)
    estimator = Estimator(timings.measurements, timings.results) if timings else Estimator()
    name = options.name or default_name(paths)
    devices = options.device_numbers
    source, shards = divide(source, estimator, options)
    planned, files = [], {}
    for index, shard in enumerate(shards):
        file = f"{options.shard_name(name, index)}.{'csv' if source.format == 'csv' else 'yaml'}"
        device = devices[index] if devices else None
        files[file] = render(source, shard, device).encode()
        record = _record(shard, file, estimator)
        planned.append(replace(record, device=device, sha256=checksum(files[file])))
    if idle := ", ".join(map(str, devices[len(planned) :])):
        log.warning("There is too little to share, so these devices get no shard: %s.", idle)
    plan = Plan(
        benchmark=_describe(paths, name, source),
        shards=planned,
        balance=_balance([shard.estimated_seconds for shard in planned]),
        timings=timings.name if timings and timings.measurements else None,
        empty_groups=_empty_groups(source),
        skipped_lines=source.skipped_lines if isinstance(source, GemmList) else 0,
    )
    return Split(plan, files)


def write_subset(source: Benchmark, shapes: Collection[Subject], out: Path) -> None:
    """Write a benchmark of these shapes and those launched with them, with every group that runs them."""
    wanted = set(shapes)
    portions = [
        Portion(lot, range(len(lot.shapes)) if lot.group and lot.group.is_one_launch else sizes)
        for lot in find_lots(source, Estimator(), SplitOptions(shards=1))
        if (sizes := [index for index, shape in enumerate(lot.shapes) if shape in wanted])
    ]
    if not portions:
        raise InputError("The benchmark has none of the shapes that were asked for.")
    with staged(out) as draft:
        draft.write_text(render(source, portions), encoding="utf-8")


def _record(shard: Shard, file: str, estimator: Estimator) -> PlannedShard:
    # Several parts of one group's kernels may bring the same size.
    shapes = {(lot.group, size): lot.shapes[size] for lot, sizes in shard for size in sizes}.values()
    return PlannedShard(
        name=file.rpartition(".")[0],
        file=file,
        sizes=len(shapes),
        kernels=sum(lot.kernel_count for lot, _ in shard if lot.kernels),
        estimated_seconds=_rounded(shard_seconds(shard)),
        compile_seconds=_rounded(sum(lot.setup_seconds for lot, _ in shard)),
        estimate_sources=dict(sorted(Counter(map(estimator.source, shapes)).items())),
    )


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.6g}")


def _balance(seconds: Sequence[float]) -> float:
    return round(max(seconds) * len(seconds) / sum(seconds), 4) if any(seconds) else 1.0


def _describe(paths: Sequence[Path], name: str, source: Benchmark) -> BenchmarkInfo:
    checksums = [file_checksum(list_file(path)) for path in paths]
    info = BenchmarkInfo(
        name=name,
        file=", ".join(path.name for path in paths),
        format=source.format,
        sha256=checksums[0] if len(paths) == 1 else checksum("".join(sorted(checksums)).encode()),
    )
    if isinstance(source, GemmList):
        return replace(
            info, format=source.origin or source.format, notes=list(source.notes), coverage=source.coverage
        )
    return info


def _empty_groups(source: Benchmark) -> list[EmptyGroup]:
    groups = [] if isinstance(source, GemmList) else source.groups
    return [EmptyGroup(group.problem, group.index) for group in groups if not group.sizes]


def describe_plan(plan: Plan) -> str:
    header = ("shard", "sizes", "kernels", "estimate", "compiling", "estimated from")
    lines = list(table_lines(header, map(_cells, plan.shards)))
    lines.append(
        f"Expected balance of {count_of(len(plan.shards), 'shard')}: "
        f"the longest takes {plan.balance:.2f} times the mean."
    )
    lines += [
        f"Problem {empty.problem}, group {empty.group} has no sizes, and is in no shard."
        for empty in plan.empty_groups
    ]
    if plan.skipped_lines:
        verdict = "was not a GEMM" if plan.skipped_lines == 1 else "were not GEMMs"
        lines.append(f"{count_of(plan.skipped_lines, 'line')} {verdict}.")
    lines += [f"Note: {note}" for note in plan.benchmark.notes]
    return "\n".join(lines)


def _cells(shard: PlannedShard) -> tuple[str | int, ...]:
    estimate, compiling = _duration(shard.estimated_seconds), _duration(shard.compile_seconds)
    sources = ", ".join(f"{source} ({count})" for source, count in shard.estimate_sources.items())
    return shard.file, shard.sizes, shard.kernels or Figure("-"), Figure(estimate), Figure(compiling), sources


def _duration(seconds: float) -> str:
    unit, length = next((unit for unit in _UNITS if seconds >= unit[1]), _UNITS[-1])
    return f"{seconds / length:.2f} {unit}" if seconds else "-"
