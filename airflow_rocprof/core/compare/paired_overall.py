"""The change of a whole A/B, with its interval."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from airflow_rocprof.core.compare.paired_decisions import Decision
from airflow_rocprof.core.compare.pairs import Pair


class Overall(NamedTuple):
    geomean: float | None = None
    weighted: float | None = None
    low: float | None = None
    high: float | None = None
    """Of the weighted change if any shape has a call count, and else of the geometric mean."""


def overall_change(decided: Sequence[tuple[Pair, Decision]]) -> Overall:
    if not decided:
        return Overall()
    geomean = fmean(decision.change for _, decision in decided)
    before = [_calls(pair) * pair.baseline_ns for pair, _ in decided]
    after = [ns * math.exp(decision.change) for ns, (_, decision) in zip(before, decided, strict=True)]
    weighted = math.log(sum(after) / sum(before)) if any(before) else None
    centre = geomean if weighted is None else weighted
    reach = _reach(decided, [1.0] * len(decided) if weighted is None else after)
    logarithms = (geomean, weighted, centre - reach, centre + reach)
    return Overall(*(None if each is None else round(math.expm1(each), 6) for each in logarithms))


def _calls(pair: Pair) -> int:
    return max(timing.call_count or 0 for timing in (*pair.a.values(), *pair.b.values()))


def _reach(decided: Sequence[tuple[Pair, Decision]], weights: Sequence[float]) -> float:
    """The shapes' own noises partly cancel. What moves a whole turn does not, within its shard."""
    own, by_shard = [], defaultdict[str, float](float)
    for (pair, decision), weight in zip(decided, weights, strict=True):
        own.append(weight * decision.own_reach)
        by_shard[pair.shard] += weight * decision.turn_reach
    return math.hypot(*own, *by_shard.values()) / sum(weights)
