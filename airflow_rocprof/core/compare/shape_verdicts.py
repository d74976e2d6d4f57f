"""The verdicts of one night's series: judged, judged again after a second measurement, and explained."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from airflow_rocprof.core.compare.arrays import rounded_ns
from airflow_rocprof.core.compare.baseline import Baseline
from airflow_rocprof.core.compare.causes import what_changed
from airflow_rocprof.core.compare.second_measurement import SecondMeasurement, second_measurements
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.timings import Series
from airflow_rocprof.core.model.verdicts import PLOTTED_SHAPES, ShapeVerdict

NIGHTS_FOR_OWN_NOISE = 5
_WORSENED = "slower again in"


class ShapeVerdicts:
    """``series`` are those that the night measured, and those that it misses."""

    def __init__(self, series: Sequence[Series], current: Night, baseline: Baseline) -> None:
        self._current, self._baseline = current, baseline
        self.yardstick = baseline.yardstick(baseline.times_of(current))
        noise = self.yardstick.noise.typical()
        self.entries = {each: self._unjudged(each, noise[baseline.rows[each]]) for each in series}
        self._judge({each: timing.ns for each, timing in current.timings.items()}, measured_twice=False)

    def apply_rechecks(self, rechecks: Sequence[Night], criteria: Criteria) -> set[Series]:
        """Judge the suspects again. Returns those that were slow on another card too."""
        suspects = {series: entry for series, entry in self.entries.items() if entry.is_suspect}
        seconds = {
            series: second
            for night in rechecks
            for series, second in second_measurements(night, criteria).items()
            if series in suspects
        }
        failed = {shape for night in rechecks for shape in night.missing or ()}
        decided = {}
        for series, entry in suspects.items():
            if second := seconds.get(series):
                entry.reference = second.against_reference(entry, self._baseline.last_normal_night(series))
                if second.is_decided:
                    decided[series] = second
            elif series.shape in failed:
                entry.recheck = "failed"
        if decided:
            better = {series: self._better_time(series, second) for series, second in decided.items()}
            self._judge(better, measured_twice=True)
        slow_elsewhere = set()
        for series, second in decided.items():
            is_slow = _settle(suspects[series])
            if is_slow and second.card != self._current.card_of(self._current.timings[series]):
                slow_elsewhere.add(series)
        return slow_elsewhere

    def _better_time(self, series: Series, second: SecondMeasurement) -> float:
        """Notes both times in the entry, and returns the one that counts."""
        entry, first_ns = self.entries[series], self._current.timings[series].ns
        entry.first_ns, entry.second_ns = first_ns, second.ns
        looks_normal = second.ns < (entry.baseline_ns or 0) * (1 + self.yardstick.min_change)
        # A faster card can hide a slower build, whose time must not pass into the baseline.
        if looks_normal and entry.reference and entry.reference.finding == "build":
            return first_ns
        return min(first_ns, second.ns)

    def explain(self) -> None:
        """Add causes to the series that moved, and their history to those that most deserve a plot."""
        moved = [
            (series, entry)
            for series, entry in self.entries.items()
            if entry.verdict in ("regressed", "improved", "noisy") or entry.recheck
        ]
        moved.sort(key=lambda item: _plot_rank(item[1]))
        for series, entry in moved[:PLOTTED_SHAPES]:
            entry.history = tuple(map(rounded_ns, self._baseline.recent_ns(series)))
        for series, entry in moved:
            if entry.verdict == "regressed" and entry.baseline_ns:
                self._baseline.onset_of(series, self._current, entry.baseline_ns).store_in(entry)
                if series in self._baseline.onsets and not entry.standing:
                    self._explain_worsening(series, entry)
            elif entry.verdict == "improved" and (before := self._baseline.last_normal_night(series)):
                entry.causes = tuple(what_changed(series, before, self._current))

    def _explain_worsening(self, series: Series, entry: ShapeVerdict) -> None:
        last_night = next(self._baseline.nights_of(series))
        tonight = (f"{_WORSENED} {self._current.label}", *what_changed(series, last_night, self._current))
        earlier = (cause for cause in entry.causes if not cause.startswith(_WORSENED))
        entry.causes = tuple(dict.fromkeys((*tonight, *earlier)))

    def _unjudged(self, series: Series, noise: float) -> ShapeVerdict:
        """An entry with its baseline filled in. It is new or missing until it is judged."""
        row, timing = self._baseline.rows[series], self._current.timings.get(series)
        nights = int(self.yardstick.nights[row])
        return ShapeVerdict(
            shape=series.shape,
            verdict="new" if timing else "missing",
            noise=round(float(noise), 5) if nights else None,
            nights=nights,
            ns=timing.ns if timing else None,
            baseline_ns=rounded_ns(math.exp(self.yardstick.level[row])) if nights else None,
            device_model=series.setup.device_model,
            method=series.setup.method,
            call_count=timing.call_count if timing else None,
        )

    def _judge(self, times: Mapping[Series, float], *, measured_twice: bool) -> None:
        """Set the verdict of those series that have a time here, and a baseline."""
        logs = np.log([times.get(series, math.nan) for series in self._baseline.rows])
        found = self.yardstick.judge(logs, measured_twice=measured_twice)
        for series, ns in times.items():
            entry, row = self.entries[series], self._baseline.rows[series]
            if not entry.nights:
                continue
            entry.ns, entry.baseline_ns = ns, rounded_ns(math.exp(found.level[row]))
            entry.change = round(ns / entry.baseline_ns - 1, 6)
            entry.weak = entry.nights < NIGHTS_FOR_OWN_NOISE
            entry.unconfirmed = bool(found.unconfirmed[row])
            entry.standing = bool(found.standing[row])
            if found.slower[row]:
                entry.verdict = "regressed"
            elif found.faster[row]:
                entry.verdict = "improved"
            else:
                entry.verdict = "noisy" if abs(entry.change) >= self.yardstick.min_change else "unchanged"


def _settle(entry: ShapeVerdict) -> bool:
    """Give a suspect that was judged again its last word. Returns whether it was slow both times."""
    if entry.reference and entry.reference.finding == "build":
        entry.verdict, entry.unconfirmed = "regressed", False
    is_slow = entry.verdict == "regressed"
    if entry.reference and entry.is_machine_slower:
        if is_slow:
            entry.verdict, entry.standing = "noisy", False
        else:  # It was a spike after all.
            entry.reference.finding = "neither"
    entry.recheck = "confirmed" if entry.verdict == "regressed" else "cleared"
    return is_slow


def _plot_rank(entry: ShapeVerdict) -> tuple[bool, bool, float]:
    """The regressed first and the noisy last, each by the size of the change."""
    return entry.verdict != "regressed", entry.verdict == "noisy", -abs(entry.change or 0)
