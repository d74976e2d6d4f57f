"""One shard's tuning, as the turns that it takes under one lease. This module imports NumPy."""

import itertools
import logging
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from time import monotonic

from airflow_rocprof.core.ab.schedule import Rounds, turns_of
from airflow_rocprof.core.compare.paired import compare_paired
from airflow_rocprof.core.compare.pairs import AbTimings
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.timings import nightly_timings
from airflow_rocprof.core.model.tuning import OVERRIDE_VARIABLE, SEARCH_VARIABLE, TUNING_FILE
from airflow_rocprof.core.profiling.turns import Turn, TurnResult
from airflow_rocprof.core.ranking.rank import rank
from airflow_rocprof.core.tuning.choosing import NOT_TAKEN, Trial, solutions, taken_for, weigh
from airflow_rocprof.core.tuning.entries import Entry, Family, TuningFile, families, key_of
from airflow_rocprof.core.tuning.options import TuneOptions
from airflow_rocprof.core.tuning.outcome import DEFAULT, OUTCOME_FILE, SEARCH, TUNED, ShardOutcome
from airflow_rocprof.core.util.documents import write_document

log = logging.getLogger(__name__)

_FRESH_ROUNDS = 6
_MOST_FAILED_SEARCHES = 5
"""In a row. On a card that hangs, each would take the whole silence timeout."""
Steps = Iterator[list[Turn]]


class Procedure:
    """The ``Schedule`` of a tuning. It serves one run."""

    def __init__(self, options: TuneOptions, shards: int = 1) -> None:
        self._options, self._shards = options, shards
        self._criteria = Criteria(min_change=options.margin)
        self._numbers = itertools.count(1)
        self._done: Sequence[TurnResult] = []
        self._candidates: dict[Family, list[Entry]] = {}
        self._trials: dict[Family, list[Trial]] = {}
        self._reasons: dict[Family, str] = {}
        self._first_line = self._error = ""
        self._steps = self._all_steps()

    def __call__(self, done: Sequence[TurnResult]) -> list[Turn]:
        self._done = done
        # A failure that names no shape would only come again.
        return [] if any(turn.error and not turn.missing for turn in done) else next(self._steps, [])

    def _all_steps(self) -> Steps:
        yield [Turn(DEFAULT, next(self._numbers))]
        ranking = rank(nightly_timings(self._done[0].measurements).values())
        yield from self._search(families(each.timing.shape for each in ranking.shapes))
        # A file can hold one entry for a family, so a family's candidates are tried one after another.
        for place in range(max(map(len, self._candidates.values()), default=0)):
            yield from self._check({f: each[place] for f, each in self._candidates.items() if each[place:]})
        if self._was_ignored():
            self._error = f"hipBLASLt ignored the file in {OVERRIDE_VARIABLE}: it ran none of its solutions."
        yield from self._measure_afresh(self._choose())

    def _search(self, waiting: Sequence[Family]) -> Steps:
        """A turn for each family. In a batch, a search that crashed halfway would pass for a finished one."""
        deadline, failures = monotonic() + (self._options.time_budget or math.inf), 0
        for place, family in enumerate(self._sound_families(waiting), 1):
            if failures >= _MOST_FAILED_SEARCHES:
                self._reasons[family] = f"It was not searched, after {failures} searches in a row had failed."
            elif monotonic() > deadline:
                self._reasons[family] = "The time budget ended before its search."
            elif not self._error:
                log.info("Search %d of %d: %s.", place, len(waiting), family[0])
                yield [Turn(SEARCH, next(self._numbers), frozenset(family), profiled=False)]
                failures = failures + 1 if self._done[-1].missing else 0
                if self._sound_families([family]):
                    self._take_winners(family)

    def _take_winners(self, family: Family) -> None:
        path, key = self._done[-1].job.out_dir / TUNING_FILE, key_of(family[0])
        found = TuningFile.parse(path.read_text(errors="replace") if path.exists() else "")
        if not self._first_line and not (found.first_line and found.entries):
            self._error = (
                f"hipblaslt-bench wrote no entry that can be read to the file in {SEARCH_VARIABLE}. "
                "Is it too old to tune?"
            )
            return
        self._first_line = self._first_line or found.first_line
        winners = {entry.solution: entry for entry in found.entries if entry.matches(key)}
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
            yield self._round(shapes)
            timings = self._timings(start)
            shapes = rounds.undecided(timings) & self._sound(taken_for(entries, timings))
        timings = self._timings(start)
        verdicts = {each.shape: each for each in compare_paired(timings, self._criteria).verdicts}
        taken = taken_for(entries, timings)
        for family in self._sound_families(entries):
            trial = Trial(entries[family], objection=NOT_TAKEN)
            if family in taken:
                trial = weigh(entries[family], [verdicts[shape] for shape in family], self._options.margin)
            self._trials.setdefault(family, []).append(trial)

    def _was_ignored(self) -> bool:
        """Two entries prove nothing: one for solution 0, which the library skips, and one for a default."""
        objections = {
            trial.objection
            for family, trials in self._trials.items()
            for trial in trials
            if trial.entry.solution not in {"0"}.union(*(self._defaults[shape] for shape in family))
        }
        return objections == {NOT_TAKEN}

    def _choose(self) -> dict[Family, Entry]:
        kept = {}
        for family in self._sound_families(self._trials):
            best = min(self._trials[family], key=lambda trial: (bool(trial.objection), trial.change))
            if best.objection:
                self._reasons[family] = best.objection
            else:
                kept[family] = best.entry
        return kept

    def _measure_afresh(self, kept: Mapping[Family, Entry]) -> Steps:
        """The timings that chose an entry flatter it, so the promise rests on new ones."""
        self._deploy(kept)
        start, first = len(self._done), (self._done[-1].turn.round or 0) + 1
        for _ in range(_FRESH_ROUNDS):
            if shapes := self._sound(kept):
                yield self._round(shapes)
        sound = {family: kept[family] for family in self._sound_families(kept)}
        if taken_for(sound, self._timings(start)) != sound.keys():
            self._error = "hipBLASLt did not take every entry of the final file, though it had before."
        self._deploy(sound)
        reasons = [(shape, reason) for family, reason in self._reasons.items() for shape in family]
        outcome = ShardOutcome(first_fresh_round=first, reasons=reasons, error=self._error)
        write_document(outcome, self._folder / OUTCOME_FILE)

    def _round(self, shapes: frozenset[Shape]) -> list[Turn]:
        return [turn._replace(profiled=False) for turn in turns_of(next(self._numbers), shapes)]

    def _timings(self, start: int) -> AbTimings:
        a, b = (
            [row for turn in self._done[start:] if turn.turn.build == build for row in turn.measurements]
            for build in (DEFAULT, TUNED)
        )
        return AbTimings(a=a, b=b, failed=self._failed(), shards=self._shards)

    def _failed(self) -> dict[Shape, str]:
        return {entry.shape: entry.reason for turn in self._done for entry in turn.missing}

    def _sound_families(self, among: Collection[Family]) -> list[Family]:
        """An entry would also apply to a shape that failed, where nothing can vouch for it."""
        failed = {tuple(key_of(shape).values()) for shape in self._failed()}
        unsound = {family for family in among if failed and tuple(key_of(family[0]).values()) in failed}
        self._reasons |= dict.fromkeys(unsound, "It shares its entry with a shape that failed.")
        return [family for family in among if family not in unsound]

    def _sound(self, among: Collection[Family]) -> frozenset[Shape]:
        return frozenset(shape for family in self._sound_families(among) for shape in family)

    def _deploy(self, entries: Mapping[Family, Entry]) -> None:
        text = TuningFile(self._first_line, list(entries.values())).text()
        (self._folder / TUNING_FILE).write_text(text, encoding="utf-8")

    @cached_property
    def _defaults(self) -> dict[Shape, set[str]]:
        return solutions(self._done[0].measurements)

    @property
    def _folder(self) -> Path:
        """The one above the turns' own."""
        return self._done[0].job.out_dir.parent
