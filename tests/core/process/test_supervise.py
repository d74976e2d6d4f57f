import os
import signal
import tracemalloc

import pytest

from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.measure.shard import profile_shard
from airflow_rocprof.core.model.shard_result import read_result
from airflow_rocprof.core.process.run import Limits, Observer, capture, run_program
from tests.gpu_host import ESCAPE, GpuHost, is_gone, wait_for


@pytest.fixture
def host(tmp_path, monkeypatch):
    return GpuHost(tmp_path, monkeypatch)


def test_a_time_limit_stops_a_command_that_is_not_silent(host):
    result = host.profile("sh", "-c", "while :; do echo busy; sleep 0.1; done", timeout=0.5)

    assert (result.status, result.retryable) == ("failed", True)
    assert "time limit of 0.5 s" in result.error


def test_a_stopped_profiler_gets_to_write_and_the_last_words_are_kept(host, tmp_path):
    text = """trap 'echo goodbye; exit 0' TERM; touch "$0"; while :; do sleep 0.1; done"""
    request = ProfileRequest(command=["sh", "-c", text, str(tmp_path / "ready")])

    result = profile_shard(
        request, host.out, host.settings, observer=Observer(cancelled=(tmp_path / "ready").exists)
    )

    assert (result.error, len(result.databases)) == ("The run was cancelled.", 1)
    assert "goodbye" in result.log_tail


def test_ending_what_a_command_left_behind_does_not_count_against_its_time(host, tmp_path):
    result = host.profile("sh", "-c", ESCAPE, tmp_path / "pid", timeout=2.5)

    assert result.status == "complete"
    assert is_gone(tmp_path / "pid")


def test_a_silent_command_is_stopped(host):
    assert "silent for 0.5 s" in host.profile("sleep", "120", silence_timeout=0.5).error


def test_a_profiler_that_is_writing_its_database_is_not_silent(host, monkeypatch):
    monkeypatch.setenv("STANDIN_WRITE_SECONDS", "4")

    result = host.profile("true", profiler="rocprofv3", silence_timeout=2.5)

    assert (result.error, len(result.databases)) == ("", 1)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_a_kill_and_the_lease_lasts_until_then(host, tmp_path, kill):
    command = ["--", "sh", "-c", f"{ESCAPE} sleep 120", tmp_path / "pid"]
    with host.start("-b", "none", *command, start_new_session=True) as process:
        wait_for((tmp_path / "pid").exists)
        kill(process.pid, signal.SIGKILL)

    with host.lease(0, timeout=60):
        assert is_gone(tmp_path / "pid")
    assert not host.out.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_interrupted_run_leaves_its_evidence_and_no_process(host, tmp_path, number):
    text = 'echo started; echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 120'
    with host.start("-b", "none", "--", "sh", "-c", text, tmp_path / "pid") as process:
        wait_for((tmp_path / "pid").exists)
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()

    assert process.returncode == 128 + number
    assert is_gone(tmp_path / "pid")
    result = read_result(host.out)
    assert (result.error, result.log_tail) == ("The run was interrupted.", "started")
    assert not any((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("source", ["yes a line of output", "cat /dev/zero"])
def test_a_flood_of_output_reaches_the_file_but_neither_our_memory_nor_the_log(host, source):
    shown = []
    tracemalloc.start()
    result = profile_shard(
        ProfileRequest(command=["sh", "-c", f"{source} | head -c 40000000; echo the cause >&2; exit 3"]),
        host.out,
        host.settings,
        observer=Observer(echo=lambda stream, line: shown.append(line)),
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (host.out / "output.log").stat().st_size > 40_000_000
    (host.out / "output.log").unlink()
    assert peak < 20_000_000
    assert sum(map(len, shown)) < 2_000_000
    assert "the cause" in shown
    assert len(result.log_tail) <= 3000


def test_a_secret_is_withheld_where_a_long_line_is_cut():
    text = 'head -c 65536 /dev/zero | tr "\\0" . | sed "s/....$/open/"; sleep 0.3; echo sesame'

    said = capture(["sh", "-c", text], env=os.environ, secrets=["opensesame"]).text

    assert said.replace("\n", "").lstrip(".") == "(withheld)"


def test_a_silent_program_is_stopped_and_its_output_is_copied_unchanged():
    chunks = []

    ending = run_program(
        ["sh", "-c", "printf '1.25\\n1.'; exec sleep 120"],
        env=os.environ,
        copy=lambda stream, data: chunks.append(data),
        limits=Limits(silence=0.5),
    )

    assert (ending.status, ending.silent, b"".join(chunks)) == (None, True, b"1.25\n1.")
