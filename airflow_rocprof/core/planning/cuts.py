"""Decide what goes into which shard."""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence

from airflow_rocprof.core.planning.balance import Job, balance
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.work import Lot, Portion, runs_one_kernel

log = logging.getLogger(__name__)

Shard = list[Portion]

_WORTH_CUTTING_KERNELS = 0.01
"""Kernels of one size are best compared on one card, so a finer cut must save this share of the time."""
_PARTS_PER_SHARD = (1, 2, 4, 8)
_MAX_KERNEL_PARTS = 1024
_MAX_JOBS_OF_FINER_CUTS = 100_000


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
    return sorted(shards, key=lambda shard: -shard_seconds(shard, options))


def shard_seconds(shard: Shard, options: SplitOptions) -> float:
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
        return max(shard_seconds(shard, options) for shard in shards)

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
