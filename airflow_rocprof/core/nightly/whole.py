"""The whole run as a series of its own: the time of all calls, and an application's span.

Shapes, commands and call counts come and go. So a whole's times are a chained index: each night is held
against the one before, on what both have. It is a logarithm, as all times here are.
"""

import math
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from airflow_rocprof.core.judging.noise import Flags, Floats, log_normal_prior, rounded_ns
from airflow_rocprof.core.model.timings import CommandTime
from airflow_rocprof.core.model.verdicts import Criteria, Verdict, WholeVerdict
from airflow_rocprof.core.nightly.rules import Findings, Past, Rules

_PRIORS = {
    "shapes": log_normal_prior(0.015, 0.5),
    "kernels": log_normal_prior(0.03, 0.5),
    "span": log_normal_prior(0.03, 0.7),
}
"""Whole runs of GEMMs differ by 2% from day to day, and applications by more."""
_SPAN_JITTER_NS = 2e8
_LARGEST_SPAN_JITTER = 7
"""A program's start varies by some milliseconds, which in a short span is several times the span."""
_ALPHA_OF_THE_INTERVAL = 0.025


class Reading(NamedTuple):
    """A whole in one night."""

    of: Literal["calls", "geomean", "span"]
    step: float
    """From the night before."""
    ns: float | None
    forgiven: float = 0.0
    """The part of it that subjects have lost which were accepted one by one."""


class Whole:
    def __init__(self, kind: Literal["shapes", "kernels", "span"], criteria: Criteria) -> None:
        self._past = Past(1, criteria.window, _PRIORS[kind])
        self._min_change = criteria.min_overall_change
        self._last = 0.0

    def judge(self, reading: Reading, floor: float, *, measured_twice: bool = False) -> WholeVerdict | None:
        """None if it has no earlier night.

        :param floor: The change that the noise and spikes of single subjects could make.
        """
        times = np.array([self._last + reading.step])
        rules = self._rules(reading, floor)
        if not rules.nights[0]:
            return None
        found = rules.judge(times, measured_twice=measured_twice)
        change, margin = (times - found.level)[0], rules.margin(_ALPHA_OF_THE_INTERVAL)[0]
        if rules.min_change > self._min_change:  # A short span jitters by that much.
            margin = max(margin, math.log1p(rules.min_change))
        verdict: Verdict = "noisy" if abs(math.expm1(change)) >= self._min_change else "unchanged"
        return WholeVerdict(
            of=reading.of,
            verdict="regressed" if found.slower[0] else "improved" if found.faster[0] else verdict,
            change=round(math.expm1(change), 6),
            low=round(math.expm1(change - margin), 6),
            high=round(math.expm1(change + margin), 6),
            ns=reading.ns and rounded_ns(reading.ns),
            baseline_ns=reading.ns and rounded_ns(reading.ns / math.exp(change)),
            nights=int(rules.nights[0]),
            drift=None if np.isnan(found.anchor[0]) else round(math.expm1((times - found.anchor)[0]), 6),
            unconfirmed=bool(found.unconfirmed[0]),
        )

    def add(
        self, reading: Reading, floor: Callable[[], float], stored: WholeVerdict | None, *, accepted: bool
    ) -> None:
        times = np.array([self._last + reading.step])
        found = self._recall(stored, times) if stored else None
        self._past.add(times, found or self._rules(reading, floor()).judge(times), np.array([accepted]))
        self._last = times[0]
        if reading.forgiven and not accepted:
            self._last -= reading.forgiven
            self._past.times[0, -1] = self._last
            self._past.was_accepted[0] = True

    def _recall(self, stored: WholeVerdict, times: Floats) -> Findings | None:
        """None if an acceptance has outdated the verdict."""
        found = Findings(
            level=times - math.log1p(stored.change),
            anchor=times - math.log1p(math.nan if stored.drift is None else stored.drift),
            nights=np.array([stored.nights]),
            slower=np.array([stored.verdict == "regressed"]),
            faster=np.array([stored.verdict == "improved"]),
        )
        outdated = self._past.recall(times, found, self._min_change)
        return None if outdated[0] else found

    def _rules(self, reading: Reading, floor: float) -> Rules:
        times, min_change = np.array([self._last + reading.step]), self._min_change
        if reading.of == "span" and reading.ns:
            baseline_ns = reading.ns / math.exp((times - self._past.level())[0])
            nights = max(1, np.isfinite(self._past.good_times).sum())
            jitter = math.log1p(min(_LARGEST_SPAN_JITTER, _SPAN_JITTER_NS / baseline_ns))
            min_change, floor = max(min_change, math.expm1(jitter / math.sqrt(nights))), 0
        return Rules(self._past, times, (), min_change, floor)


def shares_of(times: Floats, calls: Floats) -> Floats:
    """Each subject's share of the whole. If no call was counted, all weigh the same."""
    weights = np.exp(times) * np.nan_to_num(calls, nan=1) if np.isfinite(calls).any() else np.isfinite(times)
    shares: Floats = np.nan_to_num(weights) / (np.nansum(weights) or 1)
    return shares


def change_of_all(before: Floats, now: Floats, calls: Floats) -> float:
    """Of the time of all calls, or else of the geometric mean, over the subjects that have both times."""
    changes = now - before
    shares = shares_of(np.where(np.isfinite(changes), before, np.nan), calls)
    if not shares.any():
        return 0.0
    if np.isfinite(calls).any():
        return math.log(np.nansum(shares * np.exp(changes)))
    return float(np.nansum(shares * changes))


def reading_of_shapes(last: Floats, times: Floats, level: Floats, calls: Floats, accepted: Flags) -> Reading:
    """A shape that only one of the two nights has counts as normal in the other."""
    rows = np.isfinite(level) & (np.isfinite(last) | np.isfinite(times))
    before, now = (np.where(np.isfinite(each), each, level)[rows] for each in (last, times))
    calls, is_measured = calls[rows], np.isfinite(times[rows])
    has_counts = np.isfinite(calls).any()
    return Reading(
        of="calls" if has_counts else "geomean",
        step=change_of_all(before, now, calls),
        ns=float((np.exp(now) * np.nan_to_num(calls, nan=1))[is_measured].sum()) if has_counts else None,
        forgiven=change_of_all(np.where(accepted[rows], level[rows], now), now, calls),
    )


def readings_of_commands(
    last: Mapping[str, CommandTime], now: Mapping[str, CommandTime], forgiven_ns: float
) -> tuple[Reading | None, Reading | None]:
    """Of an application: the time of all its kernels, also those that came and went, and its span."""

    def reading(of: Literal["calls", "span"], place: int) -> Reading | None:
        if not (ns := sum(each[place] for each in now.values())):
            return None
        common = [name for name in now if name in last and last[name][place] and now[name][place]]
        before, after = (sum(night[name][place] for name in common) for night in (last, now))
        forgiven = -math.log1p(-forgiven_ns / ns) if forgiven_ns < ns else 0.0
        return Reading(of, math.log(after / before) if common else 0.0, ns, forgiven)

    if last and last.keys().isdisjoint(now):
        return None, None
    return reading("calls", 0), reading("span", 1)
