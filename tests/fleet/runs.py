"""DAG runs, started and watched through Airflow's REST API as a user's script would."""

import uuid

import httpx

from tests.fleet.processes import LOOPBACK, wait_for
from tests.fleet.workload import Controls


class Airflow:
    def __init__(self, cluster):
        self.cluster = cluster
        self._client = httpx.Client(
            base_url=f"http://{LOOPBACK}:{cluster.ports['api-server']}",
            headers={"Connection": "close"},  # the server may close an idle one just as we reuse it
            timeout=120,
            trust_env=False,
        )
        password = cluster.definitions["api-server"]["environment"]["ADMIN_PASSWORD"]
        login = self.wait_for(
            lambda: self._send("POST", "/auth/token", {"username": "admin", "password": password}),
            "the API server",
            ignoring=httpx.TransportError,
        )
        self._client.headers["Authorization"] = f"Bearer {login['access_token']}"

    def _send(self, method, path, body=None):
        response = self._client.request(method, path, json=body)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def get(self, path):
        return self._send("GET", f"/api/v2/{path}")

    def post(self, path, **body):
        return self._send("POST", f"/api/v2/{path}", body)

    def wait_for(self, condition, what, **options):
        return wait_for(lambda: self.cluster.check_alive() or condition(), what, **options)

    def wait_for_dags(self):
        def are_parsed():
            errors = self.get("importErrors")["import_errors"]
            assert not errors, errors[0]["stack_trace"]
            return self.get("dags")["dags"]

        self.wait_for(are_parsed, "the DAGs to be parsed")

    def scene(self, dag_id):
        return Run(self, dag_id)


class Run(Controls):
    """A run of one of the drill's DAGs, with the controls of its workload. ``trigger`` starts it."""

    def __init__(self, airflow, dag_id):
        super().__init__(airflow.cluster.folder / "controls" / dag_id)
        self.dag_id, self.run_id = dag_id, uuid.uuid4().hex
        self._airflow = airflow
        self._path = f"dags/{dag_id}/dagRuns/{self.run_id}"

    def trigger(self):
        self._airflow.post(f"dags/{self.dag_id}/dagRuns", dag_run_id=self.run_id, logical_date=None)
        return self

    @property
    def state(self):
        return self._airflow.get(self._path)["state"]

    def tasks(self, name=""):
        """The instances of one task of the group, in map order, or those of all."""
        instances = self._airflow.get(f"{self._path}/taskInstances?limit=100&order_by=map_index")
        return [
            task for task in instances["task_instances"] if not name or task["task_id"] == f"rocprof.{name}"
        ]

    def xcom(self, name, key="return_value"):
        return self._airflow.get(f"{self._path}/taskInstances/rocprof.{name}/xcomEntries/{key}")["value"]

    def clear(self, name, map_index):
        """Clear one instance and what follows it, as the UI does by default."""
        self._airflow.post(
            f"dags/{self.dag_id}/clearTaskInstances",
            dag_run_id=self.run_id,
            task_ids=[[f"rocprof.{name}", map_index]],
            include_downstream=True,
            only_failed=False,
            dry_run=False,
        )

    def wait_until(self, condition, what):
        def holds():
            if not (value := condition()) and self.state in ("success", "failed"):
                raise AssertionError(f"The run ended before {what}.\n{self._describe()}")
            return value

        return self._airflow.wait_for(holds, what)

    def wait_for_shards(self, count):
        self.wait_until(lambda: len(self.journal()) >= count, f"{count} shards had started")
        return self.journal()

    def finish(self, expected="success"):
        try:
            self._airflow.wait_for(lambda: self.state in ("success", "failed"), f"{self.dag_id} to end")
        finally:
            print(self._describe())
        assert self.state == expected

    def _describe(self):
        lines = [f"{self.dag_id}, with logs under {self._airflow.cluster.folder}:"]
        for task in self.tasks():
            where = f"try {task['try_number']}, queue {task['queue']}, {task['duration'] or 0:.0f} s"
            lines.append(f"  {task['task_id']}[{task['map_index']}] {task['state']} ({where})")
        return "\n".join(lines)
