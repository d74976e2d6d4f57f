import json

import pytest

from tests.core.benchmarks.configs import SGEMM, exact, group, load, write_config
from tests.support import EXAMPLE, cli, recorded


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_prints_and_records_each_shard_and_the_balance(tmp_path):
    config = recorded("amd-timings/vega20_sgemm_nn_riga.yaml")
    options = ("--shards", 8, "--compile-seconds", 0, "--timings", config.with_suffix(".csv"))
    lines = cli("split", config, "--out", tmp_path, *options).stdout.splitlines()
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert names(tmp_path) == ["plan.json", *(f"{config.stem}_{index:02}.yaml" for index in range(8))]
    for line, shard in zip(lines[1:9], plan["shards"], strict=True):
        assert line.split()[:2] == [shard["file"], str(shard["sizes"])]
        assert f"{shard['estimated_seconds']:.2f} s" in line
        assert shard["estimate_sources"] == {"measured": shard["sizes"]}
    assert plan["balance"] < 1.02
    assert f"{plan['balance']:.2f} times the mean" in lines[9]


def test_the_same_input_gives_the_same_bytes(tmp_path):
    config = recorded("amd-timings/arcturus_sgemm_nn_resnext-inception.yaml")
    outputs = []
    for seed in "12":
        cli("split", config, "--out", tmp_path / seed, "--shards", 5, env={"PYTHONHASHSEED": seed})
        outputs.append({path.name: path.read_bytes() for path in (tmp_path / seed).iterdir()})
    assert outputs[0] == outputs[1]


def test_shards_of_devices_have_their_name_and_number(tmp_path):
    config = write_config(tmp_path / "c.yaml", [SGEMM, group(exact([8] * 4, [9] * 4))])
    done = cli("split", config, "--out", tmp_path / "out", "--devices", "5,2,0")
    assert names(tmp_path / "out") == ["c_gpu2.yaml", "c_gpu5.yaml", "plan.json"]
    assert load(tmp_path / "out/c_gpu5.yaml")["GlobalParameters"] == {"Device": 5}
    assert "get no shard: 0" in done.stderr


def test_name_separator_and_number_format(tmp_path):
    naming = ("--name", "v1.2", "--separator", "-", "--number-format", "03")
    cli("split", EXAMPLE, "--out", tmp_path, "--sizes-per-shard", 6, *naming)
    assert names(tmp_path) == ["plan.json", "v1.2-000.yaml", "v1.2-001.yaml"]


def test_says_how_many_lines_were_not_gemms(tmp_path):
    (tmp_path / "log").write_text("Loading\nhipblaslt-bench -m 1 -n 2 -k 3\nDone\n")
    assert "2 lines were not GEMMs" in cli("split", tmp_path / "log", "--out", tmp_path, "--shards", 2).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--devices", "auto"], "GPU numbers"),
        (["--devices", "1,1"], "twice"),
        (["--shards", 2, "--compile-seconds", "nan"], "compile seconds"),
        (["--shards", 2, "--name", "../up"], "without a slash"),
        (["--shards", 2, "--number-format", "s"], "number format"),
        (["--shards", 2, "--timings", EXAMPLE], "no CSV of measurements"),
    ],
)
def test_a_bad_option_writes_nothing(tmp_path, options, cause):
    assert cause in cli("split", EXAMPLE, "--out", tmp_path / "out", *options, status=1).stderr
    assert names(tmp_path) == []


def test_a_bad_benchmark_writes_nothing(tmp_path):
    config = write_config(tmp_path / "c.yaml", [SGEMM, group(exact([8] * 3))])
    assert "c.yaml, line" in cli("split", config, "--out", tmp_path / "out", "--shards", 2, status=1).stderr
    assert names(tmp_path) == ["c.yaml"]


def test_several_lists_with_options_say_what_was_assumed(tmp_path):
    for rank in "01":
        (tmp_path / f"layers{rank}.csv").write_text("M,N,K\n8,4,2\n")
    files = sorted(tmp_path.iterdir())
    done = cli("split", *files, "--out", tmp_path / "out", "--shards", 1, "--rows", "linear")
    assert "Note: No type given, so f32." in done.stdout
    assert (tmp_path / "out/layers_00.csv").read_text().splitlines()[1] == "s,1,0,4,8,1,2,,2"
