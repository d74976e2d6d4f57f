"""What got slower last night? Each shape is held against its history, and suspects are measured again.

profile > compare > recheck > verdict > package > retention > history
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow.sdk import DAG, BaseOperator, TaskGroup

from airflow_rocprof._airflow_compat import OperatorPartial
from airflow_rocprof.core.model.build import Build, build_as_data
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.report.history.export import NIGHTS_ON_THE_PAGE
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.options import option_names
from airflow_rocprof.operators import GpuProfileOperator, HistoryOperator
from airflow_rocprof.pipeline.form import TriggerForm
from airflow_rocprof.pipeline.graph import Application, Arguments, Commands, Question, dag_around, pick
from airflow_rocprof.pipeline.tasks import RecheckOperator, SuspectsOperator


def benchmark_group(
    benchmark: Location | Sequence[Location] | Application,
    *,
    group_id: str = "rocprof",
    name: str | None = None,
    results_root: Location | None = None,
    devices: str = "auto",
    device_count: int | None = None,
    queues: Mapping[str, int] | None = None,
    slurm: Mapping[str, Any] | None = None,
    profiler: str | None = None,
    build: Build | Location | None = None,
    labels: Mapping[str, Any] | None = None,
    reference: Build | Location | None = None,
    form: TriggerForm | None = None,
    wait_args: Mapping[str, Any] | None = None,
    split_args: Mapping[str, Any] | None = None,
    profile_args: Mapping[str, Any] | None = None,
    regression_args: Mapping[str, Any] | None = None,
    package_args: Mapping[str, Any] | None = None,
    default_args: Mapping[str, Any] | None = None,
) -> TaskGroup:
    """Split, profile, compare and package a benchmark, as a task group of the current DAG.

    Its only leaf, ``status``, fails when a shard failed, a regression is confirmed, or the run is undecided.
    The package is written either way.

    :param benchmark: A model's config, a Tensile config, or lists of GEMMs. (templated)
        Or an ``Application``, which needs a ``name``.
    :param group_id: The task group's id.
    :param name: The name under which packages form a history. By default the file's stem. (templated)
    :param results_root: A folder or an object-store URI. By default ``[rocprof] results_root``. (templated)
    :param devices: ``auto``, ``cpu``, or GPU numbers such as ``0,2,5``.
    :param device_count: How many shards run at once. By default as many as ``devices`` names, or else
        ``[rocprof] device_count``.
    :param queues: Device counts by queue, such as one queue per GPU model. The whole benchmark runs on
        each queue, with a history of its own named ``NAME.QUEUE``.
    :param slurm: Options of ``sbatch``, such as ``{"partition": "mi300x"}``. With these, or with ``{}``, each
        shard is a Slurm job.
    :param profiler: By default ``rocprofv3`` on a GPU and ``none`` on a CPU. (templated)
    :param build: The software under test, or its YAML file. By default the settings. (templated)
    :param labels: Further labels of the build, such as its commit. (templated)
    :param reference: A build that is known to be good, or its YAML file. Suspects are then measured again in
        an A/B against it, which tells a slower build from a slower machine. (templated)
    :param form: Lets whoever triggers the DAG choose the benchmark, the devices and the profiler.
    :param wait_args: Arguments of a ``GpuAvailableSensor`` to start with. By default there is none.
    :param split_args: Further arguments of ``BenchmarkSplitOperator``, such as ``data_type`` or ``rows``.
    :param profile_args: Further arguments of ``GpuProfileOperator``, such as ``workload`` or ``command``.
    :param regression_args: Further arguments of ``RegressionCheckOperator``, and ``max_suspects``.
    :param package_args: Further arguments of ``PackageOperator``.
    :param default_args: Defaults for every task of the group, before the DAG's. Without either, a task
        has two retries, 30 seconds apart.
    """
    return Nightly(**locals()).group()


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
    :param benchmark: A model's config, a Tensile config, or lists of GEMMs. (templated)
    :param schedule: Any schedule that ``DAG`` takes. By default it runs only when triggered.
    :param dag_args: Further arguments of ``DAG``.
    :param group_args: Further arguments of ``benchmark_group``.
    """
    return dag_around(lambda: benchmark_group(benchmark, **group_args), dag_id, schedule, dag_args)


def application_dag(
    dag_id: str,
    commands: Commands,
    *,
    gpus: int | Mapping[str, int] | None = None,
    name: str | None = None,
    **arguments: Any,
) -> DAG:
    """A DAG that profiles any application, and fails when one of its kernels got slower.

    :param dag_id: The DAG's id.
    :param commands: A program and its arguments, or several of these by name. (templated)
    :param gpus: How many GPUs each command gets at once, or such counts by name. By default one.
    :param name: The name under which packages form a history. By default the DAG's id. (templated)
    :param arguments: Further arguments of ``benchmark_dag``.
    """
    return benchmark_dag(dag_id, Application(commands, gpus), name=name or dag_id, **arguments)


@dataclass(kw_only=True)
class Nightly(Question):
    reference: Build | Location | None

    def __post_init__(self) -> None:
        if misplaced := pick(self.profile_args, "build", "labels"):
            raise ValueError(f"Give {min(misplaced)} to the group itself, not in profile_args.")
        if self.reference is not None and isinstance(self.benchmark, Application):
            raise ValueError("An application takes no reference. Use ab_dag.")
        super().__post_init__()

    def profile(self, run: Any, profile_args: Arguments) -> OperatorPartial:
        return GpuProfileOperator.partial(task_id="profile", **profile_args)

    def after_profile(self, run: Any, profile: Any, profile_args: Arguments, after_shards: Arguments) -> Any:
        compare = SuspectsOperator(
            task_id="compare",
            results_dir=run["shards"],
            history=self.verdict_args(run)["baseline"],
            package=run["package"],
            out=run["suspects"],
            device_count=run["device_count"],
            **pick(self.regression_args, "max_suspects", "of", *option_names(Criteria)),
            **after_shards,
        )
        profile >> compare
        return RecheckOperator.partial(
            task_id="recheck",
            results_dir=run["rechecks"],
            reference=build_as_data(self.reference),
            **pick(self.regression_args, *option_names(Criteria)),
            **profile_args,
        ).expand(suspects=compare.output)

    def verdict_args(self, run: Any) -> Arguments:
        arguments = {"baseline": run["history"], **(self.regression_args or {})}
        arguments.pop("max_suspects", None)
        return dict(package=run["package"], rechecks_dir=run["rechecks"], **arguments)

    def after_package(self, run: Any, package: BaseOperator) -> BaseOperator:
        last = super().after_package(run, package)
        history = HistoryOperator(
            task_id="history",
            history=run["history"],
            out=run["history_page"],
            last=NIGHTS_ON_THE_PAGE,
            retries=0,
        )
        last >> history
        return history
