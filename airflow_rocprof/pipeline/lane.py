"""The stages of one benchmark on one set of devices, and the edges between them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule
from airflow.sdk.exceptions import AirflowSkipException

from airflow_rocprof.operators import (
    BenchmarkSplitOperator,
    GpuProfileOperator,
    PackageOperator,
    RpdbMergeOperator,
)


@dataclass(frozen=True)
class Lane:
    device_count: int
    queue: str | None
    """Where the tasks that need a device go. The others stay on the default queue."""
    label: str | None = None
    """Tells this lane's tasks and history from those of the others."""


@dataclass(frozen=True)
class StageArguments:
    wait: Mapping[str, Any] | None
    split: Mapping[str, Any]
    profile: Mapping[str, Any]
    regression: Mapping[str, Any]
    package: Mapping[str, Any]


def add_lane(lane: Lane, prepare: BaseOperator, stages: StageArguments) -> dict[str, Any]:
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
        max_active_tis_per_dagrun=lane.device_count,
        **({"queue": lane.queue} if lane.queue else {}),
        **stages.profile,
    ).expand(shard=split.output)
    gather: dict[str, Any] = {
        "results_dir": run["shards"],
        "plan_dir": run["plan"],
        "trigger_rule": TriggerRule.ALL_DONE,
        "pre_execute": _needs_plan(split.task_id),
    }
    merge = RpdbMergeOperator(task_id="merge", out=run["merged"], **gather)
    merged: Any = merge.output
    package = PackageOperator(task_id="package", out=run["package"], inputs=merged, replace=True, **gather)
    profile >> merge
    return {"package": package.output, "verdict": None}


def _needs_plan(split_task_id: str) -> Callable[[Context], None]:
    def skip_without_plan(context: Context) -> None:
        if not context["ti"].xcom_pull(task_ids=split_task_id):
            raise AirflowSkipException("The benchmark was not split.")

    return skip_without_plan
