import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._airflow_compat import AirflowTaskTimeout
from airflow_rocprof.core import stages
from airflow_rocprof.core.benchmarks.reading import config_if_model, fetch_file, stem_of
from airflow_rocprof.core.measure.request import ProfileRequest, checked_gpus
from airflow_rocprof.core.model.build import build_as_data
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import ShardResult
from airflow_rocprof.core.process.run import Observer
from airflow_rocprof.core.slurm.options import SlurmOptions
from airflow_rocprof.core.slurm.single import SingleJob
from airflow_rocprof.core.stages import ShardTask
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.locations import Location, absolute, join, local_path
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.operators._options import read_options, templated_options, with_options
from airflow_rocprof.storage.task import task_workspace, trying_other_hosts
from airflow_rocprof.storage.workspace import Workspace
from airflow_rocprof.triggers.slurm import SlurmJobTrigger
from airflow_rocprof.ui.links import ReportLink


class GpuProfileOperator(BaseOperator):
    """Run one shard, or one command, on leased devices: one, or as many as ``gpus`` says.

    Returns the result's ``uri`` and ``name``, the id of the first ``device``, and the number of ``shapes``.
    A failed try leaves a result too, with its log and its good timings. No process outlives the task.

    :param results_dir: The result goes into a folder in here, named after the shard, or else after the task.
        A complete result of the same request and build is reused, so give each run its own folder.
        (templated)
    :param slurm: Options of ``sbatch``, such as ``{"partition": "mi300x"}``. With these, or with ``{}``, the
        task submits the shard as a Slurm job, and defers until that has ended.
    """

    template_fields: Sequence[str] = ("results_dir", *templated_options(ProfileRequest))
    operator_extra_links = (ReportLink(),)
    shard: Location | None
    command_name: str
    build: Any
    gpus: int

    @with_options(ProfileRequest)
    def __init__(
        self, *, results_dir: Location, slurm: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        kwargs.setdefault("multiple_outputs", True)
        if checked_gpus(self.gpus) > 1:
            kwargs.setdefault("pool_slots", self.gpus)
        super().__init__(**kwargs)
        self.results_dir = results_dir
        self.slurm = slurm
        self.build = build_as_data(self.build)
        self._killed = False
        self._deadline: float | None = None

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            file = config_if_model(self.shard, workspace) if self.shard else None
            name = self._result_name(file, context)
            if context.get("map_index_template") is None and _map_index(context) >= 0:
                # Native rendering would make a number of 2026_00, unless it is quoted.
                quoted = self.dag.render_template_as_native_obj
                context["map_index_template"] = "{{ shard_name | tojson }}" if quoted else "{{ shard_name }}"
            context["shard_name"] = name  # type: ignore[typeddict-unknown-key]
            location = absolute(join(self.results_dir, name))
            if self.slurm is not None and not all(map(local_path, filter(None, (location, self.shard)))):
                raise InputError("Under Slurm, shards and results must be in folders that the nodes share.")
            shard = fetch_file(file, workspace).absolute() if file else None
            request = read_options(self, ProfileRequest, name=name, shard=shard)
            task = self._shard_task(request, location, workspace)
            if self.slurm is None:
                result = self._run_here(task, workspace, context)
            else:
                result = self._run_as_job(task, SlurmOptions.parse(self.slurm), workspace.settings, context)
        return {"uri": location, "name": name, "device": result.device.id, "shapes": result.measured_shapes}

    def execute_complete(self, context: Context, event: dict[str, Any]) -> dict[str, Any]:
        self._deadline = event["deadline"]
        return self.execute(context)

    def _run_here(self, task: ShardTask, workspace: Workspace, context: Context) -> ShardResult:
        observer = Observer(echo=lambda _, line: self.log.info("%s", line), cancelled=lambda: self._killed)
        with trying_other_hosts(context, costs_a_try=True):
            return stages.profile(task, workspace.settings, observer, workspace)

    def _run_as_job(
        self, task: ShardTask, options: SlurmOptions, settings: Settings, context: Context
    ) -> ShardResult:
        ti = context["ti"]
        # Clearing raises max_tries. So a retry finds its job again, and a cleared task starts anew.
        owner = f"{ti.dag_id}/{ti.run_id}/{ti.task_id}/{_map_index(context)}/{ti.max_tries}"
        job = SingleJob(task, options, settings, owner)
        # Airflow does not apply execution_timeout to the time for which a task is deferred.
        if self._deadline is None and self.execution_timeout:
            self._deadline = time.time() + self.execution_timeout.total_seconds()
        try:
            if isinstance(found := job.advance(), ShardResult):
                return found
            if self._deadline and time.time() >= self._deadline:
                raise AirflowTaskTimeout(f"The Slurm job had not ended after {self.execution_timeout}.")
        except AirflowTaskTimeout:
            job.cancel()
            raise
        except SetupError as error:
            if ti.try_number > 1:
                raise
            raise RocprofError(str(error), shard=error.shard) from None  # The retry avoids that node.
        if not self._killed:
            trigger = SlurmJobTrigger(folder=str(found.folder), deadline=self._deadline)
            self.defer(trigger=trigger, method_name="execute_complete")
        job.cancel()
        raise RocprofError("The task was stopped, and its Slurm job is cancelled.")

    def _shard_task(self, request: ProfileRequest, out: str, store: Store) -> ShardTask:
        """How a shard is measured. Each question's operator has its own way."""
        return ShardTask(request, out)

    def on_kill(self) -> None:
        # Airflow calls this in a signal handler and lets ``execute`` go on, which then ends the processes.
        self._killed = True

    def _result_name(self, shard: str | None, context: Context) -> str:
        if self.command_name:
            return self.command_name
        if shard:
            return stem_of(Path(shard))
        index = _map_index(context)
        return self.task_id if index < 0 else f"{self.task_id}_{index:02}"


def _map_index(context: Context) -> int:
    index = context["ti"].map_index
    return -1 if index is None else index
