"""One shard's tuning, as its turns under one lease: search, check, verify and measure afresh."""

import itertools
import logging
import math
from collections.abc import Collection, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.rounds import has_general_failure, timings_of, undecided, with_both_builds
from airflow_rocprof.core.measure.turns import Turn, TurnResult
from airflow_rocprof.core.model.comparisons import TunerName
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape, Subject
from airflow_rocprof.core.model.timings import typical_timings
from airflow_rocprof.core.model.verdicts import AbVerdict, Criteria
from airflow_rocprof.core.ranking.rank import rank
from airflow_rocprof.core.tuning.stages import TuneOptions
from airflow_rocprof.core.tuning.tuner import Entry, Family, families, refuse_spoilers
from airflow_rocprof.core.tuning.tuners import TUNERS
from airflow_rocprof.core.util.documents import Document, write_document
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.workloads.base import Workload

log = logging.getLogger(__name__)

OUTCOME_FILE = "tuning.json"
DEFAULT, TUNED = range(2)
"""The places of the two builds: without the file, and with it."""

_FRESH_ROUNDS = 6
_MOST_FAILED_SEARCHES = 5
"""In a row. On a card that hangs, each would take the whole silence timeout."""
_SEARCHING, _CHECKING, _CONFIRMING = (0.05, 0.7), (0.7, 0.85), (0.85, 1.0)
"""Roughly each phase's part of the work, for showing the time left."""

Steps = Iterator[list[Turn]]


class ShardOutcome(Document, kw_only=True):
    """What a shard leaves for the judge, beside its tuning file."""

    format_version: int = 1
    first_fresh_round: int
    """From this round on, no timing had a say in which entries were kept."""
    reasons: list[tuple[Shape, str]]
    """Why a shape has no entry."""
    error: str = ""
    tuner: TunerName = "hipblaslt"
    verified: list[Shape] = []
    """Those whose result with the entry was found to be right."""
    apis: list[tuple[Shape, dict[str, bool]]] = []
    """For each of the library's APIs that was tried, whether it ran the shape's entry."""


@dataclass(eq=False)
class Trial:
    """A winner of the search, with what the checks have found out about it."""

    family: Family
    entry: Entry
    change: float = 0.0
    """Of the time of all calls of the family."""
    was_taken: bool = True
    """Whether the library ran its solution."""
    objection: str = ""
    """Why it must not be kept."""
    verified: list[Shape] = field(default_factory=list)
    apis: dict[str, bool] = field(default_factory=dict)

    @property
    def depends_on_the_api(self) -> bool:
        return len(set(self.apis.values())) > 1

    def weigh(self, verdicts: Mapping[Subject, AbVerdict], margin: float) -> None:
        """Judge the gain of all of the family's shapes together, weighted by their calls."""
        own, solution = [verdicts[shape] for shape in self.family], self.entry.solution
        times = [((each.call_count or 1) * (each.baseline_ns or 0), each) for each in own]
        self.change = sum(ns * (each.change or 0) for ns, each in times) / sum(ns for ns, _ in times)
        at_worst = sum(ns * (each.high or 0) for ns, each in times)
        if self.change > -margin:
            what = "the time of the shapes that would share it" if len(own) > 1 else "its time"
            self.objection = f"Solution {solution} changed {what} by {self.change:+.1%}."
        elif at_worst >= 0 or not any(each.verdict == "improved" for each in own):
            self.objection = f"Solution {solution} gained {-self.change:.1%}, which may be noise."


class Procedure:
    """The ``Schedule`` of a tuning. It serves one run.

    Each step is a generator. It yields turns, and goes on when their results are in ``_done``.
    """

    def __init__(self, options: TuneOptions, workload_options: Mapping[str, Any], shards: int = 1) -> None:
        self.terms = options, shards
        self._tuner, self._options, self._shards = TUNERS[options.tuner], options, shards
        self._searcher = self._tuner.search(workload_options)
        self._verifier = self._tuner.verifier(workload_options)
        self._apis = self._tuner.apis(workload_options)
        self._numbers = itertools.count(1)
        self._done: Sequence[TurnResult] = []
        self._failed_keys: set[Hashable] = set()
        self._winners: dict[Family, list[Trial]] = {}
        self._checked: list[Trial] = []
        self._reasons: dict[Family, str] = {}
        self._header = self._error = ""
        self._steps = self._all_steps()

    def __call__(self, done: Sequence[TurnResult]) -> list[Turn]:
        self._done = done
        self._failed_keys = {self._tuner.key_of(entry.shape) for each in done for entry in each.missing}
        return [] if has_general_failure(done) else next(self._steps, [])

    def _all_steps(self) -> Steps:
        yield [Turn(DEFAULT, next(self._numbers), step="first timing", span=(0, _SEARCHING[0]))]
        refuse_spoilers(self._tuner, self._done[0].job.tools.seen_environment)  # With those of an image.
        ranking = rank(typical_timings(self._done[0].measurements).values())
        to_tune = families((each.timing.shape for each in ranking.shapes), self._tuner)
        yield from self._search([family for family in to_tune if self._is_sound(family)])
        # A file can hold one entry for a family, so a family's winners are checked one after another.
        for trials in itertools.zip_longest(*self._winners.values()):
            yield from self._check(list(filter(None, trials)))
        if self._was_ignored():
            self._error = f"{self._tuner.library} ignored the file: it ran none of its solutions."
        best = self._sound(
            min(trials, key=lambda trial: (bool(trial.objection), trial.change))
            for trials in self._winners.values()
        )
        first_fresh_round = (self._done[-1].turn.round or 0) + 1
        yield from self._measure_afresh([trial for trial in best if not trial.objection])
        self._write_outcome(to_tune, best, first_fresh_round)

    def _search(self, waiting: Sequence[Family]) -> Steps:
        """A turn for each family. In a batch, a search that crashed halfway would pass for a finished one."""
        deadline, failures = monotonic() + (self._options.time_budget or math.inf), 0
        for place, family in enumerate(waiting):
            if failures >= _MOST_FAILED_SEARCHES:
                self._reasons[family] = f"It was not searched, after {failures} searches in a row had failed."
            elif monotonic() > deadline:
                self._reasons[family] = "The time budget ended before its search."
            else:
                log.info("Search %d of %d: %s.", place + 1, len(waiting), family[0])
                turn = self._turn(family, "searching", _part(_SEARCHING, place, len(waiting)))
                yield [turn._replace(search=self._searcher, finished=sum(map(len, waiting[:place])))]
                if self._is_sound(family):
                    self._take_winners(family)
                failures = failures + 1 if self._done[-1].missing or not self._header else 0
        if not self._header and any(each.turn.search and not each.missing for each in self._done):
            self._error = f"{self._tuner.workload} wrote no entry that can be read. Is it too old to tune?"

    def _take_winners(self, family: Family) -> None:
        path, key = self._done[-1].job.out_dir / self._tuner.device_file, self._tuner.key_of(family[0])
        found = self._tuner.parse(path.read_text(errors="replace") if path.exists() else "")
        if not (found.header and found.entries):
            return
        self._header = self._header or found.header
        winners = {entry.solution: entry for entry in found.entries if entry.key == key}
        new = [entry for name, entry in winners.items() if any(self._defaults[s] != {name} for s in family)]
        if new:
            self._winners[family] = [Trial(family, entry) for entry in new]
        elif winners:
            self._reasons[family] = "The library's own choice won the search."

    def _check(self, trials: list[Trial]) -> Steps:
        """An A/B of the build without and with these entries, and then the other checks."""
        if not (shapes := _shapes_of(self._sound(trials))):
            return
        self._deploy(trials)
        start, criteria = len(self._done), Criteria(min_change=self._options.margin)
        for count in range(self._options.max_rounds):
            log.info("Checking entries, round %d. Undecided shapes: %d.", count + 1, len(shapes))
            span = _part(_CHECKING, count, max(count + 2, _FRESH_ROUNDS))
            yield with_both_builds(self._turn(shapes, "checking", span))
            comparison = compare_paired(timings_of(self._done[start:], "shapes", self._shards), criteria)
            trials = self._sound(trials)
            taken = _taken(trials, self._done[start:])
            if not (shapes := _shapes_of(taken).intersection(undecided(comparison))):
                break
        verdicts = {each.subject: each for each in comparison.verdicts}
        for trial in trials:
            if trial in taken:
                trial.weigh(verdicts, self._options.margin)
            else:
                trial.was_taken, trial.objection = False, "The library did not take the entry."
        self._checked += trials
        yield from self._verify([trial for trial in trials if not trial.objection])
        yield from self._try_apis([trial for trial in trials if not (trial.objection and trial.was_taken)])

    def _verify(self, trials: list[Trial]) -> Steps:
        """An entry is wrong if it fails a check that the default passes. If both fail, it is unchecked."""
        shapes = _shapes_of(trials)
        tuned = yield from self._probe(TUNED, self._verifier, shapes, "verifying")
        right = {row.shape: row.solution for row in tuned if row.validated}
        default = yield from self._probe(DEFAULT, self._verifier, shapes.difference(right), "verifying")
        wrong = {row.shape for row in default if row.validated}
        for trial in trials:
            name = trial.entry.solution
            if wrong.intersection(trial.family):
                trial.objection = f"Solution {name} failed the check of its result, which the default passes."
            elif name in map(right.get, trial.family):
                trial.verified = [shape for shape in trial.family if shape in right]

    def _try_apis(self, trials: list[Trial]) -> Steps:
        """Learn whom each entry reaches. That may also be why the benchmark's own calls did not take it."""
        for api, workload in self._apis.items():
            rows = yield from self._probe(TUNED, workload, _shapes_of(trials), "trying APIs")
            ran = _solutions(rows)
            for trial in trials:
                if found := {solution for shape in trial.family for solution in ran.get(shape, ())}:
                    trial.apis[api] = trial.entry.solution in found
        for trial in trials:
            if not trial.was_taken and trial.depends_on_the_api:
                taker = next(api for api, took in trial.apis.items() if took)
                trial.objection = f"Only the {taker} API takes the entry, and this call uses another."

    def _probe(
        self, build: int, workload: Workload, shapes: frozenset[Shape], step: str
    ) -> Generator[list[Turn], None, list[Measurement]]:
        if not shapes:
            return []
        turn = self._turn(shapes, step, (_CHECKING[1], _CHECKING[1]))
        yield [turn._replace(build=build, search=workload, may_fail=True)]
        return self._done[-1].measurements

    def _was_ignored(self) -> bool:
        """Whether no entry was taken. One for a skipped or a default solution proves nothing."""
        took = {
            trial.was_taken or trial.depends_on_the_api
            for trial in self._checked
            if trial.entry.solution not in self._tuner.skipped_solutions
            and not any(trial.entry.solution in self._defaults[shape] for shape in trial.family)
        }
        return took == {False}

    def _measure_afresh(self, kept: list[Trial]) -> Steps:
        """The timings that chose an entry overstate its gain (the winner's curse), so take new ones."""
        self._deploy(kept)
        start = len(self._done)
        for count in range(_FRESH_ROUNDS):
            if kept:
                span = _part(_CONFIRMING, count, _FRESH_ROUNDS)
                yield with_both_builds(self._turn(_shapes_of(kept), "confirming", span))
                kept = self._sound(kept)
        if _taken(kept, self._done[start:]) != set(kept):
            library = self._tuner.library
            self._error = f"{library} did not take every entry of the final file, though it had before."
        self._deploy(kept)

    def _write_outcome(self, to_tune: list[Family], best: list[Trial], first_fresh_round: int) -> None:
        reasons = self._reasons | {trial.family: trial.objection for trial in best if trial.objection}
        unsound = [family for family in to_tune if not self._is_sound(family)]
        reasons |= dict.fromkeys(unsound, "It shares its entry with a shape that failed.")
        outcome = ShardOutcome(
            first_fresh_round=first_fresh_round,
            reasons=[(shape, reason) for family, reason in reasons.items() for shape in family],
            error=self._error,
            tuner=self._tuner.name,
            verified=[shape for trial in self._sound(best) for shape in trial.verified],
            apis=[(shape, trial.apis) for trial in best if trial.apis for shape in trial.family],
        )
        write_document(outcome, self._folder / OUTCOME_FILE)

    def _turn(self, shapes: Collection[Shape], step: str, span: tuple[float, float]) -> Turn:
        number, finished = next(self._numbers), len(self._done[0].planned) - len(shapes)
        turn = Turn(DEFAULT, number, frozenset(shapes), profiled=False)
        return turn._replace(step=step, finished=finished, span=span)

    def _is_sound(self, family: Family) -> bool:
        """Whether none of its shapes has failed. An entry would apply to that one too, unchecked."""
        return self._tuner.key_of(family[0]) not in self._failed_keys

    def _sound(self, trials: Iterable[Trial]) -> list[Trial]:
        return [trial for trial in trials if self._is_sound(trial.family)]

    def _deploy(self, trials: list[Trial]) -> None:
        text = self._header + "".join(trial.entry.lines for trial in trials)
        (self._folder / self._tuner.device_file).write_text(text, encoding="utf-8")

    @cached_property
    def _defaults(self) -> dict[Shape, set[str]]:
        return _solutions(self._done[0].measurements)

    @property
    def _folder(self) -> Path:
        """The one above the turns' own."""
        return self._done[0].job.out_dir.parent


def _shapes_of(trials: Iterable[Trial]) -> frozenset[Shape]:
    return frozenset(shape for trial in trials for shape in trial.family)


def _solutions(rows: Iterable[Measurement]) -> dict[Shape, set[str]]:
    return {shape: set(ran) for shape, ran in grouped((row.shape, row.solution) for row in rows).items()}


def _taken(trials: list[Trial], turns: Sequence[TurnResult]) -> set[Trial]:
    """Those whose entry changed what ran. A solution need not suit all of a family's shapes."""
    before, after = (
        _solutions(row for each in turns if each.turn.build == build for row in each.measurements)
        for build in (DEFAULT, TUNED)
    )
    return {
        trial
        for trial in trials
        if any(after.get(shape) == {trial.entry.solution} != before.get(shape) for shape in trial.family)
    }


def _part(span: tuple[float, float], place: int, parts: int) -> tuple[float, float]:
    start, length = span[0], (span[1] - span[0]) / parts
    return start + place * length, start + (place + 1) * length
