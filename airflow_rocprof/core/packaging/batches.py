"""Which profiles share a database."""

import logging
import math
from collections.abc import Sequence

from airflow_rocprof.core.rocpd.sources import MAX_PARTITIONS, Source, by_version

log = logging.getLogger(__name__)

Batch = list[Source]


def plan_batches(sources: Sequence[Source], limit: int) -> list[Batch]:
    """At most ``limit`` batches of similar size, unless schema versions or the partition cap need more."""
    groups = list(by_version(sources).values())
    counts = [math.ceil(_partitions(group) / MAX_PARTITIONS) for group in groups]
    if max(counts, default=0) > 1 and sum(counts) > limit:
        log.info("A database holds at most %d profiles, so the package gets %d.", MAX_PARTITIONS, sum(counts))
    while sum(counts) < limit:
        if not (divisible := [place for place, group in enumerate(groups) if counts[place] < len(group)]):
            break
        counts[max(divisible, key=lambda place: _size(groups[place]) / counts[place])] += 1
    return [batch for group, count in zip(groups, counts, strict=True) for batch in _balance(group, count)]


def _balance(sources: Sequence[Source], count: int) -> list[Batch]:
    """Largest first, each into the lightest batch with room. A file is divided only if it fits in none."""
    batches: list[Batch] = [[] for _ in range(count)]
    sizes, rooms = [0] * count, [MAX_PARTITIONS] * count
    for source in sorted(sources, key=lambda source: -source.size):
        left = source.partitions
        while left:
            fitting = [place for place in range(count) if rooms[place] >= len(left)]
            place = min(fitting, key=sizes.__getitem__) if fitting else rooms.index(max(rooms))
            piece = source.only(left[: rooms[place]], extra_tables=left is source.partitions)
            batches[place].append(piece)
            sizes[place] += piece.size
            rooms[place] -= len(piece.partitions)
            left = left[len(piece.partitions) :]
    order = {source.path: place for place, source in enumerate(sources)}
    return [sorted(batch, key=lambda source: order[source.path]) for batch in batches]


def _partitions(sources: Sequence[Source]) -> int:
    return sum(len(source.partitions) for source in sources)


def _size(sources: Sequence[Source]) -> int:
    return sum(source.size for source in sources)
