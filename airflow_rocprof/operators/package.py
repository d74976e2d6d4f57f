from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._storage import Location
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.results.package import build_package
from airflow_rocprof.core.results.verdicts import Comparison


class PackageOperator(BaseOperator):
    """Build an ``.rpdb`` package. It succeeds for a partial one too, and returns the status.

    :param out: The package. (templated)
    :param inputs: The databases. (templated)
    :param results_dir: A folder of shard results, whose measurements and logs are packaged. (templated)
    :param plan_dir: The split's folder. The package is complete only if all its shapes are in. (templated)
    :param rechecks_dir: A folder of the results of second measurements. (templated)
    :param verdicts: The file that ``RegressionCheckOperator`` wrote. (templated)
    :param replace: Replace a package that exists.
    """

    template_fields: Sequence[str] = ("out", "inputs", "results_dir", "plan_dir", "rechecks_dir", "verdicts")

    def __init__(
        self,
        *,
        out: Location,
        inputs: Location | Sequence[Location] | None = None,
        results_dir: Location | None = None,
        plan_dir: Location | None = None,
        rechecks_dir: Location | None = None,
        verdicts: Location | None = None,
        replace: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.out = out
        self.inputs = inputs
        self.results_dir = results_dir
        self.plan_dir = plan_dir
        self.rechecks_dir = rechecks_dir
        self.verdicts = verdicts
        self.replace = replace

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            package, manifest = build_package(
                workspace.fetch_inputs(self.inputs),
                workspace.draft(self.out),
                shard_results=workspace.fetch_results(self.results_dir, self.plan_dir)
                if self.results_dir
                else (),
                plan_dir=workspace.fetch(self.plan_dir) if self.plan_dir else None,
                rechecks=workspace.fetch_results(self.rechecks_dir, None) if self.rechecks_dir else (),
                comparison=read_document(Comparison, workspace.fetch(self.verdicts))
                if self.verdicts
                else None,
                replace=self.replace,
            )
            return {
                "uri": workspace.publish(package, self.out),
                "status": manifest.status,
                "missing_shapes": len(manifest.missing),
                "verdicts": manifest.comparison.counts() if manifest.comparison else {},
            }
