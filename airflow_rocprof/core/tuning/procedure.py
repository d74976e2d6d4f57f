"""One shard's tuning, as its turns under one lease: search, check, verify and measure afresh."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.rounds import Rounds, has_general_failure, timings_of, turns_of
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.measure.turns import Turn, TurnResult
from airflow_rocprof.core.model.comparisons import TunerName
from airflow_rocprof.core.model.measurements import Measurement, Timing
from airflow_rocprof.core.model.subjects import Shape, Subject
from airflow_rocprof.core.model.timings import typical_timings
from airflow_rocprof.core.model.verdicts import AbVerdict, Criteria
from airflow_rocprof.core.ranking.rank import rank
from airflow_rocprof.core.tuning.stages import TuneOptions
from airflow_rocprof.core.tuning.tuner import Entry, Family, families
from airflow_rocprof.core.tuning.tuners import TUNERS
from airflow_rocprof.core.util.documents import Document, write_document
from airflow_rocprof.core.workloads.base import Workload

log = logging.getLogger(__name__)

OUTCOME_FILE = "tuning.json"
DEFAULT, TUNED = range(2)
"""The places of the two builds: without the file, and with it."""

NOT_TAKEN = "The library did not take the entry."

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


class Trial(NamedTuple):
    entry: Entry
    change: float = 0.0
    """Of the time of all calls of the family."""
    objection: str = ""
    verified: frozenset[Shape] = frozenset()
    apis: Mapping[str, bool] = {}


def solutions(rows: Iterable[Timing]) -> dict[Shape, set[str]]:
    found: dict[Shape, set[str]] = {}
    for row in rows:
        if isinstance(row, Measurement):
            found.setdefault(row.shape, set()).add(row.solution)
    return found


def taken_for(entries: Mapping[Family, Entry], timings: AbTimings) -> set[Family]:
    """The families in which the entry changed what ran. A solution need not suit all of a family's shapes."""
    before, after = solutions(timings.a), solutions(timings.b)
    return {
        family
        for family, entry in entries.items()
        if any(after.get(shape) == {entry.solution} != before.get(shape) for shape in family)
    }


def weigh(entry: Entry, verdicts: Collection[AbVerdict], margin: float) -> Trial:
    """For all of a family's shapes together, weighted by their calls."""
    times = [((each.call_count or 1) * (each.baseline_ns or 0), each) for each in verdicts]
    change = sum(ns * (each.change or 0) for ns, each in times) / sum(ns for ns, _ in times)
    if change > -margin:
        what = "the time of the shapes that would share it" if len(verdicts) > 1 else "its time"
        return Trial(entry, change, f"Solution {entry.solution} changed {what} by {change:+.1%}.")
    at_worst = sum(ns * (each.high or 0) for ns, each in times)
    if at_worst >= 0 or not any(each.verdict == "improved" for each in verdicts):
        return Trial(entry, change, f"Solution {entry.solution} gained {-change:.1%}, which may be noise.")
    return Trial(entry, change)


class Procedure:
    """The ``Schedule`` of a tuning. It serves one run."""

    def __init__(self, options: TuneOptions, workload_options: Mapping[str, Any], shards: int = 1) -> None:
        self.terms = options, shards
        self._tuner, self._options, self._shards = TUNERS[options.tuner], options, shards
        self._searcher = self._tuner.search(workload_options)
        self._verifier = self._tuner.verifier(workload_options)
        self._apis = self._tuner.apis(workload_options)
        self._criteria = Criteria(min_change=options.margin)
        self._numbers = itertools.count(1)
        self._done: Sequence[TurnResult] = []
        self._candidates: dict[Family, list[Entry]] = {}
        self._trials: dict[Family, list[Trial]] = {}
        self._best: dict[Family, Trial] = {}
        self._reasons: dict[Family, str] = {}
        self._header = self._error = ""
        self._steps = self._all_steps()

    def __call__(self, done: Sequence[TurnResult]) -> list[Turn]:
        self._done = done
        return [] if has_general_failure(done) else next(self._steps, [])

    def _all_steps(self) -> Steps:
        yield [Turn(DEFAULT, next(self._numbers), step="first timing", span=(0, _SEARCHING[0]))]
        ranking = rank(typical_timings(self._done[0].measurements).values())
        yield from self._search(families((each.timing.shape for each in ranking.shapes), self._tuner))
        if not self._header and any(each.turn.search and not each.missing for each in self._done):
            self._error = f"{self._tuner.workload} wrote no entry that can be read. Is it too old to tune?"
        # A file can hold one entry for a family, so a family's candidates are tried one after another.
        for place in range(max(map(len, self._candidates.values()), default=0)):
            yield from self._check({f: each[place] for f, each in self._candidates.items() if each[place:]})
        if self._was_ignored():
            self._error = f"{self._tuner.library} ignored the file: it ran none of its solutions."
        yield from self._measure_afresh(self._choose())

    def _search(self, waiting: Sequence[Family]) -> Steps:
        """A turn for each family. In a batch, a search that crashed halfway would pass for a finished one."""
        deadline, failures = monotonic() + (self._options.time_budget or math.inf), 0
        for place, family in enumerate(self._sound_families(waiting), 1):
            if failures >= _MOST_FAILED_SEARCHES:
                self._reasons[family] = f"It was not searched, after {failures} searches in a row had failed."
            elif monotonic() > deadline:
                self._reasons[family] = "The time budget ended before its search."
            else:
                log.info("Search %d of %d: %s.", place, len(waiting), family[0])
                turn = Turn(DEFAULT, next(self._numbers), frozenset(family), False, self._searcher)
                searched, span = (
                    sum(map(len, waiting[: place - 1])),
                    _part(_SEARCHING, place - 1, len(waiting)),
                )
                yield [turn._replace(step="searching", finished=searched, span=span)]
                if self._sound_families([family]):
                    self._take_winners(family)
                failures = failures + 1 if self._done[-1].missing or not self._header else 0

    def _take_winners(self, family: Family) -> None:
        path, key = self._done[-1].job.out_dir / self._tuner.device_file, self._tuner.key_of(family[0])
        found = self._tuner.parse(path.read_text(errors="replace") if path.exists() else "")
        if not (found.header and found.entries):
            return
        self._header = self._header or found.header
        winners = {entry.solution: entry for entry in found.entries if entry.key == key}
        self._candidates[family] = [
            entry for index, entry in winners.items() if any(self._defaults[s] != {index} for s in family)
        ]
        if winners and not self._candidates[family]:
            self._reasons[family] = "The library's own choice won the search."

    def _check(self, entries: Mapping[Family, Entry]) -> Steps:
        """An A/B of the build without and with these entries."""
        self._deploy(entries)
        rounds, start = Rounds(self._criteria, self._options.max_rounds, self._shards), len(self._done)
        shapes = self._sound(entries)
        for count in range(1, self._options.max_rounds + 1):
            if not shapes:
                break
            log.info("Checking entries, round %d. Undecided shapes: %d.", count, len(shapes))
            yield self._round(shapes, "checking", _part(_CHECKING, count - 1, max(count + 1, _FRESH_ROUNDS)))
            timings = self._timings(start)
            shapes = self._sound(taken_for(entries, timings)).intersection(rounds.undecided(timings))
        timings = self._timings(start)
        verdicts = {each.subject: each for each in compare_paired(timings, self._criteria).verdicts}
        taken = taken_for(entries, timings)
        trials = {
            family: weigh(entries[family], [verdicts[shape] for shape in family], self._options.margin)
            if family in taken
            else Trial(entries[family], objection=NOT_TAKEN)
            for family in self._sound_families(entries)
        }
        yield from self._verify(trials)
        yield from self._try_apis(trials)
        for family, trial in trials.items():
            self._trials.setdefault(family, []).append(trial)

    def _verify(self, trials: dict[Family, Trial]) -> Steps:
        """An entry is wrong if it fails a check that the default passes. If both fail, it is unchecked."""
        gaining = [family for family, trial in trials.items() if not trial.objection]
        shapes = [shape for family in gaining for shape in family]
        tuned = yield from self._probe(TUNED, self._verifier, shapes, "verifying")
        right = {row.shape: row.solution for row in tuned if row.validated}
        default = yield from self._probe(DEFAULT, self._verifier, set(shapes) - right.keys(), "verifying")
        wrong = {row.shape for row in default if row.validated}
        for family in gaining:
            solution = trials[family].entry.solution
            if wrong.intersection(family):
                objection = f"Solution {solution} failed the check of its result, which the default passes."
                trials[family] = trials[family]._replace(objection=objection)
            elif solution in map(right.get, family):
                trials[family] = trials[family]._replace(verified=frozenset(right).intersection(family))

    def _try_apis(self, trials: dict[Family, Trial]) -> Steps:
        """Learn whom each entry reaches. That may also be why the benchmark's own calls did not take it."""
        asked = [family for family, trial in trials.items() if trial.objection in ("", NOT_TAKEN)]
        for api, workload in self._apis.items():
            rows = yield from self._probe(
                TUNED, workload, [s for family in asked for s in family], "trying APIs"
            )
            ran = solutions(rows)
            for family in asked:
                if found := set().union(*(ran.get(shape, ()) for shape in family)):
                    trial = trials[family]
                    trials[family] = trial._replace(apis={**trial.apis, api: trial.entry.solution in found})
        for family in asked:
            takers = [api for api, took in trials[family].apis.items() if took]
            if trials[family].objection and 0 < len(takers) < len(trials[family].apis):
                objection = f"Only the {takers[0]} API takes the entry, and this call uses another."
                trials[family] = trials[family]._replace(objection=objection)

    def _probe(
        self, build: int, workload: Workload, shapes: Collection[Shape], step: str
    ) -> Generator[list[Turn], None, list[Measurement]]:
        if not shapes:
            return []
        turn = Turn(build, next(self._numbers), frozenset(shapes), False, workload, may_fail=True)
        finished = len(self._done[0].planned) - len(shapes)
        yield [turn._replace(step=step, finished=finished, span=(_CHECKING[1], _CHECKING[1]))]
        return self._done[-1].measurements

    def _was_ignored(self) -> bool:
        """Whether no entry was taken. Entries for a skipped or a default solution prove nothing."""
        objections = {
            trial.objection
            for family, trials in self._trials.items()
            for trial in trials
            if trial.entry.solution
            not in set(self._tuner.skipped_solutions).union(*(self._defaults[shape] for shape in family))
        }
        return objections == {NOT_TAKEN}

    def _choose(self) -> dict[Family, Entry]:
        kept = {}
        for family in self._sound_families(self._trials):
            best = min(self._trials[family], key=lambda trial: (bool(trial.objection), trial.change))
            self._best[family] = best
            if best.objection:
                self._reasons[family] = best.objection
            else:
                kept[family] = best.entry
        return kept

    def _measure_afresh(self, kept: Mapping[Family, Entry]) -> Steps:
        """The timings that chose an entry overstate its gain (the winner's curse), so take new ones."""
        self._deploy(kept)
        start, first = len(self._done), (self._done[-1].turn.round or 0) + 1
        for count in range(_FRESH_ROUNDS):
            if shapes := self._sound(kept):
                yield self._round(shapes, "confirming", _part(_CONFIRMING, count, _FRESH_ROUNDS))
        sound = {family: kept[family] for family in self._sound_families(kept)}
        if taken_for(sound, self._timings(start)) != sound.keys():
            self._error = (
                f"{self._tuner.library} did not take every entry of the final file, though it had before."
            )
        self._deploy(sound)
        reasons = [(shape, reason) for family, reason in self._reasons.items() for shape in family]
        outcome = ShardOutcome(
            first_fresh_round=first,
            reasons=reasons,
            error=self._error,
            tuner=self._tuner.name,
            verified=[shape for family in sound for shape in family if shape in self._best[family].verified],
            apis=[(s, dict(best.apis)) for family, best in self._best.items() if best.apis for s in family],
        )
        write_document(outcome, self._folder / OUTCOME_FILE)

    def _round(self, shapes: frozenset[Shape], step: str, span: tuple[float, float]) -> list[Turn]:
        finished = len(self._done[0].planned) - len(shapes)
        return [
            turn._replace(profiled=False, step=step, finished=finished, span=_part(span, place, 2))
            for place, turn in enumerate(turns_of(next(self._numbers), shapes))
        ]

    def _timings(self, start: int) -> AbTimings:
        return dataclasses.replace(
            timings_of(self._done[start:], "shapes", self._shards), failed=self._failed()
        )

    def _failed(self) -> dict[Subject, str]:
        return {entry.shape: entry.reason for turn in self._done for entry in turn.missing}

    def _sound_families(self, among: Collection[Family]) -> list[Family]:
        """An entry would also apply to a shape that failed, where nothing can vouch for it."""
        failed = {self._tuner.key_of(entry.shape) for turn in self._done for entry in turn.missing}
        unsound = {family for family in among if failed and self._tuner.key_of(family[0]) in failed}
        self._reasons |= dict.fromkeys(unsound, "It shares its entry with a shape that failed.")
        return [family for family in among if family not in unsound]

    def _sound(self, among: Collection[Family]) -> frozenset[Shape]:
        return frozenset(shape for family in self._sound_families(among) for shape in family)

    def _deploy(self, entries: Mapping[Family, Entry]) -> None:
        text = self._header + "".join(entry.lines for entry in entries.values())
        (self._folder / self._tuner.device_file).write_text(text, encoding="utf-8")

    @cached_property
    def _defaults(self) -> dict[Shape, set[str]]:
        return solutions(self._done[0].measurements)

    @property
    def _folder(self) -> Path:
        """The one above the turns' own."""
        return self._done[0].job.out_dir.parent


def _part(span: tuple[float, float], place: int, parts: int) -> tuple[float, float]:
    start, length = span[0], (span[1] - span[0]) / parts
    return start + place * length, start + (place + 1) * length
