"""Nothing passes because it was not looked at."""

import json
import shutil
from datetime import timedelta

import pytest
from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import AbResult, Pairing
from airflow_rocprof.core.model.manifest import read_manifest
from airflow_rocprof.core.model.measurements import write_measurements
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.model.verdicts import AbVerdict, Criteria
from airflow_rocprof.core.nightly.stages import judge_night
from airflow_rocprof.core.report.history.trends import Selection, read_trends
from airflow_rocprof.core.runs.accepting import accept
from airflow_rocprof.core.runs.run import read_source
from airflow_rocprof.core.runs.sources import source_at
from airflow_rocprof.core.stages import RunOutputs, status
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.store import LOCAL
from tests.nights import (
    SHAPES,
    START,
    Nightly,
    compare_files,
    package_name,
    places,
    rows,
    write_package,
    write_result,
)
from tests.support import cli

SLOW = {0: 1.3, 1: 1.3}


def csv(path, measurements):
    write_measurements(measurements, path)
    return path


def test_an_acceptance_holds_only_for_the_timings_that_were_accepted(tmp_path):
    write_package(tmp_path / "good.rpdb", rows(seed=1))
    accept(LOCAL, package := write_package(tmp_path / "now.rpdb", rows(SLOW), day=1))
    shutil.rmtree(package)
    assert compare_files(write_package(package, rows(SLOW), day=2), tmp_path).passed

    shutil.rmtree(package)
    comparison = compare_files(write_package(package, rows({0: 5}), day=1), tmp_path)

    assert places(comparison, "regressed") == [0]
    assert "now.rpdb no longer counts as accepted" in comparison.message()
    assert not compare_files(write_package(tmp_path / "next.rpdb", rows({0: 5}), day=2), tmp_path).passed


@pytest.mark.parametrize(
    ("marker", "counts"),
    [('{"format_version": 1, "accepted_at": "2026-01-01T00:00:00Z"}', True), ("", True), ('{"shap', False)],
)
def test_markers_without_a_checksum_count_unless_they_are_damaged(tmp_path, marker, counts):
    csv(tmp_path / "1.csv", rows(seed=1))
    csv(tmp_path / "2.csv", rows(SLOW, seed=2))
    (tmp_path / "2.csv.accepted").write_text(marker)

    assert compare_files(csv(tmp_path / "3.csv", rows(SLOW)), tmp_path).passed == counts


def test_single_shapes_are_accepted_one_after_the_other(tmp_path):
    csv(tmp_path / "1.csv", rows(seed=1))
    slow = csv(tmp_path / "2.csv", rows(SLOW, seed=2))

    cli("accept", slow, "--shape", "M = 64, k=64")
    assert places(compare_files(slow, tmp_path), "regressed") == [1]
    later = csv(tmp_path / "3.csv", rows(SLOW))
    assert places(compare_files(later, tmp_path), "regressed") == [1]
    with pytest.raises(InputError, match="no timing of a shape 'm=6'"):
        accept(LOCAL, slow, shapes=["m=6"])
    accept(LOCAL, slow, shapes=[str(SHAPES[1])])

    assert compare_files(later, tmp_path).passed
    assert json.loads((tmp_path / "2.csv.accepted").read_text())["shapes"] == sorted(
        map(Shape.coded, SHAPES[:2])
    )


@pytest.mark.parametrize("suffix", [".csv", ".rpdb"])
def test_a_baseline_of_which_nothing_can_be_read_is_an_error(tmp_path, suffix):
    (tmp_path / "past").mkdir()
    for number in range(3):
        (tmp_path / "past" / f"{number}{suffix}").write_text("m,n,k\n")

    with pytest.raises(InputError, match="None of the baseline's 3 nights can be read"):
        compare_files(csv(tmp_path / "now.csv", rows()), tmp_path / "past")


@pytest.mark.parametrize("layout", ["{day}", "{day}/gemms_00"])
def test_a_folder_of_dated_shard_results_is_a_history(tmp_path, layout):
    for day in range(1, 4):
        folder = tmp_path / "past" / layout.format(day=f"2026-01-0{day}")
        write_result(folder, rows(SLOW if day == 3 else {}, seed=day), started_at=START + timedelta(days=day))

    comparison = compare_files(tmp_path / "past" / "2026-01-03", tmp_path / "past")

    assert places(comparison, "regressed") == [0, 1]
    assert (comparison.verdicts[0].nights, comparison.verdicts[0].last_good.name) == (2, "2026-01-02")


@pytest.mark.parametrize("other", [{"device_model": "MI355X"}, {"method": "tensile+rocprofv3"}])
def test_a_strict_nightly_starts_green_and_is_red_once_after_a_change_of_setup(tmp_path, other):
    nightly = Nightly(tmp_path / "gemms", strict=True)

    first, second, changed, after = nightly.run(), nightly.run(), nightly.run(**other), nightly.run(**other)

    assert [each.passed for each in (first, second, changed, after)] == [True, True, False, True]
    assert [each.counts().get("uncompared") for each in (first, second, changed, after)] == [
        12,
        None,
        12,
        None,
    ]
    assert changed.message().startswith("NOT COMPARED: 12 of 12 shapes. Nothing is comparable: the device")


def test_a_night_that_measured_nothing_does_not_start_the_history(tmp_path):
    nightly = Nightly(tmp_path, strict=True)
    assert not nightly.run(missing=SHAPES).passed

    assert nightly.run().passed
    trends = read_trends(LOCAL, tmp_path, Selection())
    assert len(trends.subjects) == len(SHAPES)
    assert [{point.verdict for point in each.points} for each in trends.nights] == [{"new"}]


def test_a_strict_nightly_goes_on_after_its_only_package_was_damaged(tmp_path):
    nightly = Nightly(tmp_path, strict=True)
    nightly.run()
    (nightly.packages[0] / "manifest.json").write_text("{")

    assert [nightly.run().passed for _ in range(2)] == [False, True]


def test_an_empty_baseline_that_the_run_will_not_join_is_no_first_night(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    arguments = "compare", csv(tmp_path / "now.csv", rows()), "--baseline", tmp_path / "elsewhere"

    assert "Undecided. No earlier night" in cli(*arguments, status=3).stderr
    cli(*arguments, "--strict", status=1)


def test_added_shapes_are_no_gap_but_shapes_that_moved_to_another_setup_are(tmp_path):
    before = csv(tmp_path / "1.csv", rows(shapes=SHAPES[:4]) + rows(shapes=SHAPES[4:8], method="other"))
    added = csv(
        tmp_path / "2.csv", rows(shapes=SHAPES[:4] + SHAPES[8:]) + rows(shapes=SHAPES[4:8], method="other")
    )
    moved = csv(tmp_path / "3.csv", rows(shapes=SHAPES[:8]))

    assert compare_files(added, before, strict=True).passed
    assert compare_files(moved, before, strict=True).uncompared == 4


def test_two_packages_without_shapes_are_not_a_quiet_pass(tmp_path):
    before, now = (write_package(tmp_path / f"{day}.rpdb", [], day=day) for day in (0, 1))

    lenient, strict = (compare_files(now, before, strict=strict) for strict in (False, True))

    assert (lenient.outcome, strict.outcome, lenient.counts()["uncompared"]) == ("undecided", "failed", 1)
    assert lenient.message().startswith("NOT COMPARED: the whole run.")


def test_an_ab_is_neither_part_of_a_history_nor_judged_by_one(tmp_path):
    good = write_package(tmp_path / "good.rpdb", rows(seed=1))
    paired = AbResult(verdicts=[], paired=Pairing(a=BuildRecord(), b=BuildRecord()))
    write_package(tmp_path / "ab.rpdb", rows(SLOW), day=1, comparison=paired)
    turns = csv(
        tmp_path / "ab.csv", [replace(row, build=name, round=1) for name in "ab" for row in rows(SLOW)]
    )

    comparison = compare_files(write_package(tmp_path / "now.rpdb", rows(SLOW), day=2), tmp_path)

    assert places(comparison, "regressed") == [0, 1]
    assert {entry.nights for entry in comparison.verdicts} == {1}
    with pytest.raises(InputError, match="is an A/B"):
        compare_files(turns, good)


@pytest.mark.parametrize(
    "words", ["bf16 m=64", "b m=64", "b TN m=64 n=8 batch=1 k=8 [dest_type=s]", "dest_type=f32"]
)
def test_a_shape_is_accepted_by_its_types_names_or_codes(tmp_path, words):
    wide = Shape("b", 1, 0, 64, 8, 1, 8, "dest_type=s")
    write_measurements(rows(shapes=[wide, Shape("b8", 1, 0, 64, 8, 1, 8)]), night := tmp_path / "night.csv")

    accept(LOCAL, night, shapes=[words])

    assert str(wide) == "bf16 TN m=64 n=8 batch=1 k=8 [dest_type=f32]"
    assert read_source(source_at(LOCAL, night)).accepted_subjects == {wide}


def test_a_mistyped_baseline_is_no_first_night_for_a_run_that_has_a_past(tmp_path):
    first = write_package(tmp_path / "gemms" / package_name(0), rows())
    assert judge_night(first, tmp_path / "not_yet", Criteria(), may_be_copied=True).passed
    assert judge_night(first, tmp_path / "not_yet", Criteria()).outcome == "undecided"

    second = write_package(tmp_path / "gemms" / package_name(1), rows({0: 2}), day=1)
    comparison = judge_night(second, tmp_path / "gems", Criteria(), may_be_copied=True)

    assert comparison.outcome == "undecided"
    assert f"The baseline {tmp_path / 'gems'} holds no night" in comparison.message()


def test_a_shape_that_only_a_timed_is_red_though_no_plan_misses_it(tmp_path):
    lacking = [AbVerdict(subject=SHAPES[0], verdict="missing")]
    comparison = AbResult(verdicts=lacking, paired=Pairing(a=BuildRecord(), b=BuildRecord()))
    write_document(comparison, verdicts := tmp_path / "verdicts.json")
    package = write_package(tmp_path / "ab.rpdb", rows(), comparison=comparison)

    found = status([RunOutputs(str(package), str(verdicts))], [])

    assert not found.passed
    assert f"missing: {SHAPES[0]}" in found.message()


def test_a_run_that_is_its_own_baseline_is_no_first_night(tmp_path):
    now = write_package(tmp_path / "now.rpdb", rows())
    (tmp_path / "latest.rpdb").symlink_to(now)

    comparison = compare_files(now, tmp_path / "latest.rpdb")

    assert comparison.outcome == "undecided"
    assert "The baseline is this run itself." in comparison.message()


def test_shapes_that_the_baseline_failed_on_are_not_taken_for_added_ones(tmp_path):
    before = write_package(tmp_path / "1.rpdb", rows(shapes=SHAPES[:1]), missing=SHAPES[1:])
    now = write_package(tmp_path / "2.rpdb", rows({5: 9}), day=1)

    comparison = compare_files(now, before)

    assert (comparison.outcome, comparison.uncompared) == ("undecided", 11)
    assert "The baseline is partial" in comparison.message()
    assert compare_files(now, tmp_path).passed  # In its own history, it is their first night.


def test_the_history_calls_a_partial_package_failed_as_its_report_does(tmp_path):
    package = write_package(tmp_path / "1.rpdb", rows(), comparison=Nightly(tmp_path / "gemms").run())
    manifest = read_manifest(package)
    manifest.status, manifest.shards[0].result.status = "partial", "failed"
    write_document(manifest, package / "manifest.json")

    assert read_trends(LOCAL, tmp_path, Selection()).nights[0].outcome == manifest.outcome == "failed"
