"""Compare a night with its history: a verdict for every shape, and what there is to say about the whole."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from airflow_rocprof.core.compare.baseline import Baseline
from airflow_rocprof.core.compare.causes import blame_card
from airflow_rocprof.core.compare.coverage import missing_series, reasons, uncompared_series
from airflow_rocprof.core.compare.kernels import of_kernels
from airflow_rocprof.core.compare.shape_verdicts import NIGHTS_FOR_OWN_NOISE, ShapeVerdicts
from airflow_rocprof.core.compare.yardstick import NIGHTS_IN_A_ROW
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.window import History
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.timings import Series
from airflow_rocprof.core.model.verdicts import Comparison, ShapeVerdict
from airflow_rocprof.core.util.locations import name_of


def compare(
    current: Night, history: History, criteria: Criteria, rechecks: Sequence[Night] = ()
) -> Comparison:
    """``rechecks`` are second measurements, oldest first. They count only for the suspects."""
    if not current.label.name:  # Shard results take the name of the package that they are going into.
        current = current.named(name_of(history.own))
    series = _series_of(current, history.nights, criteria)
    if not series:
        return _without_timings(current, history, criteria)
    baseline = Baseline(series, criteria)
    for night in history.nights:
        baseline.add(night)
    return _compare(current, ShapeVerdicts(series, current, baseline), history, criteria, rechecks)


def replay(nights: Sequence[Night], criteria: Criteria) -> Iterator[Comparison]:
    """Judge each night against those before it, in one pass. Verdicts that a night has stored stand."""
    every_series = dict.fromkeys(series for night in nights for series in _series_of(night, [], criteria))
    baseline = Baseline(list(every_series), criteria)
    for number, night in enumerate(nights):
        history = History(list(nights[max(0, number - criteria.window) : number]))
        series = _series_of(night, history.nights, criteria)
        if not series:
            yield _without_timings(night, history, criteria)
        elif night.exceptions is not None:
            yield Comparison(verdicts=list(night.verdicts))
            baseline.add(night)
        else:
            verdicts = ShapeVerdicts(series, night, baseline)
            yield _compare(night, verdicts, history, criteria, ())
            baseline.add(night, verdicts.yardstick)


def _series_of(night: Night, earlier: Sequence[Night], criteria: Criteria) -> list[Series]:
    return [*night.timings, *missing_series(night, earlier[-criteria.window :])]


def _without_timings(current: Night, history: History, criteria: Criteria) -> Comparison:
    reason = "This run has no timings to compare."
    comparison = Comparison(
        verdicts=[],
        notes=[reason, *history.notes],
        uncompared=1,
        uncompared_reasons=[reason],
        strict=criteria.strict,
        package=history.own,
    )
    return _completed(comparison, current, history)


def _compare(
    current: Night, verdicts: ShapeVerdicts, history: History, criteria: Criteria, rechecks: Sequence[Night]
) -> Comparison:
    slow_elsewhere = verdicts.apply_rechecks(rechecks, criteria)
    verdicts.explain()
    card = blame_card(verdicts.entries, current, slow_elsewhere, criteria.min_change)
    judged = {series for series, entry in verdicts.entries.items() if entry.change is not None}
    uncompared = uncompared_series(current, history, judged)
    why = list(reasons(uncompared, history, judged))
    entries = list(verdicts.entries.values())
    comparison = Comparison(
        verdicts=entries,
        geomean_change=_geomean_change(entries),
        weighted_change=_weighted_change(entries),
        notes=[*why, *([card] if card else []), *history.notes, *_caveats(entries, current.of)],
        uncompared=len(uncompared),
        uncompared_reasons=why,
        strict=criteria.strict,
        first_night=history.starts_here,
        package=history.own,
    )
    return _completed(comparison, current, history)


def _completed(comparison: Comparison, current: Night, history: History) -> Comparison:
    """Kernels are also held against the last night that came to its end."""
    if current.of == "shapes":
        return comparison
    # A run that has been accepted is the last night of its own history.
    earlier = [night for night in history.nights if night.timings and night.label is not current.label]
    whole = [night for night in earlier if not night.failed_shards] or earlier
    return of_kernels(comparison, whole[-1].timings if whole else {}, current.timings, current.failed_shards)


def _caveats(entries: Sequence[ShapeVerdict], subjects: str) -> Iterator[str]:
    if slowed := sum(entry.is_machine_slower for entry in entries):
        yield (
            f"The machine is slower: on {slowed} of {len(entries)} shapes the reference build is as slow as "
            "this one. These times stay out of the baseline. If the machine stays so, accept this night."
        )
    if weak := sum(entry.weak for entry in entries):
        yield (
            f"The verdicts on {weak} of {len(entries)} {subjects} are weaker: their baseline has fewer than "
            f"{NIGHTS_FOR_OWN_NOISE} nights. A short history borrows its noise from similar {subjects}."
        )
    if unconfirmed := sum(entry.unconfirmed for entry in entries):
        yield (
            f"{unconfirmed} of {len(entries)} {subjects} are slow tonight, but this history has had such "
            "spikes. "
            f"They count as noisy until a second measurement or {NIGHTS_IN_A_ROW} slow nights confirm them."
        )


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
