"""What is normal for each shape, built up night by night. Times are logarithms, and NaN is no time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_rocprof.core.compare.criteria import Criteria
from airflow_rocprof.core.compare.noise import (
    Flags,
    Floats,
    Indices,
    Noise,
    estimate_noise,
    high_median,
    obvious_changes,
    without_jumps,
)
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.model.timings import Series

FALSE_ALARM_CHANCE = 0.01
"""The chance that noise alone makes any shape of a run regress."""

_SMALLEST_PEER_GROUP = 64
_MOST_PEER_GROUPS = 4


@dataclass(frozen=True)
class Yardstick:
    """Each shape's normal time, and what it takes to depart from it."""

    level: Floats
    nights: Indices
    noise: Noise
    obvious: Floats
    """The change that counts whatever the noise."""
    last_slowdown: Floats
    """The change in the last night if it regressed then, and else NaN."""
    min_change: float

    def departures(self, times: Floats) -> tuple[Flags, Flags]:
        """Which times are slower, and which faster, by a change that matters and that is beyond noise."""
        changes = times - self.level
        chance = FALSE_ALARM_CHANCE / max(1, np.isfinite(changes).sum())
        # The baseline is uncertain too: a median of n nights has the variance of 2n/pi.
        widening = np.sqrt(1 + np.minimum(1, math.pi / 2 / np.maximum(self.nights, 1)))
        reach = self.noise.reach(chance)
        # A regression that goes on is not picked from among many shapes. Held to that bar every night, it
        # would now and then pass for noise, enter the baseline, and in the end be normal.
        lasting = changes > self.last_slowdown / 2
        reach[lasting] = self.noise.reach(FALSE_ALARM_CHANCE)[lasting]
        limit = np.minimum(reach * widening, self.obvious)
        departed = (np.abs(changes) > limit) & (np.abs(np.expm1(changes)) >= self.min_change)
        return departed & (changes > 0), departed & (changes < 0)


class Baseline:
    """Has one row per series. Takes the nights oldest first."""

    def __init__(self, series: Sequence[Series], criteria: Criteria) -> None:
        self.rows = {each: row for row, each in enumerate(series)}
        self._min_change = criteria.min_change
        numbers = {setup: number for number, setup in enumerate(dict.fromkeys(s.setup for s in series))}
        self._setups = np.array([numbers[each.setup] for each in series])
        size = len(series), criteria.window
        self._recent = np.full(size, np.nan)
        self._good = np.full(size, np.nan)
        self._steps = np.full(size, np.nan)
        self._recoveries = np.zeros(size, dtype=bool)
        self._was_slower = np.zeros(len(series), dtype=bool)
        self._was_faster = np.zeros(len(series), dtype=bool)
        self._nights: list[Night] = []
        self._last_normal = np.full(len(series), -1)

    def times_of(self, night: Night) -> Floats:
        timings = map(night.timings.get, self.rows)
        return np.log([timing.ns if timing else np.nan for timing in timings])

    def recent_ns(self, row: int) -> Floats:
        recent: Floats = self._recent[row]
        return np.exp(recent[np.isfinite(recent)])

    def last_normal_night(self, row: int) -> Night | None:
        return self._nights[self._last_normal[row]] if self._last_normal[row] >= 0 else None

    def yardstick(self, times: Floats) -> Yardstick:
        """For judging ``times``, which also hint at the noise of shapes that have a single night."""
        level = high_median(self._good)
        steps = without_jumps(self._steps, self._recoveries, self._min_change)
        return Yardstick(
            level=level,
            nights=np.isfinite(self._good).sum(axis=1),
            noise=estimate_noise(steps, times - level, self._peers(level), self._min_change),
            obvious=obvious_changes(steps, times - level),
            last_slowdown=np.where(self._was_slower, self._recent[:, -1] - level, np.nan),
            min_change=self._min_change,
        )

    def add(self, night: Night) -> None:
        times = self.times_of(night)
        measured = np.isfinite(times)
        if night.accepted:
            slower = faster = np.zeros_like(measured)
            self._good[measured] = np.nan
        elif night.exceptions is None:
            slower, faster = self.yardstick(times).departures(times)
        else:
            slower, faster = self._stored_departures(night, times)
        steps = times - self._recent[:, -1]
        # A step up, into a regression or out of an improvement, is no noise. Else the steps down show it.
        steps[night.accepted | ((steps > 0) & (slower | self._was_faster))] = np.nan
        _push(self._steps, steps, measured)
        _push(self._recoveries, (steps < 0) & (faster | (self._was_slower & ~slower)), measured)
        _push(self._good, times, measured & ~slower)
        _push(self._recent, times, measured)
        self._was_slower[measured] = slower[measured]
        self._was_faster[measured] = faster[measured]
        self._last_normal[measured & ~slower & ~faster] = len(self._nights)
        self._nights.append(night)

    def _stored_departures(self, night: Night, times: Floats) -> tuple[Flags, Flags]:
        stored_level = np.full(len(times), np.nan)
        for series, entry in (night.exceptions or {}).items():
            if entry.baseline_ns and entry.verdict != "missing" and series in self.rows:
                stored_level[self.rows[series]] = math.log(entry.baseline_ns)
        slower, faster = times > stored_level, times < stored_level
        # If the nights before a regression were deleted, its verdict still knows what was normal.
        _push(self._good, stored_level, slower & np.isnan(self._good[:, -1]))
        # An earlier night may have been accepted since this one was judged.
        return slower & (np.expm1(times - high_median(self._good)) >= self._min_change), faster

    def _peers(self, level: Floats) -> Iterator[Indices]:
        """Shapes of one setup that take about as long: short kernels are the noisier ones."""
        for setup in np.unique(self._setups):
            rows = np.flatnonzero((self._setups == setup) & np.isfinite(level))
            groups = min(max(len(rows) // _SMALLEST_PEER_GROUP, 1), _MOST_PEER_GROUPS)
            yield from np.array_split(rows[np.argsort(level[rows])], groups)


def _push(table: NDArray[Any], values: NDArray[Any], rows: Flags) -> None:
    """Append a value to some rows, each of which loses its oldest."""
    table[rows, :-1] = table[rows, 1:]
    table[rows, -1] = values[rows]
