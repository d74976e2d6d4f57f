"""Give every shape of a run its verdict."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from airflow_rocprof.core.compare.baseline import Baseline, Yardstick
from airflow_rocprof.core.compare.causes import blame_card, what_changed
from airflow_rocprof.core.compare.criteria import Criteria
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.window import History
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.model.verdicts import PLOTTED_SHAPES, Comparison, ShapeVerdict

_NIGHTS_FOR_OWN_NOISE = 5

Verdicts = Mapping[Series, ShapeVerdict]


def compare(
    current: Night, history: History, criteria: Criteria, rechecks: Sequence[Night] = ()
) -> Comparison:
    """``rechecks`` are second measurements, oldest first. They count only for shapes that look regressed."""
    series = [*current.timings, *_missing(current, history, criteria.window)]
    if not series:
        return Comparison(verdicts=[], notes=[*history.notes, "This run has no timings to compare."])
    baseline = Baseline(series, criteria)
    for night in history.nights:
        baseline.add(night)
    yardstick = baseline.yardstick(baseline.times_of(current))
    verdicts = _without_verdicts(series, current, yardstick)
    _judge(verdicts, {each: timing.ns for each, timing in current.timings.items()}, yardstick)
    slow_elsewhere = _apply_rechecks(verdicts, current, rechecks, yardstick)
    _explain(verdicts, current, baseline)

    notes = [*history.notes, *_notes_on_history(verdicts, current, history)]
    if card := blame_card(verdicts, current, slow_elsewhere, criteria.min_change):
        notes.insert(0, card)
    entries = list(verdicts.values())
    return Comparison(
        verdicts=entries,
        geomean_change=_geomean_change(entries),
        weighted_change=_weighted_change(entries),
        notes=notes,
    )


def _missing(current: Night, history: History, window: int) -> list[Series]:
    setups = current.setups()
    if current.missing is not None:
        return [Series(shape, setups[0] if setups else Setup("", "")) for shape in current.missing]
    # With no plan, the baseline says what to expect. Accepting a night also accepts what it lacks.
    expected: dict[Series, None] = {}
    for night in history.nights[-window:]:
        expected = ({} if night.accepted else expected) | dict.fromkeys(night.timings)
    measured = {series.shape for series in current.timings}
    absent = (
        each for each in expected if each.shape not in measured and (each.setup in setups or not setups)
    )
    return list({each.shape: each for each in absent}.values())


def _without_verdicts(series: Sequence[Series], current: Night, yardstick: Yardstick) -> Verdicts:
    """An entry for each series, with its baseline filled in. It is new or missing until it is judged."""
    verdicts = {}
    columns = yardstick.nights.tolist(), np.exp(yardstick.level).tolist(), yardstick.noise.typical().tolist()
    for each, nights, baseline_ns, noise in zip(series, *columns, strict=True):
        timing = current.timings.get(each)
        verdicts[each] = ShapeVerdict(
            shape=each.shape,
            verdict="new" if timing else "missing",
            noise=round(noise, 5) if nights else None,
            nights=nights,
            ns=timing.ns if timing else None,
            baseline_ns=_rounded(baseline_ns) if nights else None,
            device_model=each.setup.device_model,
            method=each.setup.method,
            call_count=timing.call_count if timing else None,
        )
    return verdicts


def _judge(verdicts: Verdicts, times: Mapping[Series, float], yardstick: Yardstick) -> None:
    """Set the verdict of those series that have a time here, and a baseline."""
    slower, faster = yardstick.departures(np.log([times.get(series, math.nan) for series in verdicts]))
    for row, (series, entry) in enumerate(verdicts.items()):
        if series in times and entry.baseline_ns:
            entry.ns = times[series]
            entry.change = round(entry.ns / entry.baseline_ns - 1, 6)
            entry.weak = entry.nights < _NIGHTS_FOR_OWN_NOISE
            if slower[row] or faster[row]:
                entry.verdict = "regressed" if slower[row] else "improved"
            else:
                entry.verdict = "noisy" if abs(entry.change) >= yardstick.min_change else "unchanged"


def _apply_rechecks(
    verdicts: Verdicts, current: Night, rechecks: Sequence[Night], yardstick: Yardstick
) -> set[Series]:
    """Judge the suspects again by the better of their times. Returns those that another card confirmed."""
    suspects = {series: entry for series, entry in verdicts.items() if entry.verdict == "regressed"}
    second = {series: night for night in rechecks for series in night.timings if series in suspects}
    failed = {shape for night in rechecks for shape in night.missing or ()}
    better = {}
    for series, entry in suspects.items():
        if series in second:
            entry.first_ns, entry.second_ns = current.timings[series].ns, second[series].timings[series].ns
            better[series] = min(entry.first_ns, entry.second_ns)
        elif series.shape in failed:
            entry.recheck = "failed"
    _judge(verdicts, better, yardstick)
    slow_elsewhere = set()
    for series, night in second.items():
        confirmed = suspects[series].verdict == "regressed"
        suspects[series].recheck = "confirmed" if confirmed else "cleared"
        if confirmed and night.card_of(night.timings[series]) != current.card_of(current.timings[series]):
            slow_elsewhere.add(series)
    return slow_elsewhere


def _explain(verdicts: Verdicts, current: Night, baseline: Baseline) -> None:
    """Add causes to the shapes that moved, and their history to those that most deserve a plot."""
    notable = [(s, entry) for s, entry in verdicts.items() if entry.change is not None]
    notable = [(s, entry) for s, entry in notable if entry.verdict != "unchanged" or entry.recheck]
    notable.sort(key=lambda item: _plot_rank(item[1]))
    for place, (series, entry) in enumerate(notable):
        row = baseline.rows[series]
        if place < PLOTTED_SHAPES:
            entry.history = tuple(map(_rounded, baseline.recent_ns(row)))
        if entry.verdict in ("regressed", "improved") and (before := baseline.last_normal_night(row)):
            entry.causes = tuple(what_changed(series, before, current))


def _plot_rank(entry: ShapeVerdict) -> tuple[bool, bool, float]:
    return entry.verdict != "regressed", entry.verdict == "noisy", -abs(entry.change or 0)


def _notes_on_history(verdicts: Verdicts, current: Night, history: History) -> Iterator[str]:
    if weak := sum(entry.weak for entry in verdicts.values()):
        yield (
            f"The verdicts on {weak} of {len(verdicts)} shapes are weaker: their baseline has fewer than "
            f"{_NIGHTS_FOR_OWN_NOISE} nights. A short history borrows its noise from similar shapes."
        )
    earlier = " or ".join(map(str, history.other_setups))
    judged = {series.setup for series, entry in verdicts.items() if entry.change is not None}
    for setup in (setup for setup in current.setups() if setup not in judged):
        nothing = f"Nothing measured on {setup} is comparable" if judged else "Nothing is comparable"
        if any(setup in night.setups() for night in history.nights):
            yield f"{nothing}: the earlier nights have other shapes, or another problem_key."
        elif earlier:
            yield f"{nothing}: the device model or method differs. This run: {setup}. Before: {earlier}."
        else:
            yield f"{nothing}: there are no earlier timings."


def _geomean_change(entries: Sequence[ShapeVerdict]) -> float | None:
    logs = [math.log(entry.ns / entry.baseline_ns) for entry in entries if entry.ns and entry.baseline_ns]
    return round(math.expm1(fmean(logs)), 6) if logs else None


def _weighted_change(entries: Sequence[ShapeVerdict]) -> float | None:
    now = before = 0.0
    for entry in entries:
        if entry.call_count and entry.ns and entry.baseline_ns:
            now += entry.call_count * entry.ns
            before += entry.call_count * entry.baseline_ns
    return round(now / before - 1, 6) if before else None


def _rounded(ns: float) -> float:
    """Without the digits that the way through a logarithm made up."""
    return float(f"{ns:.10g}")
