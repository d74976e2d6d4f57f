"""Decide the shapes of one shard by their rounds. ``docs/reference/ab.md`` explains the method."""

import math
from dataclasses import dataclass

import numpy as np

from airflow_rocprof.core.compare.arrays import Flags, Floats
from airflow_rocprof.core.compare.paired_noise import estimate_shapes, estimate_turns
from airflow_rocprof.core.model.verdicts import Verdict

ERROR_CHANCE = 0.025
"""The most that chance may do on one side: make equal builds red, or put a change beyond its interval."""

ROUNDS_FOR_NO_CHANGE = 3
ROUNDS_FOR_A_CHANGE = 5
"""No shape stops before these. One that flips between two speeds can look steady for a few rounds."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Changes are logarithms of B's time over A's."""

    verdict: Verdict
    change: float
    noise: float
    own_reach: float
    turn_reach: float
    """Half the interval by the shape's own noise, and by the noise that moves whole turns."""
    rounds_needed: float
    """About how many rounds in all would decide a noisy shape."""

    @property
    def reach(self) -> float:
        return max(self.own_reach, self.turn_reach)


def decide(differences: Floats, times: Floats, min_change: float, shards: int) -> list[Decision]:
    """The arguments are those of ``estimate_shapes``. The run's ``shards`` share the chance of an error."""
    shapes = estimate_shapes(differences, times)
    turns = estimate_turns(differences, shapes)
    change, size, rounds = shapes.change, np.abs(shapes.change), shapes.rounds
    one_side = np.full(len(change), ERROR_CHANCE)
    own_reach, turn_reach = shapes.reach(one_side), turns.reach(one_side)
    reach = np.maximum(own_reach, turn_reach)

    allowed = ERROR_CHANCE * _share_of_look(rounds) / shards
    doubt = shapes.chance_of(size) / allowed
    bar = np.where(change > 0, _bar(doubt, change > 0, size > reach), _bar(doubt, change < 0, size > reach))
    beyond_turns = turns.reach(allowed)
    matters = np.abs(np.expm1(change)) >= min_change
    moved = matters & (doubt <= bar) & (size > np.maximum(beyond_turns, reach))
    room = np.minimum(math.log1p(min_change) - change, change - math.log1p(-min_change))
    verdicts = np.select(
        [moved & (change > 0), moved, reach < room], ["regressed", "improved", "unchanged"], "noisy"
    )

    to_prove = np.maximum(shapes.reach(allowed * bar), beyond_turns)
    shortfall = np.where(matters, to_prove, reach) / np.maximum(np.where(matters, size, room), 1e-9)
    noise = shapes.noise()
    return [
        Decision(
            verdict=verdict,
            change=float(change[row]),
            noise=float(noise[row]),
            own_reach=float(own_reach[row]),
            turn_reach=float(turn_reach[row]),
            rounds_needed=float(rounds[row] * shortfall[row] ** 2),
        )
        for row, verdict in enumerate(verdicts.tolist())
    ]


def _share_of_look(rounds: Floats) -> Floats:
    """Every round gives chance another try, so the looks that can end in a change share one budget.

    They get 4/20, 4/30, 4/42 and so on of it, which add up to 1. Fewer rounds are one look, at the end.
    """
    return np.minimum(1, (ROUNDS_FOR_A_CHANGE - 1) / (rounds * (rounds - 1)))


def _bar(doubt: Floats, this_way: Flags, clear: Flags) -> float:
    """The doubt up to which a change in one direction counts among so many shapes (Benjamini and Hochberg).

    Shapes that clearly went the other way had no chance of a false alarm, and are not among the many.
    """
    many = max(1, int((this_way | ~clear).sum()))
    ordered = np.sort(doubt[this_way])
    ranks = np.arange(1, len(ordered) + 1)
    return float(ranks[ordered <= ranks / many].max(initial=1) / many)
