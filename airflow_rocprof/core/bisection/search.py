"""The search itself. It knows builds by their places, and asks for an A/B of two of them at a time."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Literal

import msgspec

from airflow_rocprof.core.model.comparisons import AbResult
from airflow_rocprof.core.model.subjects import Subject
from airflow_rocprof.core.model.verdicts import AbVerdict
from airflow_rocprof.core.util.documents import Document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.terminal import printable

log = logging.getLogger(__name__)

SearchOutcome = Literal["found", "several_steps", "not_reproduced", "not_confirmed"]
Compare = Callable[[int, int, frozenset[Subject] | None], AbResult]
"""An A/B of two builds on some shapes, or on all. It raises ``UnusableBuildError``."""
_Slower = Mapping[Subject, float]
"""The regressed shapes, each with the logarithm of its slowdown."""

BISECTION_FILE = "bisection.json"
_NAMED_SHAPES = 5
_MOST_STEPS = 3
_SEARCHES_PER_STEP = 2
"""Noise can send a search the wrong way. Its confirmation then fails, and it is done once more."""
_SHARE_OF_A_REAL_STEP = 0.25


class Slowdown(msgspec.Struct, kw_only=True):
    """A step between two builds, which an A/B of just these two has confirmed."""

    last_good: str
    first_bad: str
    untested: list[str] = []
    """The skipped builds between them. Any of these may be the first slow one."""
    shapes: list[AbVerdict]

    def __str__(self) -> str:
        lines = [f"{self.first_bad} is slower than {self.last_good}."]
        if self.untested:
            lines[0] += f" The cause may also be in {', '.join(self.untested)}, which could not be tested."
        lines += [f"  {entry}" for entry in self.shapes[:_NAMED_SHAPES]]
        if len(self.shapes) > _NAMED_SHAPES:
            lines.append(f"  ... and {len(self.shapes) - _NAMED_SHAPES} more.")
        return "\n".join(lines)


class Bisection(Document, kw_only=True):
    format_version: int = 1
    outcome: SearchOutcome
    last_good: str | None = None
    first_bad: str | None = None
    """Both are those of the first step."""
    steps: list[Slowdown] = []
    skipped: dict[str, str] = {}
    """Why, by the build's name."""
    comparisons: int = 0
    """How many A/Bs it took."""
    notes: list[str] = []

    @property
    def passed(self) -> bool:
        """Whether it has found a first slow build."""
        return self.first_bad is not None

    def message(self) -> str:
        lines = [f"The first slow build is {self.first_bad}."] if self.first_bad else []
        if self.outcome == "several_steps":
            lines.append("The slowdown came in more than one step.")
        lines += [*map(str, self.steps), *self.notes]
        lines += [f"Skipped {name}: {reason}" for name, reason in self.skipped.items()]
        return printable("\n".join(lines))


class UnusableBuildError(Exception):
    """A build that cannot be built or run. The search goes round it."""

    def __init__(self, place: int, reason: str) -> None:
        super().__init__(reason)
        self.place = place


class Search:
    def __init__(self, names: Sequence[str], compare: Compare) -> None:
        self._names, self._compare = names, compare
        self._skipped: dict[int, str] = {}
        self._comparisons = 0
        self._latest: dict[tuple[int, int], AbResult] = {}
        self._disturbances: list[str] = []

    def run(self) -> Bisection:
        first, last, ends = self._compare_ends()
        slower = _slower_shapes(ends)
        steps, notes = self._find_steps(first, last, slower)
        outcome: SearchOutcome = "several_steps" if notes or steps[1:] else "found"
        if not slower:
            outcome = "not_reproduced"
            notes.append(
                f"The slowdown cannot be reproduced: {self._names[last]} was not found to be slower than "
                f"{self._names[first]}. {ends.headline()}"
            )
        elif not steps:
            outcome = "not_confirmed"
        return Bisection(
            outcome=outcome,
            last_good=steps[0].last_good if steps else None,
            first_bad=steps[0].first_bad if steps else None,
            steps=steps,
            skipped={self._names[place]: reason for place, reason in sorted(self._skipped.items())},
            comparisons=self._comparisons,
            notes=list(filter(None, [ends.alert(), *notes, *dict.fromkeys(self._disturbances)])),
        )

    def _find_steps(self, first: int, last: int, slower: _Slower) -> tuple[list[Slowdown], list[str]]:
        """The steps in order, and a sentence for each range of builds whose slowdown no step explains."""
        steps: dict[int, Slowdown] = {}
        spans, unexplained = [(first, last, slower)], []
        while spans:
            first, last, slower = spans.pop()
            if not slower:
                continue
            if len(steps) < _MOST_STEPS and (found := self._find_step(first, last, slower)):
                good, bad, step = found
                steps[bad] = step
                after = self._try(bad, last, frozenset(slower)) if bad != last else None
                # On its way to a large step, the search may have passed a small one.
                before = self._latest.get((first, good))
                spans += [(bad, last, _slower_shapes(after)), (first, good, _slower_shapes(before))]
                continue
            why = "No single step between them was confirmed: it may have come in many small ones."
            if len(steps) == _MOST_STEPS:
                why = "The search stopped there."
            unexplained.append(f"{self._names[last]} is slower than {self._names[first]}. {why}")
        return [steps[place] for place in sorted(steps)], unexplained

    def _compare_ends(self) -> tuple[int, int, AbResult]:
        """The outermost builds that can be used, and their A/B on every shape."""
        while len(usable := self._usable(-1, len(self._names))) > 1:
            if comparison := self._try(usable[0], usable[-1], None):
                return usable[0], usable[-1], comparison
        place, reason = next(iter(self._skipped.items()))
        raise InputError(f"Fewer than two of the builds can be used. {self._names[place]}: {reason}")

    def _find_step(self, first: int, last: int, slower: _Slower) -> tuple[int, int, Slowdown] | None:
        for _ in range(_SEARCHES_PER_STEP):
            good, bad = self._narrow(first, last, slower)
            confirmation = self._try(good, bad, frozenset(slower))
            if confirmation and confirmation.is_proved_slower and (shapes := confirmation.losers()):
                untested = list(self._names[good + 1 : bad])
                step = Slowdown(
                    last_good=self._names[good], first_bad=self._names[bad], untested=untested, shapes=shapes
                )
                return good, bad, step
        return None

    def _narrow(self, first: int, last: int, slower: _Slower) -> tuple[int, int]:
        """A binary search. Each build is compared with the first, so that small steps add up."""
        good, bad = first, last
        while between := self._usable(good, bad):
            if first in self._skipped:  # It failed on the way. The confirmation checks its successor.
                first = good = between[0] if good in self._skipped else good
                continue
            middle = between[len(between) // 2]
            if comparison := self._try(first, middle, frozenset(slower)):
                good, bad = (good, middle) if _is_slow(comparison, slower) else (middle, bad)
        return good, bad

    def _usable(self, after: int, before: int) -> list[int]:
        return [place for place in range(after + 1, before) if place not in self._skipped]

    def _try(self, a: int, b: int, shapes: frozenset[Subject] | None) -> AbResult | None:
        try:
            comparison = self._compare(a, b, shapes)
        except UnusableBuildError as error:
            log.warning("Skipping %s: %s", self._names[error.place], error)
            self._skipped[error.place] = str(error)
            return None
        self._comparisons += 1
        self._latest[a, b] = comparison
        if comparison.disturbed:
            self._disturbances.append(
                f"Another process used the GPU in an A/B of {self._names[a]} and {self._names[b]}, "
                "where a slowdown then proves nothing."
            )
        log.info("%s against %s. %s", self._names[b], self._names[a], comparison.headline())
        return comparison


def _slower_shapes(comparison: AbResult | None) -> _Slower:
    entries = comparison.losers() if comparison else []
    return {entry.subject: math.log1p(entry.change) for entry in entries if entry.change}


def _is_slow(comparison: AbResult, slower: _Slower) -> bool:
    """Whether a build has a real part of the whole slowdown. An undecided one goes to the nearer end."""
    shares = [
        (entry.verdict, math.log1p(entry.change) / slower[entry.subject])
        for entry in comparison.verdicts
        if entry.subject in slower and entry.change is not None
    ]
    if any(verdict == "regressed" and share >= _SHARE_OF_A_REAL_STEP for verdict, share in shares):
        return True
    return bool(shares) and fmean(share for _, share in shares) >= 0.5
