"""A whole DAG around the task group."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import DAG

from airflow_rocprof._storage import Location, name_of
from airflow_rocprof.pipeline.form import form_params
from airflow_rocprof.pipeline.group import benchmark_group


def benchmark_dag(
    dag_id: str,
    benchmark: Location,
    *,
    schedule: Any = None,
    dag_args: Mapping[str, Any] | None = None,
    **group_args: Any,
) -> DAG:
    """A DAG that runs the pipeline, one run at a time."""
    with DAG(
        dag_id, schedule=schedule, **{"max_active_runs": 1, "tags": {"rocprof"}, **(dag_args or {})}
    ) as dag:
        if form := group_args.get("form"):
            defaults = name_of(benchmark), group_args.get("devices", "auto"), group_args.get("profiler")
            dag.params.update(form_params(form, *defaults))
        benchmark_group(benchmark, **group_args)
    return dag
