"""The whole of an A/B: its change, its interval and its verdict, from those of its parts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal

from airflow_rocprof.core.ab.statistics import Decision, more_rounds
from airflow_rocprof.core.ab.timings import Pair
from airflow_rocprof.core.judging.noise import rounded_ns
from airflow_rocprof.core.model.measurements import KernelTime, Timing
from airflow_rocprof.core.model.subjects import Kernel
from airflow_rocprof.core.model.timings import command_times, series_of
from airflow_rocprof.core.model.verdicts import Criteria, Verdict, WholeVerdict
from airflow_rocprof.core.util.grouping import grouped

Parts = Mapping[Pair, Decision]


def judge_overall(parts: Parts, criteria: Criteria) -> WholeVerdict | None:
    """The parts are the shapes, or an application's commands."""
    if not parts:
        return None
    has_counts = any(_calls(pair) is not None for pair in parts)
    whole = _combined(parts, "calls" if has_counts else "geomean", criteria)
    limit = max(criteria.min_change, criteria.min_overall_change)
    if whole.verdict != "regressed" and whole.high is not None and whole.high >= limit:
        # It is decided once its interval leaves out either that limit, or no change.
        room = whole.change if whole.change >= criteria.min_overall_change else limit - whole.change
        rounds = max(len(pair.differences) for pair in parts)
        whole.verdict = "noisy"
        whole.needs = more_rounds(rounds * (((whole.high - whole.change) / room) ** 2 - 1))
    return whole


def judge_span(parts: Parts, criteria: Criteria) -> WholeVerdict | None:
    """A span is often too noisy to rule anything out. It counts only where one is proved slower."""
    if not parts:
        return None
    whole = _combined(parts, "span", criteria)
    if whole.verdict == "regressed" and not any(
        decision.verdict == "regressed" for decision in parts.values()
    ):
        whole.verdict = "noisy"
    return whole


def of_commands(rows: Iterable[Timing], figure: Literal["total_ns", "span_ns"]) -> list[KernelTime]:
    """For each turn of each command, a timing of all its kernels as one."""
    turns = grouped(
        ((row.shard, row.round, series_of(row).setup), row) for row in rows if isinstance(row, KernelTime)
    )
    return [
        KernelTime(
            subject=Kernel("", "", "", command),
            ns=ns,
            call_count=1,
            total_ns=ns,
            device_model=setup.device_model,
            method=setup.method,
            shard=shard,
            round=number,
        )
        for (shard, number, setup), kernels in turns.items()
        for command, times in command_times(kernels).items()
        if (ns := getattr(times, figure))
    ]


def _combined(parts: Parts, of: Literal["calls", "geomean", "span"], criteria: Criteria) -> WholeVerdict:
    before = [pair.baseline_ns * (1 if (calls := _calls(pair)) is None else calls) for pair in parts]
    after = [ns * math.exp(decision.change) for ns, decision in zip(before, parts.values(), strict=True)]
    if of == "geomean" or not any(before):
        of, weights = "geomean", [1.0] * len(parts)
        centre = fmean(decision.change for decision in parts.values())
    else:
        centre, weights = math.log(sum(after) / sum(before)), after
    margin = _margin(parts, weights)
    change, low, high = (round(math.expm1(each), 6) for each in (centre, centre - margin, centre + margin))
    verdict: Verdict = "unchanged"
    if abs(change) >= criteria.min_overall_change:
        verdict = "regressed" if low > 0 else "improved" if high < 0 else "noisy"
    whole = WholeVerdict(of=of, verdict=verdict, change=change, low=low, high=high)
    if of != "geomean":
        whole.ns, whole.baseline_ns = rounded_ns(sum(after)), rounded_ns(sum(before))
    return whole


def _calls(pair: Pair) -> int | None:
    counts = (timing.call_count for timing in (*pair.a.values(), *pair.b.values()))
    return max((count for count in counts if count is not None), default=None)


def _margin(parts: Parts, weights: Sequence[float]) -> float:
    """Independent errors add in quadrature. The error that a shard's subjects share adds linearly."""
    own, by_shard = [], defaultdict[str, float](float)
    for (pair, decision), weight in zip(parts.items(), weights, strict=True):
        own.append(weight * decision.own_margin)
        by_shard[pair.shard] += weight * decision.shared_margin
    # A part that is alone in its shard has one noise, which both margins estimate.
    if len(own) == len(by_shard):
        return math.hypot(*map(max, own, by_shard.values())) / sum(weights)
    return math.hypot(*own, *by_shard.values()) / sum(weights)
