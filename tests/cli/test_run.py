"""``airflow-rocprof run``, which needs no Airflow."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from airflow_rocprof.core.model.manifest import read_manifest
from airflow_rocprof.core.model.measurements import read_measurements
from airflow_rocprof.core.model.shard_result import read_result
from tests import scripted_build, scripted_workload
from tests.live import wait_for
from tests.support import COMMAND, EXAMPLE, cli

TWO_CORES = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="overlap needs two cores")


def processes_with(marker):
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("TEST_MARKER") == marker and process.info["status"] != "zombie"
    ]


def scripted(folder, **script):
    (file := folder / "script.json").write_text(json.dumps(script))
    return ["--", *scripted_workload.command(file)]


def test_it_measures_every_shape_and_never_imports_airflow(tmp_path):
    (tmp_path / "airflow.py").write_text("raise SystemExit('Airflow was imported')")
    shutil.copy(EXAMPLE, tmp_path / "my {{ gemms }}.yaml")
    argv = ["run", "my {{ gemms }}.yaml", "--devices", "cpu", "--out", "100% #1"]

    done = cli(*argv, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})

    package = Path(done.stdout.splitlines()[-1])
    assert package.parent == tmp_path / "100% #1/my {{ gemms }}"
    assert len({row.shape for row in read_measurements(package / "measurements.csv")}) == 12
    assert "The costliest of 12 shapes, by calls and time, measured on CPU" in done.stdout
    assert "not on a GPU" in done.stderr
    assert package.with_name("history.html").exists()
    cli("verify", package)


@TWO_CORES
def test_shards_overlap_and_a_failed_one_is_tried_three_times_and_named(tmp_path):
    argv = ["run", EXAMPLE, "--devices", "cpu", "--out", tmp_path, "--shards", "2", "--timeout", "120"]

    done = cli(*argv, *scripted(tmp_path, meet=2, fail=["example_01"]), status=1)

    assert "the card fell off the bus" in done.stderr
    package = Path(done.stdout.splitlines()[-1])
    assert {row.shard for row in read_measurements(package / "measurements.csv")} == {"example_00"}
    assert len(read_result(package / "shards/example_01").earlier_tries) == 2
    assert [(each.task, each.shard) for each in read_manifest(package).failures] == [
        ("profile[1]", "example_01")
    ]


def test_a_run_that_measures_nothing_ends_with_its_cause_once(tmp_path):
    (benchmark := tmp_path / "list.csv").write_text("m,n,k,type\n8,8,8,bf16\n")

    done = cli("run", benchmark, "--devices", "cpu", "--out", tmp_path / "out", status=1)

    progress, _, ending = done.stderr.partition("airflow-rocprof run:")
    assert ending.count("cannot compute the type bf16") == 1
    assert "history" not in progress


def test_a_crash_after_the_last_timing_fails_compare_as_it_fails_the_run(tmp_path):
    columns, row = "data_type,transpose_a,transpose_b,m,n,batch,k", "f32,N,N,8,8,1,8"
    (tmp_path / "list.csv").write_text(f"{columns}\n{row}\n")
    (tmp_path / "times.csv").write_text(f"{columns},ns\n{row},900\n")
    command = ["sh", "-c", 'cp times.csv "$0/measurements.csv"; exit 1', "{out}"]

    done = cli("run", "list.csv", "--devices", "cpu", "--out", "out", "--", *command, cwd=tmp_path, status=1)

    package = Path(done.stdout.splitlines()[-1])
    assert not read_manifest(package).missing
    assert read_manifest(package).comparison.outcome == "failed"
    again = cli("compare", package, "--baseline", package.parent, "--format", "markdown", status=1)
    assert "### Failed: A shard failed" in again.stdout


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)]
)
def test_a_signal_leaves_no_process_behind(tmp_path, send, number):
    argv = [
        COMMAND,
        "run",
        EXAMPLE,
        "--devices",
        "cpu",
        "--out",
        tmp_path,
        "--scratch-dir",
        tmp_path / "scratch",
    ]
    argv += ["--env", "TEST_MARKER", *scripted(tmp_path, linger=True)]
    environment = os.environ | {"TEST_MARKER": str(tmp_path)}
    with subprocess.Popen(argv, env=environment, stderr=subprocess.PIPE, text=True, process_group=0) as run:
        try:
            wait_for(lambda: run.poll() is not None or list(tmp_path.glob("*.started")), "a shard")
        finally:
            send(run.pid, number)
        errors = run.communicate()[1]

    assert run.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in errors
    if number == signal.SIGKILL:
        wait_for(lambda: not processes_with(str(tmp_path)), "the shards to notice")
    assert not processes_with(str(tmp_path))
    assert not list((tmp_path / "scratch").iterdir())


def test_a_shard_whose_process_is_killed_runs_again(tmp_path):
    kill_once = 'if mkdir "$0"; then kill -9 $(ps -o ppid= -p $PPID); sleep 60; fi; exec "$@"'
    workload = ["--", "sh", "-c", kill_once, tmp_path / "killed", *scripted(tmp_path)[1:]]

    done = cli("run", EXAMPLE, "--devices", "cpu", "--out", tmp_path, "--shards", "1", *workload)

    assert "profile 1/1 failed, and is tried again" in done.stderr


def test_a_terminal_shows_each_devices_shapes_and_the_time_left(tmp_path):
    (benchmark := tmp_path / "list.csv").write_text("m,n,k\n8,8,8\n16,8,8\n")
    rows = "data_type,transpose_a,transpose_b,m,n,batch,k,ns\ns,0,0,8,8,1,8,5"
    halfway = 'echo "$1" > "$0"; until [ -e go ]; do sleep 0.1; done; echo s,0,0,16,8,1,8,5 >> "$0"'
    argv = [COMMAND, "run", benchmark, "--devices", "cpu", "--shards", "1", "--out", tmp_path, "--"]
    screen, terminal = os.openpty()
    shown = b""
    with subprocess.Popen(
        [*argv, "sh", "-c", halfway, "{out}/measurements.csv", rows],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
        stderr=terminal,
    ) as run:
        os.close(terminal)
        with suppress(OSError):  # A terminal whose program has ended cannot be read.
            while True:
                shown += os.read(screen, 4096)
                if b"1 of 2 shapes" in shown:
                    (tmp_path / "go").touch()

    assert run.returncode == 0
    assert re.search(rb"CPU core \d+ .* 1 of 2 shapes, 0:00:\d\d left", shown)


def test_a_programs_output_is_shown_only_on_request(tmp_path):
    (benchmark := tmp_path / "list.csv").write_text("m,n,k\n8,8,8\n")
    argv = ["run", benchmark, "--devices", "cpu", "--out", tmp_path]

    quiet, verbose = (cli(*argv, *flag, "--", *scripted_build.COMMAND) for flag in ([], ["--verbose"]))

    assert "This is out" not in quiet.stdout + quiet.stderr
    assert "This is out" in verbose.stdout


@pytest.mark.parametrize("content", [None, "", "BenchmarkProblems: [unclosed", "GlobalParameters: {}"])
def test_a_bad_benchmark_is_refused_before_anything_runs(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.yaml").write_text(content)

    done = cli("run", tmp_path / "bad.yaml", "--devices", "cpu", "--out", tmp_path / "out", status=1)

    assert "bad.yaml" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_uri_is_not_taken_for_a_local_folder(tmp_path):
    done = cli("run", EXAMPLE, "--devices", "cpu", "--out", "memory://bucket/results", cwd=tmp_path, status=2)

    assert "local folder" in done.stderr


def test_auto_never_falls_back_to_the_cpu(tmp_path):
    done = cli("run", EXAMPLE, "--sysroot", tmp_path, "--out", tmp_path / "out", status=1)

    assert "GPU" in done.stderr


def test_the_window_says_which_nights_the_baseline_rests_on(tmp_path):
    (benchmark := tmp_path / "list.csv").write_text("m,n,k\n8,8,8\n")
    argv = ["run", benchmark, "--devices", "cpu", "--out", tmp_path, "--window", "1"]

    nights = [cli(*argv, "--of", "shapes", "--", *scripted_build.COMMAND) for _ in range(3)]

    (verdict,) = read_manifest(Path(nights[-1].stdout.splitlines()[-1])).comparison.verdicts
    assert verdict.nights == 1
