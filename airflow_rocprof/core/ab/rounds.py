"""Which turns of an A/B come next."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.statistics import ROUNDS_FOR_A_CHANGE, ROUNDS_FOR_NO_CHANGE
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.ab.whole import is_settled
from airflow_rocprof.core.measure.turns import Turn, TurnResult
from airflow_rocprof.core.model.comparisons import AbResult
from airflow_rocprof.core.model.measurements import Timing
from airflow_rocprof.core.model.subjects import Shape, Subject, Subjects
from airflow_rocprof.core.model.verdicts import Criteria

log = logging.getLogger(__name__)
_LEAST_ROUNDS = {
    "unchanged": ROUNDS_FOR_NO_CHANGE,
    "regressed": ROUNDS_FOR_A_CHANGE,
    "improved": ROUNDS_FOR_A_CHANGE,
}


@dataclass(frozen=True)
class Rounds:
    """The ``Schedule`` of an A/B. Build 0 is A, and build 1 is B."""

    criteria: Criteria
    max_rounds: int
    shards: int = 1
    of: Subjects | None = None

    @property
    def terms(self) -> object:
        return self

    def __call__(self, done: Sequence[TurnResult]) -> list[Turn]:
        if not done:
            return self.turns(1, None)
        if len(done) >= 2 * self.max_rounds or has_general_failure(done):
            return []
        of: Subjects = self.of or ("shapes" if done[0].planned or done[0].measurements else "kernels")
        if not (undecided := self.to_measure(timings_of(done, of, self.shards))):
            return []
        number, planned = len(done) // 2 + 1, done[0].planned.keys()
        log.info("Round %d of at most %d. Undecided %s: %d.", number, self.max_rounds, of, len(undecided))
        shapes = frozenset(shape for shape in planned if shape in undecided)
        # A command may measure more than its shard holds, and can then be asked only for all of it.
        turns = self.turns(number, shapes if undecided < planned else None)
        # Where shapes are timed apart from the trace, one trace of each build tells which kernels it runs.
        profiled = of == "kernels" or not done[0].workload_output.traced_apart
        return [turn._replace(profiled=profiled, finished=len(planned) - len(shapes)) for turn in turns]

    def to_measure(self, timings: AbTimings) -> frozenset[Subject]:
        """The undecided subjects, or all of them for as long as the outcome hangs on the whole."""
        comparison = compare_paired(timings, self.criteria)
        if any(entry.fails and entry.rounds >= ROUNDS_FOR_A_CHANGE for entry in comparison.verdicts):
            return _undecided(comparison)
        overall, span = comparison.overall, comparison.span
        rounds = max((entry.rounds for entry in comparison.verdicts), default=0)
        if timings.of == "kernels":  # All run in every turn, though the builds may have none in common.
            rounds = max((row.round or 0 for row in timings.b), default=0)
        may_be_slower = (
            span
            and span.verdict == "noisy"
            and span.change > 0
            and (rounds < ROUNDS_FOR_A_CHANGE or (span.low or 0) > 0)
        )
        if may_be_slower or (not is_settled(overall, rounds, self.criteria) if overall else rounds == 1):
            return frozenset(entry.subject for entry in comparison.verdicts if entry.verdict != "missing")
        return _undecided(comparison)

    def undecided(self, timings: AbTimings) -> frozenset[Subject]:
        return _undecided(compare_paired(timings, self.criteria))

    def turns(self, number: int, shapes: frozenset[Shape] | None) -> list[Turn]:
        """The turns of one round. Progress assumes one more round, and at least ``ROUNDS_FOR_A_CHANGE``."""
        expected = 2 * min(self.max_rounds, max(ROUNDS_FOR_A_CHANGE, number + 1))
        return [
            turn._replace(step=f"round {number}", span=(place / expected, (place + 1) / expected))
            for place, turn in enumerate(turns_of(number, shapes), 2 * number - 2)
        ]


def _undecided(comparison: AbResult) -> frozenset[Subject]:
    """All subjects are judged anew, so a decided one may come back when its peers turn out noisier."""
    return frozenset(
        entry.subject
        for entry in comparison.verdicts
        if entry.verdict == "noisy" or entry.rounds < _LEAST_ROUNDS.get(entry.verdict, 0)
    )


def turns_of(number: int, shapes: frozenset[Shape] | None) -> list[Turn]:
    """A goes first in odd rounds and B in even ones, so that a warming card favours neither."""
    return [Turn(build, number, shapes) for build in ((0, 1) if number % 2 else (1, 0))]


def timings_of(done: Sequence[TurnResult], of: Subjects, shards: int) -> AbTimings:
    rows: tuple[list[Timing], list[Timing]] = [], []
    for each in done:
        rows[each.turn.build].extend(each.kernels if of == "kernels" else each.measurements)
    failed: dict[Subject, str] = {entry.shape: entry.reason for each in done for entry in each.missing}
    return AbTimings(a=rows[0], b=rows[1], failed=failed, shards=shards, of=of)


def has_general_failure(done: Sequence[TurnResult]) -> bool:
    """Whether a turn failed without naming a shape. Further turns would only fail in the same way."""
    return any(turn.error and not turn.missing for turn in done)
