"""Whether a regression may have begun in the older part of a history, told from a few of its nights.

A night without stored verdicts is judged against those before it, so a year of them would all be read.
That changes nothing unless a shape was clearly faster once, and has not been accepted since.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.sources import Source
from airflow_rocprof.core.model.timings import Series

_SPOTS = 8
_NIGHTS_PER_SPOT = 2
_DEVIATIONS = 3.5
"""A smaller step does not stay a regression for weeks: some night is nearer to the baseline."""


class _Normal(NamedTuple):
    """A series' recent time, and the distance from it that counts. Both are logarithms."""

    level: float
    distance: float

    def is_above(self, times: Sequence[float]) -> bool:
        """Two nights must agree, or one go twice as far. Noise rarely does that to any of many shapes."""
        gains = [(self.level - time) / self.distance for time in times]
        return bool(gains) and (min(gains) > 1 or max(gains) > 2)


def was_faster_once(
    wanted: Iterable[Series],
    recent: Sequence[Night],
    older: Sequence[Source],
    read: Callable[[Source], Night | None],
    min_change: float,
) -> bool:
    """``older`` come oldest first. It is also true if they are too few to save much, or cannot be read."""
    if len(older) <= 2 * _SPOTS * _NIGHTS_PER_SPOT:
        return True
    normals = {series: _normal(series, recent, min_change) for series in wanted}
    last = len(older) - _NIGHTS_PER_SPOT
    starts = {round(spot * last / (_SPOTS - 1)) for spot in range(_SPOTS)}
    starts |= {place for place, source in enumerate(older) if source.fetch_marker().exists()}
    for start in sorted(starts, reverse=True):
        nights = [night for source in older[start : start + _NIGHTS_PER_SPOT] if (night := read(source))]
        if not nights or any(normal.is_above(_times(series, nights)) for series, normal in normals.items()):
            return True
        for series in (series for night in nights for series in night.accepted_series()):
            normals.pop(series, None)
        if not normals:
            break
    return False


def _normal(series: Series, recent: Sequence[Night], min_change: float) -> _Normal:
    times = _times(series, recent)
    if 2 * len(times) < len(recent):  # Any older time of it would add to its baseline.
        return _Normal(math.inf, 1)
    level = median(times)
    # Spikes lie on the slow side, so the fast side tells the noise.
    noise = math.sqrt(fmean((time - level) ** 2 for time in times if time <= level))
    return _Normal(level, max(_DEVIATIONS * noise, math.log1p(min_change) - noise))


def _times(series: Series, nights: Sequence[Night]) -> list[float]:
    return [math.log(night.timings[series].ns) for night in nights if series in night.timings]
