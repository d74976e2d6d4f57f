"""The pipeline's own tasks, which are of no use in another DAG. Each calls one stage."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule

from airflow_rocprof._airflow_compat import AirflowFailException, AirflowSkipException
from airflow_rocprof.core import stages
from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.build import as_build
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.subjects import Subjects
from airflow_rocprof.core.model.verdicts import DEFAULT_WINDOW, Criteria
from airflow_rocprof.core.nightly.stages import DEFAULT_MAX_SUSPECTS, pick_suspects, second_measurement
from airflow_rocprof.core.runs.layout import run_key
from airflow_rocprof.core.runs.retention import remove_old
from airflow_rocprof.core.slurm.options import check_submitter
from airflow_rocprof.core.stages import RunOutputs, ShardTask
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.operators._options import read_options, templated_options, with_options
from airflow_rocprof.operators.profile import GpuProfileOperator
from airflow_rocprof.pipeline.form import (
    Choice,
    TriggerForm,
    choose_profiler,
    find_benchmark,
    narrow_devices,
    shown_name,
)
from airflow_rocprof.storage.task import failed_tasks, task_states, task_workspace, trying_other_hosts
from airflow_rocprof.ui.links import ReportLink


class PrepareOperator(BaseOperator):
    """Apply the trigger form to the author's arguments. The other tasks read the outcome from XCom."""

    template_fields: Sequence[str] = ("benchmark", "name", "results_root", "profiler")
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        benchmark: Location | Sequence[Location],
        name: str | None,
        results_root: Location | None,
        devices: str,
        device_count: int,
        profiler: str | None,
        queue_label: str | None,
        form: TriggerForm | None,
        choices: Mapping[str, Choice],
        folder: str,
        **kwargs: Any,
    ) -> None:
        super().__init__(multiple_outputs=True, **kwargs)
        self.benchmark = benchmark
        self.default_benchmark = shown_name(benchmark)  # As the form shows it: before templating.
        self.name = name
        self.results_root = results_root
        self.devices = devices
        self.device_count = device_count
        self.profiler = profiler
        self.queue_label = queue_label
        self.form = form
        self.choices = choices
        self.folder = folder

    def render_template(self, content: Any, context: Context, *others: Any, **options: Any) -> Any:
        """Text stays text, also in a DAG with native templates, which would make 1.1 of the name ``1.10``."""
        if isinstance(content, str):
            return self.dag.get_template_env(force_sandboxed=True).from_string(content).render(context)
        return super().render_template(content, context, *others, **options)

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            authors_kind = DeviceSelection.parse(self.devices).kind
            chosen = {name: choice.default for name, choice in self.choices.items()}
            if self.form:
                chosen = self._apply(self.form, context["params"], workspace.settings)
            run, kind = context["dag_run"], DeviceSelection.parse(self.devices).kind
            root = self.results_root or workspace.settings.results_root
            prepared = stages.prepare(
                self.benchmark,
                join(root, self.folder) if self.folder else root,
                run_key(run.run_after, run.dag_id, run.run_id, self.task_id),
                kind,
                name=self.name,
                suffix=f".{self.queue_label}" if self.queue_label else "",
                store=workspace,
            )
        return {
            **chosen,
            **dataclasses.asdict(prepared.folders),
            "plan": prepared.folders.plan if prepared.benchmark else None,  # An application is not split.
            "benchmark": prepared.benchmark,
            "name": prepared.name,
            "timings": prepared.timings,
            "devices": self.devices,
            "device_count": self.device_count,
            "profiler": self.profiler,
            "on_cpu": kind == "cpu",
            # CPU cores that were chosen in place of the DAG's GPUs are too noisy to fail a run.
            "is_trial": kind != authors_kind,
        }

    def _apply(self, form: TriggerForm, chosen: Mapping[str, Any], settings: Settings) -> dict[str, str]:
        """Take over what was chosen, and return the answers to the question's own ``choices``."""
        if chosen["benchmark"] != self.default_benchmark:
            roots = (*form.benchmark_roots, *settings.benchmark_roots)
            # Another benchmark must not enter the history that the author named.
            self.benchmark, self.name = find_benchmark(chosen["benchmark"], roots), None
        self.devices, self.device_count = narrow_devices(
            form, chosen["devices"], self.devices, self.device_count
        )
        self.profiler = choose_profiler(form, chosen["profiler"]) or self.profiler
        return {name: choice.checked(chosen[name]) for name, choice in self.choices.items()}


class CommandsOperator(BaseOperator):
    """Return ``GpuProfileOperator``'s arguments for each command, rendered once for ``check`` and for it."""

    template_fields: Sequence[str] = ("commands",)
    operator_extra_links = (ReportLink(),)

    def __init__(
        self, *, commands: Mapping[str, Sequence[str]], gpus: Mapping[str, int], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.commands = commands
        self.gpus = gpus

    def execute(self, context: Context) -> list[dict[str, Any]]:
        return [
            {"command": [str(word) for word in command], "command_name": name}
            | ({"gpus": self.gpus[name]} if self.gpus else {})
            for name, command in self.commands.items()
        ]


class CheckHostOperator(BaseOperator):
    """Run those of ``doctor``'s checks that this run needs, and name every problem at once.

    :param commands: An application's, in place of ``shards``.
    :param builds: Builds by name, of which those that are ``chosen`` are checked in place of ``build``.
    :param slurm: With Slurm only the arguments are checked here, and each job checks its own node.
    """

    template_fields: Sequence[str] = (
        "shards",
        "commands",
        "builds",
        "chosen",
        *templated_options(ProfileRequest),
    )
    operator_extra_links = (ReportLink(),)

    @with_options(ProfileRequest)
    def __init__(
        self,
        *,
        shards: Sequence[Location] = (),
        commands: Sequence[Mapping[str, Any]] = (),
        builds: Mapping[str, Any] | None = None,
        chosen: Sequence[str] = (),
        slurm: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.shards = shards
        self.commands = commands
        self.builds = builds or {}
        self.chosen = chosen
        self.slurm = slurm

    def execute(self, context: Context) -> None:
        with task_workspace(context) as workspace, trying_other_hosts(context, costs_a_try=False):
            shard = workspace.fetch(self.shards[0]) if self.shards else None  # The longest.
            builds = [as_build(self.builds[name]) for name in self.chosen]
            commands = self.commands or [{}]
            requests = [read_options(self, ProfileRequest, shard=shard, **each) for each in commands]
            check = stages.check if self.slurm is None else check_submitter
            check(requests, workspace.settings, builds)


class SuspectsOperator(BaseOperator):
    """Write benchmarks of the worst suspects, and return ``GpuProfileOperator``'s arguments for each.

    ``results_dir`` and ``history`` are ``RegressionCheckOperator``'s ``current`` and ``baseline``, and
    ``plan_dir``, ``package`` and ``of`` are as there.

    :param out: The folder for the benchmarks. (templated)
    :param device_count: How many second measurements can run at once. (templated)
    :param max_suspects: How many shapes are measured again, at most. The others keep their first verdict.
    """

    template_fields: Sequence[str] = ("results_dir", "plan_dir", "history", "package", "out", "device_count")
    operator_extra_links = (ReportLink(),)

    @with_options(Criteria)
    def __init__(
        self,
        *,
        results_dir: Location,
        plan_dir: Location,
        history: Location | Sequence[Location],
        package: Location,
        out: Location,
        device_count: int,
        max_suspects: int = DEFAULT_MAX_SUSPECTS,
        of: Subjects | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if max_suspects < 0:
            raise ValueError(f"max_suspects must be 0 or more, not {max_suspects}.")
        self.results_dir = results_dir
        self.plan_dir = plan_dir
        self.history = history
        self.package = package
        self.out = out
        self.device_count = device_count
        self.max_suspects = max_suspects
        self.of = of
        self._criteria = read_options(self, Criteria)

    def execute(self, context: Context) -> list[dict[str, Any]]:
        with task_workspace(context) as workspace:
            return pick_suspects(
                self.results_dir,
                self.history,
                self._criteria,
                plan_dir=self.plan_dir,
                package=self.package,
                out=self.out,
                device_count=int(self.device_count),
                max_suspects=self.max_suspects,
                of=self.of,
                store=workspace,
            )


class RecheckOperator(GpuProfileOperator):
    """A profile task whose shard and device come from ``compare``.

    They come as one mapped value, because Airflow would render what ``expand_kwargs`` gets as templates.

    :param suspects: One item of what ``SuspectsOperator`` returns: values for this operator's options.
    :param commands: An application's, as ``CommandsOperator`` returns them. ``suspects`` names one.
    :param reference: A build with which the night's own takes turns. (templated)
    """

    template_fields: Sequence[str] = ("commands", "reference", *GpuProfileOperator.template_fields)

    @with_options(Criteria)
    def __init__(
        self,
        *,
        suspects: Mapping[str, Any],
        commands: Sequence[Mapping[str, Any]] = (),
        reference: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.suspects = suspects
        self.commands = commands
        self.reference = reference

    def execute(self, context: Context) -> dict[str, Any]:
        named = (each for each in self.commands if each["command_name"] == self.suspects.get("command_name"))
        for name, value in {**next(named, {}), **self.suspects}.items():
            setattr(self, name, value)
        return super().execute(context)

    def _shard_task(self, request: ProfileRequest, out: str, store: Store) -> ShardTask:
        measure = second_measurement(self.reference, read_options(self, Criteria))
        return ShardTask(request, out, measure)


class RetentionOperator(BaseOperator):
    """Remove what the pipeline wrote more than ``days`` before this run, and return its locations.

    The packages that the history's baseline needs stay, however old, and those that ``baseline`` names.
    So does all that the pipeline did not write.
    """

    template_fields: Sequence[str] = ("package", "history", "baseline")
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        package: str,
        history: str,
        days: int,
        baseline: Location | Sequence[Location] = (),
        window: int = DEFAULT_WINDOW,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.package = package
        self.history = history
        self.baseline = baseline
        self.days = days
        self.window = window

    def execute(self, context: Context) -> list[str]:
        # From this run's own time, so that clearing an old run never removes that run or a later one.
        cutoff = min(context["dag_run"].run_after, datetime.now(UTC)) - timedelta(days=self.days)
        with task_workspace(context) as workspace:
            return remove_old(
                workspace, self.history, cutoff, own=self.package, baseline=self.baseline, window=self.window
            )


class StatusOperator(BaseOperator):
    """The only leaf. The tasks before it go on after a fault, so this one must turn the run red.

    Its failure message is the run's answer, which Airflow's notifiers pass on.
    """

    template_fields: Sequence[str] = ("outcomes",)
    operator_extra_links = (ReportLink(),)

    def __init__(
        self, *, outcomes: Sequence[Mapping[str, Any]], watched: Sequence[str], warn_only: bool, **kwargs: Any
    ) -> None:
        super().__init__(trigger_rule=TriggerRule.ALL_DONE, **kwargs)
        self.outcomes = outcomes
        self.watched = watched
        self.warn_only = warn_only

    def execute(self, context: Context) -> list[str]:
        states = (state for task_id in self.watched for state in task_states(context, task_id).values())
        if all(state == "skipped" for state in states):
            raise AirflowSkipException("The whole group was skipped.")
        outputs = [
            RunOutputs(
                package=each["package"] and each["package"]["uri"],
                verdicts=each["verdict"] and each["verdict"]["uri"],
                warn_only=bool(self.warn_only or each["is_trial"]),
            )
            for each in self.outcomes
        ]
        with task_workspace(context) as workspace:
            status = stages.status(outputs, failed_tasks(context, self.watched), workspace)
            if not status.passed:
                raise AirflowFailException(status.message())
        return [each.package for each in outputs if each.package]
