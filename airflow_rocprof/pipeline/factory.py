"""A whole DAG around the task group."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from airflow.sdk import DAG

from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.pipeline.application import Application, Commands
from airflow_rocprof.pipeline.group import benchmark_group


def benchmark_dag(
    dag_id: str,
    benchmark: Location | Sequence[Location] | Application,
    *,
    schedule: Any = None,
    dag_args: Mapping[str, Any] | None = None,
    **group_args: Any,
) -> DAG:
    """A DAG that runs the pipeline, one run at a time.

    :param dag_id: The DAG's id.
    :param benchmark: A Tensile config, or a list of GEMMs in one or several files. (templated)
    :param schedule: Any schedule that ``DAG`` takes. By default it runs only when triggered.
    :param dag_args: Further arguments of ``DAG``.
    :param group_args: Further arguments of ``benchmark_group``.
    """
    return dag_around(lambda: benchmark_group(benchmark, **group_args), dag_id, schedule, dag_args)


def application_dag(dag_id: str, commands: Commands, *, name: str | None = None, **arguments: Any) -> DAG:
    """A DAG that profiles any application, and fails when one of its kernels got slower.

    :param dag_id: The DAG's id.
    :param commands: A program and its arguments, or several of these by name. (templated)
    :param name: The name under which packages form a history. By default the DAG's id. (templated)
    :param arguments: Further arguments of ``benchmark_dag``.
    """
    return benchmark_dag(dag_id, Application(commands), name=name or dag_id, **arguments)


def dag_around(
    add_group: Callable[[], object], dag_id: str, schedule: Any, dag_args: Mapping[str, Any] | None
) -> DAG:
    arguments: dict[str, Any] = {
        "max_active_runs": 1,
        "catchup": False,
        "tags": {"rocprof"},
        **(dag_args or {}),
    }
    with DAG(dag_id, schedule=schedule, **arguments) as dag:
        add_group()
    if "max_active_tasks" not in arguments:
        # Airflow's default of 16 would leave the devices of a larger fleet idle.
        dag.max_active_tasks = sum(task.max_active_tis_per_dagrun or 1 for task in dag.tasks)
    return dag
