"""The task that settles what a run measures, and where its files go."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof.core.benchmarks.files import default_name, find_files
from airflow_rocprof.core.history.layout import run_key, run_locations
from airflow_rocprof.core.history.runs import last_timings
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.util.locations import Location, join, name_of
from airflow_rocprof.pipeline.form import (
    Choice,
    TriggerForm,
    choose_profiler,
    find_benchmark,
    narrow_devices,
    shown_name,
)
from airflow_rocprof.storage.task import task_workspace
from airflow_rocprof.storage.workspace import Workspace


class PrepareOperator(BaseOperator):
    """Apply the trigger form to the author's arguments. The other tasks read the outcome from XCom."""

    template_fields: Sequence[str] = ("benchmark", "name", "results_root", "profiler")

    def __init__(
        self,
        *,
        benchmark: Location | Sequence[Location],
        name: str | None,
        results_root: Location | None,
        devices: str,
        device_count: int,
        profiler: str | None,
        lane_label: str | None,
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
        self.lane_label = lane_label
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
                params = context["params"]
                self._apply(self.form, params, workspace)
                chosen = {name: choice.checked(params[name]) for name, choice in self.choices.items()}
            files = find_files(self.benchmark, workspace) if self.benchmark or not self.name else []
            name = self.name or default_name([Path(name_of(file)) for file in files])
            if self.lane_label:
                name = f"{name}.{self.lane_label}"
            run = context["dag_run"]
            key = run_key(run.run_after, run.dag_id, run.run_id, self.task_id)
            root = self.results_root or workspace.settings.results_root
            locations = run_locations(join(root, self.folder) if self.folder else root, name, key)
            kind = DeviceSelection.parse(self.devices).kind
            plan = locations["plan"] if files else None  # An application is not split.
            return (
                chosen
                | locations
                | {
                    "benchmark": files,
                    "plan": plan,
                    "name": name,
                    "devices": self.devices,
                    "device_count": self.device_count,
                    "on_cpu": kind == "cpu",
                    # CPU cores that were chosen in place of the DAG's GPUs are too noisy to fail a run.
                    "is_trial": kind != authors_kind,
                    "profiler": self.profiler,
                    "timings": last_timings(workspace, locations["history"], locations["package"], kind),
                }
            )

    def _apply(self, form: TriggerForm, chosen: Mapping[str, Any], workspace: Workspace) -> None:
        if chosen["benchmark"] != self.default_benchmark:
            roots = (*form.benchmark_roots, *workspace.settings.benchmark_roots)
            # Another benchmark must not enter the history that the author named.
            self.benchmark, self.name = find_benchmark(chosen["benchmark"], roots), None
        self.devices, self.device_count = narrow_devices(
            form, chosen["devices"], self.devices, self.device_count
        )
        self.profiler = choose_profiler(form, chosen["profiler"]) or self.profiler
