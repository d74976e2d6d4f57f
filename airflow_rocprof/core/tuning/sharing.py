"""Which shapes are tuned, and in which shard."""

import dataclasses

from airflow_rocprof.core.benchmarks import Benchmark, GemmList
from airflow_rocprof.core.benchmarks.gemm_list import plain_call
from airflow_rocprof.core.planning.cuts import Shard
from airflow_rocprof.core.planning.estimate import Estimator
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.work import Portion, find_lots
from airflow_rocprof.core.tuning.entries import Family, families


def share_out(
    source: Benchmark, estimator: Estimator, options: SplitOptions, *, share: float = 1.0
) -> tuple[Benchmark, list[Shard]]:
    """A family stays in one shard, so that each shard can check its own entries."""
    counts = source.shapes()
    if not isinstance(source, GemmList):
        calls = [plain_call(shape, count or 1) for shape, count in counts.items()]
        source = GemmList("csv", calls, 0, origin=source.format)
    seconds = {
        family: sum((counts[shape] or 1) * estimator.seconds(shape) for shape in family)
        for family in families(counts)
    }
    chosen = _costliest(seconds, share)
    # Dealt out in turn, so that each shard gets as many of the costliest as the others.
    count = options.shards or len(options.device_numbers) or -(-len(chosen) // (options.sizes_per_shard or 1))
    shard_of = {shape: place % count for place, family in enumerate(chosen) for shape in family}
    if left_out := len(counts) - len(shard_of):
        kept = sum(seconds[family] for family in chosen) / sum(seconds.values())
        note = f"Shapes left out: {left_out:,}, with an estimated {1 - kept:.1%} of the time."
        source = dataclasses.replace(source, notes=[*source.notes, note])
    (lot,) = find_lots(source, estimator, options)
    sizes: list[list[int]] = [[] for _ in range(min(count, len(chosen)))]
    for size, shape in enumerate(lot.shapes):
        if shape in shard_of:
            sizes[shard_of[shape]].append(size)
    return source, [[Portion(lot, own)] for own in sizes]


def _costliest(seconds: dict[Family, float], share: float) -> list[Family]:
    chosen, rest = sorted(seconds, key=lambda family: -seconds[family]), (1 - share) * sum(seconds.values())
    while len(chosen) > 1 and seconds[chosen[-1]] < rest:
        rest -= seconds[chosen.pop()]
    return chosen
