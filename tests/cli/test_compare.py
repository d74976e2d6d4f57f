import json

import pytest

from airflow_rocprof.core.model.measurements import write_measurements
from tests.nights import SHAPES, rows, write_result
from tests.profiles import change, make_profile
from tests.support import cli

BARE = {"device_model": "", "method": "", "shard": ""}


@pytest.fixture
def nights(tmp_path):
    for number in range(6):
        write_measurements(rows(seed=number, **BARE), tmp_path / f"night{number}.csv")
    return sorted(tmp_path.iterdir())


def test_json_is_a_flat_list_and_the_cause_goes_to_standard_error(nights, tmp_path):
    write_measurements(rows({2: 1.25}, shapes=SHAPES[:11], **BARE), tmp_path / "now.csv")
    (tmp_path / "broken.csv").write_text("no,header\n")

    done = cli(
        "compare", tmp_path / "now.csv", "--baseline", *tmp_path.iterdir(), "--format", "json", status=1
    )

    listed = json.loads(done.stdout)
    assert [entry["verdict"] for entry in listed] == [
        *["unchanged"] * 2,
        "regressed",
        *["unchanged"] * 8,
        "missing",
    ]
    shape = {"data_type": "s", "transpose_a": 0, "transpose_b": 0, "m": 192, "n": 64, "batch": 1, "k": 64}
    assert listed[2].items() >= {**shape, "problem_key": "", "nights": 6, "weak": False}.items()
    assert listed[2]["change"] == pytest.approx(0.25, abs=0.02)
    assert f"regressed: {SHAPES[2]}" in done.stderr
    assert "Skipped broken.csv" in done.stderr


def test_the_last_line_counts_only_what_happened(nights, tmp_path):
    write_measurements(rows({2: 1.25}, **BARE), tmp_path / "now.csv")

    done = cli("compare", tmp_path / "now.csv", "--baseline", *nights, status=1)

    assert done.stderr.endswith("compare: 1 regressed.\n")


def test_the_table_lists_the_worst_first_and_options_set_what_matters(nights, tmp_path):
    write_measurements(rows({2: 1.1, 5: 1.5, 7: 0.8}, **BARE), tmp_path / "now.csv")

    lines = cli("compare", tmp_path / "now.csv", "--baseline", *nights, status=1).stdout.splitlines()
    lenient = cli("compare", tmp_path / "now.csv", "--baseline", *nights, "--min-change", 0.6, "--window", 3)

    expected = [("regressed", 5), ("regressed", 2), ("improved", 7)]
    for line, (verdict, place) in zip(lines[1:-1], expected, strict=True):
        assert line.startswith(verdict)
        assert line.endswith(str(SHAPES[place]))
    assert lines[-1].startswith("Shapes: 2 regressed, 1 improved, 9 unchanged. Overall time: +2.")
    assert lenient.stdout.startswith("Shapes: 12 unchanged.")
    assert "weaker" in lenient.stderr


def test_a_baseline_that_does_not_exist_is_an_error_and_not_a_first_run(nights, tmp_path):
    done = cli("compare", nights[0], "--baseline", tmp_path / "typo.csv", status=1)

    assert "typo.csv does not exist" in done.stderr
    assert done.stdout == ""


def test_accept_turns_the_next_night_green_and_leaves_the_package_intact(tmp_path):
    packages = [tmp_path / "history" / f"{name}.rpdb" for name in ("good", "bad", "also bad")]
    for seed, (package, factors) in enumerate(zip(packages, [{}, {0: 1.3}, {0: 1.3}], strict=True)):
        cli(
            "package",
            write_result(tmp_path / str(seed) / "gemms_00", rows(factors, seed=seed)),
            "--out",
            package,
        )
    cli("compare", packages[2], "--baseline", tmp_path / "history", status=1)

    marker = cli("accept", f"{packages[1]}/", "--reason", "a safer kernel").stdout.strip()

    assert marker == f"{packages[1]}.accepted"
    content = json.loads((tmp_path / "history" / "bad.rpdb.accepted").read_text())
    assert (content["format_version"], content["reason"]) == (1, "a safer kernel")
    cli("verify", packages[1])
    cli("compare", packages[2], "--baseline", *(tmp_path / "history").iterdir())
    cli("compare", packages[1], "--baseline", tmp_path / "history")


def test_a_schema_that_is_not_read_is_named(tmp_path):
    for name in ("before.db", "after.db"):
        profile = make_profile(tmp_path / name, version="4.0.0")
        change(profile, "DROP TABLE rocpd_kernel_dispatch{uuid}")
        change(profile, "CREATE TABLE rocpd_kernel_dispatch{uuid} (id, guid, track_id, kernel_id)")

    done = cli("compare", tmp_path / "after.db", "--baseline", tmp_path / "before.db", status=1)

    assert "after.db has rocpd schema 4.0.0" in done.stderr


def test_only_what_holds_timings_can_be_accepted(tmp_path):
    (tmp_path / "empty.rpdb").mkdir()
    write_measurements([], tmp_path / "none.csv")

    assert "has no manifest.json" in cli("accept", tmp_path / "empty.rpdb", status=1).stderr
    assert "holds no timing" in cli("accept", tmp_path / "none.csv", status=1).stderr
    assert not list(tmp_path.glob("*.accepted"))
