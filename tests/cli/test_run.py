"""``airflow-rocprof run``, from the checkout and as installed elsewhere."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from airflow_rocprof.core.model.measurements import read_measurements
from tests import scripted_workload
from tests.live import wait_for
from tests.support import COMMAND, EXAMPLE, ROOT, cli

UV = Path(sys.executable).with_name("uv")
TWO_CORES = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="overlap needs two cores")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the project's present files."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "airflow_rocprof", folder / "airflow_rocprof")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Test"]):
        subprocess.run([*git, *arguments], check=True)
    return folder


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Install the project, and only what it declares, outside the checkout. Returns its command."""
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, venv], check=True)

    def install_from(requirement):
        options = [
            "--python",
            venv,
            "-c",
            ROOT / "requirements-dev.txt",
            "--reinstall-package",
            "airflow-rocprof",
        ]
        subprocess.run([UV, "pip", "install", "-q", *options, requirement], check=True, cwd=venv)
        return venv / "bin/airflow-rocprof"

    return install_from


@pytest.fixture
def refusing_proxy():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def processes_with(marker):
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("TEST_MARKER") == marker and process.info["status"] != "zombie"
    ]


@pytest.mark.xdist_group("installed")
def test_installed_from_a_wheel_it_measures_and_leaves_the_users_airflow_alone(
    source, install, refusing_proxy, tmp_path
):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=source, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    own = tmp_path / "own airflow"
    environment = os.environ | {
        "AIRFLOW_HOME": str(own),
        "AIRFLOW_CONFIG": str(own / "airflow.cfg"),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{own}/airflow.db",
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "http_proxy": refusing_proxy,
        "no_proxy": "",
    }
    shutil.copy(EXAMPLE, tmp_path / "my {{ gemms }}.yaml")

    argv = [install(wheel), "run", "my {{ gemms }}.yaml", "--devices", "cpu", "--out", "100% #1"]
    done = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    package = Path(done.stdout.splitlines()[-1])
    assert package.parent == tmp_path / "100% #1/my {{ gemms }}"
    assert len({row.shape for row in read_measurements(package / "measurements.csv")}) == 12
    assert "The costliest of 12 shapes, by calls and time, measured on CPU" in done.stdout
    assert "not on a GPU" in done.stderr
    assert not own.exists()
    cli("verify", package)


@TWO_CORES
@pytest.mark.xdist_group("installed")
def test_installed_from_git_its_shards_overlap_and_a_failed_one_is_named(source, install, tmp_path):
    (script := tmp_path / "script.json").write_text(json.dumps({"meet": 2, "fail": ["example_01"]}))
    argv = [install(f"git+{source.as_uri()}"), "run", EXAMPLE, "--devices", "cpu", "--out", tmp_path]
    argv += ["--shards", "2", "--timeout", "120", "--", *scripted_workload.command(script.name)]

    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 1
    assert "the card fell off the bus" in done.stderr
    assert "Traceback" not in done.stderr
    package = Path(done.stdout.splitlines()[-1])
    assert {row.shard for row in read_measurements(package / "measurements.csv")} == {"example_00"}
    assert list(tmp_path.glob("example/runs/*/airflow-logs/scheduler.log"))


def test_it_listens_on_loopback_only_and_ctrl_c_leaves_nothing_behind(tmp_path):
    (script := tmp_path / "script.json").write_text(json.dumps({"linger": True}))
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
    argv += ["--env", "TEST_MARKER", "--", *scripted_workload.command(script)]
    environment = os.environ | {"TEST_MARKER": str(tmp_path)}

    with subprocess.Popen(argv, env=environment, stderr=subprocess.PIPE, text=True, process_group=0) as run:
        try:
            wait_for(lambda: run.poll() is not None or list(tmp_path.glob("*.started")), "a shard")
            family = psutil.Process(run.pid).children(recursive=True)
            pids = {process.pid for process in family}
            listening = [c for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN"]
        finally:
            os.killpg(run.pid, signal.SIGINT)
        errors = run.communicate()[1]

    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    assert run.returncode == 130
    assert "Traceback" not in errors
    assert not [process for process in family if process.is_running()]
    assert not processes_with(str(tmp_path))
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("content", [None, "", "BenchmarkProblems: [unclosed", "GlobalParameters: {}"])
def test_a_bad_benchmark_is_refused_before_airflow_starts(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.yaml").write_text(content)

    done = cli("run", tmp_path / "bad.yaml", "--devices", "cpu", "--out", tmp_path / "out", status=1)

    assert "bad.yaml" in done.stderr
    assert "starting Airflow" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_uri_is_not_taken_for_a_local_folder(tmp_path):
    done = cli("run", EXAMPLE, "--devices", "cpu", "--out", "memory://bucket/results", cwd=tmp_path, status=2)

    assert "local folder" in done.stderr


def test_a_scratch_folder_that_airflow_would_misread_is_named(tmp_path):
    argv = ["run", EXAMPLE, "--devices", "cpu", "--out", tmp_path, "--scratch-dir", tmp_path / "100%"]

    assert "because of the '%'" in cli(*argv, status=1).stderr


def test_make_ui_names_a_port_that_is_taken(tmp_path):
    argv = [sys.executable, "-m", "airflow_rocprof.cli._ui", "--home", "h", "--dags", "d", "--results", "r"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run([*argv, "--port", port], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 1
    assert port in done.stderr
    assert "Traceback" not in done.stderr


def test_auto_never_falls_back_to_the_cpu(tmp_path):
    done = cli("run", EXAMPLE, "--sysroot", tmp_path, "--out", tmp_path / "out", status=1)

    assert "GPU" in done.stderr
    assert "starting Airflow" not in done.stderr
