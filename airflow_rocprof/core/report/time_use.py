"""The report's section on where the time went, with an overview of each rank's timeline."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from airflow_rocprof.core.model.time_use import KINDS, PART_NAMES
from airflow_rocprof.core.report.templating import render
from airflow_rocprof.core.rocpd.time_use import STEPS, Activity, longest_gaps, read_activities, slowest_of

_MOST_ROWS = 64
_HEIGHT = 20


class RankRow(NamedTuple):
    activity: Activity
    view_box: str
    """Ranks that ran side by side share an axis of time."""
    outlines: dict[str, str]
    """For each kind an SVG path, which also covers the kinds that are drawn after it."""


def time_section(databases: Sequence[Path]) -> Markup | None:
    if not (activities := read_activities(databases)):
        return None
    busiest = set(sorted(activities, key=lambda each: -each.time.busy_ns)[:_MOST_ROWS])
    windows = _windows(activities)
    return render(
        "time.html",
        rows=[_row(each, *windows[each]) for each in activities if each in busiest],
        count=len(activities),
        has_several_jobs=len({each.shard or each.host for each in activities}) > 1,
        parts=PART_NAMES,
        slowest=slowest_of(activities),
        gaps=longest_gaps(activities),
    )


def _windows(activities: Iterable[Activity]) -> dict[Activity, tuple[int, int]]:
    """For each, the start and the end of all that overlap it, directly or through others."""
    chains: dict[tuple[str, str], list[list[Activity]]] = defaultdict(list)
    for each in sorted(activities, key=lambda each: each.start):
        own = chains[each.shard, each.host]
        if not own or all(other.end <= each.start for other in own[-1]):
            own.append([])
        own[-1].append(each)
    return {
        each: (chain[0].start, max(other.end for other in chain))
        for own in chains.values()
        for chain in own
        for each in chain
    }


def _row(activity: Activity, start: int, end: int) -> RankRow:
    step = activity.time.span_ns / STEPS
    layers = zip(KINDS[::-1], activity.overview[::-1].tolist(), strict=True)
    return RankRow(
        activity,
        f"{(start - activity.start) / step:.2f} 0 {(end - start) / step:.2f} {_HEIGHT}",
        {kind: _outline(shares) for kind, shares in layers if activity.time.parts[kind]},
    )


def _outline(shares: Iterable[float]) -> str:
    """A step in which anything ran is never drawn as empty."""
    heights = (max(round(share * _HEIGHT), share > 1e-9) for share in shares)
    steps = "".join(f"V{_HEIGHT - height}h{len(list(run))}" for height, run in groupby(heights))
    return f"M0 {_HEIGHT}{steps}V{_HEIGHT}z"
