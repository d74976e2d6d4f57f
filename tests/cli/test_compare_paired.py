import json

import pytest

from tests.support import cli, recorded

HEADER = "round,data_type,transpose_a,transpose_b,m,n,batch,k,ns\n"


@pytest.fixture
def backends(tmp_path):
    """The recorded A/B, as a file for each build."""
    header, *lines = recorded("gpu-timings/mi250_two_backends.csv").read_text().splitlines()
    for name in ("default", "hipblaslt"):
        own = [line for line in lines if line.startswith(name)]
        (tmp_path / f"{name}.csv").write_text("\n".join((header, *own)))
    return tmp_path / "default.csv", tmp_path / "hipblaslt.csv"


def test_one_file_with_both_builds_is_judged_like_two_files(backends):
    a, b = backends
    both = recorded("gpu-timings/mi250_two_backends.csv")

    apart = json.loads(cli("compare", b, "--baseline", a, "--paired", "--format", "json", status=1).stdout)
    together = json.loads(cli("compare", both, "--paired", "--format", "json", status=1).stdout)

    assert apart == together
    worst = max(apart, key=lambda entry: entry["change"])
    assert (worst["m"], worst["verdict"], worst["rounds"]) == (32768, "regressed", 2)
    assert 0.35 < worst["low"] < worst["change"] < worst["high"] < 0.55
    assert "default, hipblaslt" in cli("compare", both, "--baseline", a, "--paired", status=1).stderr


def test_the_table_names_the_builds_by_their_files(tmp_path):
    for name, ns in (("old", 100), ("new", 150)):
        rows = "".join(f"{number},s,0,0,8,8,1,8,{ns + number / 10}\n" for number in range(4))
        (tmp_path / f"{name}.csv").write_text(HEADER + rows)

    done = cli("compare", tmp_path / "new.csv", "--baseline", tmp_path / "old.csv", "--paired", status=1)

    builds, _, row, _ = done.stdout.splitlines()
    assert builds == "A: old.csv. B: new.csv."
    assert row.split()[:2] == ["regressed", "+49.9%"]


def test_timings_without_rounds_are_refused_with_the_cause(tmp_path):
    (file := tmp_path / "plain.csv").write_text(HEADER.removeprefix("round,") + "s,0,0,8,8,1,8,100\n")

    done = cli("compare", file, "--baseline", file, "--paired", status=1)

    assert "plain.csv has timings without a round" in done.stderr
    assert "--baseline" in cli("compare", file, status=2).stderr
