import json

import pytest

from tests.profiles import make_profile
from tests.support import cli

AMD_COLUMNS = "Name,Calls,DURATION (nsec),AVERAGE (nsec),PERCENT (INC),MIN (nsec),MAX (nsec),STD_DEV"


@pytest.fixture
def profile(tmp_path):
    return make_profile(tmp_path / "a.db", {"gemm<1, 2>": [100, 200, 300], "=fill\x1b[2J": [200]})


def test_csv_has_amds_columns_and_no_formula(profile):
    assert cli("summary", profile, "--format", "csv").stdout.splitlines() == [
        AMD_COLUMNS,
        '"gemm<1, 2>",3,600,200.0,75.0,100,300,100.0',
        "'=fill\x1b[2J,1,200,200.0,25.0,200,200,0.0",
    ]


def test_json_has_the_same_columns(profile):
    records = json.loads(cli("summary", profile, "--format", "json", "--by", "shard").stdout)

    assert list(records[0]) == ["Shard", *AMD_COLUMNS.split(",")]
    assert [record["Name"] for record in records] == ["gemm<1, 2>", "=fill\x1b[2J"]


def test_the_table_ends_with_the_name_and_cannot_steer_the_terminal(profile):
    lines = cli("summary", profile).stdout.splitlines()

    assert lines[2].split() == ["1", "200", "200.0", "25.0", "200", "200", "0.0", r"=fill\x1b[2J"]
    assert lines[0].index("Name") == lines[1].index("gemm")


def test_a_subject_that_was_not_recorded_is_empty_with_a_note(profile):
    done = cli("summary", profile, "--of", "counters", "--format", "json")

    assert json.loads(done.stdout) == []
    assert "no records" in done.stderr
