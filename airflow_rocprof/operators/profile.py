from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._storage import Location, join, name_of
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.errors import RocprofError
from airflow_rocprof.core.profiling.request import ProfileRequest
from airflow_rocprof.core.profiling.runner import profile_shard


class GpuProfileOperator(BaseOperator):
    """Run one shard, or one command, on one leased device.

    :param results_dir: The result goes into a folder in here, named after the shard. (templated)
    :param shard: The shard to run. (templated)
    :param command: A program and its arguments, with ``{shard}`` and ``{out}`` filled in. (templated)
    :param devices: ``auto``, ``cpu``, or GPU numbers such as ``0,2``. (templated)
    :param workload: By default the one that fits the device and the shard's format. (templated)
    :param workload_options: The workload's own options. (templated)
    :param profiler: By default ``rocprofv3`` on a GPU and ``none`` on a CPU. (templated)
    :param profiler_options: The profiler's own options. (templated)
    :param env: Further environment variables for the workload. (templated)
    """

    template_fields: Sequence[str] = (
        "results_dir",
        "shard",
        "command",
        "devices",
        "workload",
        "workload_options",
        "profiler",
        "profiler_options",
        "env",
    )

    def __init__(
        self,
        *,
        results_dir: Location,
        shard: Location | None = None,
        command: Sequence[str] | None = None,
        devices: str = "auto",
        workload: str | None = None,
        workload_options: Mapping[str, Any] | None = None,
        profiler: str | None = None,
        profiler_options: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.results_dir = results_dir
        self.shard = shard
        self.command = command
        self.devices = devices
        self.workload = workload
        self.workload_options = workload_options
        self.profiler = profiler
        self.profiler_options = profiler_options
        self.env = env

    def execute(self, context: Context) -> dict[str, Any]:
        name = Path(name_of(self.shard)).stem if self.shard else self.task_id
        context["map_index_template"] = "{{ shard_name }}"
        context["shard_name"] = name  # type: ignore[typeddict-unknown-key]
        with task_workspace(context) as workspace:
            request = ProfileRequest(
                shard=workspace.fetch(self.shard) if self.shard else None,
                command=self.command or (),
                devices=self.devices,
                workload=self.workload,
                workload_options=self.workload_options or {},
                profiler=self.profiler,
                profiler_options=self.profiler_options or {},
                env=self.env or {},
            )
            location = join(self.results_dir, name)
            draft = workspace.draft(location)
            result = profile_shard(request, draft, workspace.settings)
            uri = workspace.publish(draft, location)
            if result.status == "failed":
                raise RocprofError(f"Shard {name} failed: {result.error}")
            return {"uri": uri, "name": name, "device": result.device.id, "shapes": result.measured_shapes}
