"""The task that examines a GPU host before the long work starts."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._storage import Location
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.doctor import check_host
from airflow_rocprof.core.errors import SetupError
from airflow_rocprof.core.profiling.request import ProfileRequest

REQUEST_ARGUMENTS = ("command", "cwd", "workload", "workload_options", "profiler_options", "env")
"""The arguments of ``GpuProfileOperator`` on which the checks depend, besides devices and profiler."""


class CheckHostOperator(BaseOperator):
    """Run those of ``doctor``'s checks that this run needs, and name every problem at once."""

    template_fields: Sequence[str] = ("benchmark", "devices", "profiler", "request")

    def __init__(
        self,
        *,
        benchmark: Location,
        devices: str,
        profiler: str | None,
        request: Mapping[str, Any],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.benchmark = benchmark
        self.devices = devices
        self.profiler = profiler
        self.request = request

    def execute(self, context: Context) -> None:
        with task_workspace(context) as workspace:
            given = {name: value for name, value in self.request.items() if value is not None}
            shard = workspace.fetch(self.benchmark)
            request = ProfileRequest(shard=shard, devices=self.devices, profiler=self.profiler, **given)
            if problems := check_host(request, workspace.settings):
                raise SetupError("\n".join(map(str, problems)))
