"""The verdicts on each series of a night and on the whole, before and after a second measurement."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.judging.causes import what_changed
from airflow_rocprof.core.judging.kernels import replacement_text
from airflow_rocprof.core.judging.noise import Floats, rounded_ns
from airflow_rocprof.core.model.comparisons import Pairing
from airflow_rocprof.core.model.timings import CommandTime, Series, series_of
from airflow_rocprof.core.model.verdicts import AbVerdict, Criteria, Finding, NightVerdict, ReferenceCheck
from airflow_rocprof.core.nightly.baseline import Baseline
from airflow_rocprof.core.nightly.rules import NIGHTS_FOR_OWN_NOISE
from airflow_rocprof.core.runs.run import Run

PLOTTED_SHAPES = 500
"""How many subjects keep their history: the regressed ones first, then the improved and the noisy ones."""


@dataclass(frozen=True)
class SecondMeasurement:
    ns: float
    """The time of the night's own build."""
    card: str | None
    ab: AbVerdict | None = None
    builds: Pairing | None = None
    """In an A/B, its verdict and its builds. A is the reference."""

    @property
    def is_decided(self) -> bool:
        return not self.ab or self.ab.verdict != "noisy"

    def against_reference(self, suspect: NightVerdict, last_normal: Run | None) -> ReferenceCheck | None:
        if not self.ab or not self.builds:
            return None
        finding: Finding = "neither"
        if not self.is_decided:
            finding = "undecided"
        elif self.ab.verdict == "regressed":
            finding = "build"
        elif _is_as_slow(self.ab, suspect) and not _moved_along(self.builds, last_normal):
            finding = "machine"
        return ReferenceCheck(
            name=self.builds.a.name,
            finding=finding,
            change=self.ab.change,
            low=self.ab.low,
            high=self.ab.high,
        )


def second_measurements(night: Run, criteria: Criteria) -> dict[Series, SecondMeasurement]:
    """Those of one result of ``open_rechecks``. A shape on which either build failed has none."""
    if not night.took_turns:
        return {
            series: SecondMeasurement(timing.ns, night.card_of(timing))
            for series, timing in night.timings.items()
        }
    (result,) = night.shards.values()
    if len(result.builds) != 2:
        return {}
    comparison = compare_paired(AbTimings.of_run(night, result.builds), criteria)
    return {
        series_of(entry): SecondMeasurement(entry.ns, result.device.id, entry, comparison.paired)
        for entry in comparison.verdicts
        if entry.ns and entry.baseline_ns
    }


def _is_as_slow(ab: AbVerdict, suspect: NightVerdict) -> bool:
    """Whether the reference matches the build, and has more than half of its slowdown too."""
    if ab.verdict != "unchanged" or not (ab.ns and ab.baseline_ns and suspect.baseline_ns):
        return False
    return ab.baseline_ns - suspect.baseline_ns > (ab.ns - suspect.baseline_ns) / 2


def _moved_along(builds: Pairing, last_normal: Run | None) -> bool:
    """Whether both are one software that the last normal night is not known to have run."""
    results = last_normal.shards.values() if last_normal else ()
    earlier = {build.digest for result in results for build in result.builds if build.digest}
    return bool(builds.a.digest) and builds.a.digest == builds.b.digest and builds.a.digest not in earlier


def _is_stale(recheck: Run, night: Run) -> bool:
    """Whether a cleared run has left it from its earlier try, which measured another build."""
    shards = {night.timings[series].shard for series in recheck.timings if series in night.timings}
    return any(
        second.finished_at < first.started_at and second.builds[-1].digest != first.builds[-1].digest
        for name, first in night.shards.items()
        for second in recheck.shards.values()
        if name in shards and first.builds and second.builds
    )


class NightVerdicts:
    """``series`` are those that the night measured, and those that it misses."""

    def __init__(self, series: Sequence[Series], current: Run, baseline: Baseline) -> None:
        self._current, self._baseline = current, baseline
        times = baseline.begin(current)
        self.rules = baseline.rules(times)
        self.overall, self.span = baseline.judge_wholes(times, current.commands, self.rules)
        noise = self.rules.noise.sigma()
        self.entries = {each: self._unjudged(each, noise[baseline.rows[each]]) for each in series}
        self._judge({each: timing.ns for each, timing in current.timings.items()}, measured_twice=False)

    def apply_rechecks(self, rechecks: Sequence[Run], criteria: Criteria) -> set[Series]:
        """Judge the suspects again. Returns those that were slow on another card too."""
        rechecks = [each for each in rechecks if not (each.disturbances() or _is_stale(each, self._current))]
        for_the_whole = any(whole and whole.is_suspect for whole in (self.overall, self.span))
        suspects = {
            series: entry
            for series, entry in self.entries.items()
            if entry.is_suspect or (for_the_whole and entry.change is not None)
        }
        seconds = {
            series: second
            for night in rechecks
            for series, second in second_measurements(night, criteria).items()
            if series in suspects
        }
        failed = {shape for night in rechecks for shape in night.missing or ()}
        were_suspects = {series for series, entry in suspects.items() if entry.is_suspect}
        decided = {}
        for series, entry in suspects.items():
            if second := seconds.get(series):
                entry.reference = second.against_reference(entry, self._baseline.last_normal_night(series))
                if second.is_decided:
                    decided[series] = second
            elif series.subject in failed and entry.is_suspect:
                entry.recheck = "failed"
        if decided:
            better = {series: self._better_time(series, second) for series, second in decided.items()}
            self._judge(better, measured_twice=True)
        slow_elsewhere = set()
        for series, second in decided.items():
            is_slow = _settle(suspects[series], was_suspect=series in were_suspects)
            if is_slow and second.card != self._current.card_of(self._current.timings[series]):
                slow_elsewhere.add(series)
        if decided or any(night.commands for night in rechecks):
            self._judge_wholes_again(rechecks)
        return slow_elsewhere

    def _judge_wholes_again(self, rechecks: Sequence[Run]) -> None:
        """With the times that count now. What a slower machine lost is not held against the build."""
        commands = dict(self._current.commands)
        for name, second in (item for night in rechecks for item in night.commands.items()):
            if first := commands.get(name):
                commands[name] = CommandTime(*map(min, first, second))
        times = {
            each: entry.ns for each, entry in self.entries.items() if entry.ns and not entry.is_machine_slower
        }
        wholes = self._baseline.judge_wholes(self._logs(times), commands, self.rules, measured_twice=True)
        self.overall, self.span = wholes if times else (self.overall, self.span)
        findings = [entry.reference.finding for entry in self.entries.values() if entry.reference]
        # The reference ran on a sample of the shapes, which speaks for the others.
        is_the_machine = "build" not in findings and 2 * findings.count("machine") > len(findings)
        if self.overall and self.overall.is_suspect and is_the_machine:
            self.overall.verdict, self.overall.unconfirmed = "noisy", False

    def _logs(self, times: Mapping[Series, float]) -> Floats:
        return np.log([times.get(series, math.nan) for series in self._baseline.rows])

    def _better_time(self, series: Series, second: SecondMeasurement) -> float:
        """Notes both times in the entry, and returns the one that counts."""
        entry, first_ns = self.entries[series], self._current.timings[series].ns
        entry.first_ns, entry.second_ns = first_ns, second.ns
        looks_normal = second.ns < (entry.baseline_ns or 0) * (1 + self.rules.min_change)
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
        for series, old in self._baseline.replaced.items():
            if (entry := self.entries[series]).verdict != "regressed":
                entry.verdict, entry.causes = "new", (replacement_text(old, series),)

    def _explain_worsening(self, series: Series, entry: NightVerdict) -> None:
        last_night = next(self._baseline.nights_of(series))
        tonight = what_changed(series, last_night, self._current)
        entry.worsened_in, entry.causes = self._current.label, tuple(dict.fromkeys((*tonight, *entry.causes)))

    def _unjudged(self, series: Series, noise: float) -> NightVerdict:
        """An entry with its baseline filled in. It is new or missing until it is judged."""
        row, timing = self._baseline.rows[series], self._current.timings.get(series)
        nights = int(self.rules.nights[row])
        return NightVerdict(
            subject=series.subject,
            verdict="new" if timing else "missing",
            noise=round(float(noise), 5) if nights else None,
            nights=nights,
            ns=timing.ns if timing else None,
            baseline_ns=rounded_ns(math.exp(self.rules.level[row])) if nights else None,
            device_model=series.setup.device_model,
            method=series.setup.method,
            call_count=timing.call_count if timing else None,
        )

    def _judge(self, times: Mapping[Series, float], *, measured_twice: bool) -> None:
        """Set the verdict of those series that have a time here, and a baseline."""
        logs = self._logs(times)
        found = self.rules.judge(logs, measured_twice=measured_twice)
        drifts = np.expm1(logs - found.anchor).round(6).tolist()
        for series, ns in times.items():
            entry, row = self.entries[series], self._baseline.rows[series]
            if not entry.nights:
                continue
            entry.ns, entry.baseline_ns = ns, rounded_ns(math.exp(found.level[row]))
            entry.change = round(ns / entry.baseline_ns - 1, 6)
            entry.drift = None if math.isnan(drifts[row]) else drifts[row]
            entry.weak = entry.nights < NIGHTS_FOR_OWN_NOISE
            entry.unconfirmed = bool(found.unconfirmed[row])
            entry.standing = bool(found.standing[row])
            if found.slower[row]:
                entry.verdict = "regressed"
            elif found.faster[row]:
                entry.verdict = "improved"
            else:
                entry.verdict = "noisy" if abs(entry.change) >= self.rules.min_change else "unchanged"


def _settle(entry: NightVerdict, *, was_suspect: bool) -> bool:
    """Set the final verdict of a subject that was judged again. Returns whether it was slow both times.

    :param was_suspect: False if it was measured again only for the sake of the whole.
    """
    if entry.reference and entry.reference.finding == "build":
        entry.verdict, entry.unconfirmed = "regressed", False
    is_slow = entry.verdict == "regressed"
    if entry.reference and entry.is_machine_slower:
        if is_slow:
            entry.verdict, entry.standing = "noisy", False
        elif was_suspect:  # It was a spike after all.
            entry.reference.finding = "neither"
    if was_suspect or is_slow:
        entry.recheck = "confirmed" if entry.verdict == "regressed" else "cleared"
    return is_slow


def _plot_rank(entry: NightVerdict) -> tuple[bool, bool, float]:
    """The regressed first and the noisy last, each by the size of the change."""
    return entry.verdict != "regressed", entry.verdict == "noisy", -abs(entry.change or 0)
