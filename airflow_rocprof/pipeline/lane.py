"""The stages of one benchmark on one set of devices, and the edges between them.

prepare > split > check > profile > merge -------> package
                                  > the judge --/

A ``Question`` supplies the work in ``profile``, the judge's tasks, and whatever follows the package.
"""

from dataclasses import dataclass
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule

from airflow_rocprof._airflow_compat import AirflowSkipException
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.operators import PackageOperator, RpdbMergeOperator
from airflow_rocprof.pipeline.application import Application, CommandsOperator, not_rendered_again
from airflow_rocprof.pipeline.check import CheckHostOperator
from airflow_rocprof.pipeline.question import Arguments, Question, pick
from airflow_rocprof.sensors import GpuAvailableSensor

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
    package: Arguments
    application: Application | None = None


def add_lane(lane: Lane, prepare: BaseOperator, stages: StageArguments, question: Question) -> dict[str, Any]:
    """Add the tasks after ``prepare``, and return the XComs from which ``status`` judges the lane."""
    run: Any = prepare.output
    placement = ({"queue": lane.queue} if lane.queue else {}) | pick(stages.profile, *_PLACEMENT_ARGUMENTS)
    on_device = {"devices": run["devices"], "profiler": run["profiler"], **placement}
    profile_args = {"max_active_tis_per_dagrun": lane.device_count, **on_device, **stages.profile}

    if stages.wait is not None:
        GpuAvailableSensor(task_id="wait", **{"devices": lane.devices, **placement, **stages.wait}) >> prepare
    request = pick(profile_args, *option_names(ProfileRequest))
    check_args = {**request, **placement, **question.check_args(run)}
    unmapped = question.profile(run, {"results_dir": run["shards"], **profile_args})
    split: BaseOperator
    if stages.application:
        split = CommandsOperator(task_id="commands", commands=stages.application.commands)
        prepare >> split
        check = CheckHostOperator(task_id="check", commands=_xcom(split), **check_args)
        profile = unmapped.expand_kwargs(split.output.map(not_rendered_again))
    else:
        split = _split(run, stages, question)
        check = CheckHostOperator(task_id="check", shards=_xcom(split), **check_args)
        profile = unmapped.expand(shard=split.output)

    # A fault costs one shard: from here on, every task works with whatever has succeeded.
    after_shards: dict[str, Any] = {
        "plan_dir": run["plan"],
        "trigger_rule": TriggerRule.ALL_DONE,
        "pre_execute": _SkipUnlessSplit(split.task_id),
    }
    merge = RpdbMergeOperator(task_id="merge", results_dir=run["shards"], out=run["merged"], **after_shards)
    first_judge, verdict = question.judge(run, profile_args, after_shards)
    package = PackageOperator(
        task_id="package",
        out=run["package"],
        inputs=_xcom(merge),
        results_dir=run["shards"],
        rechecks_dir=run["rechecks"],
        verdicts=_xcom(verdict)["uri"],
        **{"replace": True, **pick(stages.profile, "labels"), **after_shards, **stages.package},
    )
    check >> profile >> [merge, first_judge]
    question.after_package(run, package)
    return {"package": package.output, "verdict": verdict.output, "is_trial": run["is_trial"]}


def _split(run: Any, stages: StageArguments, question: Question) -> BaseOperator:
    workload = "command" if stages.profile.get("command") else stages.profile.get("workload")
    arguments = {
        "name": run["name"],
        "timings": run["timings"],
        "workload": workload,
        # Only Tensile compiles and tries many kernels, and it is the default on a GPU alone.
        "single_kernel": workload != "tensile" if workload else run["on_cpu"],
    }
    if not pick(stages.split, "sizes_per_shard", "devices"):
        arguments["shards"] = run["device_count"]
    return question.splitter(
        task_id="split", benchmark=run["benchmark"], out=run["plan"], **{**arguments, **stages.split}
    )


def _xcom(task: BaseOperator) -> Any:
    """A task's return value, typed to pass for the argument that it will resolve to."""
    return task.output


@dataclass(frozen=True)
class _SkipUnlessSplit:
    split_task_id: str

    def __call__(self, context: Context) -> None:
        if not context["ti"].xcom_pull(task_ids=self.split_task_id):
            raise AirflowSkipException("The benchmark was not split.")
