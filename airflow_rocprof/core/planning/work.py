"""A benchmark of any format as lots of sizes, each with what it costs."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from airflow_rocprof.core.benchmarks import Benchmark, GemmList
from airflow_rocprof.core.benchmarks.tensile.config import Group
from airflow_rocprof.core.benchmarks.tensile.kernels import Kernels
from airflow_rocprof.core.benchmarks.tensile.shards import Part, render_config
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.planning import pace
from airflow_rocprof.core.planning.estimate import Estimator
from airflow_rocprof.core.planning.options import SplitOptions

_BENCH_PROGRAMS = ("hipblaslt-bench", "rocblas-bench")
_MOST_RUNS = 10**30
"""Keeps the estimate of an absurd config a finite number."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Lot:
    """Sizes that run on the same kernels: a Tensile group, a part of its kernels, or a list of GEMMs."""

    shapes: Sequence[Shape]
    seconds: Sequence[float]
    """For each size, on one kernel."""
    units: Sequence[range]
    """The runs of sizes that cannot be parted."""
    group: Group | None = None
    kernels: Kernels | None = None
    """None if each size runs on one kernel that needs no compiling."""
    compile_seconds: float = 0.0
    start_seconds: float = 0.0
    """What starting the workload's processes costs each shard, however many sizes it has."""

    @property
    def kernel_count(self) -> int:
        return min(self.kernels.count, _MOST_RUNS) if self.kernels else 1

    @property
    def setup_seconds(self) -> float:
        return self.kernel_count * self.compile_seconds

    @property
    def total_seconds(self) -> float:
        return self.setup_seconds + self.kernel_count * sum(self.seconds)

    def subject(self, unit: range) -> Hashable:
        return self.shapes[unit.start] if len(unit) == 1 else tuple(self.shapes[unit.start : unit.stop])

    def divide(self, parts: int) -> list[Self]:
        """Cut along the kernels."""
        if not self.kernels or parts <= 1:
            return [self]
        return [replace(self, kernels=kernels) for kernels in self.kernels.divide(parts)]


class Portion(NamedTuple):
    """What a shard has of a lot."""

    lot: Lot
    sizes: Sequence[int]

    @property
    def seconds(self) -> float:
        lot = self.lot
        return lot.setup_seconds + lot.kernel_count * sum(lot.seconds[size] for size in self.sizes)


def runs_one_kernel(options: SplitOptions) -> bool:
    """Whether each distinct shape runs once, with nothing to compile."""
    return options.single_kernel or options.workload not in (None, "tensile")


def find_lots(benchmark: Benchmark, estimator: Estimator, options: SplitOptions) -> list[Lot]:
    is_list = isinstance(benchmark, GemmList)
    by_default = is_list and not options.workload and not options.single_kernel
    by_bench = by_default or options.workload in _BENCH_PROGRAMS

    def seconds(shape: Shape, fields: Mapping[str, Any]) -> float:
        launch = estimator.seconds(shape)
        return pace.shape_seconds(launch, fields) if by_bench else launch

    if isinstance(benchmark, GemmList):
        shapes = [call.shape for call in benchmark.calls]
        is_log = benchmark.format != "csv"  # Only a log says how to run a call.
        costs = [seconds(call.shape, call.fields if is_log else {}) for call in benchmark.calls]
        lots = [Lot(shapes=shapes, seconds=costs, units=_each_alone(len(shapes)))]
    else:
        lots = [
            _lot_of_group(group, benchmark.expands_ranges, lambda shape: seconds(shape, {}), options)
            for group in benchmark.groups
            if group.sizes
        ]
    return [replace(lot, start_seconds=pace.START_SECONDS) for lot in lots] if by_bench else lots


def _lot_of_group(
    group: Group, expands_ranges: bool, seconds: Callable[[Shape], float], options: SplitOptions
) -> Lot:
    shapes, sweeps = [size.shape for size in group.sizes], not runs_one_kernel(options)
    runs = min(group.runs_per_size, _MOST_RUNS) if sweeps else 1
    if group.is_one_launch and options.shards and sweeps:
        units = [range(len(shapes))]
    else:
        units = _each_alone(len(shapes)) if expands_ranges else list(_whole_entries(group))
    return Lot(
        shapes=shapes,
        seconds=[seconds(shape) * runs for shape in shapes],
        units=units,
        group=group,
        kernels=group.kernels if sweeps else None,
        compile_seconds=options.compile_seconds if sweeps else 0,
    )


def _each_alone(count: int) -> list[range]:
    return [range(index, index + 1) for index in range(count)]


def _whole_entries(group: Group) -> Iterator[range]:
    start = 0
    for entry in group.entries:
        if entry.count:
            yield range(start, start := start + entry.count)


def render(benchmark: Benchmark, portions: Sequence[Portion], device: int | None = None) -> str:
    """The text of a benchmark that asks for these portions alone."""
    if isinstance(benchmark, GemmList):
        return benchmark.render([benchmark.calls[size] for portion in portions for size in portion.sizes])
    parts = [
        Part(group, lot.kernels or group.kernels, [group.sizes[size] for size in sizes])
        for lot, sizes in portions
        if (group := lot.group)
    ]
    return render_config(benchmark, parts, device)
