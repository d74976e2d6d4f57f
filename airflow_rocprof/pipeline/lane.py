"""The stages of one benchmark on one set of devices, and the edges between them.

prepare > split > check > profile > merge ---------------------------> package > retention
                                  > compare > recheck > verdict -----/
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule

from airflow_rocprof._airflow_compat import AirflowSkipException
from airflow_rocprof.core.compare.criteria import DEFAULT_WINDOW, Criteria
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.operators import (
    BenchmarkSplitOperator,
    GpuProfileOperator,
    PackageOperator,
    RegressionCheckOperator,
    RpdbMergeOperator,
)
from airflow_rocprof.pipeline.check import CheckHostOperator
from airflow_rocprof.pipeline.recheck import RecheckOperator
from airflow_rocprof.pipeline.retention import RetentionOperator
from airflow_rocprof.pipeline.suspects import SuspectsOperator
from airflow_rocprof.sensors import GpuAvailableSensor

Arguments = Mapping[str, Any]

_PLACEMENT_ARGUMENTS = ("queue", "executor", "executor_config")


@dataclass(frozen=True)
class Lane:
    devices: str
    device_count: int
    queue: str | None
    """Where the tasks that need a device go. The others stay on the default queue."""
    label: str | None = None
    """Tells this lane's tasks and history from those of the others."""


@dataclass(frozen=True)
class StageArguments:
    wait: Arguments | None
    split: Arguments
    profile: Arguments
    regression: Arguments
    package: Arguments
    retention_days: int


def add_lane(lane: Lane, prepare: BaseOperator, stages: StageArguments) -> dict[str, Any]:
    """Add the tasks after ``prepare``, and return the XComs from which ``status`` judges the lane."""
    run: Any = prepare.output
    placement = ({"queue": lane.queue} if lane.queue else {}) | _pick(stages.profile, *_PLACEMENT_ARGUMENTS)
    on_device = {"devices": run["devices"], "profiler": run["profiler"], **placement}
    profile_args = {"max_active_tis_per_dagrun": lane.device_count, **on_device, **stages.profile}

    if stages.wait is not None:
        GpuAvailableSensor(task_id="wait", **{"devices": lane.devices, **placement, **stages.wait}) >> prepare
    split = _split(run, stages)
    request = _pick(profile_args, *option_names(ProfileRequest))
    check = CheckHostOperator(task_id="check", shards=_xcom(split), **request, **placement)
    profile = GpuProfileOperator.partial(task_id="profile", results_dir=run["shards"], **profile_args).expand(
        shard=split.output
    )

    # A fault costs one shard: from here on, every task works with whatever has succeeded.
    after_shards: dict[str, Any] = {
        "plan_dir": run["plan"],
        "trigger_rule": TriggerRule.ALL_DONE,
        "pre_execute": _SkipUnlessSplit(split.task_id),
    }
    merge = RpdbMergeOperator(task_id="merge", results_dir=run["shards"], out=run["merged"], **after_shards)
    compare, verdict = _judge(run, stages.regression, profile_args, after_shards)
    package = PackageOperator(
        task_id="package",
        out=run["package"],
        inputs=_xcom(merge),
        results_dir=run["shards"],
        rechecks_dir=run["rechecks"],
        verdicts=_xcom(verdict)["uri"],
        **{"replace": True, **_pick(stages.profile, "labels"), **after_shards, **stages.package},
    )
    check >> profile >> [merge, compare]

    if stages.retention_days:
        package >> RetentionOperator(
            task_id="retention",
            package=run["package"],
            history=run["history"],
            baseline=stages.regression.get("baseline", ()),
            days=stages.retention_days,
            window=stages.regression.get("window", DEFAULT_WINDOW),
        )
    return {"package": package.output, "verdict": verdict.output, "is_trial": run["is_trial"]}


def _split(run: Any, stages: StageArguments) -> BaseOperator:
    workload = "command" if stages.profile.get("command") else stages.profile.get("workload")
    arguments = {
        "name": run["name"],
        "timings": run["timings"],
        # Only Tensile compiles and tries many kernels, and it is the default on a GPU alone.
        "single_kernel": workload != "tensile" if workload else run["on_cpu"],
    }
    if not _pick(stages.split, "sizes_per_shard", "devices"):
        arguments["shards"] = run["device_count"]
    return BenchmarkSplitOperator(
        task_id="split", benchmark=run["benchmark"], out=run["plan"], **{**arguments, **stages.split}
    )


def _judge(
    run: Any, regression: Arguments, profile_args: Arguments, after_shards: Arguments
) -> tuple[BaseOperator, BaseOperator]:
    """The first and the last of the tasks that find the suspects, measure them again and decide."""
    baseline = regression.get("baseline", run["history"])
    compare = SuspectsOperator(
        task_id="compare",
        results_dir=run["shards"],
        history=baseline,
        package=run["package"],
        out=run["suspects"],
        device_count=run["device_count"],
        **_pick(regression, "max_suspects", *option_names(Criteria)),
        **after_shards,
    )
    recheck = RecheckOperator.partial(task_id="recheck", results_dir=run["rechecks"], **profile_args).expand(
        suspects=compare.output
    )
    arguments = {name: value for name, value in regression.items() if name != "max_suspects"}
    # The package is written either way, so it is ``status`` that fails on a regression.
    arguments |= {"baseline": baseline, "on_regression": "warn"}
    verdict = RegressionCheckOperator(
        task_id="verdict",
        current=run["shards"],
        package=run["package"],
        rechecks_dir=run["rechecks"],
        out=run["verdicts.json"],
        **arguments,
        **after_shards,
    )
    recheck >> verdict
    return compare, verdict


def _pick(arguments: Arguments, *names: str) -> dict[str, Any]:
    return {name: arguments[name] for name in names if name in arguments}


def _xcom(task: BaseOperator) -> Any:
    """A task's return value, typed to pass for the argument that it will resolve to."""
    return task.output


@dataclass(frozen=True)
class _SkipUnlessSplit:
    split_task_id: str

    def __call__(self, context: Context) -> None:
        if not context["ti"].xcom_pull(task_ids=self.split_task_id):
            raise AirflowSkipException("The benchmark was not split.")
