"""What a job asks Slurm for. tests/slurm has all that needs a cluster."""

import math

import pytest

from airflow_rocprof.core.ab.stages import AbOptions
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark
from airflow_rocprof.core.slurm import client
from airflow_rocprof.core.slurm.client import minutes_of
from airflow_rocprof.core.slurm.options import Setbacks, SlurmOptions
from airflow_rocprof.core.stages import ShardTask
from airflow_rocprof.core.tuning.stages import TuneOptions
from airflow_rocprof.core.util.errors import InputError


def arguments(options, bad_nodes=(), **request):
    task = ShardTask(ProfileRequest(command=["true"], **request), "out")
    return set(SlurmOptions.parse(options).arguments([task], Setbacks(bad_nodes=bad_nodes)))


@pytest.mark.parametrize(
    ("options", "asked", "expected"),
    [
        ({}, {"gpus": 4}, {"--gres=gpu:4"}),
        ({}, {"devices": "cpu"}, set()),
        ({"gres": "gpu:mi300x:1"}, {}, {"--gres=gpu:mi300x:1"}),
        ({"gres": "nvme:1"}, {}, {"--gres=gpu:1,nvme:1"}),
        ({"gpus_per_node": 8}, {}, {"--gpus-per-node=8"}),
        ({"exclusive": True, "hold": False, "qos": None}, {"devices": "cpu"}, {"--exclusive"}),
        ({"time": 9}, {"devices": "cpu"}, {"--time=9"}),
        ({"time": "1-0"}, {"devices": "cpu"}, {"--time=1-0", "--signal=B:USR1@120"}),
        ({"exclude": "a[1-2]"}, {"devices": "cpu", "bad_nodes": ("b",)}, {"--exclude=a[1-2],b"}),
    ],
)
def test_the_users_options_win_over_ours(options, asked, expected):
    assert arguments(options, **asked) == {"--nodes=1", "--ntasks=1", *expected}


@pytest.mark.parametrize(
    "options",
    [
        *({"wrap": "id"}, {"out": "x"}, {"-p": "gpu"}, {"p": "gpu"}, "gpu"),
        *({"comment": "a\nb"}, {"qos": []}, {"account": ""}),
    ],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(InputError):
        SlurmOptions.parse(options)


def test_slurms_ways_to_write_a_time():
    times = {"90": 90, "90:30": 90.5, "2:03:00": 123, "1-2": 1560, "1-2:03": 1563, "1-2:03:30": 1563.5}
    times |= {"0": math.inf, "infinite": math.inf}

    assert {text: minutes_of(text) for text in times} == times


def test_the_time_limit_allows_for_the_rounds_and_the_search(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "longest_minutes", lambda partitions: math.inf)
    (benchmark := tmp_path / "list.csv").write_text("m,n,k\n16384,16384,16384\n")
    (shard,) = split_benchmark(benchmark, tmp_path / "plan", SplitOptions(shards=1)).shards
    request = ProfileRequest(shard=tmp_path / "plan" / shard.file)

    night, ab, tuning = (
        SlurmOptions.parse({}).own_time_limit([ShardTask(request, "out", rounds=rounds)], Setbacks())
        for rounds in (None, AbOptions(max_rounds=1000), TuneOptions(max_rounds=1000, time_budget=3600))
    )

    assert night < ab
    assert tuning == ab + 3 * 60
