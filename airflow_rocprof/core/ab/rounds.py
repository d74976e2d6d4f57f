"""Which turns of an A/B come next."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.statistics import ROUNDS_FOR_A_CHANGE, ROUNDS_FOR_NO_CHANGE
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.measure.turns import Turn, TurnResult
from airflow_rocprof.core.model.comparisons import AbResult
from airflow_rocprof.core.model.measurements import Timing
from airflow_rocprof.core.model.subjects import Subject, Subjects
from airflow_rocprof.core.model.verdicts import Criteria, WholeVerdict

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
        number = len(done) // 2 + 1
        if number > self.max_rounds or has_general_failure(done):
            return []
        # For showing progress, expect one more round.
        expected = min(self.max_rounds, max(ROUNDS_FOR_A_CHANGE, number + 1))
        turn = Turn(round=number, step=f"round {number}", span=((number - 1) / expected, number / expected))
        if not done:
            return with_both_builds(turn)
        planned = done[0].planned.keys()
        of: Subjects = self.of or ("shapes" if planned or done[0].measurements else "kernels")
        if not (subjects := self.to_measure(timings_of(done, of, self.shards))):
            return []
        log.info("Round %d of at most %d. Undecided %s: %d.", number, self.max_rounds, of, len(subjects))
        shapes = frozenset(shape for shape in planned if shape in subjects)
        turn = turn._replace(
            # A command may measure more than its shard holds, and can then be asked only for all of it.
            shapes=shapes if subjects < planned else None,
            # Where shapes are timed apart from the trace, one trace of each build tells its kernels.
            profiled=of == "kernels" or not done[0].workload_output.traced_apart,
            finished=len(planned) - len(shapes),
        )
        return with_both_builds(turn)

    def to_measure(self, timings: AbTimings) -> frozenset[Subject]:
        """The undecided subjects, or all of them for as long as the outcome hangs on the whole."""
        comparison = compare_paired(timings, self.criteria)
        verdicts, overall = comparison.verdicts, comparison.overall
        if timings.of == "kernels":  # All run in every turn, though the builds may have none in common.
            rounds = max((row.round or 0 for row in timings.b), default=0)
        else:
            rounds = max((entry.rounds for entry in verdicts), default=0)
        has_failed = any(entry.fails and entry.rounds >= ROUNDS_FOR_A_CHANGE for entry in verdicts)
        is_settled = _is_settled(overall, rounds, self.criteria) if overall else rounds != 1
        if has_failed or (is_settled and not _may_be_slower(comparison.span, rounds)):
            return undecided(comparison)
        return frozenset(entry.subject for entry in verdicts if entry.verdict != "missing")


def _is_settled(overall: WholeVerdict, rounds: int, criteria: Criteria) -> bool:
    """Whether a shard has measured its whole well enough, whatever the other shards find.

    That asks for more than a verdict does, so that looking after every round adds few false alarms.
    """
    change, high, least = overall.change, overall.high or 0, criteria.min_overall_change
    if rounds < (ROUNDS_FOR_A_CHANGE if change >= least else ROUNDS_FOR_NO_CHANGE) or overall.needs:
        return False
    margin = high - change
    return high < least or margin < least / 2 or change - 2 * margin > least / 2


def _may_be_slower(span: WholeVerdict | None, rounds: int) -> bool:
    if not span or span.verdict != "noisy" or span.change <= 0:
        return False
    return rounds < ROUNDS_FOR_A_CHANGE or (span.low or 0) > 0


def undecided(comparison: AbResult) -> frozenset[Subject]:
    """All subjects are judged anew, so a decided one may come back when its peers turn out noisier."""
    return frozenset(
        entry.subject
        for entry in comparison.verdicts
        if entry.verdict == "noisy" or entry.rounds < _LEAST_ROUNDS.get(entry.verdict, 0)
    )


def with_both_builds(turn: Turn) -> list[Turn]:
    """A round. A goes first in odd rounds and B in even ones, so that a warming card favours neither."""
    first, second = (0, 1) if (turn.round or 1) % 2 else (1, 0)
    (start, end), middle = turn.span, sum(turn.span) / 2
    return [turn._replace(build=first, span=(start, middle)), turn._replace(build=second, span=(middle, end))]


def timings_of(done: Sequence[TurnResult], of: Subjects, shards: int) -> AbTimings:
    rows: tuple[list[Timing], list[Timing]] = [], []
    for each in done:
        rows[each.turn.build].extend(each.kernels if of == "kernels" else each.measurements)
    failed: dict[Subject, str] = {entry.shape: entry.reason for each in done for entry in each.missing}
    return AbTimings(a=rows[0], b=rows[1], failed=failed, shards=shards, of=of)


def has_general_failure(done: Sequence[TurnResult]) -> bool:
    """Whether a turn failed without naming a shape. Further turns would only fail in the same way."""
    return any(turn.error and not turn.missing for turn in done)
