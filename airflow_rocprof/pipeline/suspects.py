"""The task that picks the shapes to measure again."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._history import fetch_history, fetch_run
from airflow_rocprof._storage import Location, join
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.results.compare.criteria import DEFAULT_MIN_CHANGE, DEFAULT_WINDOW, Criteria
from airflow_rocprof.core.results.compare.suspects import write_rechecks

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
    :param min_change: As for ``RegressionCheckOperator``.
    :param window: As for ``RegressionCheckOperator``.
    """

    template_fields: Sequence[str] = ("results_dir", "plan_dir", "history", "package", "out", "device_count")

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
        min_change: float = DEFAULT_MIN_CHANGE,
        window: int = DEFAULT_WINDOW,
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
        self.min_change = min_change
        self.window = window
        self._criteria = Criteria(min_change=min_change, window=window)

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from airflow_rocprof.core.results.compare.judge import compare  # NumPy is too slow for DAG parsing.

        with task_workspace(context) as workspace:
            current = fetch_run(workspace, self.results_dir, self.plan_dir)
            history = fetch_history(workspace, self.history, current, own=self.package, window=self.window)
            suspects = compare(current, history, self._criteria).ranked("regressed")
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
