"""The Airflow DAG file of ``airflow-rocprof run``, which copies it next to its ``arguments.json``."""

import json
from datetime import datetime
from pathlib import Path

from airflow.sdk.definitions.template import literal  # Airflow 3.1 has it only here.

from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.options import options_of
from airflow_rocprof.pipeline import benchmark_dag

arguments = json.loads(Path(__file__).with_name("arguments.json").read_bytes())
started_at = datetime.fromisoformat(arguments.pop("started_at"))

# What was typed on a command line is text, not a Jinja template.
for key in ("benchmark", "name", "results_root", "build", "labels"):
    if arguments[key] is not None:
        arguments[key] = literal(arguments[key])
for option in options_of(ProfileRequest):
    if option.templated and option.name != "workload" and option.name in arguments["profile_args"]:
        arguments["profile_args"][option.name] = literal(arguments["profile_args"][option.name])

arguments["split_args"] = {name: literal(value) for name, value in arguments["split_args"].items()}

dag = benchmark_dag(
    "rocprof_run",
    schedule="@once",
    dag_args={"start_date": started_at, "is_paused_upon_creation": False},
    default_args={"retry_delay": 1},
    **arguments,
)
