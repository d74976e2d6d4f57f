"""The benchmark's overall time by night."""

from collections import defaultdict
from collections.abc import Sequence

from airflow_rocprof.core.model.timings import Setup
from airflow_rocprof.core.report.history.trends import Point, Trends


def overall_times(trends: Trends) -> dict[Setup, list[float | None]]:
    """For each setup, the latest first: a time in ns for each night that used it."""
    by_setup: dict[Setup, list[list[Point]]] = defaultdict(lambda: [[] for _ in trends.nights])
    nights_of_subject = [by_setup[series.setup] for series in trends.subjects]
    for place, night in enumerate(trends.nights):
        for point in night.points:
            nights_of_subject[point.subject][place].append(point)
    latest_first = sorted(by_setup, key=lambda setup: [not points for points in reversed(by_setup[setup])])
    overall = _summed if trends.of == "kernels" else _chained
    return {setup: times for setup in latest_first if any(times := overall(by_setup[setup]))}


def _summed(nights: Sequence[Sequence[Point]]) -> list[float | None]:
    """A kernel that replaces another, or is called more often, is part of what the application takes."""
    return [sum(point.total_ns or 0 for point in points) or None for points in nights]


def _chained(nights: Sequence[Sequence[Point]]) -> list[float | None]:
    """The sum of calls x time in the last complete night, and the other nights in proportion to it.

    Each night is held against the earlier ones through the shapes that it shares with them, so the line stays
    level when some come, go or are missed. If all nights have the same, the result is each night's own sum.
    """
    parts: dict[int, float] = {}  # Each subject's latest time, over the level of that night.
    levels: list[float | None] = []
    level = 1.0
    scale = scale_if_partial = 0.0
    for points in nights:
        measured = [(point.subject, _calls(point), point.ns) for point in points if point.ns]
        if not measured:
            levels.append(None)
            continue
        if expected := sum(calls * parts.get(subject, 0) for subject, calls, _ in measured):
            level = sum(calls * ns for subject, calls, ns in measured if subject in parts) / expected
        parts.update((subject, ns / level) for subject, _, ns in measured)
        levels.append(level)
        scale_if_partial = sum(calls * ns for _, calls, ns in measured) / level
        if len(measured) == len(points):
            scale = scale_if_partial
    return [level and level * (scale or scale_if_partial) for level in levels]


def _calls(point: Point) -> int:
    return 1 if point.call_count is None else point.call_count
