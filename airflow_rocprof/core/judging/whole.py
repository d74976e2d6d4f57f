"""What both judges say of the whole: its verdicts, which part of it grew, and which rank is the slowest."""

import math
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean, median
from typing import TypeVar

from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.model.measurements import KernelTime, Timing
from airflow_rocprof.core.model.time_use import PART_NAMES, RankTime, slowest_rank
from airflow_rocprof.core.model.verdicts import Criteria, WholeVerdict, duration_text
from airflow_rocprof.core.util.grouping import grouped

C = TypeVar("C", bound=AnyComparison)

_SHARE_OF_THE_GROWTH = 0.2
_SHARE_OF_THE_TIME = 0.01
"""A part that grew by less is not named, nor a rank that lags by less."""


def with_wholes(
    comparison: C, overall: WholeVerdict | None, span: WholeVerdict | None, criteria: Criteria
) -> C:
    """Add the verdicts on the whole, and mark the regressions that are too small a share of it to fail."""
    if comparison.failure:  # What a run did not get to is no time saved.
        overall = span = None
    compared = [entry for entry in comparison.verdicts if entry.change is not None]
    whole_ns = sum((entry.baseline_ns or 0) * (entry.call_count or 1) for entry in compared)
    least_ns = criteria.min_share_of(comparison.of) * ((overall and overall.baseline_ns) or whole_ns)
    for entry in compared:
        entry.minor = entry.verdict == "regressed" and 0 < entry.lost_ns < least_ns
    changes = [math.log(entry.ns / entry.baseline_ns) for entry in compared if entry.ns and entry.baseline_ns]
    return replace(
        comparison,
        overall=overall,
        span=span,
        geomean_change=round(math.expm1(fmean(changes)), 6) if overall and changes else None,
        weighted_change=overall.change if overall and overall.of == "calls" else None,
    )


def with_failed_shards(comparison: C, failed_shards: Collection[str]) -> C:
    """A shard may fail after it has timed all its shapes. That still fails the run."""
    if comparison.failure or not failed_shards or comparison.counts()["missing"]:
        return comparison
    failure = f"Every shape has a time, but {', '.join(sorted(failed_shards))} failed."
    return replace(comparison, failure=failure)


def name_parts(whole: WholeVerdict | None, before: Iterable[Timing], now: Iterable[Timing]) -> None:
    """Add to the causes of a slower whole. The slowest rank stands for its job, since it waits for nobody."""
    if not whole or whole.verdict != "regressed":
        return
    earlier, changes = _typical_turns(before), []
    for command, ranks in (later := _typical_turns(now)).items():
        if command in earlier:
            was, became = _slowest(earlier[command]).parts, _slowest(ranks).parts
            # One rank's idle time adds to the kernels' time only where others wait for it in a kernel.
            counts_idle = whole.of == "span" or len(ranks) > 1
            changes += [
                (command, part, was[part], became[part]) for part in was if counts_idle or part != "idle"
            ]
    growth = sum(max(0, new - old) for *_, old, new in changes)
    least = max(_SHARE_OF_THE_GROWTH * growth, _SHARE_OF_THE_TIME * sum(old for *_, old, _ in changes))
    grown = sorted(
        (each for each in changes if each[3] - each[2] > least), key=lambda each: each[2] - each[3]
    )
    causes = [
        f"{PART_NAMES[part]}{_of(command)} grew, {duration_text(old)} -> {duration_text(new)}"
        for command, part, old, new in grown
    ]
    for command in dict.fromkeys(each[0] for each in grown) or later:
        if _lags(slowest := _slowest(later[command]), later[command]):
            causes.append(f"the slowest{_of(command)} is {slowest}")
    whole.causes = (*causes, *whole.causes)


def _of(command: str) -> str:
    return f" of {command}" if command else ""


def _typical_turns(rows: Iterable[Timing]) -> dict[str, Sequence[RankTime]]:
    """For each command, its ranks in the round of median length."""
    turns = grouped(
        (row.subject.command, row.ranks) for row in rows if isinstance(row, KernelTime) and row.ranks
    )
    return {
        command: sorted(found, key=lambda ranks: _slowest(ranks).span_ns)[len(found) // 2]
        for command, found in turns.items()
    }


def _slowest(ranks: Sequence[RankTime]) -> RankTime:
    return slowest_rank(ranks) or max(ranks, key=lambda rank: rank.busy_ns)


def _lags(slowest: RankTime, ranks: Sequence[RankTime]) -> bool:
    peers = [rank for rank in ranks if bool(rank.collective_ns) == bool(slowest.collective_ns)]
    if not (others := [rank for rank in peers if rank is not slowest]):
        return False
    waited = median(rank.collective_ns for rank in others) - slowest.collective_ns
    worked = slowest.work_ns - median(rank.work_ns for rank in others)
    return max(waited, worked) > _SHARE_OF_THE_TIME * slowest.span_ns
