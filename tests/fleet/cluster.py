"""The compose file's services as processes on this machine."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.fleet import servers
from tests.fleet.compose import make_env_file, read_services
from tests.fleet.hosts import host_environment
from tests.fleet.processes import LOOPBACK, TOOLS, Service, free_port, output_of
from tests.fleet.relay import Relay

_ADDRESSES = {"postgres": 5432, "redis": 6379, "store": 8333, "api-server": 8080}
_TIME_OUTS = {
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "40",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "120",
    "AWS_MAX_ATTEMPTS": "1",  # so that a short outage gets past the client, to the provider
    # These are raised, since a dozen servers share a small machine.
    "AIRFLOW__CELERY__OPERATION_TIMEOUT": "60",
    "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
    "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "400",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
}


class Cluster(ExitStack):
    """Leaving it stops every service. Only addresses, folders and time-outs differ from the compose file."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.definitions = read_services(make_env_file(folder))
        self.ports = {name: free_port() for name in _ADDRESSES}
        self.services = {}
        self._hosts = {}
        self.callback(self._stop_all)

    def start_store(self):
        """Start the store alone, and let this process reach it as a task does."""
        self._store_port = free_port()
        self.relay = self.enter_context(Relay(self._store_port).serving())
        self.ports["store"] = self.relay.port
        self._add_server(servers.store, self._store_port)
        self.wait_for_store()
        settings = self._settings("worker")
        os.environ.update(
            {name: settings[name] for name in settings if name.startswith(("AWS", "AIRFLOW_CONN"))}
        )

    def wait_for_store(self):
        health = f"http://{LOOPBACK}:{self._store_port}/healthz"
        self.services["store"].wait_until(
            lambda: httpx.get(health, trust_env=False).is_success, ignoring=httpx.HTTPError
        )

    def start_airflow(self):
        """Start all but the workers."""
        self._add_server(servers.redis, self.ports["redis"])
        database = self._add_server(servers.postgres, self.ports["postgres"])
        ready = [TOOLS / "pg_isready", "--host", LOOPBACK, "--port", self.ports["postgres"]]
        database.wait_until(lambda: output_of(*ready), ignoring=AssertionError)
        output_of(*self.definitions["init"]["command"], env=self._environment("init", "control"))
        for name in ("api-server", "scheduler", "dag-processor"):
            self._add_component(name, name, "control")
        self._add_component("triggerer", "triggerer", "control", "--skip-serve-logs")

    def start_worker(self, name, host, gpus=(), queues=()):
        """A GPU worker with one slot per GPU, or the worker of the default queue."""
        options = ["--celery-hostname", name, "--pid", self.folder / f"{name}.pid", "--skip-serve-logs"]
        if queues:
            options += ["--queues", ",".join(queues), "--concurrency", len(gpus) or 2]
        return self._add_component(name, "gpu-worker" if queues else "worker", host, *options, gpus=gpus)

    def check_alive(self):
        for service in self.services.values():
            service.check_alive()

    def _stop_all(self):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda service: service.stop(), self.services.values()))

    def _add_server(self, make, port):
        (folder := self.folder / make.__name__).mkdir()
        return self._add(make(self.definitions[make.__name__], port, folder))

    def _add_component(self, name, definition, host, *options, gpus=()):
        argv = [*self.definitions[definition]["command"], *options]
        return self._add(Service(name, argv, self._environment(definition, host, gpus), self.folder / host))

    def _add(self, service):
        self.services[service.name] = service
        return service.start()

    def _environment(self, definition, host, gpus=()):
        if host not in self._hosts:
            self._hosts[host] = host_environment(self.folder / host, gpus)
        return self._hosts[host] | self._settings(definition)

    def _settings(self, definition):
        settings = dict(self.definitions[definition]["environment"])
        for service, port in _ADDRESSES.items():
            here = f"{LOOPBACK}:{self.ports[service]}"
            settings = {name: value.replace(f"{service}:{port}", here) for name, value in settings.items()}
        addresses = {
            "AIRFLOW__API__HOST": LOOPBACK,
            "AIRFLOW__API__PORT": str(self.ports["api-server"]),
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks a name server
            "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).with_name("dags")),
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{self.ports['store']}",
            "DRILL_FOLDER": str(self.folder),
        }
        return settings | addresses | _TIME_OUTS
