import numpy as np
import pytest
from msgspec.structs import replace

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.judge import compare
from airflow_rocprof.core.nightly.verdicts import PLOTTED_SHAPES
from airflow_rocprof.core.runs.history import History
from airflow_rocprof.core.util.errors import InputError
from tests.nights import SHAPES, night, places, rows


def judge(tonight, history, rechecks=(), **criteria):
    return compare(night(tonight), History(list(map(night, history))), Criteria(**criteria), rechecks)


def quiet(nights, **options):
    return [rows(seed=seed, **options) for seed in range(1, nights + 1)]


def test_each_shape_gets_the_verdict_that_fits_its_own_noise():
    history = [rows({3: 1.1 if seed % 2 else 0.9}, seed=seed, shapes=SHAPES[:11]) for seed in range(1, 21)]
    tonight = rows({0: 1.1, 1: 0.8, 2: 1.015, 3: 1.25})
    del tonight[10]

    comparison = judge(tonight, history)

    moved = {name: places(comparison, name) for name in ("regressed", "improved", "noisy", "missing", "new")}
    assert moved == {"regressed": [0], "improved": [1], "noisy": [3], "missing": [10], "new": [11]}
    slower, noisy = comparison.verdicts[0], comparison.verdicts[3]
    assert (slower.nights, slower.weak, len(slower.history)) == (20, False, 20)
    assert slower.change == pytest.approx(0.1, abs=0.015)
    assert slower.noise == pytest.approx(0.005, rel=0.4)
    assert noisy.noise == pytest.approx(0.1, rel=0.4)


def test_a_first_run_has_only_new_shapes_and_passes():
    comparison = compare(night(rows()), History(starts_here=True), Criteria())

    assert comparison.counts()["new"] == len(SHAPES)
    assert comparison.passed
    assert comparison.geomean_change is None
    assert comparison.notes == ["Nothing is comparable: there are no earlier timings."]


def test_a_certain_change_below_the_smallest_that_matters_is_unchanged():
    history, tonight = quiet(10, noise=0), rows({0: 1.02}, noise=0)

    assert places(judge(tonight, history), "regressed") == []
    assert places(judge(tonight, history, min_change=0.01), "regressed") == [0]


def test_repeats_that_agree_within_a_night_do_not_pass_for_low_noise():
    history = [5 * measurements for measurements in quiet(10, noise=0.08)]

    assert judge(5 * rows({0: 1.15}, noise=0), history).verdicts[0].verdict == "noisy"


@pytest.mark.parametrize(
    ("repeats", "ns"),
    [([100, 102, 300], 102), ([100, 102, 300, 300, 300], 300), ([100] * 2 + [300] * 98, 300)],
)
def test_slow_repeats_count_if_they_are_the_most(repeats, ns):
    assert judge([Measurement(SHAPES[0], time) for time in repeats], []).verdicts[0].ns == ns


def test_the_fastest_kernel_counts():
    tonight = [Measurement(SHAPES[0], ns, kernel) for kernel, ns in (("a", 90), ("b", 50), ("c", 70))]

    assert judge(tonight, []).verdicts[0].ns == 50


def test_the_same_change_counts_for_less_among_more_shapes():
    def verdict(count):
        shapes = [Shape("s", 0, 0, m, 1, 1, 1) for m in range(1, count + 1)]
        history = [
            rows(dict.fromkeys(range(count), 1 + n % 2 / 25), shapes=shapes, noise=0) for n in range(20)
        ]
        return judge(rows({0: 1.04 * 1.12}, shapes=shapes, noise=0), history).verdicts[0].verdict

    assert (verdict(1), verdict(1000)) == ("regressed", "noisy")


def test_one_night_is_enough_for_a_weaker_verdict():
    comparison = judge(rows({0: 1.2, 1: 0.7}), quiet(1))

    assert (places(comparison, "regressed"), places(comparison, "improved")) == ([0], [1])
    assert all(entry.weak and entry.nights == 1 for entry in comparison.verdicts)
    assert "weaker" in comparison.message()


def test_one_night_borrows_its_noise_from_the_other_shapes():
    tonight = rows(noise=0.1)
    tonight[0] = replace(tonight[0], ns=1.2 * quiet(1, noise=0.1)[0][0].ns)

    comparison = judge(tonight, quiet(1, noise=0.1))

    assert comparison.verdicts[0].verdict == "noisy"
    assert comparison.passed


def test_one_night_finds_a_doubling_among_shapes_that_move_by_a_fifth():
    tonight = rows({0: 2, 1: 1.2, 2: 1.2, 3: 1.2, 4: 0.8, 5: 0.8})

    assert places(judge(tonight, quiet(1)), "regressed") == [0]


def test_noise_is_borrowed_from_shapes_that_take_about_as_long():
    short, long = ([Shape("s", 0, 0, m + start, 1, 1, 1) for m in range(64)] for start in (100, 10_000))

    def measure(seed, factors=None):
        return rows(factors, shapes=short, noise=0.08, seed=seed) + rows(factors, shapes=long, seed=seed)

    comparison = judge(measure(0, {0: 1.15}), [measure(1)])

    assert [entry.subject for entry in comparison.ranked("regressed")] == [long[0]]


@pytest.mark.parametrize(("factor", "verdict"), [(1.2, "regressed"), (0.8, "improved")])
def test_a_change_of_every_shape_is_not_taken_for_noise(factor, verdict):
    comparison = judge(rows(dict.fromkeys(range(12), factor)), quiet(1))

    assert comparison.counts()[verdict] == 12
    assert comparison.geomean_change == pytest.approx(factor - 1, abs=0.01)


@pytest.mark.parametrize("nights", [1, 2])
@pytest.mark.parametrize(
    "others",
    [np.linspace(1.2, 4, 11), np.linspace(0.5, 1, 11)],
    ids=["slower, each by its own factor", "faster, each by its own factor"],
)
def test_twice_the_time_is_a_regression_whatever_the_others_do(others, nights):
    comparison = judge(rows(dict(enumerate([2, *others]))), quiet(nights))

    assert {entry.verdict for entry in comparison.verdicts if entry.change > 0.6} == {"regressed"}


def test_twice_the_time_is_noise_where_the_others_scatter_as_far_both_ways():
    comparison = judge(rows(dict(enumerate(np.geomspace(2, 0.5, 12)))), quiet(1))

    assert comparison.passed


def test_of_two_shapes_the_slowdown_of_one_is_not_the_noise_of_the_other():
    two = {"shapes": SHAPES[:2], "noise": 0}

    assert places(judge(rows({0: 1.3, 1: 1.001}, **two), quiet(1, **two)), "regressed") == [0]


def test_a_regression_near_the_limit_of_the_noise_does_not_fade_into_the_baseline():
    shapes = [Shape("s", 0, 0, m, 1, 1, 1) for m in range(1, 301)]
    normal = [rows(dict.fromkeys(range(300), 1 + n % 2 / 25), shapes=shapes, noise=0) for n in range(20)]
    slow = [rows({0: 1.04 * factor}, shapes=shapes, noise=0) for factor in (1.13, *[1.08] * 15)]

    assert judge(slow[-1], normal).verdicts[0].verdict == "noisy"
    assert judge(slow[-1], normal + slow[:-1]).verdicts[0].verdict == "regressed"


@pytest.mark.parametrize("factor", [3, 0.5])
@pytest.mark.parametrize(("nights", "odd_night"), [(8, 1), (8, 7), (20, 1), (20, 19)])
def test_one_odd_night_neither_raises_nor_hides_an_alarm(factor, nights, odd_night):
    history = quiet(nights)
    history[odd_night] = rows({0: factor, 1: factor})

    comparison = judge(rows({0: 1.1}), history)

    assert [entry.verdict for entry in comparison.verdicts[:2]] == ["regressed", "unchanged"]


def test_the_overall_change_is_a_geometric_mean_and_weighted_by_calls():
    history = [[Measurement(SHAPES[0], 100), Measurement(SHAPES[1], 1000)]]

    comparison = judge([Measurement(SHAPES[0], 200, "", 30), Measurement(SHAPES[1], 500, "", 1)], history)

    assert comparison.geomean_change == pytest.approx(0)
    assert comparison.weighted_change == pytest.approx(6500 / 4000 - 1)
    assert judge(history[0], history).weighted_change is None


def test_a_second_measurement_confirms_or_clears_suspects_and_no_others():
    again = night(rows({0: 1.3, 4: 2}, shapes=SHAPES[:2] + SHAPES[4:]), missing=[SHAPES[2]])

    comparison = judge(rows(dict.fromkeys(range(4), 1.5)), quiet(6), [again])

    assert [(entry.verdict, entry.recheck) for entry in comparison.verdicts[:4]] == [
        ("regressed", "confirmed"),
        ("unchanged", "cleared"),
        ("regressed", "failed"),
        ("regressed", None),
    ]
    assert {(entry.verdict, entry.recheck) for entry in comparison.verdicts[4:]} == {("unchanged", None)}
    cleared = comparison.verdicts[1]
    assert cleared.first_ns / cleared.second_ns == pytest.approx(1.5, rel=0.03)
    assert cleared.ns == cleared.second_ns


def test_a_second_measurement_on_another_model_says_nothing():
    comparison = judge(rows({0: 1.5}), quiet(6), [night(rows(device_model="MI355X"))])

    assert places(comparison, "regressed") == [0]


def test_the_message_names_the_worst_shapes_and_few_shapes_keep_their_history():
    shapes = [Shape("s", 0, 0, m, 1, 1, 1) for m in range(1, PLOTTED_SHAPES + 101)]
    factors = {place: 2 + place / 100 for place in range(len(shapes))}

    comparison = judge(rows(factors, shapes=shapes, noise=0), quiet(2, shapes=shapes, noise=0))

    lines = comparison.message().splitlines()
    assert lines[1].startswith(f"regressed: {shapes[-1]}: +699.0%")
    assert lines[11] == f"... and {len(shapes) - 10} more regressed."
    assert [entry.subject for entry in comparison.verdicts if entry.history] == shapes[100:]


@pytest.mark.parametrize("wrong", [{"min_change": 5}, {"min_change": float("nan")}, {"window": 0}])
def test_criteria_out_of_range_are_refused(wrong):
    with pytest.raises(InputError, match="must"):
        Criteria(**wrong)
