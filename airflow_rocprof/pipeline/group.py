"""The task group that chains the operators."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from airflow.sdk import Context, TaskGroup, TriggerRule
from airflow.sdk.exceptions import AirflowSkipException

from airflow_rocprof._storage import Location
from airflow_rocprof._task import load_settings
from airflow_rocprof.core.devices.model import DeviceSelection
from airflow_rocprof.operators import (
    BenchmarkSplitOperator,
    GpuProfileOperator,
    PackageOperator,
    RpdbMergeOperator,
)
from airflow_rocprof.pipeline.form import TriggerForm
from airflow_rocprof.pipeline.prepare import PrepareOperator
from airflow_rocprof.pipeline.status import StatusOperator

Arguments = Mapping[str, Any] | None


def benchmark_group(
    benchmark: Location,
    *,
    group_id: str = "rocprof",
    name: str | None = None,
    results_root: Location | None = None,
    devices: str = "auto",
    device_count: int | None = None,
    profiler: str | None = None,
    form: TriggerForm | None = None,
    profile_args: Arguments = None,
    default_args: Arguments = None,
) -> TaskGroup:
    """Split, profile, merge and package a benchmark, inside the current DAG."""
    count = device_count or len(DeviceSelection.parse(devices).indices) or load_settings().device_count
    defaults: Any = {"retries": 2, "retry_delay": timedelta(seconds=30), **(default_args or {})}
    with TaskGroup(group_id, default_args=defaults) as group:
        prepare = PrepareOperator(
            task_id="prepare",
            benchmark=benchmark,
            name=name,
            results_root=results_root,
            devices=devices,
            device_count=count,
            profiler=profiler,
            lane=None,
            form=form,
        )
        run: Any = prepare.output
        split = BenchmarkSplitOperator(
            task_id="split",
            benchmark=run["benchmark"],
            out=run["plan"],
            name=run["name"],
            shards=run["device_count"],
        )
        profile = GpuProfileOperator.partial(
            task_id="profile",
            results_dir=run["shards"],
            devices=run["devices"],
            profiler=run["profiler"],
            max_active_tis_per_dagrun=count,
            **(profile_args or {}),
        ).expand(shard=split.output)
        gather: dict[str, Any] = {
            "results_dir": run["shards"],
            "plan_dir": run["plan"],
            "trigger_rule": TriggerRule.ALL_DONE,
            "pre_execute": _needs_plan(split.task_id),
        }
        merge = RpdbMergeOperator(task_id="merge", out=run["merged"], **gather)
        merged: Any = merge.output
        package = PackageOperator(
            task_id="package", out=run["package"], inputs=merged, replace=True, **gather
        )
        profile >> merge
        StatusOperator(
            task_id="status", packages=[package.output], watched=[t.task_id for t in group.iter_tasks()]
        )
    return group


def _needs_plan(split_task_id: str) -> Callable[[Context], None]:
    def skip_without_plan(context: Context) -> None:
        if not context["ti"].xcom_pull(task_ids=split_task_id):
            raise AirflowSkipException("The benchmark was not split.")

    return skip_without_plan
