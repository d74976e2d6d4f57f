"""The rules that tell a change from noise. They see tables of logarithms, and not what was timed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airflow_rocprof.core.compare.arrays import Flags, Floats, Indices
from airflow_rocprof.core.compare.noise import (
    Noise,
    count_known,
    estimate_noise,
    estimate_robust_noise,
    high_median,
    without_jumps,
)
from airflow_rocprof.core.compare.short_history import noise_hints, obvious_changes

FALSE_ALARM_CHANCE = 0.01
"""For each rule, the chance that normal noise makes any series of a run regress."""
NIGHTS_IN_A_ROW = 3
"""So many slow nights prove a slowdown that one cannot."""

_SPIKE_MARGIN = 3
"""A single night must go this many times as far as the history's spikes did."""
_LARGE = math.log(1.4)
"""From here on, spikes are no excuse."""


@dataclass(frozen=True)
class Past:
    """The recent nights. A table has a row for each series, and its newest value in the last column."""

    times: Floats
    good_times: Floats
    """Those that make the baseline."""
    steps: Floats
    """The changes from night to night, with NaN for those that are known not to be noise."""
    recoveries: Flags
    """Marks the steps down that were improvements, or ended a regression."""
    was_slower: Flags
    """For each series, whether its last night regressed."""


@dataclass(frozen=True)
class Judgement:
    level: Floats
    """The normal time that each series was held against."""
    slower: Flags
    faster: Flags
    unconfirmed: Flags
    """Beyond the noise tonight, but no further than the history's spikes go."""
    standing: Flags
    """Slower, as last night, and not beyond the noise when held against the last two nights."""


class Yardstick:
    """Each series' normal time, and what it takes to depart from it.

    :param tonight: The times to be judged. They hint at the noise of series that have a single night.
    :param peers: Groups of similar series, which share what is known about their noise.
    """

    def __init__(self, past: Past, tonight: Floats, peers: list[Indices], min_change: float) -> None:
        self._past, self._peers, self.min_change = past, peers, min_change
        self.level = high_median(past.good_times)
        self.nights = count_known(past.good_times)
        changes = tonight - self.level
        steps = without_jumps(past.steps, past.recoveries, min_change)
        hints = noise_hints(np.where(count_known(steps) > 0, np.nan, changes), min_change)
        self.noise = estimate_noise(steps, hints, peers)
        self._obvious = obvious_changes(steps, changes)

    def judge(self, times: Floats, *, measured_twice: bool = False) -> Judgement:
        """``measured_twice`` says that these are the better times of two, and so no spikes."""
        changes = times - self.level
        matters = np.abs(np.expm1(changes)) >= self.min_change
        chance = FALSE_ALARM_CHANCE / max(1, np.isfinite(changes).sum())
        limit = np.minimum(self.noise.reach(chance) * _widening(self.nights), self._obvious)
        limit = np.maximum(limit, math.log1p(self.min_change))

        beyond_noise = changes > limit
        at_once = beyond_noise
        if beyond_noise.any() and not measured_twice:
            at_once = beyond_noise & (changes > np.minimum(limit * self._spike_factor(limit, chance), _LARGE))
        # A regression stands while it is nearer to its last time than to the baseline. If it had to be proved
        # anew each night, it would now and then pass for noise, enter the baseline, and end up as normal.
        last_change = self._past.times[:, -1] - self.level
        stands = self._past.was_slower & matters & (changes > last_change / 2)
        in_a_row, earlier_level = self._slow_in_a_row(times, chance)

        slower = at_once | stands | in_a_row
        worsened = times - np.fmax.reduce(self._past.times[:, -2:], axis=1) > limit
        return Judgement(
            level=np.where(in_a_row & ~at_once & ~stands, earlier_level, self.level),
            slower=slower,
            faster=matters & (-changes > limit) & ~slower,
            unconfirmed=beyond_noise & ~slower,
            standing=slower & self._past.was_slower & ~worsened,
        )

    def _slow_in_a_row(self, times: Floats, chance: float) -> tuple[Flags, Floats]:
        """Whether even the fastest of the last nights is slow, and the level of the nights before them."""
        earlier = NIGHTS_IN_A_ROW - 1
        before = self._past.good_times[:, :-earlier]
        if not before.size:
            return np.zeros(len(times), dtype=bool), self.level
        level = high_median(before)
        changes = np.minimum(times, self._past.times[:, -earlier:].min(axis=1)) - level
        slow = np.expm1(changes) >= self.min_change
        if slow.any():
            reach = self._robust_noise.reach(chance, NIGHTS_IN_A_ROW)
            slow &= changes > reach * _widening(count_known(before), NIGHTS_IN_A_ROW)
        return slow, level

    def _spike_factor(self, limit: Floats, chance: float) -> float:
        """How many times its limit a single night must reach, given the spikes of all series.

        A spike is a night that is slower than both its neighbours by more than ordinary noise explains.
        """
        times = self._past.times
        neighbours = np.maximum(times[:, :-2], times[:, 2:])
        heights = times[:, 1:-1] - np.maximum(neighbours, self.level[:, None])
        ordinary = np.maximum(self._robust_noise.reach(chance), self.min_change)
        spikes = np.where(heights > ordinary[:, None], heights / limit[:, None], 0)
        worst_of_each_night = np.sort(spikes.max(axis=0))
        # One odd night happens in any history. It takes a second to show a habit.
        return _SPIKE_MARGIN * float(worst_of_each_night[-2]) if len(worst_of_each_night) > 1 else 0.0

    @cached_property
    def _robust_noise(self) -> Noise:
        return estimate_robust_noise(self._past.steps, self._peers)


def _widening(baseline_nights: Indices, judged_nights: int = 1) -> Floats:
    """How much a limit grows because the baseline is uncertain too, and errs alike for all judged nights."""
    variance_of_median = np.minimum(1, math.pi / 2 / np.maximum(baseline_nights, 1))
    widening: Floats = np.sqrt(1 + judged_nights * variance_of_median)
    return widening
