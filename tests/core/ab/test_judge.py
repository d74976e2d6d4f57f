"""The statistics of an A/B. Their error rates on recorded noise are in tests/benchmarks/test_ab.py."""

import numpy as np
import pytest

from airflow_rocprof.core.ab.judge import compare_paired
from airflow_rocprof.core.ab.timings import AbTimings
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.verdicts import Criteria
from tests.nights import night, shard_result
from tests.two_builds import shapes_of, simulate

SHAPES = shapes_of(12)


def rows(times, shape=SHAPES[0], **labels):
    return [Measurement(shape, ns, round=number, **labels) for number, ns in enumerate(times, 1)]


def judge(a, b, **criteria):
    return compare_paired(AbTimings(a=a, b=b), Criteria(**criteria))


def test_a_drift_that_both_builds_share_cancels():
    drift = np.array([100, 150, 220, 300])

    (entry,) = judge(rows(drift), rows(drift * [1.101, 1.099, 1.1, 1.1])).verdicts

    assert (entry.verdict, entry.rounds) == ("regressed", 4)
    assert 0.09 < entry.low < 0.1 < entry.high < 0.11
    assert entry.ns / entry.baseline_ns - 1 == pytest.approx(entry.change, abs=1e-5)


def test_many_calls_in_one_process_are_one_round():
    comparison = judge(rows([100]) * 50, rows([150]) * 50, strict=True)

    (entry,) = comparison.verdicts
    assert (entry.verdict, entry.change, entry.low, entry.needs) == ("noisy", 0.5, None, "a second round")
    assert not comparison.passed


def test_one_stalled_process_neither_hides_nor_makes_a_slowdown():
    steady, stalled = [100, 101, 100, 99] * 3, [400, 100, 101, 100] + [100, 101, 100, 99] * 2

    assert judge(rows(stalled), rows(np.array(steady) * 1.1)).verdicts[0].verdict == "regressed"
    assert judge(rows(steady), rows(stalled)).verdicts[0].verdict == "unchanged"


def test_shapes_that_move_with_their_process_do_not_vouch_for_each_other():
    a = [row for shape in shapes_of(200) for row in rows([100, 100, 100], shape)]
    b = [row for shape in shapes_of(200) for row in rows([103, 107, 111], shape)]

    assert {entry.verdict for entry in judge(a, b).verdicts} == {"noisy"}


@pytest.mark.parametrize(("noise", "verdict"), [(0.001, "regressed"), (0.05, "noisy")])
def test_with_two_rounds_the_noise_of_its_peers_decides_a_shape(noise, verdict):
    random = np.random.default_rng(0)
    a, b = (
        [row for shape in shapes_of(60)[1:] for row in rows(random.normal(100, 100 * noise, 2), shape)]
        for _ in "ab"
    )

    assert judge(rows([100, 100]) + a, rows([104, 104.2]) + b).verdicts[0].verdict == verdict


def test_a_sure_change_below_the_threshold_is_no_regression():
    a, b = rows([100] * 5), rows([102, 102.1, 101.9, 102, 102])

    assert judge(a, b).verdicts[0].verdict == "unchanged"
    assert judge(a, b, min_change=0.01).verdicts[0].verdict == "regressed"


def test_the_overall_change_is_weighted_by_calls():
    a = rows([100] * 4, call_count=9) + rows([100] * 4, SHAPES[1], call_count=1)
    b = rows([100, 101, 99, 100], call_count=9) + rows([200] * 4, SHAPES[1], call_count=1)

    comparison = judge(a, b)

    assert comparison.weighted_change == pytest.approx(0.1, abs=0.001)
    assert comparison.geomean_change == pytest.approx(2**0.5 - 1, abs=0.001)
    assert 0.07 < comparison.paired.low < 0.1 < comparison.paired.high < 0.13


def test_what_only_one_build_has_is_missing_or_new_and_other_devices_are_not_compared():
    a = rows([1, 1]) + rows([1, 1], SHAPES[2], device_model="MI250")
    b = rows([1, 1], SHAPES[1]) + rows([9, 9], SHAPES[2], device_model="MI300X")

    comparison = judge(a, b)

    assert [entry.verdict for entry in comparison.verdicts] == ["missing", "new", "new"]
    assert "NOT COMPARED: 1 of 3 shapes. The device model or method differs" in comparison.alert()


def test_the_judge_of_all_shards_decides_whatever_a_shard_stopped_on():
    random = np.random.default_rng(0)
    shapes = shapes_of(60)

    def take_turn(turn, left):
        slower = [1.06 if turn.build and shape.m % 5 == 0 else 1 for shape in left]
        return slower * np.exp([random.normal(0, 0.001 + shape.m % 7 * 0.004) for shape in left])

    comparison = simulate(shapes, take_turn, shards=4, max_rounds=30)

    assert {e.subject for e in comparison.ranked("regressed")} == {s for s in shapes if s.m % 5 == 0}
    assert all(entry.rounds > 25 for entry in comparison.ranked("noisy"))


def noisy_builds(change, noise, shapes=20, **options):
    random = np.random.default_rng(1)
    return simulate(
        shapes_of(shapes),
        lambda turn, left: (1 + change * turn.build) * random.lognormal(0, noise, len(left)),
        **options,
    )


def test_a_loss_that_is_too_small_in_every_shape_fails_as_a_whole():
    comparison = noisy_builds(0.025, 0.001)

    assert (comparison.outcome, comparison.counts()["regressed"]) == ("failed", 0)
    assert 0.02 < comparison.overall.low < 0.025 < comparison.overall.high < 0.03
    assert len(comparison.losers()) == 18
    assert noisy_builds(0.025, 0.001, criteria=Criteria(min_overall_change=0.03)).passed


def test_noisy_shapes_count_through_the_whole():
    slower, equal, unknown = (
        noisy_builds(0.13, 0.3),
        noisy_builds(0, 0.05),
        noisy_builds(0, 0.3, max_rounds=4),
    )

    assert [each.outcome for each in (slower, equal, unknown)] == ["failed", "passed", "undecided"]
    assert min(each.counts()["noisy"] for each in (slower, equal, unknown)) >= 10
    assert "slower overall. It takes " in unknown.undecided_text()


def test_decided_shapes_go_on_for_as_long_as_the_whole_is_undecided():
    def rounds(**criteria):
        return noisy_builds(0.02, 0.01, criteria=Criteria(min_change=0.2, **criteria)).verdicts[0].rounds

    assert rounds(min_overall_change=0.1) == 3 < rounds()


@pytest.mark.parametrize("rounds_of_b", [slice(0, 1), slice(3, 6)])
def test_one_round_or_rounds_that_do_not_match_are_undecided(rounds_of_b):
    comparison = judge(rows([100] * 3), rows([100] * 6)[rounds_of_b])

    assert comparison.outcome == "undecided"
    assert "It takes two or more rounds" in comparison.message()


@pytest.mark.parametrize(("named_twice", "outcome"), [(False, "undecided"), (True, "passed")])
def test_one_build_on_both_sides_passes_only_if_it_was_named_twice(named_twice, outcome):
    a, b = (BuildRecord(name=name, digest="same") for name in "AB")
    results = {"shard": shard_result(named_twice=named_twice)}
    timings = AbTimings(a=rows([100] * 5), b=rows([100] * 5), build_a=a, build_b=b, results=results)

    assert compare_paired(timings, Criteria()).outcome == outcome


@pytest.mark.parametrize(("busy", "outcome"), [("slow", "undecided"), ("same", "failed")])
def test_a_disturbed_shard_excuses_only_its_own_shapes(busy, outcome):
    steady = np.array([100, 101, 100, 99] * 2)
    timings = [
        *rows(steady, shard="slow", build="A"),
        *rows(steady * 1.5, shard="slow", build="B"),
        *rows(steady, SHAPES[1], shard="same", build="A"),
        *rows(steady, SHAPES[1], shard="same", build="B"),
    ]
    run = night(timings, shard_result(busy, disturbed="Process 7 used the GPU."), rows=timings)

    both = AbTimings.of_run(run, [BuildRecord(name="A"), BuildRecord(name="B")])

    assert compare_paired(both, Criteria()).outcome == outcome


def test_a_shard_that_fails_after_its_last_timing_fails_the_run():
    timings = AbTimings(a=rows([100] * 5), b=rows([100] * 5), failed_shards=["gemms_00"])

    comparison = compare_paired(timings, Criteria())

    assert (comparison.outcome, comparison.title()) == ("failed", "A shard failed")
