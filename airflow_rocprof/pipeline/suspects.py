"""The task that picks the shapes to measure again."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof.core.history.rechecks import write_rechecks
from airflow_rocprof.core.history.runs import fetch_history, fetch_run
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.operators._options import given_options, with_options
from airflow_rocprof.storage.task import task_workspace

DEFAULT_MAX_SUSPECTS = 50


class SuspectsOperator(BaseOperator):
    """Write benchmarks of the worst suspects, and return ``GpuProfileOperator``'s arguments for each.

    :param results_dir: The folder of this run's shard results. (templated)
    :param plan_dir: The split's folder. (templated)
    :param history: The benchmark's folder of packages, or another baseline. (templated)
    :param package: The package that this run is going to write. (templated)
    :param out: The folder for the benchmarks. (templated)
    :param device_count: How many second measurements can run at once. (templated)
    :param max_suspects: How many shapes are measured again, at most. The others keep their first verdict.
    """

    template_fields: Sequence[str] = ("results_dir", "plan_dir", "history", "package", "out", "device_count")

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
        self._criteria = Criteria(**given_options(self, Criteria))

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from airflow_rocprof.core.compare.judge import compare  # NumPy is too slow for DAG parsing.

        if not self.plan_dir:
            return []  # An application cannot be asked for single kernels.
        with task_workspace(context) as workspace:
            current = fetch_run(workspace, self.results_dir, self.plan_dir)
            history = fetch_history(workspace, self.history, current, self._criteria, own=self.package)
            suspects = compare(current, history, self._criteria).suspects()
            worst = suspects[: self.max_suspects]
            self.log.info("%d shapes look slower, and %d are measured again.", len(suspects), len(worst))
            if not worst:
                return []
            plan_dir, draft = workspace.fetch(self.plan_dir), workspace.draft(self.out)
            rechecks = write_rechecks(worst, current, plan_dir, draft, device_count=int(self.device_count))
            folder = workspace.publish(draft, self.out)
        return [
            {
                "shard": join(folder, recheck.file),
                "avoid_devices": [recheck.device.id],
                "device_model": recheck.device.model,
            }
            for recheck in rechecks
        ]
