"""Whether an entry has earned its place."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from airflow_rocprof.core.compare.pairs import AbTimings
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.tuning.entries import Entry, Family

NOT_TAKEN = "The library did not take the entry."


class Trial(NamedTuple):
    entry: Entry
    change: float = 0.0
    """Of the time of all calls of the family."""
    objection: str = ""


def solutions(rows: Sequence[Measurement]) -> dict[Shape, set[str]]:
    found: dict[Shape, set[str]] = {}
    for row in rows:
        found.setdefault(row.shape, set()).add(row.solution)
    return found


def taken_for(entries: Mapping[Family, Entry], timings: AbTimings) -> set[Family]:
    """The families in which the entry changed what ran. A solution need not suit all of a family's shapes."""
    before, after = solutions(timings.a), solutions(timings.b)
    return {
        family
        for family, entry in entries.items()
        if any(after.get(shape) == {entry.solution} != before.get(shape) for shape in family)
    }


def weigh(entry: Entry, verdicts: Collection[ShapeVerdict], margin: float) -> Trial:
    """For all of a family's shapes together, weighted by their calls."""
    times = [((each.call_count or 1) * (each.baseline_ns or 0), each) for each in verdicts]
    change = sum(ns * (each.change or 0) for ns, each in times) / sum(ns for ns, _ in times)
    if change > -margin:
        what = "the time of the shapes that would share it" if len(verdicts) > 1 else "its time"
        return Trial(entry, change, f"Solution {entry.solution} changed {what} by {change:+.1%}.")
    at_worst = sum(ns * (each.high or 0) for ns, each in times)
    if at_worst >= 0 or not any(each.verdict == "improved" for each in verdicts):
        return Trial(entry, change, f"Solution {entry.solution} gained {-change:.1%}, which may be noise.")
    return Trial(entry, change)
