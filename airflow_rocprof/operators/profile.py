import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._storage import Location, Workspace, absolute, exists, join, name_of
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.errors import InputError, RocprofError
from airflow_rocprof.core.profiling.request import (
    DEFAULT_LEASE_TIMEOUT,
    DEFAULT_SILENCE_TIMEOUT,
    ProfileRequest,
)
from airflow_rocprof.core.profiling.result_folder import is_evidence, read_result
from airflow_rocprof.core.profiling.runner import profile_shard
from airflow_rocprof.core.profiling.supervise import Observer
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.results.shard_result import RESULT_FILE, ShardResult
from airflow_rocprof.ui.links import ReportLink


class GpuProfileOperator(BaseOperator):
    """Run one shard, or one command, on one leased device.

    Returns the result's ``uri`` and ``name``, the id of the ``device``, and the number of ``shapes``.
    A failed try leaves a result too, with its log and its good timings. No process outlives the task.

    :param results_dir: The result goes into a folder in here, named after the shard, or else after the task.
        A complete result of the same request is not redone, so give each run a folder of its own. (templated)
    :param shard: The shard to run. (templated)
    :param command: A program and its arguments, with ``{shard}`` and ``{out}`` filled in. It hands back its
        timings as ``{out}/measurements.csv``. (templated)
    :param cwd: The command's working folder. By default a scratch folder. (templated)
    :param devices: ``auto``, ``cpu``, or GPU numbers such as ``0,2``. The first free one wins. (templated)
    :param device_model: Take only a device of this model, as measurements name it. (templated)
    :param avoid_devices: Ids of devices to take only if no other is free. (templated)
    :param workload: By default the one that fits the device and the shard's format. (templated)
    :param workload_options: The workload's own options. (templated)
    :param profiler: By default ``rocprofv3`` on a GPU and ``none`` on a CPU. (templated)
    :param profiler_options: The profiler's own options. (templated)
    :param env: Further environment variables for the workload. (templated)
    :param timeout: Seconds that the workload may run, not counting the wait for a device. None for no limit.
    :param silence_timeout: Seconds that it may go without printing or writing a file. None for no limit.
    :param lease_timeout: Seconds to wait for a free device. None for no limit.
    """

    template_fields: Sequence[str] = (
        "results_dir",
        "shard",
        "command",
        "cwd",
        "devices",
        "device_model",
        "avoid_devices",
        "workload",
        "workload_options",
        "profiler",
        "profiler_options",
        "env",
    )
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        results_dir: Location,
        shard: Location | None = None,
        command: Sequence[str] | None = None,
        cwd: str | Path | None = None,
        devices: str = "auto",
        device_model: str | None = None,
        avoid_devices: Sequence[str] | None = None,
        workload: str | None = None,
        workload_options: Mapping[str, Any] | None = None,
        profiler: str | None = None,
        profiler_options: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | timedelta | None = None,
        silence_timeout: float | timedelta | None = DEFAULT_SILENCE_TIMEOUT,
        lease_timeout: float | timedelta | None = DEFAULT_LEASE_TIMEOUT,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.results_dir = results_dir
        self.shard = shard
        self.command = command
        self.cwd = cwd
        self.devices = devices
        self.device_model = device_model
        self.avoid_devices = avoid_devices
        self.workload = workload
        self.workload_options = workload_options
        self.profiler = profiler
        self.profiler_options = profiler_options
        self.env = env
        self.timeout = timeout
        self.silence_timeout = silence_timeout
        self.lease_timeout = lease_timeout
        self._killed = False

    def execute(self, context: Context) -> dict[str, Any]:
        name = self._result_name(context)
        if context.get("map_index_template") is None and _map_index(context) >= 0:
            # Native rendering would make a number of 2026_00, unless it is quoted.
            quoted = self.dag.render_template_as_native_obj
            context["map_index_template"] = "{{ shard_name | tojson }}" if quoted else "{{ shard_name }}"
        context["shard_name"] = name  # type: ignore[typeddict-unknown-key]
        with task_workspace(context) as workspace:
            location = join(self.results_dir, name)
            result = self._finished_or_new(self._request(name, workspace), location, workspace)
            if result.status == "failed":
                raise (RocprofError if result.retryable else InputError)(result.failure_message())
            uri = absolute(location)
            return {"uri": uri, "name": name, "device": result.device.id, "shapes": result.measured_shapes}

    def on_kill(self) -> None:
        # Airflow calls this in a signal handler and lets ``execute`` go on, which then ends the processes.
        self._killed = True

    def _result_name(self, context: Context) -> str:
        if self.shard:
            return PurePosixPath(name_of(self.shard)).stem
        index = _map_index(context)
        return self.task_id if index < 0 else f"{self.task_id}_{index:02}"

    def _request(self, name: str, workspace: Workspace) -> ProfileRequest:
        return ProfileRequest(
            name=name,
            shard=workspace.fetch(self.shard) if self.shard else None,
            command=self.command or (),
            cwd=self.cwd,
            devices=self.devices,
            device_model=self.device_model,
            avoid_devices=self.avoid_devices or (),
            workload=self.workload,
            workload_options=self.workload_options or {},
            profiler=self.profiler,
            profiler_options=self.profiler_options or {},
            env=self.env or {},
            timeout=_seconds(self.timeout),
            silence_timeout=_seconds(self.silence_timeout),
            lease_timeout=math.inf if self.lease_timeout is None else _seconds(self.lease_timeout),
        )

    def _finished_or_new(self, request: ProfileRequest, location: str, workspace: Workspace) -> ShardResult:
        earlier = workspace.fetch(location, only=is_evidence) if exists(join(location, RESULT_FILE)) else None
        last = read_result(earlier) if earlier else None
        if last and last.status == "complete" and last.fingerprint == request.fingerprint():
            if all(exists(join(location, file)) for file in (MEASUREMENTS_FILE, *last.databases)):
                self.log.info("Not run again: %s is complete, from %s.", location, last.finished_at)
                return last
            self.log.warning("%s has lost files, so it is run again.", location)
        draft = workspace.draft(location)
        observer = Observer(echo=lambda _, line: self.log.info("%s", line), cancelled=lambda: self._killed)
        try:
            return profile_shard(request, draft, workspace.settings, earlier=earlier, observer=observer)
        finally:
            # Also after an execution_timeout, which passes through once the evidence is written.
            if (draft / RESULT_FILE).exists():
                workspace.publish(draft, location)


def _map_index(context: Context) -> int:
    index = context["ti"].map_index
    return -1 if index is None else index


def _seconds(limit: float | timedelta | None) -> float:
    return limit.total_seconds() if isinstance(limit, timedelta) else float(limit or 0)
