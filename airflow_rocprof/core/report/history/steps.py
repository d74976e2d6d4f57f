"""The nights in which a subject's time stepped up or down, as its verdicts tell."""

from typing import NamedTuple

from airflow_rocprof.core.report.history.trends import Point, Trends


class Step(NamedTuple):
    night: int
    subject: int
    change: float


def find_steps(trends: Trends) -> list[Step]:
    """Where a regression or an improvement began, and where a regression grew or was mended."""
    places = {night.label.name: place for place, night in enumerate(trends.nights)}
    steps: dict[tuple[int, int], float] = {}
    latest: dict[int, Point] = {}
    rises: dict[int, tuple[float, int]] = {}  # Each subject's largest since its last step, with its night.
    for place, night in enumerate(trends.nights):
        for point in night.points:
            if point.ns is None:
                continue
            subject, before = point.subject, latest.get(point.subject)
            latest[subject] = point
            if before and before.ns:
                rises[subject] = max(rises.get(subject, (0.0, place)), (point.ns / before.ns - 1, place))
            # Evidence may take several nights. The step belongs to the first of them.
            start = places.get(point.first_bad) if point.first_bad else place
            change = _step(before, point)
            if point.first_bad and before and before.verdict == "regressed":
                # A regression that has grown still names the night in which it began.
                change, start = rises[subject]
            if change and start is not None:
                steps.setdefault((start, subject), change)
                rises.pop(subject, None)
    return [Step(night, subject, change) for (night, subject), change in sorted(steps.items())]


def _step(before: Point | None, now: Point) -> float | None:
    if now.first_bad:
        return now.change
    if not (before and before.ns and now.ns):
        return None
    if now.verdict in ("regressed", "improved") and now.verdict != before.verdict:
        return now.change
    # A slowdown that was accepted also ends, but its time stays.
    was_slower_by = (before.change or 0) if before.verdict == "regressed" else 0
    if was_slower_by and now.verdict != "regressed" and now.ns * (1 + was_slower_by / 2) < before.ns:
        return now.ns / before.ns - 1
    return None
