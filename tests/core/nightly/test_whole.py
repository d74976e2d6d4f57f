"""The verdict on a whole night, and the slow changes that no single night shows."""

import shutil

import pytest

from airflow_rocprof.core.model.measurements import write_measurements
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.judge import compare, replay
from airflow_rocprof.core.runs.accepting import accept
from airflow_rocprof.core.runs.history import History
from airflow_rocprof.core.util.store import LOCAL
from tests.nights import SHAPES, Nightly, compare_files, night, places, rows, shard_result


def all_by(factor):
    return dict.fromkeys(range(len(SHAPES)), factor)


def nights(factors, noise=0.001, **options):
    return [night(rows(each, seed=day, noise=noise, **options)) for day, each in enumerate(factors)]


def last_of(factors, rechecks=(), criteria=None, **options):
    *earlier, current = nights(factors, **options)
    return compare(current, History(earlier), criteria or Criteria(), rechecks)


@pytest.mark.parametrize("call_count", [None, 10])
def test_a_loss_that_is_too_small_in_every_shape_fails_as_a_whole(call_count):
    factors = [{}] * 12 + [all_by(1.025)]

    comparison = last_of(factors, call_count=call_count)

    assert (comparison.outcome, comparison.counts()["unchanged"]) == ("failed", 12)
    assert comparison.overall.of == ("calls" if call_count else "geomean")
    assert 0.01 < comparison.overall.low < 0.025 < comparison.overall.high < 0.04
    assert comparison.title().startswith("The overall time grew by 2.")
    assert last_of(factors, criteria=Criteria(min_overall_change=0.03), call_count=call_count).passed


def test_a_thin_history_proves_only_large_changes_of_the_whole():
    assert last_of([{}, all_by(1.025)]).passed
    assert last_of([{}, all_by(1.2)]).overall.verdict == "regressed"


def test_whole_runs_that_differ_from_day_to_day_pass():
    factors = [all_by(1 + change / 100) for change in (0, 2, -2, 1, -1, 2.1, -2, 0, 2.1, -1) * 3]

    assert all(comparison.passed for comparison in list(replay(nights(factors), Criteria()))[1:])


def test_the_shapes_that_lose_most_are_measured_again_and_settle_the_whole():
    factors = [{}] * 12 + [all_by(1.025)]
    suspects = [entry.subject for entry in last_of(factors, call_count=1).suspects()]

    def again(second):
        return last_of(factors, nights([second], shapes=SHAPES[3:], call_count=1), call_count=1)

    assert set(suspects) == set(SHAPES[3:])
    assert (again({}).outcome, again(all_by(1.025)).outcome) == ("passed", "failed")


def test_added_shapes_and_other_call_counts_are_no_slowdown():
    earlier = nights([{}] * 8, shapes=SHAPES[:6], call_count=1)

    comparison = compare(night(rows(noise=0.001, call_count=50)), History(earlier), Criteria())

    assert comparison.passed
    assert comparison.overall.change == pytest.approx(0, abs=0.005)


def test_a_slower_whole_stays_failed_until_it_is_accepted(tmp_path):
    nightly = Nightly(tmp_path, window=8)
    outcomes = [nightly.run(each, noise=0.001).outcome for each in [{}] * 8 + [all_by(1.026)] * 14]
    accept(LOCAL, nightly.packages[-3])

    assert outcomes[:8] + outcomes[10:] == ["passed"] * 8 + ["failed"] * 12
    assert all(nightly.run(all_by(1.026), noise=0.001).passed for _ in range(10))


@pytest.mark.parametrize("how", ["accepted", "removed"])
def test_the_whole_forgets_a_slow_shape_that_is_accepted_or_removed(tmp_path, how):
    nightly = Nightly(tmp_path, window=4)
    for factors in [{}] * 4 + [{11: 2}] * 8:
        comparison = nightly.run(factors, call_count=1)
    assert comparison.overall.verdict == "regressed"
    if how == "accepted":
        accept(LOCAL, nightly.packages[6], shapes=[str(SHAPES[11])])
    shapes = SHAPES if how == "accepted" else SHAPES[:11]

    for _ in range(7):
        comparison = nightly.run({11: 2}, shapes=shapes, call_count=1)
        assert comparison.passed, comparison.message()


DRIFTS = {"0.2% a night": lambda day: 1.002**day, "2% every 12 nights": lambda day: 1.02 ** (day // 12)}


@pytest.mark.parametrize("drift", DRIFTS.values(), ids=DRIFTS)
def test_a_slow_drift_fails_before_it_reaches_15_percent(drift, tmp_path):
    factors = [{0: drift(day)} for day in range(69)]
    nightly = Nightly(tmp_path / "packages")
    for day, each in enumerate(factors):
        stored = nightly.run(each, shapes=SHAPES[:4])
        write_measurements(rows(each, shapes=SHAPES[:4], seed=day), last := tmp_path / f"{day}.csv")
        if day >= 25:  # The fixed point outlives the nights that made it.
            shutil.rmtree(nightly.packages[day - 25])
    from_csvs = compare_files(last, f"{tmp_path}/*.csv")

    assert drift(68) < 1.15
    assert places(stored, "regressed") == places(from_csvs, "regressed") == [0]
    assert stored.verdicts[0].change == pytest.approx(drift(68) - 1, abs=0.025)


def test_a_drift_of_the_whole_fails_too():
    comparisons = replay(nights([all_by(1.001**day) for day in range(55)]), Criteria())

    assert list(comparisons)[-1].overall.verdict == "regressed"


def test_a_gain_becomes_the_baseline_and_its_loss_is_a_regression(tmp_path):
    factors = [{}] * 20 + [{0: 0.8}] * 10 + [{0: 0.8 * 1.17}]
    nightly = Nightly(tmp_path)

    for comparison in (last_of(factors), [nightly.run(each) for each in factors][-1]):
        assert places(comparison, "regressed") == [0]
        assert comparison.verdicts[0].change == pytest.approx(0.17, abs=0.02)


def test_regressions_go_by_the_time_that_they_lose_and_small_ones_may_pass():
    factors = [{}] * 8 + [{0: 1.5, 11: 1.1}]

    comparison = last_of(factors, call_count=1000)
    lenient = last_of(factors, criteria=Criteria(min_share=0.02, min_overall_change=0.05), call_count=1000)

    assert [entry.subject for entry in comparison.losers()] == [SHAPES[11], SHAPES[0]]
    assert "; loses 7" in str(comparison.losers()[0])
    assert (lenient.outcome, places(lenient, "regressed"), lenient.losers()) == ("passed", [0, 11], [])


@pytest.mark.parametrize("factor", [1, 2])
def test_timings_beside_another_process_are_undecided_and_no_baseline(factor):
    disturbed = night(rows(all_by(factor)), shard_result(disturbed="Process 7 used the GPU."))

    comparison = compare(disturbed, History(nights([{}] * 3)), Criteria())
    after = compare(night(rows()), History([*nights([{}] * 3), disturbed]), Criteria())

    assert comparison.outcome == "undecided"
    assert "Process 7 used the GPU. Measure again on an idle GPU." in comparison.message()
    assert (after.verdicts[0].nights, after.overall.nights) == (3, 3)


@pytest.mark.parametrize(
    ("slow", "again", "outcome"), [(0, False, "undecided"), (0, True, "failed"), (11, False, "failed")]
)
def test_a_disturbed_shard_excuses_only_its_own_shapes(slow, again, outcome):
    timings = rows({slow: 2})[:6] + rows({slow: 2}, shard="gemms_01")[6:]
    tonight = night(timings, shard_result(disturbed="Process 7 used the GPU."), shard_result("gemms_01"))
    rechecks = [night(rows({slow: 2}, seed=9))] if again else []

    comparison = compare(tonight, History(nights([{}] * 3)), Criteria(), rechecks)

    assert (comparison.outcome, places(comparison, "regressed")) == (outcome, [slow])
    assert comparison.message().count("Process 7 used the GPU.") == 1
