"""What the real hipblaslt-bench spends a lease on, over a pretended GPU whose kernels are waited for."""

import csv
import random
import re

import pytest

from airflow_rocprof.core.ab.stages import judge_ab, measure_ab
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import Build
from tests.rocm.host import RocmHost
from tests.support import recorded

NIGHT_SHAPES, AB_SHAPES = 200, 40
COLUMNS = ("data_type", "transpose_a", "transpose_b", "m", "n", "batch", "k")


@pytest.fixture
def rocm(tmp_path, monkeypatch):
    host = RocmHost(tmp_path, monkeypatch)
    host.gpu(wait=1, noise=0.005)
    return host


def random_shapes(rocm, count, source="sweep"):
    """Of those that were timed on an MI300X, in the types that an MI210 has too."""
    with recorded(f"gpu-timings/mi300x_{source}.csv").open() as file:
        rows = dict.fromkeys(tuple(row[name] for name in COLUMNS) for row in csv.DictReader(file))
    lines = [COLUMNS, *random.Random(0).sample([row for row in rows if row[0] in ("h", "b", "s")], count)]
    return rocm.write("shapes.csv", "".join(",".join(line) + "\n" for line in lines))


@pytest.mark.parametrize("source", ["models", "sweep"])
def test_a_night(rocm, source):
    result = rocm.profile(random_shapes(rocm, NIGHT_SHAPES, source))

    assert result.status == "complete", result.error
    calls = (sum(map(int, re.findall(r"iters (\d+)", row.command))) * row.ns for row in rocm.measurements)
    share = sum(calls) / 1e9 / result.lease_seconds
    print(f"\nA night of {NIGHT_SHAPES} shapes of the {source}: {len(result.commands)} processes")
    print(f"Warm-up and timed calls: {share:.1%} of a lease of {result.lease_seconds:.0f} s")
    assert len(result.commands) <= 6
    assert share >= 0.9


def test_an_ab(rocm):
    shard, out = random_shapes(rocm, AB_SHAPES), rocm.folder / "ab"
    slow = shard.read_text().splitlines()[1].split(",")[COLUMNS.index("m")]
    a, b = Build(name="a"), Build(name="b", env={"NULL_HIP_SLOWDOWN": f"1.2@{slow}"})

    result = measure_ab(ProfileRequest(shard=shard), out, rocm.settings, a=a, b=b)

    assert result.status == "complete", result.error
    assert {str(e.subject.m) for e in judge_ab(out).verdicts if e.verdict == "regressed"} == {slow}
    turns, processes = len(list(out.glob("out/round*"))), len(list(out.glob("out/round*/[0-9]*.txt")))
    print(f"\nAn A/B of {AB_SHAPES} shapes: {processes} processes in {turns} turns")
    assert turns <= processes <= turns + 6
