"""Follow the one run of a private Airflow through its SQLite database, which needs no login and no UI."""

import json
import sqlite3
import sys
import time
from contextlib import closing
from typing import Any

from airflow_rocprof.cli._embedded import PrivateAirflow
from airflow_rocprof.core.util.errors import RocprofError

_POLL_SECONDS = 0.3
_WORDS = {"running": "started", "success": "done", "failed": "failed", "up_for_retry": "failed, will retry"}


class RunWatcher:
    def __init__(self, airflow: PrivateAirflow) -> None:
        self._airflow = airflow
        self._started = time.monotonic()

    def say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        print(f"[{minutes:2}:{seconds:02}] {text}", file=sys.stderr, flush=True)

    def wait(self) -> bool:
        """Print each task's progress until the run ends. True if it is green."""
        for (trace,) in self._rows("SELECT stacktrace FROM import_error"):
            raise RocprofError(f"Airflow refused the DAG: {trace.strip().splitlines()[-1]}")
        shown: set[tuple[Any, ...]] = set()
        while True:
            self._airflow.check_alive()
            states = [state for (state,) in self._rows("SELECT state FROM dag_run")]
            tasks = self._rows(
                "SELECT task_id, map_index, state, try_number, count(*) OVER (PARTITION BY task_id)"
                " FROM task_instance ORDER BY updated_at"
            )
            for task in tasks:
                task_id, index, state, _, siblings = task
                if task not in shown and state in _WORDS and (index >= 0 or state != "running"):
                    shown.add(task)
                    shard = f" {index + 1}/{siblings}" if index >= 0 else ""
                    self.say(f"{task_id.rpartition('.')[2]}{shard} {_WORDS[state]}")
            if states in (["success"], ["failed"]):
                return states == ["success"]
            time.sleep(_POLL_SECONDS)

    def xcom(self, task: str, key: str = "return_value") -> Any:
        rows = self._rows("SELECT value FROM xcom WHERE task_id = ? AND key = ?", f"rocprof.{task}", key)
        return json.loads(rows[0][0]) if rows else None

    def _rows(self, query: str, *values: str) -> list[tuple[Any, ...]]:
        uri = f"{self._airflow.database.as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=60)) as database:
            return database.execute(query, values).fetchall()
