"""A benchmark of any format as lots of sizes, each with what it costs."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from airflow_rocprof.core.benchmarks import Benchmark, GemmList
from airflow_rocprof.core.benchmarks.bench_commands import DEFAULT_LOOPS
from airflow_rocprof.core.benchmarks.gemm_list import Call
from airflow_rocprof.core.benchmarks.tensile.config import Group
from airflow_rocprof.core.benchmarks.tensile.kernels import Kernels
from airflow_rocprof.core.benchmarks.tensile.shards import Part, render_config
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.planning.estimate import Estimator
from airflow_rocprof.core.planning.options import SplitOptions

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


def find_lots(benchmark: Benchmark, estimator: Estimator, options: SplitOptions) -> list[Lot]:
    if isinstance(benchmark, GemmList):
        shapes = [call.shape for call in benchmark.calls]
        runs = [1 if options.single_kernel else _launches(call) for call in benchmark.calls]
        seconds = [estimator.seconds(shape) * count for shape, count in zip(shapes, runs, strict=True)]
        return [Lot(shapes=shapes, seconds=seconds, units=_each_alone(len(shapes)))]
    return [
        _lot_of_group(group, benchmark.expands_ranges, estimator, options)
        for group in benchmark.groups
        if group.sizes
    ]


def _lot_of_group(group: Group, expands_ranges: bool, estimator: Estimator, options: SplitOptions) -> Lot:
    shapes = [size.shape for size in group.sizes]
    runs = 1 if options.single_kernel else min(group.runs_per_size, _MOST_RUNS)
    if group.is_one_launch and options.shards and not options.single_kernel:
        units = [range(len(shapes))]
    else:
        units = _each_alone(len(shapes)) if expands_ranges else list(_whole_entries(group))
    return Lot(
        shapes=shapes,
        seconds=[estimator.seconds(shape) * runs for shape in shapes],
        units=units,
        group=group,
        kernels=None if options.single_kernel else group.kernels,
        compile_seconds=0 if options.single_kernel else options.compile_seconds,
    )


def _launches(call: Call) -> int:
    loops = (call.fields.get(name) for name in DEFAULT_LOOPS)
    given = sum(count for count in loops if isinstance(count, int) and count > 0)
    return given or sum(DEFAULT_LOOPS.values())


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
