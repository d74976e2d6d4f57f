"""Suspects that are measured again in an A/B against a reference build."""

from datetime import timedelta

import pytest

from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.model.shard_result import BuildRecord, MissingShape
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.judge import compare
from airflow_rocprof.core.nightly.stages import judge_night
from airflow_rocprof.core.runs.accepting import accept
from airflow_rocprof.core.runs.history import fetch_history
from airflow_rocprof.core.runs.run import open_rechecks
from airflow_rocprof.core.util.documents import read_document, write_document
from airflow_rocprof.core.util.store import LOCAL
from tests.nights import (
    SHAPES,
    START,
    Nightly,
    night,
    package_name,
    read_night,
    rows,
    write_package,
    write_result,
)


class Checked(Nightly):
    def check(self, first, *, reference, own, rounds=6, digests=("old", "new"), **result):
        """A night whose first shape takes ``first`` times as long, and then so long with each build."""
        day = len(self.packages)
        turns = [
            row
            for number in range(1, rounds + 1)
            for name, factor in (("release", reference), ("nightly", own))
            for row in rows(
                {0: factor}, shapes=SHAPES[:1], noise=0.002, seed=f"{name}{number}", build=name, round=number
            )
        ]
        builds = [BuildRecord(name=n, digest=d) for n, d in zip(("release", "nightly"), digests, strict=True)]
        folder = self.folder.parent / f"rechecks{day}"
        write_result(folder / "recheck_00", turns, builds=builds, card=1, **result)
        measurements, path = rows({0: first}, seed=day), self.folder / package_name(day)
        tonight = night(measurements)
        history = fetch_history(LOCAL, self.folder, tonight, Criteria(window=self.window), own=path)
        comparison = compare(tonight, history, Criteria(window=self.window), open_rechecks(LOCAL, folder))
        self.packages.append(write_package(path, measurements, day=day, comparison=comparison))
        return comparison, comparison.verdicts[0]


@pytest.fixture
def nightly(tmp_path):
    history = Checked(tmp_path / "gemms", window=6)
    for _ in range(6):
        history.run()
    return history


def test_a_slower_build_is_confirmed_with_its_interval(nightly):
    comparison, entry = nightly.check(1.3, reference=1, own=1.3)

    assert (entry.verdict, entry.recheck, entry.reference.finding) == ("regressed", "confirmed", "build")
    assert 0.28 < entry.reference.low < 0.3 < entry.reference.high < 0.32
    assert "slower than release on the same card (+" in comparison.message()
    assert f"95% interval {entry.reference.low:+.1%} to" in comparison.message()
    assert not entry.causes
    assert min(timing.ns for timing in read_night(nightly.packages[-1]).timings.values()) > 80_000


def test_a_faster_card_does_not_hide_a_slower_build(nightly):
    _, entry = nightly.check(1.2, reference=0.83, own=1)

    assert (entry.verdict, entry.recheck) == ("regressed", "confirmed")
    assert nightly.run({0: 1.2}).verdicts[0].standing


def test_a_slower_machine_is_told_every_night_until_it_is_accepted(nightly):
    for _ in range(2 * nightly.window):
        comparison, entry = nightly.check(1.3, reference=1.3, own=1.3)
        assert (entry.verdict, entry.reference.finding) == ("noisy", "machine")
        assert entry.baseline_ns == pytest.approx(64_000, rel=0.01)

    assert comparison.passed
    assert "on a slower machine: f32 NN m=64 " in comparison.message()
    assert "The machine is slower: on 1 of 12 shapes" in comparison.message()
    accept(LOCAL, nightly.packages[-1])
    assert nightly.run({0: 1.3}).verdicts[0].verdict == "unchanged"


def test_a_regression_after_a_slower_machine_is_new(nightly):
    nightly.check(1.3, reference=1.3, own=1.3)

    _, entry = nightly.check(1.3, reference=1, own=1.3)

    assert (entry.verdict, entry.standing, entry.slow_nights) == ("regressed", False, 1)


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"reference": 1, "own": 1}, ("unchanged", "cleared", "neither")),
        ({"reference": 1.01, "own": 1.01}, ("unchanged", "cleared", "neither")),
        ({"reference": 2, "own": 1.3}, ("regressed", "confirmed", "neither")),
        ({"reference": 1, "own": 1, "rounds": 1}, ("regressed", None, "undecided")),
    ],
)
def test_what_blames_neither_the_build_nor_the_machine(nightly, second, expected):
    comparison, entry = nightly.check(1.3, **second)

    assert (entry.verdict, entry.recheck, entry.reference.finding) == expected
    assert "machine" not in comparison.message()


def test_a_failed_ab_leaves_the_first_verdict(nightly):
    missing = [MissingShape(SHAPES[0], "recheck_00", "It crashed.")]

    _, entry = nightly.check(1.3, reference=1, own=1, status="failed", missing=missing)

    assert (entry.verdict, entry.recheck, entry.reference) == ("regressed", "failed", None)


@pytest.mark.parametrize(("digest", "verdict"), [("old", "noisy"), ("new", "regressed")])
def test_a_reference_that_was_upgraded_along_excuses_nothing(nightly, digest, verdict):
    manifest = read_document(Manifest, file := nightly.packages[-1] / MANIFEST_FILE)
    manifest.shards[0].result.builds = [BuildRecord(digest="old")]
    write_document(manifest, file)

    _, entry = nightly.check(1.3, reference=1.3, own=1.3, digests=(digest, digest))

    assert entry.verdict == verdict


def test_nor_does_the_nights_own_software_if_the_baseline_does_not_say_what_it_ran(nightly):
    _, entry = nightly.check(1.3, reference=1.3, own=1.3, digests=("new", "new"))

    assert entry.verdict == "regressed"


@pytest.mark.parametrize(
    ("digest", "hours", "verdict"),
    [("old", -1, "regressed"), ("new", -1, "unchanged"), ("old", 1, "unchanged")],
)
def test_a_second_measurement_that_an_earlier_try_left_of_another_build_clears_nothing(
    nightly, tmp_path, digest, hours, verdict
):
    write_result(tmp_path / "shards/gemms_00", rows({0: 1.3}), builds=[BuildRecord(digest="new")])
    write_result(
        tmp_path / "rechecks/recheck_00",
        rows(shapes=SHAPES[:1]),
        builds=[BuildRecord(digest=digest)],
        finished_at=START + timedelta(hours=hours),
    )

    night = judge_night(tmp_path / "shards", nightly.folder, Criteria(), rechecks_dir=tmp_path / "rechecks")

    assert night.verdicts[0].verdict == verdict
