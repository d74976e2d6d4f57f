"""The Airflow DAG file of a private run, which is copied next to its ``arguments.json``."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow.sdk.definitions.template import literal  # Airflow 3.1 has it only here.

from airflow_rocprof import pipeline
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.options import options_of

arguments = json.loads(Path(__file__).with_name("arguments.json").read_bytes())
factory = getattr(pipeline, arguments.pop("factory"))
started_at = datetime.fromisoformat(arguments.pop("started_at"))

# What was typed on a command line is text, not a Jinja template.
benchmark: Any = literal(files := arguments.pop("benchmark"))
if not files:
    command: Any = [literal(word) for word in arguments["profile_args"].pop("command")]
    benchmark = pipeline.Application(command)
for key in ("name", "results_root", "build", "labels", "reference", "a", "b"):
    if arguments.get(key) is not None:
        arguments[key] = literal(arguments[key])
for option in options_of(ProfileRequest):
    if option.templated and option.name != "workload" and option.name in arguments["profile_args"]:
        arguments["profile_args"][option.name] = literal(arguments["profile_args"][option.name])

arguments["split_args"] = {name: literal(value) for name, value in arguments["split_args"].items()}

dag = factory(
    "rocprof_run",
    benchmark,
    schedule="@once",
    dag_args={"start_date": started_at, "is_paused_upon_creation": False},
    default_args={"retry_delay": 1},
    **arguments,
)
