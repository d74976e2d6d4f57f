from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._storage import Location, name_of
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.pipeline.form import (
    DEFAULT_PROFILER,
    TriggerForm,
    find_benchmark,
    narrow_devices,
    offered_profilers,
)
from airflow_rocprof.pipeline.lane import Lane
from airflow_rocprof.pipeline.layout import run_key, run_locations


class PrepareOperator(BaseOperator):
    """Settle what this run measures and where its files go. The other tasks read that from XCom."""

    template_fields: Sequence[str] = ("benchmark", "name", "results_root", "devices", "profiler")

    def __init__(
        self,
        *,
        benchmark: Location,
        name: str | None,
        results_root: Location | None,
        devices: str,
        profiler: str | None,
        lane: Lane,
        form: TriggerForm | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(multiple_outputs=True, **kwargs)
        self.benchmark = benchmark
        self.name = name
        self.results_root = results_root
        self.devices = devices
        self.profiler = profiler
        self.lane = lane
        self.form = form

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            benchmark, name = str(self.benchmark), self.name
            devices, count, profiler = self.devices, self.lane.device_count, self.profiler
            if self.form:
                chosen = context["params"]
                if chosen["benchmark"] != name_of(benchmark):
                    roots = (*self.form.benchmark_roots, *workspace.settings.benchmark_roots)
                    # Another benchmark must not enter the history that the author named.
                    benchmark, name = find_benchmark(chosen["benchmark"], roots), None
                devices, count = narrow_devices(self.form, chosen["devices"], devices, count)
                if chosen["profiler"] not in offered_profilers(self.form, profiler):
                    raise InputError(f"This DAG does not offer the profiler {chosen['profiler']!r}.")
                profiler = None if chosen["profiler"] == DEFAULT_PROFILER else chosen["profiler"]

            name = name or PurePosixPath(benchmark).stem
            if self.lane.label:
                name = f"{name}.{self.lane.label}"
            run = context["dag_run"]
            key = run_key(run.run_after, run.dag_id, run.run_id, self.task_id)
            return {
                "benchmark": benchmark,
                "name": name,
                "devices": devices,
                "device_count": count,
                "profiler": profiler,
                **run_locations(self.results_root or workspace.settings.results_root, name, key),
            }
