"""Which sizes go into which shard. A benchmark of any format first becomes a list of ``Lot``s."""

import itertools
import logging
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from airflow_rocprof.core.benchmarks import Benchmark, GemmList
from airflow_rocprof.core.benchmarks.tensile.config import Group, Part, render_config
from airflow_rocprof.core.benchmarks.tensile.kernels import Kernels
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.planning import pace
from airflow_rocprof.core.planning.balance import Job, balance
from airflow_rocprof.core.planning.estimate import Estimator
from airflow_rocprof.core.planning.options import SplitOptions

log = logging.getLogger(__name__)

_MOST_RUNS = 10**30
"""Keeps the estimate of an absurd config a finite number."""

_WORTH_CUTTING_KERNELS = 0.01
"""Kernels of one size are best compared on one card, so a finer cut must save this share of the time."""
_PARTS_PER_SHARD = (1, 2, 4, 8)
_MAX_KERNEL_PARTS = 1024
_MAX_JOBS_OF_FINER_CUTS = 100_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Lot:
    """Sizes that run on the same kernels: a Tensile group, a part of its kernels, or a list of GEMMs."""

    shapes: Sequence[Shape]
    seconds: Sequence[float]
    """For each size, on one kernel."""
    units: Sequence[range]
    """Ranges of sizes that must stay in one shard."""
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
    program = options.workload
    if isinstance(benchmark, GemmList) and not program and not options.single_kernel:
        program = "rocblas-bench" if benchmark.format == "rocblas" else "hipblaslt-bench"
    startup = pace.measured_startup(estimator.results, program) if program in pace.USUAL_STARTUP else None

    def seconds(shape: Shape, fields: Mapping[str, Any]) -> float:
        launch = estimator.seconds(shape)
        return pace.shape_seconds(launch, fields) + startup.shape_seconds if startup else launch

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
    return [replace(lot, start_seconds=startup.shard_seconds) for lot in lots] if startup else lots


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


Shard = list[Portion]


def cut(lots: Sequence[Lot], options: SplitOptions) -> list[Shard]:
    """The shards, the longest first."""
    if options.sizes_per_shard:
        shards = [[portion] for lot in lots for portion in _chunks(lot, options.sizes_per_shard)]
        if options.split_kernels:
            shards = _divide_long_chunks(shards)
    else:
        count = options.shards or len(options.device_numbers)
        shards = _balanced(lots, count, options)
        if options.split_kernels and not runs_one_kernel(options):
            shards = _with_kernels_cut(shards, lots, count, options)
    _warn_of_parted_launches(shards)
    return sorted(shards, key=lambda shard: -shard_seconds(shard))


def shard_seconds(shard: Shard) -> float:
    if not any(lot.kernels for lot, _ in shard):
        distinct = {lot.shapes[size]: lot.seconds[size] for lot, sizes in shard for size in sizes}
        return max((lot.start_seconds for lot, _ in shard), default=0) + sum(distinct.values())
    return sum(portion.seconds for portion in shard)


def _warn_of_parted_launches(shards: Sequence[Shard]) -> None:
    parted = {
        (lot.group.problem, lot.group.index)
        for lot, sizes in itertools.chain(*shards)
        if lot.group and lot.kernels and lot.group.is_one_launch
        if len(sizes) < len(lot.shapes)
    }
    for problem, group in sorted(parted):
        log.warning(
            "Problem %d, group %d is a grouped GEMM, whose sizes TensileLite launches together. "
            "Its shards will each time a smaller launch. --shards keeps it whole.",
            problem,
            group,
        )


def _chunks(lot: Lot, most: int) -> Iterator[Portion]:
    start = 0
    for unit in lot.units:
        if unit.stop - start > most and unit.start > start:
            yield Portion(lot, range(start, start := unit.start))
        if len(unit) > most:
            log.warning("A range of %d sizes stays in one shard, because ExpandRanges is off.", len(unit))
    yield Portion(lot, range(start, len(lot.shapes)))


def _divide_long_chunks(shards: Sequence[Shard]) -> list[Shard]:
    """Cut each along its kernels, into parts about as long as the mean shard."""
    mean = sum(portion.seconds for (portion,) in shards) / len(shards)
    return [
        [Portion(part, portion.sizes)]
        for (portion,) in shards
        for part in portion.lot.divide(round(portion.seconds / mean) if mean else 1)
    ]


def _balanced(lots: Sequence[Lot], count: int, options: SplitOptions) -> list[Shard]:
    units = [(lot, unit) for lot in lots for unit in lot.units]
    sweeps = any(lot.kernels for lot in lots)
    assigned = balance(
        list(_jobs(lots, repeats_are_free=not sweeps)),
        [lot.setup_seconds for lot in lots],
        count,
        fill_all=options.devices is not None,
        # Without a sweep a shape has one result, and one call count.
        inseparable=not sweeps,
    )
    return [
        [
            Portion(lot, [size for _, unit in of_lot for size in unit])
            for lot, of_lot in itertools.groupby((units[job] for job in jobs), key=lambda pair: pair[0])
        ]
        for jobs in assigned
    ]


def _jobs(lots: Sequence[Lot], *, repeats_are_free: bool) -> Iterator[Job]:
    seen = set()
    for index, lot in enumerate(lots):
        kernel_count = lot.kernel_count
        for unit in lot.units:
            subject = lot.subject(unit)
            seconds = 0 if subject in seen else kernel_count * sum(lot.seconds[unit.start : unit.stop])
            if repeats_are_free:
                seen.add(subject)
            yield Job(seconds, index, subject)


def _with_kernels_cut(
    uncut: list[Shard], lots: Sequence[Lot], count: int, options: SplitOptions
) -> list[Shard]:
    """Try ever finer cuts along the kernels, for as long as one could still pay."""
    fair_share = sum(lot.total_seconds for lot in lots) / min(count, _MAX_KERNEL_PARTS)

    def longest(shards: Sequence[Shard]) -> float:
        return max(map(shard_seconds, shards))

    best = uncut
    for fineness in _PARTS_PER_SHARD:
        if longest(best) <= fair_share * (1 + _WORTH_CUTTING_KERNELS):
            break
        wanted = (math.ceil(round(fineness * lot.total_seconds / fair_share, 6)) for lot in lots)
        parts = [part for lot, number in zip(lots, wanted, strict=True) for part in lot.divide(number)]
        if fineness > 1 and sum(len(part.units) for part in parts) > _MAX_JOBS_OF_FINER_CUTS:
            break
        shards = _balanced(parts, count, options)
        if longest(shards) * (1 + _WORTH_CUTTING_KERNELS) < longest(best):
            best = shards
    return best
