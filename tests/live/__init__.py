"""A running Airflow with its UI, driven through the REST API as a user would."""

import itertools
import textwrap
import time
from urllib.parse import quote

from tests.dag_runs import FinishedRun

# The simple auth manager's roles: a viewer may read every DAG, and change nothing.
PASSWORDS = {"admin": "admin-password", "viewer": "viewer-password", "only+rocprof_ab": "other-password"}
USERS = "admin:admin,viewer:viewer,only+rocprof_ab:viewer"


def wait_for(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


class LiveAirflow:
    def __init__(self, airflow, dags, results):
        self.airflow = airflow
        self.url = airflow.url
        self.dags = dags
        self.results = results
        """Its ``[rocprof] results_root``."""
        self.api = self.client("admin")
        self._numbers = itertools.count()

    def client(self, user):
        return self.airflow.client(user, PASSWORDS[user])

    def add_dag(self, source):
        """Add a DAG file, in whose source ``DAG_ID`` is a name of its own, and return that name."""
        dag_id = f"live_{next(self._numbers)}"
        text = f"# airflow DAG\nDAG_ID = {dag_id!r}\n{textwrap.dedent(source)}"
        (draft := self.dags / "draft").write_text(text)
        draft.rename(self.dags / f"{dag_id}.py")
        self.wait_for_dag(dag_id)
        return dag_id

    def wait_for_dag(self, dag_id):
        def parsed():
            assert not (errors := self.api.get("/api/v2/importErrors").json()["import_errors"]), errors
            return self.api.get(f"/api/v2/dags/{dag_id}/details").is_success

        wait_for(parsed, f"the DAG {dag_id}")

    def run(self, dag_id, **conf):
        """Trigger a DAG and return its ``FinishedRun``."""
        self.api.patch(f"/api/v2/dags/{dag_id}", json={"is_paused": False}).raise_for_status()
        answer = self.api.post(f"/api/v2/dags/{dag_id}/dagRuns", json={"logical_date": None, "conf": conf})
        assert answer.is_success, answer.text
        return self.wait(dag_id, answer.json()["dag_run_id"])

    def wait(self, dag_id, run_id):
        run = FinishedRun(self.airflow.database, dag_id, run_id)
        wait_for(lambda: self.airflow.check_alive() or run.state in ("success", "failed"), run_id)
        return run

    def page_of(self, run):
        return f"{self.url}/dags/{run.dag_id}/runs/{quote(run.run_id)}"
