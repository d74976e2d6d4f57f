"""Runs a DAG file in this process, and reads the outcome from Airflow's database."""

import json
import runpy
import sqlite3
import textwrap
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from airflow.sdk import DAG


@dataclass(frozen=True)
class FinishedRun:
    database: Path
    dag_id: str
    run_id: str

    def rows(self, columns, table, where="1", *values):
        with closing(sqlite3.connect(self.database)) as db:
            query = f"SELECT {columns} FROM {table} WHERE dag_id = ? AND run_id = ? AND {where}"
            return db.execute(query, (self.dag_id, self.run_id, *values)).fetchall()

    @property
    def state(self):
        # Airflow 3.1 answers a trigger before it has stored the run.
        return next((state for (state,) in self.rows("state", "dag_run")), None)

    def column(self, name, task_id):
        """One value per instance of a task, in map order."""
        return [
            row[1] for row in sorted(self.rows(f"map_index, {name}", "task_instance", "task_id = ?", task_id))
        ]

    def states(self, task_id):
        return self.column("state", task_id)

    def xcom(self, task_id, key="return_value", map_index=-1):
        found = self.rows(
            "value", "xcom", "task_id = ? AND key = ? AND map_index = ?", task_id, key, map_index
        )
        return (
            json.loads(found[0][0])
            if found and isinstance(found[0][0], str)
            else found[0][0]
            if found
            else None
        )


def run_dag_file(file, dag_id, source, **options):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"# airflow DAG\nDAG_ID = {dag_id!r}\n{textwrap.dedent(source)}")
    try:
        (dag,) = {
            id(value): value for value in runpy.run_path(str(file)).values() if isinstance(value, DAG)
        }.values()
        if version("apache-airflow").startswith("3.1."):
            _store_dag(file)
        run = dag.test(**options)
    finally:
        file.unlink()
    return FinishedRun(file.parent.parent / "airflow.db", dag.dag_id, run.run_id)


def _store_dag(file):
    """Later releases do this in ``dag.test()``."""
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.models.dagbag import DagBag, sync_bag_to_db

    DagBundlesManager().sync_bundles_to_db()
    sync_bag_to_db(DagBag(file, include_examples=False), "dags-folder", None)
