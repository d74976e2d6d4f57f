"""When a regression began, and what changed then."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import Self

from airflow_rocprof.core.compare.causes import what_changed, what_stayed
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.model.timings import Series
from airflow_rocprof.core.model.verdicts import NightLabel, ShapeVerdict


@dataclass(frozen=True)
class Onset:
    """The fields of a verdict that pass from one regressed night to the next."""

    last_good: NightLabel | None
    first_bad: NightLabel
    slow_nights: int
    causes: tuple[str, ...] = ()
    unchanged: tuple[str, ...] = ()

    @classmethod
    def stored_in(cls, entry: ShapeVerdict) -> Self | None:
        if not entry.first_bad:
            return None
        return cls(entry.last_good, entry.first_bad, entry.slow_nights, entry.causes, entry.unchanged)

    def store_in(self, entry: ShapeVerdict) -> None:
        entry.last_good, entry.first_bad, entry.slow_nights = self.last_good, self.first_bad, self.slow_nights
        entry.causes, entry.unchanged = self.causes, self.unchanged


def find_onset(series: Series, night: Night, earlier: Iterable[Night], normal_ns: float) -> Onset:
    """Go back from a regressed night for as long as the times are nearer to the slow ones than to normal.

    :param earlier: The nights before it that measured the series, newest first.
    """
    slow_times = [night.timings[series].ns]
    first_bad = night
    for before in earlier:
        halfway = math.sqrt(normal_ns * median_low(slow_times))
        if before.timings[series].ns <= halfway:
            causes = tuple(what_changed(series, before, first_bad))
            unchanged = () if causes else tuple(what_stayed(series, before, first_bad))
            return Onset(before.label, first_bad.label, len(slow_times), causes, unchanged)
        slow_times.append(before.timings[series].ns)
        first_bad = before
    return Onset(None, first_bad.label, len(slow_times))
