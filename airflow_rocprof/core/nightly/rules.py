"""The rules that tell a change from noise. ``docs/reference/methods.md`` explains them.

Times are logarithms. A table has a row for each series and its newest night last. NaN is no value.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from airflow_rocprof.core.judging.noise import Flags, Floats, Indices, Noise, likelihoods, peer_priors
from airflow_rocprof.core.model.verdicts import DEFAULT_WINDOW

NIGHTS_IN_A_ROW = 3
"""A change too small for one night counts once it has lasted this long."""
NIGHTS_FOR_OWN_NOISE = 5
ALPHA_OF_ONE_NIGHT = 0.04
ALPHA_OF_THREE_NIGHTS = 0.04
"""The probability that normal noise makes any series of a run regress by that rule (Bonferroni)."""
SPIKE_MARGIN = 2
"""A single night must go this many times as far as the history's spikes did."""

_FEWEST_TESTS = 10
"""The Bonferroni correction divides alpha by at least this, also for a few series or for the whole."""
_NIGHTS_OF_THE_ANCHOR = 10
_NIGHTS_TO_ADOPT_A_GAIN = 5
_OBVIOUS = math.log(1.5)

_CAP_MEDIANS = 3
"""Two standard deviations, in units of the median step."""
_VARIANCE_UNDER_CAP = 0.92
"""The share of a normal variance that is left by that cap."""
_DEGREES_PER_STEP = 0.55
"""Neighbouring steps share a night, so each after the first is worth about half a degree of freedom."""


@dataclass(frozen=True)
class Findings:
    """What a night was found to be, by the rules or by its stored verdicts."""

    level: Floats
    """The normal time that each series was held against."""
    anchor: Floats
    """The fixed point for slow drifts."""
    nights: Indices
    """How many nights that level rests on."""
    slower: Flags
    faster: Flags


@dataclass(frozen=True)
class Judgement(Findings):
    """What the rules say besides."""

    unconfirmed: Flags
    """Beyond the noise tonight, but not far enough for a single night."""
    standing: Flags
    """Slower, as last night, and not beyond the noise when held against the last two nights."""


class Past:
    """The recent nights of some series, taken oldest first.

    :param prior: Of the noise, where nothing else is known.
    """

    def __init__(self, series: int, window: int, prior: Floats) -> None:
        self.prior = prior
        self.times = np.full((series, max(window, NIGHTS_IN_A_ROW)), np.nan)
        self.good_times = np.full((series, window), np.nan)
        """Those that make the baseline."""
        self.steps = np.full((series, window), np.nan)
        """From each good night to the next."""
        self.held = np.full(series, np.nan)
        """For a series that regressed last night, the level that it was held against."""
        self.anchor = np.full(series, np.nan)
        self.was_accepted = np.zeros(series, dtype=bool)
        self._faster_nights = np.zeros(series, dtype=int)

    def level(self, without_last: int = 0) -> Floats:
        """The median of the good nights, which a regression pins."""
        good_times = self.good_times[:, : self.good_times.shape[1] - without_last]
        return np.where(np.isfinite(self.held), self.held, high_median(good_times))

    def add(self, times: Floats, found: Findings, accepted: Flags) -> None:
        measured = np.isfinite(times)
        slower, faster = found.slower & ~accepted, found.faster & ~accepted
        self.good_times[accepted] = np.nan
        good = measured & ~slower
        _push(self.steps, times - self.good_times[:, -1], good)
        _push(self.good_times, times, good)
        _push(self.times, times, measured)
        self.held[measured] = np.where(slower, found.level, np.nan)[measured]
        self.anchor[measured] = found.anchor[measured]
        self._faster_nights[measured] = np.where(faster, self._faster_nights + 1, 0)[measured]
        adopted = measured & (self._faster_nights == _NIGHTS_TO_ADOPT_A_GAIN)
        self.good_times[adopted, :-_NIGHTS_TO_ADOPT_A_GAIN] = np.nan
        self.anchor[accepted | adopted] = np.nan
        self.was_accepted |= accepted

    def inherit(self, row: int, old_row: int, shift: float) -> None:
        """Give a series the past of another, with its times moved by ``shift``."""
        for table in (self.times, self.good_times, self.held, self.anchor):
            table[row] = table[old_row] + shift
        self.steps[row] = self.steps[old_row]

    def recall(self, times: Floats, stored: Findings, min_change: float) -> Flags:
        """Take in a night's stored verdicts. Returns which of them an acceptance has outdated since."""
        differs = np.abs(self.level() - stored.level) > min_change / 2
        # A verdict stands in for the good nights before it that were not read, or are deleted.
        lacks_nights = (stored.slower | np.isnan(times)) & (count_known(self.good_times) < stored.nights)
        has_moved = np.isfinite(self.held) & differs
        for row in np.flatnonzero((lacks_nights | has_moved) & (stored.nights > 0) & ~self.was_accepted):
            self.good_times[row, -stored.nights[row] :] = stored.level[row]
        stored.anchor[self.was_accepted] = self.anchor[self.was_accepted]
        outdated: Flags = stored.slower & self.was_accepted & differs
        return outdated


class Rules:
    """Each series' baseline, and the thresholds for a change from it. They hold until a night is added.

    :param tonight: The times to be judged.
    :param peers: Groups of similar series, which share what is known about their noise.
    :param floor: No single night counts below this change. By default it must clear ``min_change`` well.
    """

    def __init__(
        self, past: Past, tonight: Floats, peers: Iterable[Indices], min_change: float, floor: float = 0
    ) -> None:
        self._past, self.min_change = past, min_change
        self.level, self.nights = past.level(), count_known(past.good_times)
        changes = tonight - self.level
        self._tests = max(_FEWEST_TESTS, int(np.isfinite(changes).sum()))
        mirrored = _mirrored(changes)
        self.noise = _estimate_noise(past, mirrored, peers)
        threshold = self.margin(ALPHA_OF_ONE_NIGHT / self._tests)
        # With few nights the noise is the peers'. Then cap the threshold at 50%, or twice the largest jump.
        jumps = np.fmax.reduce(np.abs(past.steps), axis=1, initial=np.fmax.reduce(mirrored, initial=0))
        is_thin = count_known(past.steps) < NIGHTS_FOR_OWN_NOISE - 1
        threshold = np.where(is_thin, np.minimum(threshold, np.maximum(2 * jumps, _OBVIOUS)), threshold)
        self.threshold: Floats = np.maximum(threshold, math.log1p(min_change))
        """Beyond it, a change is no noise."""
        least = floor or math.log1p(min_change) + threshold / 3  # That third is about one standard deviation.
        self.limit: Floats = np.maximum(self.threshold, np.maximum(least, self._spike_allowance(tonight)))
        """Beyond it, a single night is enough."""

    def margin(self, alpha: float) -> Floats:
        """The change of one night that noise exceeds with the probability ``alpha``."""
        return self.noise.critical_value(alpha) * _baseline_uncertainty(self.nights)

    def judge(self, times: Floats, *, measured_twice: bool = False) -> Judgement:
        """``measured_twice`` says that these are the better times of two, and so no spikes."""
        past, least, earlier = self._past, math.log1p(self.min_change), NIGHTS_IN_A_ROW - 1
        changes, was_slower = times - self.level, np.isfinite(past.held)
        at_once = changes > (self.threshold if measured_twice else self.limit)
        # Otherwise a regression would now and then pass for noise, enter the baseline, and end up as normal.
        stands = was_slower & (changes >= np.maximum(least, (past.times[:, -1] - self.level) / 2))

        fastest = np.minimum(times, past.times[:, -earlier:].min(axis=1))
        # All three nights share the error of the baseline, so a short baseline gets a smaller alpha.
        alpha = ALPHA_OF_THREE_NIGHTS / self._tests * np.clip(self.nights, 1, DEFAULT_WINDOW) / DEFAULT_WINDOW
        critical = self.noise.critical_value(alpha, NIGHTS_IN_A_ROW)
        earlier_level = past.level(without_last=earlier)
        lasting = critical * _baseline_uncertainty(self.nights - earlier, NIGHTS_IN_A_ROW)
        in_a_row = fastest - earlier_level > np.maximum(lasting, least)

        anchor_nights = min(_NIGHTS_OF_THE_ANCHOR, past.good_times.shape[1])
        anchor = np.where(np.isnan(past.anchor) & (self.nights >= anchor_nights), self.level, past.anchor)
        drifted = fastest - anchor > np.maximum(lasting + least, 2 * least)

        slower = at_once | stands | in_a_row | drifted
        worsened = times - np.fmax.reduce(past.times[:, -2:], axis=1) > self.threshold
        return Judgement(
            level=np.select(
                [at_once | stands, in_a_row, drifted], [self.level, earlier_level, anchor], self.level
            ),
            anchor=anchor,
            nights=self.nights,
            slower=slower,
            faster=(-changes > self.threshold) & (-np.expm1(changes) >= self.min_change) & ~slower,
            unconfirmed=(changes > self.threshold) & ~slower,
            standing=slower & was_slower & ~worsened,
        )

    def _spike_allowance(self, tonight: Floats) -> float:
        """How far a single night must go, given the spikes of all series.

        A spike is one or two nights that are slower than the nights on both sides by more than noise.
        """
        times = np.column_stack((self._past.times, tonight))
        padded = np.pad(times, ((0, 0), (2, 2)), constant_values=np.nan)
        before, after = np.fmin(padded[:, :-4], padded[:, 1:-3]), np.fmin(padded[:, 3:-1], padded[:, 4:])
        heights = times - np.maximum(np.maximum(before, after), self.level[:, None])
        of_each_night = np.where(heights > self.threshold[:, None], heights, 0).max(axis=0)
        spikes = (np.diff(np.sign(of_each_night), prepend=0) > 0).sum()
        # A single one may have been a regression that was mended.
        return SPIKE_MARGIN * float(of_each_night.max()) if spikes > 1 else 0.0


def _estimate_noise(past: Past, mirrored: Floats, peers: Iterable[Indices]) -> Noise:
    """From the sizes of the steps between good nights. Spikes and drifts hardly raise it.

    :param mirrored: Stands in for the steps of series that have none yet, but only informs their peers.
    """
    sizes, counts = np.abs(past.steps), count_known(past.steps)
    capped = np.minimum(sizes, _CAP_MEDIANS * high_median(sizes)[:, None])
    # A step holds the noise of two nights.
    squares = np.nansum(capped**2, axis=1) / 2 / _VARIANCE_UNDER_CAP
    degrees = np.where(counts > 0, 1 + _DEGREES_PER_STEP * (counts - 1), 0)
    own = likelihoods(degrees * squares / np.maximum(counts, 1), degrees)
    evidence, hinted = own.copy(), (counts == 0) & np.isfinite(mirrored)
    evidence[hinted] = likelihoods(mirrored[hinted] ** 2 / 2, np.ones(hinted.sum()))
    priors = np.tile(past.prior, (len(own), 1))
    for group in peers:
        if len(informed := group[(counts[group] > 0) | hinted[group]]):
            from_others = peer_priors(evidence[informed], past.prior)
            priors[group] = from_others.mean(axis=0)
            priors[informed] = from_others
    return Noise(own, priors)


def _mirrored(changes: Floats) -> Floats:
    """The size of each gain, as far as a loss mirrors it. Noise goes both ways, and real changes need not.

    They are paired off largest first, but for the two largest losses, which may be regressions.
    """
    losses = np.sort(changes[changes > 0])[::-1][2:]
    rows = np.argsort(changes)[: min(len(losses), int((changes <= 0).sum()))]
    sizes = np.full_like(changes, np.nan)
    sizes[rows] = np.minimum(-changes[rows], 2 * losses[: len(rows)])
    return sizes


def _baseline_uncertainty(baseline_nights: Indices, judged_nights: int = 1) -> Floats:
    """The factor by which a threshold grows for the variance of the baseline's median."""
    variance_of_median = np.minimum(1, math.pi / 2 / np.maximum(baseline_nights, 1))
    widening: Floats = np.sqrt(1 + judged_nights * variance_of_median)
    return widening


def count_known(table: Floats) -> Indices:
    counts: Indices = np.isfinite(table).sum(axis=1)
    return counts


def high_median(table: Floats) -> Floats:
    """Each row's median without its NaNs. Of two middle values it is the higher, never a blend."""
    if not table.size:
        return np.full(len(table), np.nan)
    medians: Floats = np.sort(table, axis=1)[np.arange(len(table)), count_known(table) // 2]
    return medians


def _push(table: Floats, values: Floats, rows: Flags) -> None:
    """Append a value to some rows, each of which loses its oldest."""
    table[rows, :-1] = table[rows, 1:]
    table[rows, -1] = values[rows]
