"""How much each shape's time moves between nights, and how far that can carry it by chance.

Times are logarithms here, so that differences are relative. A shape's noise is one of a ladder of levels.
Its own steps from night to night say which, and so do the levels that are common among similar shapes
(empirical Bayes). With a long history the former decide, and with a short one the latter.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

_LEVELS = np.geomspace(0.0005, 1.0, 45)
_DISTANCES = np.geomspace(0.001, 8.0, 240)
_TAILS = np.array([[math.erfc(far / level / math.sqrt(2)) / 2 for far in _DISTANCES] for level in _LEVELS])
"""For each level, the chance of going beyond each distance in one direction."""

_AROUND = np.exp(-0.5 * (np.log(_LEVELS[:, None] / _LEVELS) / 0.6) ** 2)
_AROUND /= _AROUND.sum(axis=1, keepdims=True)
"""For each level, a guess that is near it: rarely less than a third, or more than three times as much."""
_ASSUMED = _AROUND[np.searchsorted(_LEVELS, 0.009)]
"""Where nothing is known, about 1%."""

_FIT_ROUNDS = 50
_OUTLIER_MEDIANS = 9
"""Six standard deviations, in units of the median step."""
_STEPS_TO_TRUST_MEDIAN = 10
_GAP_RATIO = 3

_OBVIOUS = math.log(1.5)
_STEPS_TO_KNOW_NOISE = 4


@dataclass(frozen=True)
class Noise:
    chances: Floats
    """For each shape, the probability of each level."""

    def typical(self) -> Floats:
        return self.chances @ _LEVELS

    def reach(self, chance: float) -> Floats:
        """For each shape, the distance that its noise passes with no more than this chance."""
        passed = (self.chances @ _TAILS > chance).sum(axis=1)
        distances: Floats = _DISTANCES.take(passed, mode="clip")
        return distances


def high_median(rows: Floats) -> Floats:
    """Each row's median without its NaNs. Of two middle values it is the higher, never a blend."""
    middle = np.isfinite(rows).sum(axis=1) // 2
    medians: Floats = np.sort(rows, axis=1)[np.arange(len(rows)), middle]
    return medians


def without_jumps(steps: Floats, recoveries: Flags, smallest: float) -> Floats:
    """Blank the steps that are events rather than noise. What keeps happening is noise, though.

    ``recoveries`` marks the steps down that were improvements or ended a regression.
    """
    sizes = np.abs(steps)
    counts = np.isfinite(steps).sum(axis=1, keepdims=True)
    outliers = sizes > np.maximum(_OUTLIER_MEDIANS * high_median(sizes), smallest)[:, None]
    outliers &= recoveries | (counts >= _STEPS_TO_TRUST_MEDIAN)
    outliers &= outliers.sum(axis=1, keepdims=True) <= np.maximum(2, counts // 5)
    # One recovery is taken for an event even where too few other steps stand beside it to show that.
    largest = np.where(recoveries, sizes, -1).argmax(axis=1)
    outliers |= recoveries & (np.arange(steps.shape[1]) == largest[:, None])
    return np.where(outliers, np.nan, steps)


def obvious_changes(steps: Floats, tonight: Floats) -> Floats:
    """For each shape of a short history, the change that no borrowed noise excuses. Infinite for the others.

    Shapes that move one way, each by its own amount, look like noise to the estimate. So a factor of 1.5
    counts in any case, unless the shape has jumped before, or tonight's changes go that far both ways.
    """
    changes = np.sort(tonight[np.isfinite(tonight)])
    outermost = max(1, len(changes) // 20)
    both_ways = min(-changes[outermost], changes[-1 - outermost]) if len(changes) > outermost else 0.0
    largest_steps = np.nan_to_num(np.abs(steps)).max(axis=1)
    limits = np.maximum(2 * largest_steps, max(4 * both_ways, _OBVIOUS))
    return np.where(np.isfinite(steps).sum(axis=1) < _STEPS_TO_KNOW_NOISE, limits, np.inf)


def estimate_noise(steps: Floats, tonight: Floats, peers: Iterable[Indices], smallest: float) -> Noise:
    """The noise of every shape.

    :param steps: For each shape, its changes from one earlier night to the next. NaN is a break.
    :param tonight: For each shape, tonight's change from its baseline, or NaN.
    :param peers: Groups of similar shapes.
    :param smallest: No change below this is taken for an event.
    """
    own = _likelihoods(steps)
    has_steps = np.isfinite(steps).sum(axis=1) > 0
    # A shape without steps of its own still tells its peers something, by how it moved tonight.
    hints = _noise_in(np.where(has_steps, np.nan, tonight), smallest)
    informative = has_steps | np.isfinite(hints)
    evidence = np.where(has_steps[:, None], own, _likelihoods(hints[:, None]))
    doubt = 1 / max(1, informative.sum())
    common = np.tile(_ASSUMED, (len(steps), 1))
    for group in peers:
        if len(witnesses := group[informative[group]]):
            shares = _fit_levels(evidence[witnesses])
            # The next shape may be unlike all that were seen, the more so the fewer they are.
            common[group] = shares + doubt * (shares @ _AROUND + _ASSUMED)
    chances = common * own
    return Noise(chances / chances.sum(axis=1, keepdims=True))


def _likelihoods(steps: Floats) -> Floats:
    """How well each level explains each shape's steps, with 1 for the best."""
    counts = np.isfinite(steps).sum(axis=1, keepdims=True)
    logs = -counts * np.log(_LEVELS) - _scatter(steps)[:, None] / (2 * _LEVELS**2)
    likelihoods: Floats = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
    return likelihoods


def _scatter(steps: Floats) -> Floats:
    """The summed squares of the nights around the mean of their stretch, which a NaN ends (Welford)."""
    squares, offset, nights = np.zeros(len(steps)), np.zeros(len(steps)), np.ones(len(steps))
    for step in steps.T:
        goes_on = np.isfinite(step)
        deviation = np.where(goes_on, offset + step, 0)
        offset = deviation * nights / (nights + 1)
        squares += deviation * offset
        nights = np.where(goes_on, nights + 1, 1)
    return squares


def _fit_levels(likelihoods: Floats) -> Floats:
    """The share of the shapes at each level, by expectation maximisation."""
    shares = np.full(len(_LEVELS), 1 / len(_LEVELS))
    for _ in range(_FIT_ROUNDS):
        shares = shares * ((1 / (likelihoods @ shares)) @ likelihoods) / len(likelihoods)
        shares = np.maximum(shares, 1e-30)
    return shares


def _noise_in(changes: Floats, smallest: float) -> Floats:
    """Those of one night's changes that can be taken for noise, with NaN for the others.

    Noise goes both ways and a regression one way, so only the faster side counts. Real improvements are
    told by the gap between them and the crowd.
    """
    known = changes[np.isfinite(changes)]
    if len(known) < 2:
        return np.full_like(changes, np.nan)
    moved_together = not 0.1 <= np.mean(known <= 0) <= 0.9
    # Never a blend of two, which would turn half of one shape's slowdown into the other's noise.
    centre = np.quantile(known, 0.5, method="lower") if moved_together else 0.0
    sizes = np.sort(np.abs(known - centre))[(len(known) - 1) // 3 :]
    gaps = np.flatnonzero(sizes[1:] > np.maximum(_GAP_RATIO * sizes[:-1], smallest))
    crowd = sizes[gaps[0]] if len(gaps) else sizes[-1]
    deviations = changes - centre
    return np.where((deviations <= 0) & (-deviations <= crowd), deviations, np.nan)
