"""How much each series moves between nights, and how far that can carry it by chance.

Times are logarithms here, so that differences are relative. A table has a row for each series, and NaN where
it has no value. A step is the change from one night to the next.

A series' noise is one of a ladder of levels. Its own steps say which, and so do the levels that are common
among similar series (empirical Bayes). With a long history the former decide, with a short one the latter.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from airflow_rocprof.core.compare.arrays import Flags, Floats, Indices, normal_tails

_LEVELS = np.geomspace(0.0005, 1.0, 45)
_DISTANCES = np.geomspace(0.001, 8.0, 240)
_TAILS = normal_tails(_LEVELS, _DISTANCES)

_AROUND = np.exp(-0.5 * (np.log(_LEVELS[:, None] / _LEVELS) / 0.6) ** 2)
_AROUND /= _AROUND.sum(axis=1, keepdims=True)
"""For each level, a guess that is near it: rarely less than a third, or more than three times as much."""
_ASSUMED = _AROUND[np.searchsorted(_LEVELS, 0.009)]
"""Where nothing is known, about 1%."""

_FIT_ROUNDS = 50
_OUTLIER_MEDIANS = 9
"""Six standard deviations, in units of the median step."""
_STEPS_TO_TRUST_MEDIAN = 10

_CAP_MEDIANS = 3
"""Two standard deviations, likewise."""
_VARIANCE_UNDER_CAP = 0.92
"""The share of a normal variance that is left by that cap."""
_WORTH_OF_A_CAPPED_STEP = 0.55
"""In independent values. Neighbouring steps share a night, and the cap loses a little more."""


@dataclass(frozen=True)
class Noise:
    chances: Floats
    """For each series, the probability of each level."""

    def typical(self) -> Floats:
        return self.chances @ _LEVELS

    def reach(self, chance: float, nights: int = 1) -> Floats:
        """For each series, the distance that noise passes ``nights`` times in a row with only this chance."""
        passed = (self.chances @ _TAILS**nights > chance).sum(axis=1)
        distances: Floats = _DISTANCES.take(passed, mode="clip")
        return distances


def count_known(table: Floats) -> Indices:
    counts: Indices = np.isfinite(table).sum(axis=1)
    return counts


def high_median(table: Floats) -> Floats:
    """Each row's median without its NaNs. Of two middle values it is the higher, never a blend."""
    medians: Floats = np.sort(table, axis=1)[np.arange(len(table)), count_known(table) // 2]
    return medians


def without_jumps(steps: Floats, recoveries: Flags, smallest: float) -> Floats:
    """Blank the few steps that are events rather than noise. Jumps that keep happening stay, as noise.

    :param recoveries: Marks the steps down that were improvements, or ended a regression.
    :param smallest: No step below this is an event.
    """
    sizes = np.abs(steps)
    counts = count_known(steps)[:, None]
    usual_size = high_median(sizes)[:, None]
    jumps = sizes > np.maximum(_OUTLIER_MEDIANS * usual_size, smallest)
    jumps &= recoveries | (counts >= _STEPS_TO_TRUST_MEDIAN)
    are_rare = jumps.sum(axis=1, keepdims=True) <= np.maximum(2, counts // 5)
    # The largest recovery is always an event, since a short history has too few steps to show it.
    largest = np.where(recoveries, sizes, -1).argmax(axis=1, keepdims=True)
    is_largest_recovery = recoveries & (np.arange(steps.shape[1]) == largest)
    return np.where((jumps & are_rare) | is_largest_recovery, np.nan, steps)


def estimate_noise(steps: Floats, hints: Floats, peers: Iterable[Indices]) -> Noise:
    """All that a single night may do: the scatter around the mean, with jumps that keep coming back.

    :param steps: A NaN parts two stretches of nights, each of which has its own mean.
    :param hints: For series without steps, a change tonight that is taken for noise, or NaN.
    :param peers: Groups of similar series.
    """
    has_steps = count_known(steps) > 0
    own = _likelihoods(_scatter(steps), count_known(steps))
    hinted = _likelihoods(_scatter(hints[:, None]), count_known(hints[:, None]))
    evidence = np.where(has_steps[:, None], own, hinted)
    return _with_peers(own, evidence, has_steps | np.isfinite(hints), peers)


def estimate_robust_noise(steps: Floats, peers: Iterable[Indices]) -> Noise:
    """The noise of ordinary nights, from the sizes of the steps. Spikes and drifts hardly raise it."""
    sizes = np.abs(steps)
    capped = np.minimum(sizes, _CAP_MEDIANS * high_median(sizes)[:, None])
    # A step holds the noise of two nights.
    squares = np.nansum(capped**2, axis=1) / 2 / _VARIANCE_UNDER_CAP
    counts = count_known(steps)
    own = _likelihoods(_WORTH_OF_A_CAPPED_STEP * squares, _WORTH_OF_A_CAPPED_STEP * counts.astype(float))
    return _with_peers(own, own, counts > 0, peers)


def _with_peers(own: Floats, evidence: Floats, has_evidence: Flags, peers: Iterable[Indices]) -> Noise:
    """Weigh each series' own likelihoods by how common each level is in the evidence of its peers."""
    # A series may be unlike all the others, the more so the fewer they are.
    doubt = 1 / max(1, has_evidence.sum())
    prior = np.tile(_ASSUMED, (len(own), 1))
    for group in peers:
        witnesses = group[has_evidence[group]]
        if len(witnesses):
            shares = _fit_levels(evidence[witnesses])
            prior[group] = shares + doubt * (shares @ _AROUND + _ASSUMED)
    chances = prior * own
    return Noise(chances / chances.sum(axis=1, keepdims=True))


def _likelihoods(squares: Floats, counts: Floats | Indices) -> Floats:
    """How well each level explains each series' sum of ``counts`` squared deviations, with 1 for the best."""
    logs = -counts[:, None] * np.log(_LEVELS) - squares[:, None] / (2 * _LEVELS**2)
    logs -= logs.max(axis=1, keepdims=True)
    likelihoods: Floats = np.exp(np.maximum(logs, -200))  # Never quite 0, so that it can be divided by.
    return likelihoods


def _scatter(steps: Floats) -> Floats:
    """The summed squares of the nights' distances from the mean of their stretch, by Welford's method."""
    squares = np.zeros(len(steps))
    above_mean = np.zeros(len(steps))
    nights = np.ones(len(steps))
    for step in steps.T:
        goes_on = np.isfinite(step)
        above_old_mean = np.where(goes_on, above_mean + step, 0)
        above_mean = above_old_mean * nights / (nights + 1)
        squares += above_old_mean * above_mean
        nights = np.where(goes_on, nights + 1, 1)
    return squares


def _fit_levels(likelihoods: Floats) -> Floats:
    """The share of the series at each level, by expectation maximisation."""
    shares = np.full(len(_LEVELS), 1 / len(_LEVELS))
    for _ in range(_FIT_ROUNDS):
        explained = likelihoods @ shares
        support = (1 / explained) @ likelihoods / len(likelihoods)
        shares = np.maximum(shares * support, 1e-30)
    return shares
