"""The task that settles what a run measures, and where its files go."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._history import earlier_packages
from airflow_rocprof._storage import Location, Workspace, join, name_of
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.devices.model import DeviceKind, DeviceSelection
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.pipeline.form import TriggerForm, choose_profiler, find_benchmark, narrow_devices
from airflow_rocprof.pipeline.layout import run_key, run_locations

_PACKAGES_TRIED_FOR_TIMINGS = 10


class PrepareOperator(BaseOperator):
    """Apply the trigger form to the author's arguments. The other tasks read the outcome from XCom."""

    template_fields: Sequence[str] = ("benchmark", "name", "results_root", "profiler")

    def __init__(
        self,
        *,
        benchmark: Location,
        name: str | None,
        results_root: Location | None,
        devices: str,
        device_count: int,
        profiler: str | None,
        lane_label: str | None,
        form: TriggerForm | None,
        **kwargs: Any,
    ) -> None:
        # A native template would turn the name "1.10" into the number 1.1.
        super().__init__(multiple_outputs=True, render_template_as_native_obj=False, **kwargs)
        self.benchmark = benchmark
        self.default_benchmark = name_of(benchmark)  # As the form shows it: before templating.
        self.name = name
        self.results_root = results_root
        self.devices = devices
        self.device_count = device_count
        self.profiler = profiler
        self.lane_label = lane_label
        self.form = form

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            if self.form:
                self._apply(self.form, context["params"], workspace)
            name = self.name or PurePosixPath(name_of(self.benchmark)).stem
            if self.lane_label:
                name = f"{name}.{self.lane_label}"
            run = context["dag_run"]
            key = run_key(run.run_after, run.dag_id, run.run_id, self.task_id)
            locations = run_locations(self.results_root or workspace.settings.results_root, name, key)
            kind = DeviceSelection.parse(self.devices).kind
            return locations | {
                "benchmark": str(self.benchmark),
                "name": name,
                "devices": self.devices,
                "device_count": self.device_count,
                "on_cpu": kind == "cpu",
                "profiler": self.profiler,
                "timings": _last_timings(workspace, locations["history"], locations["package"], kind),
            }

    def _apply(self, form: TriggerForm, chosen: Mapping[str, Any], workspace: Workspace) -> None:
        if chosen["benchmark"] != self.default_benchmark:
            roots = (*form.benchmark_roots, *workspace.settings.benchmark_roots)
            # Another benchmark must not enter the history that the author named.
            self.benchmark, self.name = find_benchmark(chosen["benchmark"], roots), None
        self.devices, self.device_count = narrow_devices(
            form, chosen["devices"], self.devices, self.device_count
        )
        self.profiler = choose_profiler(form, chosen["profiler"]) or self.profiler


def _last_timings(workspace: Workspace, history: str, package: str, kind: DeviceKind) -> str | None:
    """The last package with timings from this kind of device: a CPU's would misplan a night of GPUs."""
    for earlier in reversed(earlier_packages(history, before=package)[-_PACKAGES_TRIED_FOR_TIMINGS:]):
        try:
            manifest = read_document(Manifest, workspace.fetch(join(earlier, MANIFEST_FILE)))
        except InputError:
            continue  # The comparison warns of damaged packages.
        results = [record.result for record in manifest.shards if record.result]
        if any(result.measured_shapes and result.device.kind == kind for result in results):
            return earlier
    return None
