"""What tonight's changes say about the noise, when there are too few nights to tell. Times are logarithms."""

import math

import numpy as np

from airflow_rocprof.core.compare.arrays import Floats
from airflow_rocprof.core.compare.noise import count_known

_GAP_RATIO = 3
"""Changes that differ by more than this factor are not of one kind."""
_SUSPECTED_LOSSES = 2
"""So many of the largest losses may be regressions, and are no evidence of noise."""

_OBVIOUS = math.log(1.5)
_STEPS_TO_KNOW_NOISE = 4


def noise_hints(changes: Floats, smallest: float) -> Floats:
    """The part of each change that can be taken for noise, or NaN.

    Only gains are used, which no regression can inflate. Real improvements must not pass for noise either.
    They stand apart from the other changes, or no losses of their size mirror them, as noise would.

    :param smallest: No change below this is an improvement.
    """
    known = changes[np.isfinite(changes)]
    if len(known) < 2:
        return np.full_like(changes, np.nan)
    deviations = changes - _common_shift(known)
    gains = np.where(deviations <= 0, -deviations, np.nan)
    gains[gains > _edge_of_crowd(deviations, smallest)] = np.nan
    return np.minimum(gains, _mirrored(gains, deviations, smallest))


def _common_shift(changes: Floats) -> float:
    """The change that all share, if nine in ten moved the same way."""
    if 0.1 <= np.mean(changes <= 0) <= 0.9:
        return 0.0
    # A blend of two would turn half of one series' slowdown into the other's noise.
    return float(np.quantile(changes, 0.5, method="lower"))


def _edge_of_crowd(deviations: Floats, smallest: float) -> float:
    """The largest size of a change before the first wide gap. The smallest third is too erratic to search."""
    sizes = np.sort(np.abs(deviations[np.isfinite(deviations)]))
    sizes = sizes[(len(sizes) - 1) // 3 :]
    gaps = np.flatnonzero(sizes[1:] > np.maximum(_GAP_RATIO * sizes[:-1], smallest))
    return float(sizes[gaps[0]] if len(gaps) else sizes[-1])


def _mirrored(gains: Floats, deviations: Floats, smallest: float) -> Floats:
    """How much of each gain the losses bear out. Gains and losses are paired off, largest first."""
    losses = np.sort(deviations[deviations > 0])[::-1][_SUSPECTED_LOSSES:]
    partners = np.zeros_like(gains)
    largest_first = np.argsort(-gains)  # NaN sorts last.
    partners[largest_first[: len(losses)]] = losses
    return np.maximum(_GAP_RATIO * partners, smallest / _GAP_RATIO)


def obvious_changes(steps: Floats, changes: Floats) -> Floats:
    """For each series of a short history, the change that no borrowed noise excuses. Else infinity.

    Series that all slow down, each by its own amount, look like noise to the estimate. So a factor of 1.5
    counts in any case, unless the series has jumped before, or tonight's changes go that far both ways.
    """
    known = np.sort(changes[np.isfinite(changes)])
    extremes = max(1, len(known) // 20)
    both_ways = 0.0
    if len(known) > extremes:
        gain, loss = -known[extremes], known[-1 - extremes]
        both_ways = min(gain, loss)
    largest_step = np.nan_to_num(np.abs(steps)).max(axis=1)
    limits = np.maximum(2 * largest_step, max(4 * both_ways, _OBVIOUS))
    return np.where(count_known(steps) < _STEPS_TO_KNOW_NOISE, limits, np.inf)
