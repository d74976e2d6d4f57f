"""Match the timings of two builds, shape by shape and round by round."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape, Subjects
from airflow_rocprof.core.model.shard_result import BuildRecord, ShardResult
from airflow_rocprof.core.model.timings import Series, nightly_timings

ByRound = dict[int, Measurement]
Timings = dict[Series, dict[str, ByRound]]
"""One build's time for each series, shard and round."""


@dataclass(frozen=True, kw_only=True)
class AbTimings:
    """All that an A/B measured."""

    a: Sequence[Measurement]
    b: Sequence[Measurement]
    build_a: BuildRecord = field(default_factory=lambda: BuildRecord(name="A"))
    build_b: BuildRecord = field(default_factory=lambda: BuildRecord(name="B"))
    failed: Mapping[Shape, str] = field(default_factory=dict)
    """The shapes that a build did not measure in some turn, each with the reason."""
    results: Mapping[str, ShardResult] = field(default_factory=dict)
    shards: int = 0
    """How many shards the whole run has. By default those that the timings name."""
    of: Subjects = "shapes"
    failed_shards: Collection[str] = ()


@dataclass(frozen=True)
class Pair:
    """One series in one shard, with both builds."""

    series: Series
    shard: str
    a: ByRound
    b: ByRound

    @cached_property
    def differences(self) -> dict[int, float]:
        """The logarithm of B's time over A's, for each round that has both."""
        return {
            number: math.log(self.b[number].ns / a.ns) for number, a in self.a.items() if number in self.b
        }

    @cached_property
    def baseline_ns(self) -> float:
        return _typical_ns(self.a)


def timings_by_round(rows: Iterable[Measurement]) -> Timings:
    """All calls of one turn make one time: they share a process, and are no independent evidence."""
    turns = defaultdict(list)
    for row in rows:
        turns[row.shard, row.round or 0].append(row)
    timings: Timings = {}
    for (shard, number), calls in turns.items():
        for series, timing in nightly_timings(calls).items():
            timings.setdefault(series, {}).setdefault(shard, {})[number] = timing
    return timings


def pair_up(a: Timings, b: Timings) -> list[Pair]:
    """Runs that were split in different ways have no shard in common. Each build's best then stands in."""
    pairs = []
    for series, of_b in b.items():
        if not (of_a := a.get(series)):
            continue
        if shared := [shard for shard in of_b if shard in of_a]:
            pairs += [Pair(series, shard, of_a[shard], of_b[shard]) for shard in shared]
        else:
            shard = _fastest_shard(of_b)
            pairs.append(Pair(series, shard, of_a[_fastest_shard(of_a)], of_b[shard]))
    return pairs


def best_timing(shards: dict[str, ByRound]) -> tuple[Measurement, float]:
    """One of the timings of a series that only one build has, and its typical time."""
    rounds = shards[_fastest_shard(shards)]
    return rounds[max(rounds)], _typical_ns(rounds)


def _fastest_shard(shards: dict[str, ByRound]) -> str:
    return min(shards, key=lambda shard: _typical_ns(shards[shard]))


def _typical_ns(rounds: ByRound) -> float:
    return math.exp(median(math.log(timing.ns) for timing in rounds.values()))
