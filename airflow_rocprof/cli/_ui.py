"""``make ui``: Airflow's UI with a folder of DAGs, on loopback, for trying things out."""

import argparse
import contextlib
import json
import os
import secrets
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import httpx

from airflow_rocprof.cli._embedded import SPARE_SLOTS, PrivateAirflow
from airflow_rocprof.cli._options import read_settings
from airflow_rocprof.core.devices.discover import select_devices
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.settings import Settings, variable_name
from airflow_rocprof.core.util.errors import RocprofError, SetupError

_CPU_DEVICES = 2


def start_ui(airflow: PrivateAirflow, passwords: Mapping[str, str]) -> None:
    """Start what the UI needs, and return once it answers."""
    file = airflow.home / "simple_auth_manager_passwords.json.generated"
    file.touch(mode=0o600)
    file.write_text(json.dumps(passwords))
    airflow.run("db migrate", "dags reserialize")
    airflow.start("api-server")
    airflow.start_scheduler()
    while True:
        airflow.check_alive()
        with contextlib.suppress(httpx.TransportError):
            httpx.get(f"{airflow.url}/api/v2/version", trust_env=False)
            return
        time.sleep(0.5)


def _device_count(settings: Settings) -> int:
    try:
        return len(select_devices(DeviceSelection("gpu"), settings))
    except SetupError:
        return _CPU_DEVICES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("--home", "--dags", "--results"):
        parser.add_argument(folder, type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--port", type=int, help="by default a free one")
    arguments = parser.parse_args()

    count = _device_count(read_settings(arguments))
    os.environ.setdefault(variable_name("device_count"), str(count))
    os.environ.setdefault(variable_name("results_root"), str(arguments.results))
    connection = {"conn_type": "rocpd", "host": str(arguments.results)}  # For example_sql_checks.
    os.environ.setdefault("AIRFLOW_CONN_ROCPD_DEFAULT", json.dumps(connection))
    password = secrets.token_urlsafe(12)
    config = {"core.simple_auth_manager_users": "admin:admin", "core.parallelism": count + SPARE_SLOTS}
    print("Starting Airflow ...", flush=True)
    with (
        contextlib.suppress(KeyboardInterrupt),
        PrivateAirflow(arguments.home, arguments.dags, config, arguments.port) as airflow,
    ):
        start_ui(airflow, {"admin": password})
        airflow.start("dag-processor")
        airflow.start("triggerer", "--skip-serve-logs")
        print(f"Address:  {airflow.url}\nUser:     admin\nPassword: {password}")
        print("Trigger rocprof_on_demand; without a GPU, with the devices cpu. Ctrl-C stops it.", flush=True)
        while True:
            airflow.check_alive()
            time.sleep(1)


if __name__ == "__main__":
    try:
        main()
    except (RocprofError, OSError) as error:
        sys.exit(f"make ui: {error}")
