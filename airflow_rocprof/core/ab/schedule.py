"""Which turns come next. This module imports NumPy."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_rocprof.core.compare.paired import compare_paired
from airflow_rocprof.core.compare.paired_decisions import ROUNDS_FOR_A_CHANGE, ROUNDS_FOR_NO_CHANGE
from airflow_rocprof.core.compare.pairs import AbTimings
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.shapes import Shape, Subjects
from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.profiling.turns import Turn, TurnResult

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

    def __call__(self, done: Sequence[TurnResult]) -> list[Turn]:
        if not done:
            return turns_of(1, None)
        # A failure that names no shape would only come again. The shard has failed in any case.
        if len(done) >= 2 * self.max_rounds or any(turn.error and not turn.missing for turn in done):
            return []
        has_shapes = done[0].planned or done[0].measurements
        of: Subjects = self.of or ("shapes" if has_shapes else "kernels")
        a, b = (
            [
                row
                for turn in done
                if turn.turn.build == build
                for row in (turn.kernels if of == "kernels" else turn.measurements)
            ]
            for build in (0, 1)
        )
        failed = {entry.shape: entry.reason for turn in done for entry in turn.missing}
        if not (shapes := self.undecided(AbTimings(a=a, b=b, failed=failed, shards=self.shards, of=of))):
            return []
        number, planned = len(done) // 2 + 1, done[0].planned.keys()
        log.info("Round %d of at most %d. Undecided %s: %d.", number, self.max_rounds, of, len(shapes))
        # A command may measure more than its shard holds, and can then be asked only for all of it.
        turns = turns_of(number, shapes if shapes < planned else None)
        # Where shapes are timed apart from the trace, one trace of each build tells which kernels it runs.
        profiled = of == "kernels" or not done[0].workload_output.traced_apart
        return [turn._replace(profiled=profiled) for turn in turns]

    def undecided(self, timings: AbTimings) -> frozenset[Shape]:
        """Every shape is judged anew, so one that its peers' later rounds put in doubt is taken up again."""
        verdicts = compare_paired(timings, self.criteria).verdicts
        return frozenset(entry.shape for entry in verdicts if _goes_on(entry))


def turns_of(number: int, shapes: frozenset[Shape] | None) -> list[Turn]:
    """A goes first in odd rounds and B in even ones, so that a warming card favours neither."""
    return [Turn(build, number, shapes) for build in ((0, 1) if number % 2 else (1, 0))]


def _goes_on(entry: ShapeVerdict) -> bool:
    return entry.verdict == "noisy" or entry.rounds < _LEAST_ROUNDS.get(entry.verdict, 0)
