"""``make run`` and ``make ui``: the DAG on a real Airflow, on loopback."""

import argparse
import json
import os
import secrets
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from airflow_rocprof.core.model.settings import Settings, variable_name
from airflow_rocprof.core.placement import LocalPool
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.sandbox.server import SPARE_SLOTS, PrivateAirflow

_RUNS = "/api/v2/dags/rocprof_run/dagRuns"
_CPU_DEVICES = 2
_POLL_SECONDS = 0.5
_WORDS = {"running": "started", "success": "done", "failed": "failed", "up_for_retry": "failed, will retry"}


def run(arguments: argparse.Namespace, settings: Settings) -> None:
    """Run the nightly DAG once, and print its package."""
    count, password = LocalPool(arguments.devices, settings).device_count, secrets.token_urlsafe()
    dag_arguments = {"devices": arguments.devices, "device_count": count}
    if arguments.devices == "cpu":  # A CPU's timings jump too much to fail on.
        dag_arguments["regression_args"] = {"on_regression": "warn"}
    with scratch_folder(settings.scratch_root) as home:
        (dags := home / "dags").mkdir()
        shutil.copy(Path(__file__).with_name("run_dag.py"), dags)
        (dags / "arguments.json").write_text(json.dumps(dag_arguments | arguments.dag_arguments))
        print("Starting Airflow ...", file=sys.stderr, flush=True)
        with PrivateAirflow(home, dags, _config(count)) as airflow:
            airflow.start_ui({"admin": password})
            api = airflow.client("admin", password)
            for error in _get(api, "/api/v2/importErrors")["import_errors"]:
                raise InputError(f"Airflow refused the DAG: {error['stack_trace'].strip().splitlines()[-1]}")
            conf = {"benchmark": str(arguments.benchmark), "results_root": str(arguments.results)}
            trigger = {"dag_run_id": "run", "logical_date": None, "conf": conf}
            api.post(_RUNS, json=trigger).raise_for_status()
            is_green = _follow(api, airflow)
            if verdict := is_green and _xcom(api, "verdict", "message"):
                print(verdict)
            if package := _xcom(api, "package", "uri"):
                print(package, flush=True)
            if not is_green:
                raise RocprofError(_xcom(api, "status", "error") or "The run failed.")


def _follow(api: httpx.Client, airflow: PrivateAirflow) -> bool:
    """Print each task's progress until the run ends. True if it is green."""
    shown: set[tuple[str, int, str, int]] = set()
    started = time.monotonic()
    while True:
        airflow.check_alive()
        state = _get(api, f"{_RUNS}/run").get("state")
        tasks = _get(api, f"{_RUNS}/run/taskInstances?order_by=start_date").get("task_instances", ())
        for task in tasks:
            event = task["task_id"], task["map_index"], task["state"], task["try_number"]
            is_shard = task["map_index"] >= 0
            if event not in shown and task["state"] in _WORDS and (is_shard or task["state"] != "running"):
                shown.add(event)
                minutes, seconds = divmod(int(time.monotonic() - started), 60)
                name = task["task_id"].rpartition(".")[2] + f" {task['map_index'] + 1}" * is_shard
                line = f"[{minutes:2}:{seconds:02}] {name} {_WORDS[task['state']]}"
                print(line, file=sys.stderr, flush=True)
        if state in ("success", "failed"):
            return bool(state == "success")
        time.sleep(_POLL_SECONDS)


def _xcom(api: httpx.Client, task: str, key: str) -> str | None:
    return _get(api, f"{_RUNS}/run/taskInstances/rocprof.{task}/xcomEntries/{key}").get("value")


def _get(api: httpx.Client, path: str) -> dict[str, Any]:
    """Empty for what does not exist, or not yet."""
    answer = api.get(path)
    return {} if answer.status_code == httpx.codes.NOT_FOUND else dict(answer.raise_for_status().json())


def ui(arguments: argparse.Namespace, settings: Settings) -> None:
    """Serve Airflow's UI with a folder of DAGs, until Ctrl-C."""
    try:
        count = LocalPool("auto", settings).device_count
    except SetupError:
        count = _CPU_DEVICES
    os.environ.setdefault(variable_name("device_count"), str(count))
    os.environ.setdefault(variable_name("results_root"), str(arguments.results))
    connection = {"conn_type": "rocpd", "host": str(arguments.results)}  # For example_sql_checks.
    os.environ.setdefault("AIRFLOW_CONN_ROCPD_DEFAULT", json.dumps(connection))
    password = secrets.token_urlsafe(12)
    print("Starting Airflow ...", flush=True)
    with (
        suppress(KeyboardInterrupt),
        PrivateAirflow(arguments.home, arguments.dags, _config(count), arguments.port) as airflow,
    ):
        airflow.start_ui({"admin": password})
        airflow.start("dag-processor")
        airflow.start("triggerer", "--skip-serve-logs")
        print(f"Address:  {airflow.url}\nUser:     admin\nPassword: {password}")
        print("Trigger rocprof_on_demand; without a GPU, with the devices cpu. Ctrl-C stops it.", flush=True)
        while True:
            airflow.check_alive()
            time.sleep(1)


def _config(device_count: int) -> dict[str, object]:
    return {"core.simple_auth_manager_users": "admin:admin", "core.parallelism": device_count + SPARE_SLOTS}


def _path(text: str) -> Path:
    return Path(text).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m airflow_rocprof.sandbox", description=__doc__)
    commands = parser.add_subparsers(required=True)
    once, serving = (commands.add_parser(each.__name__, help=each.__doc__) for each in (run, ui))
    once.set_defaults(command=run)
    once.add_argument("benchmark", type=_path)
    once.add_argument("--devices", default="auto")
    once.add_argument("--dag-arguments", type=json.loads, default={}, help="of benchmark_dag, as JSON")
    serving.set_defaults(command=ui)
    serving.add_argument("--home", type=_path, required=True)
    serving.add_argument("--dags", type=_path, required=True)
    serving.add_argument("--port", type=int, help="by default a free one")
    for command in (once, serving):
        command.add_argument("--results", type=_path, required=True)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        arguments.command(arguments, Settings.load(lambda name: os.environ.get(variable_name(name))))
    except (RocprofError, OSError, httpx.HTTPError) as error:
        sys.exit(f"make {arguments.command.__name__}: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
