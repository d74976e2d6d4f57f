"""The Airflow DAG file of ``airflow-rocprof run``, which copies it next to its ``arguments.json``."""

import json
from datetime import datetime
from pathlib import Path

from airflow.sdk import literal

from airflow_rocprof.pipeline import benchmark_dag

arguments = json.loads(Path(__file__).with_name("arguments.json").read_bytes())
started_at = datetime.fromisoformat(arguments.pop("started_at"))

# What was typed on a command line is text, not a Jinja template.
for key in ("benchmark", "name", "results_root"):
    arguments[key] = literal(arguments[key])
for key in ("command", "cwd", "env", "workload_options", "profiler_options"):
    if arguments["profile_args"].get(key):
        arguments["profile_args"][key] = literal(arguments["profile_args"][key])

dag = benchmark_dag(
    "rocprof_run",
    schedule="@once",
    dag_args={"start_date": started_at, "is_paused_upon_creation": False},
    default_args={"retry_delay": 1},
    **arguments,
)
