import pytest

from airflow_rocprof.core.bisection.search import Search, UnusableBuildError
from airflow_rocprof.core.model.comparisons import AbResult, Pairing
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.verdicts import AbVerdict, WholeVerdict
from airflow_rocprof.core.util.errors import InputError
from tests.two_builds import shapes_of

BUILDS = Pairing(a=BuildRecord(), b=BuildRecord())
SHAPES = shapes_of(3)


def search(factors, broken=(), misled_by=None):
    """``factors`` has each build's time on the first shape. The other shapes never change."""
    asked = []

    def compare(a, b, shapes):
        if unusable := {a, b} & set(broken):
            raise UnusableBuildError(min(unusable), "It does not compile.")
        change = (
            0.1
            if b == misled_by and all(b != tried for _, tried, _ in asked)
            else factors[b] / factors[a] - 1
        )
        asked.append((a, b, shapes))
        changes = {shape: change * (shape == SHAPES[0]) for shape in shapes or SHAPES}
        verdicts = [
            AbVerdict(subject=shape, change=value, verdict="regressed" if value > 0.03 else "unchanged")
            for shape, value in changes.items()
        ]
        return AbResult(paired=BUILDS, verdicts=verdicts)

    return Search([f"r{place}" for place in range(len(factors))], compare).run(), asked


@pytest.mark.parametrize("step", range(1, 9))
def test_it_checks_the_ends_measures_only_the_regressed_shapes_and_confirms_the_step(step):
    found, asked = search([1] * step + [1.1] * (9 - step))

    assert (found.outcome, found.last_good, found.first_bad) == ("found", f"r{step - 1}", f"r{step}")
    assert asked[0] == (0, 8, None)
    assert {shapes for _, _, shapes in asked[1:]} == {frozenset(SHAPES[:1])}
    assert (step - 1, step) in [(a, b) for a, b, _ in asked[-2:]]
    assert found.comparisons == len(asked) <= 6


def test_two_steps_are_both_named():
    found, _ = search([1, 1, 1.08, 1.08, 1.08, 1.08, 1.2, 1.2])

    assert (found.outcome, [step.first_bad for step in found.steps]) == ("several_steps", ["r2", "r6"])
    assert "more than one step" in found.message()


def test_equal_ends_are_not_searched():
    found, asked = search([1, 1.2, 1])

    assert (found.outcome, found.last_good, found.first_bad, len(asked)) == ("not_reproduced", None, None, 1)


def test_a_slow_creep_blames_no_build():
    found, _ = search([1.01**place for place in range(12)])

    assert (found.outcome, found.first_bad) == ("not_confirmed", None)
    assert "many small ones" in found.message()


def test_a_wrong_turn_fails_its_confirmation_and_is_made_good():
    assert search([1] * 6 + [1.1] * 2, misled_by=4)[0].first_bad == "r6"


def test_broken_builds_are_gone_round_and_named_where_they_may_hide_the_cause():
    found, _ = search([1] * 4 + [1.1] * 5, broken=[0, 4, 8])

    assert (found.last_good, found.first_bad, found.steps[0].untested) == ("r3", "r5", ["r4"])
    assert list(found.skipped) == ["r0", "r4", "r8"]


def test_one_usable_build_is_an_error():
    with pytest.raises(InputError, match=r"Fewer than two.*r0: It does not compile"):
        search([1, 1.1], broken=[0])


def test_a_small_step_before_a_large_one_is_the_first():
    found, _ = search([1, 1, 1.05, 1.05, 1.05, 1.05, 2, 2])

    assert (found.outcome, [step.first_bad for step in found.steps]) == ("several_steps", ["r2", "r6"])
    assert (found.last_good, found.first_bad) == ("r1", "r2")


@pytest.mark.parametrize("after", [1, 2])
def test_a_first_build_that_fails_on_the_way_does_not_end_the_search(after):
    answered = []

    def compare(a, b, shapes):
        if a == 0 and len(answered) >= after:
            raise UnusableBuildError(0, "The GPU hung.")
        answered.append((a, b))
        verdict, change = ("regressed", 0.1) if a < 6 <= b else ("unchanged", 0.0)
        return AbResult(
            paired=BUILDS, verdicts=[AbVerdict(subject=SHAPES[0], change=change, verdict=verdict)]
        )

    found = Search([f"r{place}" for place in range(9)], compare).run()

    assert (found.last_good, found.first_bad, list(found.skipped)) == ("r5", "r6", ["r0"])


def test_ends_that_could_not_be_compared_say_so():
    ends = AbResult(paired=BUILDS, verdicts=[], uncompared=1, uncompared_reasons=["The method differs."])

    assert "NOT COMPARED: the whole run. The method differs." in Search("ab", lambda *_: ends).run().message()


def test_a_step_of_the_whole_alone_is_found_with_the_shapes_that_lose_most():
    asked = []

    def compare(a, b, shapes):
        asked.append(shapes)
        change = 0.025 * (a < 3 <= b)
        verdicts = [
            AbVerdict(subject=shape, verdict="unchanged", change=change, ns=ns * (1 + change), baseline_ns=ns)
            for shape, ns in zip(SHAPES[:2], (1000, 10), strict=True)
        ]
        overall = WholeVerdict(of="calls", change=change, verdict="regressed" if change else "unchanged")
        return AbResult(paired=BUILDS, verdicts=verdicts, overall=overall)

    found = Search([f"r{place}" for place in range(6)], compare).run()

    assert (found.outcome, found.first_bad, set(asked[1:])) == ("found", "r3", {frozenset(SHAPES[:1])})


def test_a_slowdown_beside_another_process_blames_no_build():
    slower = AbVerdict(subject=SHAPES[0], change=0.5, verdict="regressed", disturbed=True)
    busy = AbResult(paired=BUILDS, verdicts=[slower], disturbed=["Process 7 used the GPU."])

    found = Search(["old", "new"], lambda *_: busy).run()

    assert (found.outcome, found.passed) == ("not_confirmed", False)
    assert found.message().count("Another process used the GPU in an A/B of old and new") == 1
