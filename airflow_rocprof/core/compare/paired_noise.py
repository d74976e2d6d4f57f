"""How far chance can carry a shape's change, given its rounds and those of similar shapes.

A difference is the logarithm of B's time over A's in one round, so whatever slows both builds cancels.
A shape's noise is one of a ladder of levels. Its own rounds say which, and so do the levels that are common
among its peers (empirical Bayes). Every chance is an average over the ladder, which makes the tails heavy
where little is known.
"""

import math
from dataclasses import dataclass

import numpy as np

from airflow_rocprof.core.compare.arrays import Floats, normal_tails

_LEVELS = np.geomspace(0.0005, 2.0, 46)
_DISTANCES = np.geomspace(0.0002, 40.0, 500)
_TAILS = normal_tails(_LEVELS, _DISTANCES)


def _normalised(rows: Floats) -> Floats:
    shares: Floats = rows / rows.sum(axis=1, keepdims=True)
    return shares


def _near(levels: Floats, spread: float) -> Floats:
    """For each of these levels, shares of the ladder that lie around it."""
    return _normalised(np.exp(-0.5 * (np.log(levels[:, None] / _LEVELS) / spread) ** 2))


_BLUR = _near(_LEVELS, 0.25)
_UNKNOWN = _near(np.array([0.01]), 1.5)[0]
"""Where nothing is known: about 1%, but anything from 0.05% to 20% is no surprise."""

_SMALLEST_PEER_GROUP = 40
_FIT_STEPS = 15
_ROUNDS_PER_TRIMMED_PAIR = 6
_STALL = math.log(1.25)


@dataclass(frozen=True)
class Estimate:
    """One row per shape."""

    change: Floats
    rounds: Floats
    levels: Floats
    """The probability of each level of noise."""

    def noise(self) -> Floats:
        return np.exp(self.levels @ np.log(_LEVELS))

    def chance_of(self, distances: Floats) -> Floats:
        """The chance that noise alone moves each estimate this far in one direction."""
        columns = np.searchsorted(_DISTANCES, distances * np.sqrt(self.rounds), side="right") - 1
        chances: Floats = (self.levels * _TAILS.T[np.maximum(columns, 0)]).sum(axis=1)
        return chances

    def reach(self, chances: Floats) -> Floats:
        """The distance that noise passes with no more than each chance."""
        passed = (self.levels @ _TAILS > chances[:, None]).sum(axis=1)
        distances: Floats = _DISTANCES.take(passed, mode="clip") / np.sqrt(self.rounds)
        return distances


def estimate_shapes(differences: Floats, times: Floats) -> Estimate:
    """Each shape's change and noise.

    :param differences: A row per shape, with two numbers or more, and a column per round. NaN is a gap.
    :param times: How long each shape takes. Those that take about as long are peers.
    """
    change, rounds, likelihoods = _own_evidence(differences)
    levels = np.empty_like(likelihoods)
    for peers in np.array_split(np.argsort(times), max(1, len(times) // _SMALLEST_PEER_GROUP)):
        levels[peers] = _with_peers(likelihoods[peers])
    return Estimate(change, rounds, levels)


def estimate_turns(differences: Floats, shapes: Estimate) -> Estimate:
    """The noise that moves all shapes of a turn at once, such as a busy host's, as it bears on each shape.

    Peers cannot vouch for this part, however many they are: there is one sample of it in each round.
    """
    measured = np.isfinite(differences).sum(axis=0)
    full = measured >= min(len(differences) / 2, np.sort(measured)[-2])
    common = np.nanmedian(differences[:, full] - shapes.change[:, None], axis=0)
    levels = _normalised(_own_evidence(common[None])[2] * _UNKNOWN)
    return Estimate(shapes.change, shapes.rounds, np.repeat(levels, len(differences), axis=0))


def _own_evidence(differences: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's mean, its rounds, and how well each level explains the scatter.

    One stalled process must not leave a shape undecided for good, so a row with a stall is trimmed (Yuen's
    method). Other rows are not, or a shape that flips between two speeds could look steady.
    """
    ordered, rows = np.sort(differences, axis=1), np.arange(len(differences))
    rounds = np.isfinite(differences).sum(axis=1)
    middle = ordered[rows, rounds // 2]
    stalled = np.maximum(middle - ordered[:, 0], ordered[rows, rounds - 1] - middle) > _STALL
    cut = np.where(stalled, rounds // _ROUNDS_PER_TRIMMED_PAIR, 0)
    kept = rounds - 2 * cut
    lowest, highest = ordered[rows, cut], ordered[rows, rounds - 1 - cut]
    clipped = np.clip(differences, lowest[:, None], highest[:, None])
    change = (np.nansum(clipped, axis=1) - cut * (lowest + highest)) / kept
    scatter = np.nanvar(clipped, axis=1) * rounds * rounds / kept
    logs = -(kept - 1)[:, None] * np.log(_LEVELS) - scatter[:, None] / (2 * _LEVELS**2)
    likelihoods = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
    return change, rounds.astype(float), likelihoods


def _with_peers(likelihoods: Floats) -> Floats:
    """Each shape's level, expected to be like one of the other shapes', or else unlike them all."""
    levels = _normalised(likelihoods * _UNKNOWN)
    for _ in range(_FIT_STEPS):
        others = np.maximum(levels.sum(axis=0) - levels, 0)
        levels = _normalised(likelihoods * (others @ _BLUR + _UNKNOWN))
    return levels
