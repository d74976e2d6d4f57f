"""The one graph, on one set of devices or on each of several queues.

    prepare > split > check > profile > merge -------> package > status
                                      > the judge --/

Each kind of ``Question`` supplies the work in ``profile``, the judge, and whatever follows the package.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar, NamedTuple

from airflow.sdk import DAG, BaseOperator, Context, TaskGroup, TriggerRule

from airflow_rocprof._airflow_compat import AirflowSkipException, OperatorPartial, literal
from airflow_rocprof.core.measure.request import ProfileRequest, checked_gpus
from airflow_rocprof.core.model.build import Build, build_as_data
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.slurm.options import SlurmOptions
from airflow_rocprof.core.stages import is_single_kernel
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.operators import (
    HistoryOperator,
    PackageOperator,
    RegressionCheckOperator,
    RpdbMergeOperator,
)
from airflow_rocprof.operators.split import BenchmarkSplitOperator
from airflow_rocprof.pipeline.form import Choice, TriggerForm, add_form
from airflow_rocprof.pipeline.tasks import (
    CheckHostOperator,
    CommandsOperator,
    PrepareOperator,
    RetentionOperator,
    StatusOperator,
)
from airflow_rocprof.sensors import GpuAvailableSensor
from airflow_rocprof.storage.task import load_settings

Commands = Sequence[str] | Mapping[str, Sequence[str]]
Arguments = Mapping[str, Any]

_PLACEMENT_ARGUMENTS = ("queue", "executor", "executor_config")
_RETRIES = {"retries": 2, "retry_delay": timedelta(seconds=30)}


class Application:
    """Takes the place of ``benchmark`` in any of the pipeline's factories.

    :param commands: A program and its arguments, or several of these by name. Each runs on devices of its
        own, and its kernels are judged apart from those of the others. (templated)
    :param gpus: How many GPUs each command gets at once, or such counts by name. By default one.
    """

    def __init__(self, commands: Commands, gpus: int | Mapping[str, int] | None = None) -> None:
        for name in commands if isinstance(commands, Mapping) else ():
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(f"A command's name takes letters, digits, '_', '.' and '-', not {name!r}.")
        self.commands = dict(commands) if isinstance(commands, Mapping) else {"": commands}
        if not self.commands or any(isinstance(each, str) or not each for each in self.commands.values()):
            raise ValueError("A command is a list of a program and its arguments. No shell reads it.")
        counts = dict.fromkeys(self.commands, gpus) if not isinstance(gpus, Mapping | None) else gpus or {}
        if unknown := set(counts) - set(self.commands):
            raise ValueError(f"gpus names {min(unknown)!r}, which is not one of the commands.")
        self.gpus = {name: checked_gpus(counts.get(name, 1)) for name in self.commands if counts}


class _Branch(NamedTuple):
    """One copy of the graph, with its own devices. A group has one for each of its ``queues``."""

    device_count: int
    queue: str | None
    """Where the tasks that need a device go. The others stay on the default queue."""
    label: str | None = None
    """Tells this branch's tasks and history from those of the others."""


@dataclass(kw_only=True)
class Question(ABC):
    """What a task group is to answer, such as what got slower last night.

    ``benchmark_group`` documents the fields. In the methods, ``run`` is the output of ``prepare``.
    """

    folder: ClassVar[str] = ""
    """Its runs lie in this folder of the results root, apart from the nightly histories."""
    splitter: ClassVar[type[BenchmarkSplitOperator]] = BenchmarkSplitOperator
    judge: ClassVar[type[RegressionCheckOperator]] = RegressionCheckOperator

    benchmark: Location | Sequence[Location] | Application
    group_id: str = "rocprof"
    name: str | None = None
    results_root: Location | None = None
    devices: str = "auto"
    device_count: int | None = None
    queues: Mapping[str, int] | None = None
    slurm: Arguments | None = None
    profiler: str | None = None
    build: Build | Location | None = None
    labels: Arguments | None = None
    form: TriggerForm | None = None
    wait_args: Arguments | None = None
    split_args: Arguments | None = None
    profile_args: Arguments | None = None
    regression_args: Arguments | None = None
    package_args: Arguments | None = None
    default_args: Arguments | None = None

    def __post_init__(self) -> None:
        if misplaced := pick(self.profile_args, "devices", "profiler"):
            raise ValueError(f"Give {min(misplaced)} to the group itself, not in profile_args.")
        if isinstance(self.benchmark, Application):
            if self.form or self.split_args or not self.name:
                raise ValueError("An application needs a name, and takes no form and no split_args.")
            if self.benchmark.gpus and pick(self.profile_args, "gpus"):
                raise ValueError("Give gpus to the application or in profile_args, not both.")
        if self.slurm is not None:
            SlurmOptions.parse(self.slurm)  # A mistake shows when the DAG is parsed.

    def choices(self) -> Mapping[str, Choice]:
        """Further fields of the trigger form. ``prepare`` returns what was chosen, under the same names."""
        return {}

    def check_args(self, run: Any) -> Arguments:
        """Further arguments of ``check``."""
        return {}

    @abstractmethod
    def profile(self, run: Any, profile_args: Arguments) -> OperatorPartial:
        """The task ``profile``, which is then mapped over the shards."""

    def after_profile(self, run: Any, profile: Any, profile_args: Arguments, after_shards: Arguments) -> Any:
        """Add the tasks between ``profile`` and ``verdict``, and return the one that ``verdict`` follows."""
        return profile

    def verdict_args(self, run: Any) -> Arguments:
        """Further arguments of ``verdict``."""
        return self.regression_args or {}

    def after_package(self, run: Any, package: BaseOperator) -> BaseOperator:
        """Add the tasks that follow the package, and return the last."""
        if not (days := load_settings().retention_days):
            return package
        needed = pick(self.regression_args, "baseline", "window")
        retention = RetentionOperator(
            task_id="retention", package=run["package"], history=run["history"], days=days, **needed
        )
        package >> retention
        return retention

    def group(self) -> TaskGroup:
        """Add the task group to the current DAG."""
        branches = self._branches()
        benchmark = [] if isinstance(self.benchmark, Application) else self.benchmark
        with TaskGroup(self.group_id) as group:
            defaults: dict[str, Any] = group.default_args
            defaults.update(self.default_args or {})
            authors = {*group.dag.default_args, *defaults}
            defaults.update({name: value for name, value in _RETRIES.items() if name not in authors})
            defaults["do_xcom_push"] = True  # The tasks find each other's files through it.
            if self.form:
                add_form(group.dag, self.form, benchmark, self.devices, self.profiler, self.choices())
            outcomes = []
            for branch in branches:
                with TaskGroup(branch.label) if branch.label else nullcontext():
                    prepare = PrepareOperator(
                        task_id="prepare",
                        benchmark=benchmark,
                        name=self.name,
                        results_root=self.results_root,
                        devices=self.devices,
                        profiler=self.profiler,
                        device_count=branch.device_count,
                        queue_label=branch.label,
                        form=self.form,
                        choices=self.choices(),
                        folder=self.folder,
                    )
                    outcomes.append(self._add_branch(branch, prepare))
            # The page of a history is no part of tonight's answer.
            watched = [task.task_id for task in group.iter_tasks() if not isinstance(task, HistoryOperator)]
            warn_only = (self.regression_args or {}).get("on_regression") == "warn"
            leaves = list(group.get_leaves())
            leaves >> StatusOperator(
                task_id="status", outcomes=outcomes, watched=watched, warn_only=warn_only
            )
        return group

    def _branches(self) -> list[_Branch]:
        settings, count = load_settings(), self.device_count
        named = len(DeviceSelection.parse(self.devices).indices)
        if self.queues and count is not None:
            raise ValueError("Give device_count or queues, not both: each queue has its own count.")
        if self.queues:
            branches = [_Branch(n, queue, re.sub(r"[^\w-]", "_", queue)) for queue, n in self.queues.items()]
        else:
            count = (named or settings.device_count) if count is None else count
            branches = [_Branch(count, settings.gpu_queue or None)]
        if any(branch.device_count < 1 for branch in branches):
            raise ValueError("A device count must be at least 1.")
        return branches

    def _add_branch(self, branch: _Branch, prepare: BaseOperator) -> dict[str, Any]:
        """Add the tasks after ``prepare``, and return the XComs from which ``status`` judges the branch."""
        run: Any = prepare.output
        own = {"slurm": self.slurm, "labels": self.labels, "build": build_as_data(self.build)}
        given = dict(self.profile_args or {}) | {k: v for k, v in own.items() if v is not None}
        placement = ({"queue": branch.queue} if branch.queue else {}) | pick(given, *_PLACEMENT_ARGUMENTS)
        on_device = {"devices": run["devices"], "profiler": run["profiler"], **placement}
        # Airflow has one limit for all instances of a mapped task, so each counts as the largest.
        own_gpus = self.benchmark.gpus if isinstance(self.benchmark, Application) else {}
        gpus = max(own_gpus.values(), default=checked_gpus(given.get("gpus", 1)))
        limits = {"max_active_tis_per_dagrun": max(1, branch.device_count // gpus)}
        profile_args = {**limits, **({"pool_slots": gpus} if gpus > 1 else {}), **on_device, **given}

        # Under Slurm this host has no GPU to wait for, and the jobs wait in the queue.
        if self.wait_args is not None and given.get("slurm") is None:
            wait_args = {"devices": self.devices, "count": gpus, **placement, **self.wait_args}
            GpuAvailableSensor(task_id="wait", **wait_args) >> prepare
        request = pick(profile_args, "slurm", *option_names(ProfileRequest))
        check_args = {**request, **placement, **self.check_args(run)}
        unmapped = self.profile(run, {"results_dir": run["shards"], **profile_args})
        split: BaseOperator
        if isinstance(self.benchmark, Application):
            split = CommandsOperator(task_id="commands", commands=self.benchmark.commands, gpus=own_gpus)
            prepare >> split
            check = CheckHostOperator(task_id="check", commands=_xcom(split), **check_args)
            profile = unmapped.expand_kwargs(split.output.map(not_rendered_again))
            profile_args["commands"] = _xcom(split)  # For a judge that runs them again.
        else:
            split = self._split(run, "command" if given.get("command") else given.get("workload"))
            check = CheckHostOperator(task_id="check", shards=_xcom(split), **check_args)
            profile = unmapped.expand(shard=split.output)

        # A fault costs one shard: from here on, every task works with whatever has succeeded.
        after_shards: dict[str, Any] = {
            "plan_dir": run["plan"],
            "trigger_rule": TriggerRule.ALL_DONE,
            "pre_execute": _SkipUnlessSplit(split.task_id),
        }
        merge = RpdbMergeOperator(
            task_id="merge", results_dir=run["shards"], out=run["merged"], **after_shards
        )
        measured = self.after_profile(run, profile, profile_args, after_shards)
        # The package is written either way, so it is ``status`` that fails on a regression.
        verdict_args: Arguments = {**self.verdict_args(run), "on_regression": "warn", **after_shards}
        verdict = self.judge(task_id="verdict", current=run["shards"], out=run["verdicts"], **verdict_args)
        package = PackageOperator(
            task_id="package",
            out=run["package"],
            inputs=_xcom(merge),
            results_dir=run["shards"],
            rechecks_dir=run["rechecks"],
            verdicts=_xcom(verdict)["uri"],
            **{"replace": True, **pick(given, "labels"), **after_shards, **(self.package_args or {})},
        )
        check >> profile >> merge
        measured >> verdict
        self.after_package(run, package)
        return {"package": package.output, "verdict": verdict.output, "is_trial": run["is_trial"]}

    def _split(self, run: Any, workload: str | None) -> BaseOperator:
        arguments = {
            "name": run["name"],
            "timings": run["timings"],
            "workload": workload,
            "single_kernel": is_single_kernel(workload, run["on_cpu"]),
        }
        if not pick(self.split_args, "sizes_per_shard", "devices"):
            arguments["shards"] = run["device_count"]
        arguments |= self.split_args or {}
        return self.splitter(task_id="split", benchmark=run["benchmark"], out=run["plan"], **arguments)


def pick(arguments: Arguments | None, *names: str) -> dict[str, Any]:
    return {name: value for name, value in (arguments or {}).items() if name in names}


def not_rendered_again(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Airflow renders the lists that ``expand_kwargs`` gets, and would run a param's text as a template."""
    return {**arguments, "command": [literal(word) for word in arguments["command"]]}


def _xcom(task: BaseOperator) -> Any:
    """A task's return value, typed to pass for the argument that it will resolve to."""
    return task.output


@dataclass(frozen=True)
class _SkipUnlessSplit:
    split_task_id: str

    def __call__(self, context: Context) -> None:
        if not context["ti"].xcom_pull(task_ids=self.split_task_id):
            raise AirflowSkipException("The benchmark was not split.")


def dag_around(
    add_group: Callable[[], object], dag_id: str, schedule: Any, dag_args: Mapping[str, Any] | None
) -> DAG:
    arguments: Arguments = {"max_active_runs": 1, "catchup": False, "tags": {"rocprof"}, **(dag_args or {})}
    with DAG(dag_id, schedule=schedule, **arguments) as dag:
        add_group()
    if "max_active_tasks" not in arguments:
        # Airflow's default of 16 would leave the devices of a larger fleet idle.
        dag.max_active_tasks = sum(task.max_active_tis_per_dagrun or 1 for task in dag.tasks)
    return dag
