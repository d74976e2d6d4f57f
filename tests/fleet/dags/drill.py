"""One DAG for each scene of the drill. Each has a history of its own, under its own name."""

import os
import sys
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG

from airflow_rocprof.pipeline import benchmark_dag

FOLDER = Path(os.environ["DRILL_FOLDER"])
WORKLOAD = Path(__file__).parents[1] / "workload.py"


def scene(name, shards, *, default_args=None, profile_args=None, **arguments) -> DAG:
    command = [sys.executable, str(WORKLOAD), str(FOLDER / "controls" / name), "{shard}", "{out}"]
    if "queues" not in arguments:
        arguments["device_count"] = shards
    return benchmark_dag(
        name,
        "s3://store@rocprof/benchmarks/example.yaml",
        name=name,
        split_args={"shards": shards},
        profile_args={"command": command, **(profile_args or {})},
        default_args={"retry_delay": timedelta(seconds=1), **(default_args or {})},
        dag_args={"is_paused_upon_creation": False},
        **arguments,
    )


scene("healthy", 4)
scene(
    "one_host",
    4,
    results_root=FOLDER / "a" / "results",
    default_args={"queue": "a"},
    profile_args={"queue": "a"},
)
scene("lost_worker", 4)
scene("misconfigured", 6)
scene("outages", 2)
scene("killed_tasks", 2)
scene("broken_shard", 2, profile_args={"retries": 1})
scene("first_in_line", 2, profile_args={"queue": "a"})
scene("second_in_line", 1, profile_args={"queue": "also-a"})
scene("two_models", 1, queues={"mi210": 1, "mi300x": 1})
