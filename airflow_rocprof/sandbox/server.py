"""A private Airflow on loopback, with SQLite and the LocalExecutor, whose processes cannot outlive ours."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import httpx

from airflow_rocprof.core.process.run import guarded
from airflow_rocprof.core.util.errors import RocprofError, SetupError

SPARE_SLOTS = 2
"""Workers beyond one per device, so that no shard waits for another task to wind down."""

_GRACE_SECONDS = 1
_LOG_LINES_SHOWN = 20

# Importing Airflow takes seconds, so the set-up commands share one process.
_RUN_COMMANDS = """
import runpy, sys
for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    runpy.run_module("airflow", run_name="__main__")
"""


class PrivateAirflow:
    """Lives in ``home`` alone. Leaving its ``with`` block ends every process that it started."""

    def __init__(self, home: Path, dags: Path, config: Mapping[str, object], port: int | None = None) -> None:
        """``config`` has Airflow's options by ``section.name``."""
        if special := set(str(home)) & set("%?"):  # Its config and its database's URL would interpret them.
            raise SetupError(f"Airflow cannot work in {home}, because of the {min(special)!r} in that path.")
        self.home = home
        self.database = home / "airflow.db"
        self.logs = home / "logs"
        port = _free_port(port or 0)
        self.url = f"http://127.0.0.1:{port}"
        options = {
            "api.base_url": self.url,
            "api.host": "127.0.0.1",
            "api.port": port,
            "api_auth.jwt_secret": secrets.token_urlsafe(64),
            "core.dags_folder": dags,
            "core.execution_api_server_url": f"{self.url}/execution/",
            "core.executor": "LocalExecutor",
            "core.load_examples": False,
            "scheduler.scheduler_idle_sleep_time": 0.2,
            # A task's supervisor now and then misses its exit, and holds the slot until the next heartbeat.
            "workers.min_heartbeat_interval": 1,
            "workers.max_failed_heartbeats": 15,
            **config,
        }
        self.environment = {name: value for name, value in os.environ.items() if not _selects_airflow(name)}
        self.environment["AIRFLOW_HOME"] = str(home)
        # A task would otherwise send its calls to the API server through the site's HTTP proxy.
        direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
        self.environment["no_proxy"] = direct if direct == "*" else f"{direct},127.0.0.1".lstrip(",")
        for option, value in options.items():
            self.environment["AIRFLOW__" + option.replace(".", "__").upper()] = str(value)
        self._stack = ExitStack()
        self._services: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self.logs.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, *commands: str) -> None:
        """Run Airflow commands, such as ``db migrate``, one after the other."""
        if self._spawn("setup", ["-c", _RUN_COMMANDS, *commands]).wait():
            raise self._failure("setup")

    def start(self, service: str, *arguments: str) -> None:
        self._services[service] = self._spawn(service, ["-m", "airflow", service, *arguments])

    def start_ui(self, passwords: Mapping[str, str]) -> None:
        """Start the API server and the scheduler, and return once the server answers."""
        file = self.home / "simple_auth_manager_passwords.json.generated"
        file.touch(mode=0o600)
        file.write_text(json.dumps(passwords))
        self.run("db migrate", "dags reserialize")
        self.start("api-server")
        # Airflow's log server has no setting for its address, and would listen on every interface.
        self.start("scheduler", "--skip-serve-logs")
        while True:
            self.check_alive()
            with suppress(httpx.TransportError):
                httpx.get(f"{self.url}/api/v2/version", trust_env=False)
                return
            time.sleep(0.5)

    def client(self, user: str, password: str) -> httpx.Client:
        """A client of the REST API that is logged in."""
        client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        login = client.post("/auth/token", json={"username": user, "password": password})
        client.headers["Authorization"] = f"Bearer {login.raise_for_status().json()['access_token']}"
        return client

    def check_alive(self) -> None:
        for service, process in self._services.items():
            if process.poll() is not None:
                raise self._failure(service)

    def _spawn(self, name: str, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        with (self.logs / f"{name}.log").open("ab") as log:
            argv = [sys.executable, "-P", *arguments]
            return self._stack.enter_context(
                guarded(argv, grace=_GRACE_SECONDS, env=self.environment, stdout=log, stderr=log)
            )

    def _failure(self, name: str) -> RocprofError:
        lines = (self.logs / f"{name}.log").read_text(errors="replace").splitlines()
        return RocprofError(
            "\n".join([f"Airflow's {name} failed. Its log ends:", *lines[-_LOG_LINES_SHOWN:]])
        )


def _selects_airflow(variable: str) -> bool:
    """Whether a variable could lead into the user's own Airflow: its home, config file or database."""
    if variable.startswith("AIRFLOW__"):
        return not variable.startswith("AIRFLOW__ROCPROF__")
    return variable in ("AIRFLOW_HOME", "AIRFLOW_CONFIG")


def _free_port(wanted: int) -> int:
    """0 stands for any. A port that is taken raises ``OSError``."""
    with socket.create_server(("127.0.0.1", wanted)) as probe:
        return int(probe.getsockname()[1])
