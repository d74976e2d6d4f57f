import argparse
import json
import os

import pytest

from airflow_rocprof.cli._arguments import add_profile_options, given_options
from airflow_rocprof.cli.shards import read_config
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.util.errors import InputError
from tests.gpu_host import GpuHost, script
from tests.support import EXAMPLE, cli


@pytest.fixture
def host(tmp_path, monkeypatch):
    return GpuHost(tmp_path, monkeypatch)


@pytest.fixture
def _drivers(tmp_path, monkeypatch):
    text = """printf '%s|' "$0" "$@"; echo "$ROCR_VISIBLE_DEVICES" > "$AIRFLOW_ROCPROF_OUT/gpu"
        echo note >&2; test "$1" != fail || exit 42"""
    for name in ("npu", "dsp"):
        script(tmp_path / "drivers" / f"{name}-profile", text)
    monkeypatch.setenv("PATH", f"{tmp_path / 'drivers'}:{os.environ['PATH']}")


def test_a_shard_is_measured_on_the_cpu_with_no_further_option(tmp_path):
    cli("profile", EXAMPLE, "--out", tmp_path, "--device", "cpu")

    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["workload"], result["profiler"], result["measured_shapes"]) == ("gemm", "none", 12)


def test_a_command_runs_where_the_user_stands_with_its_arguments_as_typed(host, tmp_path):
    script(tmp_path / "bench", """cat data.txt; printf '%s|' "$@" """)
    (tmp_path / "data.txt").write_text("found\n")
    words = ["--out", "a b", "--", "-h", "$HOME", ""]

    done = cli("profile", "--out", "here", "--device", "3", "-v", "--", "./bench", *words, cwd=tmp_path)

    assert done.stdout == f"found\n{'|'.join(words)}|\n"
    assert len(list((tmp_path / "here/profile").rglob("*_results.db"))) == 1
    assert not (tmp_path / ".rocprofv3").exists()
    assert "is complete: 1 database from GPU 3" in done.stderr


def test_a_failure_names_the_cause_and_shows_the_end_of_the_log(host):
    command = ["sh", "-c", "seq 9000; exit 3"]

    done = cli("profile", EXAMPLE, "--out", host.out, "-b", "none", "--", *command, status=1)

    assert "exited with status 3. 12 of 12 planned shapes are missing" in done.stderr
    assert "8999\n9000\n" in done.stderr


def test_without_a_gpu_nothing_falls_back_to_the_cpu(tmp_path):
    done = cli("profile", EXAMPLE, "--out", tmp_path / "out", "--sysroot", tmp_path, status=1)

    assert "No usable AMD GPU" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("_drivers")
class TestOutsideDrivers:
    def test_it_runs_on_the_leased_device_with_the_arguments_unchanged(self, host):
        words = ["model.bin", "--", "-b", "{shard}", "{out}"]

        done = cli("profile", "--out", host.out, "--device", "2", "-b", "npu", "--", *words)

        assert done.stdout.endswith(f"npu-profile|{'|'.join(words)}|\n")
        assert "npu-profile: note\n" in done.stderr
        assert (host.out / "profile/gpu").read_text().strip() == host.gpus[2].uuid

    def test_its_failure_is_ours(self, host):
        done = cli("profile", "--out", host.out, "-b", "npu", "--", "fail", status=42)

        assert "npu-profile exited with status 42" in done.stderr

    def test_the_option_beats_the_files_backend(self, host, tmp_path):
        (file := tmp_path / "one.cfg").write_text("[one-profile]\nbackend=npu\ncommand=-x  1\n")

        assert cli("profile", "--out", host.out, "-C", file).stdout.endswith("npu-profile|-x|1|\n")
        done = cli("profile", "--out", host.out, "-C", file, "-b", "dsp", "--", "first")
        assert done.stdout.endswith("dsp-profile|first|-x|1|\n")

    def test_it_is_listed_in_the_help_and_for_an_unknown_name(self, tmp_path):
        assert "npu  (outside driver" in cli("profile", "--help").stdout
        assert "dsp, npu" in cli("profile", "--out", tmp_path, "-b", "tpu", status=1).stderr


@pytest.mark.parametrize(
    ("text", "chosen", "expected"),
    [
        (
            "\ufeff[one-profile]\r\nbackend = a\r\nM=m\r\ncommand=%(M)s.bin\r\n  50%%",
            None,
            ("a", ["m.bin", "50%"]),
        ),
        ("[one-profile]\nbackends=a, b\na=1\nb=2", "b", ("b", ["2"])),
        ("[one-profile]\ncommand=x", "b", ("b", ["x"])),
    ],
)
def test_an_ini_file_is_read_as_one_profile_reads_it(tmp_path, text, chosen, expected):
    (tmp_path / "one.cfg").write_text(text)

    assert read_config(tmp_path / "one.cfg", chosen) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[other]", r"no \[one-profile\] section"),
        ("backend=a", "cannot be read as an INI file"),
        ("[one-profile]\nBackend=a", "names no backend"),
        ("[one-profile]\nbackend=a\ncommand=50%", "'%' must be followed"),
        ("[one-profile]\nbackends=a,b", "Choose one of them with -b"),
    ],
)
def test_a_bad_ini_file_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "one.cfg").write_text(text)

    with pytest.raises(InputError, match=f"one.cfg.*{cause}"):
        read_config(tmp_path / "one.cfg", None)


def test_options_become_the_operators_arguments(monkeypatch):
    monkeypatch.setenv("MINE", "1")
    parser = argparse.ArgumentParser()
    add_profile_options(parser)
    pairs = ["blocks=2.10", "blocks=12", "counters=[[A, B], [C]]", "kernel-include=[a-z]+_[0-9]", "x=a=b"]
    words = [
        *(f"--profiler-option={pair}" for pair in pairs),
        "--env=MINE",
        "--env=A=",
        "--silence-timeout=0",
    ]

    assert given_options(parser.parse_args(words), ProfileRequest) == {
        "profiler_options": {
            "blocks": ["2.10", "12"],
            "counters": [["A", "B"], ["C"]],
            "kernel_include": "[a-z]+_[0-9]",
            "x": "a=b",
        },
        "env": {"MINE": "1", "A": ""},
        "silence_timeout": 0,
    }
