"""Bisection of 64 builds with an 8% step, on noise that is resampled from five runs on an MI300X."""

from collections import Counter

import numpy as np
import pytest

from airflow_rocprof.core.bisection.search import Search
from tests.two_builds import five_runs, simulate

BUILDS, STEP, SHAPES, TRIALS = 64, 1.08, 20, 100


def bisect(times, slowed, random):
    """The true first slow build, and what the search says."""
    everything = list(times)
    shapes = [everything[index] for index in random.choice(len(everything), SHAPES, replace=False)]
    first_slow = int(random.integers(1, BUILDS))

    def compare(a, b, wanted):
        def take_turn(turn, left):
            is_slow = (a, b)[turn.build] >= first_slow
            return [
                random.choice(times[shape]) * (STEP if is_slow and shape in shapes[:slowed] else 1)
                for shape in left
            ]

        return simulate([shape for shape in shapes if wanted is None or shape in wanted], take_turn)

    return str(first_slow), Search(list(map(str, range(BUILDS))), compare).run()


@pytest.mark.parametrize("slowed", [1, 5])
def test_bisection(slowed):
    times, random = five_runs(), np.random.default_rng(slowed)
    outcomes, comparisons = Counter(), 0
    for _ in range(TRIALS):
        truth, found = bisect(times, slowed, random)
        outcomes["right" if found.first_bad == truth else "wrong" if found.first_bad else found.outcome] += 1
        comparisons += found.comparisons

    print(f"\n{slowed} of {SHAPES} shapes slowed: {dict(outcomes)}, {comparisons / TRIALS:.1f} A/Bs each")
    assert outcomes["right"] >= 95
