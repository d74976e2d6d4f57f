"""Judge an A/B.

Each shard is decided alone, from its own rounds. So a shard that is still measuring and the judge of the
whole run come to the same verdicts.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from msgspec.structs import asdict, replace

from airflow_rocprof.core.ab.statistics import Decision, decide, more_rounds
from airflow_rocprof.core.ab.timings import (
    AbTimings,
    BuildTimings,
    ByRound,
    Pair,
    fastest_shard,
    pair_up,
    timings_by_round,
    typical_ns,
)
from airflow_rocprof.core.ab.whole import Parts, judge_overall, judge_span, of_commands
from airflow_rocprof.core.judging.causes import what_changed
from airflow_rocprof.core.judging.describe import describe_shapes
from airflow_rocprof.core.judging.kernels import of_kernels, replacement_text, replacements
from airflow_rocprof.core.judging.noise import rounded_ns
from airflow_rocprof.core.judging.whole import name_parts, with_failed_shards, with_wholes
from airflow_rocprof.core.model.comparisons import AbResult, Pairing
from airflow_rocprof.core.model.measurements import KernelTime
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.model.subjects import Kernel, Subject, command_of
from airflow_rocprof.core.model.timings import Series, Setup, pooled, series_of
from airflow_rocprof.core.model.verdicts import AbVerdict, Criteria, Verdict, WholeVerdict
from airflow_rocprof.core.runs.run import Run
from airflow_rocprof.core.util.grouping import grouped


def compare_paired(timings: AbTimings, criteria: Criteria) -> AbResult:
    """B against A: a positive change means that B is slower."""
    a, b = timings_by_round(timings.a), timings_by_round(timings.b)
    compare = _compare_kernels if timings.of == "kernels" else _compare_shapes
    comparison = compare(timings, a, b, criteria)
    describe_shapes(comparison, timings.a, timings.b)
    return comparison


def _compare_shapes(timings: AbTimings, a: BuildTimings, b: BuildTimings, criteria: Criteria) -> AbResult:
    verdicts, parts = _judge_pairs(timings, pair_up(a, b), criteria)
    verdicts += _unpaired(a, b, verdicts, timings.failed)
    overall = judge_overall(parts, criteria)
    comparison = _result(timings, verdicts, overall, criteria, *_uncompared(verdicts, a))
    return with_failed_shards(with_wholes(comparison, overall, None, criteria), timings.failed_shards)


def _compare_kernels(timings: AbTimings, a: BuildTimings, b: BuildTimings, criteria: Criteria) -> AbResult:
    before, now = _typical_turns(a), _typical_turns(b)
    replaced = replacements(before, now)
    predecessors = {
        new: _as_if_called(a[old], before[old].call_count / now[new].call_count)
        for new, old in replaced.items()
    }
    verdicts, _ = _judge_pairs(timings, pair_up(a | predecessors, b), criteria)
    for entry in verdicts:
        if old := replaced.get(series_of(entry)):
            entry.causes = (replacement_text(old, series_of(entry)),)
            if entry.verdict != "regressed":
                entry.verdict, entry.needs, entry.low, entry.high = "new", "", None, None
    verdicts += _unpaired(a, b, verdicts, timings.failed)
    # A kernel that B merely lacks has vanished, which ``of_kernels`` says.
    verdicts = [each for each in verdicts if each.verdict != "missing" or each.subject in timings.failed]

    commands = _commands(timings, "total_ns", criteria)
    overall = judge_overall(commands, criteria)
    span = judge_span(_commands(timings, "span_ns", criteria), criteria)
    for whole in (overall, span):
        name_parts(whole, timings.a, timings.b)
    # A command's whole judges the kernels that came and went, and those that only some rounds have.
    judged = {command_of(pair.series.subject) for pair in commands}
    left = [entry for entry in verdicts if command_of(entry.subject) not in judged]
    uncompared, reasons = _uncompared(left, a) if left or not overall else (0, [])
    comparison = _result(timings, verdicts, overall, criteria, uncompared, reasons)
    comparison = of_kernels(comparison, AbVerdict, before, now, timings.failed_shards)
    return with_wholes(comparison, overall, span, criteria)


def _judge_pairs(timings: AbTimings, pairs: list[Pair], criteria: Criteria) -> tuple[list[AbVerdict], Parts]:
    """A verdict for each series that both builds have, and the decisions on which these rest."""
    pairs = [pair for pair in pairs if pair.series.subject not in timings.failed]
    decisions = _decide_each_shard(pairs, criteria.min_change, timings.shards)
    # Where shards share a shape's kernels, A's best is the one that B must match.
    by_series = grouped((pair.series, pair) for pair in pairs)
    best = [min(alike, key=lambda pair: pair.baseline_ns) for alike in by_series.values()]
    # What differs between the builds as a whole is said once, and not for every shape.
    results = {name: replace(result, builds=[]) for name, result in timings.results.items()}
    verdicts = [_verdict(pair, decisions.get(pair), results) for pair in best]
    for entry in verdicts:
        entry.disturbed = entry.subject in timings.disturbed_subjects
    return verdicts, {pair: decisions[pair] for pair in best if pair in decisions}


def _result(
    timings: AbTimings,
    verdicts: list[AbVerdict],
    overall: WholeVerdict | None,
    criteria: Criteria,
    uncompared: int,
    reasons: list[str],
) -> AbResult:
    results = timings.results.values()
    notes = [*reasons, *timings.unlisted]
    notes += [f"Shard {result.name} failed: {result.error}" for result in results if result.error]
    if leaning := sum(entry.verdict == "noisy" and (entry.low or 0) > 0 for entry in verdicts):
        notes.append(f"Noisy {timings.of} that lean to slower: {leaning}. More rounds would tell.")
    return AbResult(
        verdicts=verdicts,
        paired=Pairing(
            a=timings.build_a,
            b=timings.build_b,
            low=overall.low if overall else None,
            high=overall.high if overall else None,
            min_change=criteria.min_change,
            named_twice=any(result.named_twice for result in results),
        ),
        notes=notes,
        uncompared=uncompared,
        uncompared_reasons=reasons,
        strict=criteria.strict,
        disturbed=timings.disturbed,
    )


def _commands(timings: AbTimings, figure: Literal["total_ns", "span_ns"], criteria: Criteria) -> Parts:
    a, b = (timings_by_round(of_commands(rows, figure)) for rows in (timings.a, timings.b))
    return _decide_each_shard(pair_up(a, b), criteria.min_overall_change, timings.shards)


def _as_if_called(shards: dict[str, ByRound], factor: float) -> dict[str, ByRound]:
    """A kernel and the one that took its place are compared by the time of all their calls."""
    return {
        shard: {number: replace(row, ns=row.ns * factor) for number, row in rounds.items()}
        for shard, rounds in shards.items()
    }


def _typical_turns(timings: BuildTimings) -> dict[Series, KernelTime]:
    """For each kernel, the sum over its shards of the turn in which its total time was the median."""
    turns = (
        sorted(rounds.values(), key=lambda row: row.total_ns)[len(rounds) // 2]
        for series, shards in timings.items()
        if isinstance(series.subject, Kernel)
        for rounds in shards.values()
    )
    kernels = (replace(row, round=None) for row in turns if isinstance(row, KernelTime))
    return {series_of(row): row for row in pooled(kernels)}


def _decide_each_shard(pairs: Sequence[Pair], min_change: float, shards: int) -> Parts:
    """A decision for each pair that has two rounds or more."""
    by_shard = grouped((pair.shard, pair) for pair in pairs if len(pair.differences) > 1)
    decisions: dict[Pair, Decision] = {}
    for members in by_shard.values():
        rounds = sorted({number for pair in members for number in pair.differences})
        differences = np.array([[pair.differences.get(n, math.nan) for n in rounds] for pair in members])
        times = np.array([pair.baseline_ns for pair in members])
        decided = decide(differences, times, min_change, max(shards, len(by_shard)))
        decisions.update(zip(members, decided, strict=True))
    return decisions


def _verdict(pair: Pair, decision: Decision | None, results: Mapping[str, ShardResult]) -> AbVerdict:
    last_a, last_b = pair.a[max(pair.a)], pair.b[max(pair.b)]
    entry = _entry(pair.series, "noisy", call_count=last_b.call_count or last_a.call_count)
    entry.rounds, entry.baseline_ns = len(pair.differences), rounded_ns(pair.baseline_ns)
    sides = (Run(timings={pair.series: timing}, shards=results) for timing in (last_a, last_b))
    entry.causes = tuple(what_changed(pair.series, *sides))
    if not pair.differences:
        entry.needs = "two rounds with both builds"
        return entry
    change = decision.change if decision else next(iter(pair.differences.values()))
    entry.change, entry.ns = _fraction(change), rounded_ns(pair.baseline_ns * math.exp(change))
    if not decision:
        entry.needs = "a second round"
        return entry
    entry.verdict, entry.noise = decision.verdict, round(decision.noise, 5)
    entry.low, entry.high = _fraction(change - decision.margin), _fraction(change + decision.margin)
    if decision.verdict == "noisy":
        entry.needs = more_rounds(decision.rounds_needed - entry.rounds)
    return entry


def _unpaired(
    a: BuildTimings, b: BuildTimings, paired: Sequence[AbVerdict], failed: Mapping[Subject, str]
) -> list[AbVerdict]:
    """What only B has is new. What B lacks, or either build failed on, is missing."""
    missing = {subject: AbVerdict(subject=subject, verdict="missing") for subject in failed}
    subjects_of_b, judged = {series.subject for series in b}, set(map(series_of, paired))
    for series, shards in a.items():
        if series.subject in failed or series.subject not in subjects_of_b:
            calls, ns = _calls_and_time(shards)
            missing[series.subject] = _entry(series, "missing", call_count=calls, baseline_ns=ns)
    for subject, entry in missing.items():
        entry.causes = (failed.get(subject, "B has no timing of it."),)
    new = []
    for series, shards in b.items():
        if series not in judged and series.subject not in failed:
            calls, ns = _calls_and_time(shards)
            new.append(_entry(series, "new", call_count=calls, ns=ns))
    return [*missing.values(), *new]


def _calls_and_time(shards: dict[str, ByRound]) -> tuple[int | None, float]:
    rounds = shards[fastest_shard(shards)]
    return rounds[max(rounds)].call_count, rounded_ns(typical_ns(rounds))


def _entry(series: Series, verdict: Verdict, **fields: Any) -> AbVerdict:
    return AbVerdict(subject=series.subject, verdict=verdict, **asdict(series.setup), **fields)


def _uncompared(verdicts: Sequence[AbVerdict], a: BuildTimings) -> tuple[int, list[str]]:
    """How many shapes were measured and yet not judged, and why."""
    if not verdicts:
        return 1, ["B has no timings." if a else "Neither build has any timings."]
    setups, reasons = {series.subject: series.setup for series in a}, []
    unlike = [entry for entry in verdicts if entry.verdict == "new" and entry.subject in setups]
    if unlike:
        of_a, of_b = setups[unlike[0].subject], Setup(unlike[0].device_model, unlike[0].method)
        reasons.append(f"The device model or method differs. A: {of_a}. B: {of_b}.")
    elif all(entry.verdict == "new" for entry in verdicts):
        return len(verdicts), ["A and B have nothing in common." if a else "A has no timings."]
    if short := sum(entry.verdict == "noisy" and entry.low is None for entry in verdicts):
        reasons.append("A verdict takes two rounds that have both builds.")
    return len(unlike) + short, reasons


def _fraction(logarithm: float) -> float:
    return round(math.expm1(logarithm), 6)
