"""The task that removes a benchmark's old runs and packages."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof.core.history.retention import remove_old
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.storage.task import task_workspace


class RetentionOperator(BaseOperator):
    """Remove what the pipeline wrote more than ``days`` before this run, and return its locations.

    The packages that the history's baseline needs stay, however old, and those that ``baseline`` names.
    So does all that the pipeline did not write.
    """

    template_fields: Sequence[str] = ("package", "history", "baseline")

    def __init__(
        self,
        *,
        package: str,
        history: str,
        baseline: Location | Sequence[Location],
        days: int,
        window: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.package = package
        self.history = history
        self.baseline = baseline
        self.days = days
        self.window = window

    def execute(self, context: Context) -> list[str]:
        # From this run's own time, so that clearing an old run never removes that run or a later one.
        cutoff = min(context["dag_run"].run_after, datetime.now(UTC)) - timedelta(days=self.days)
        with task_workspace(context) as workspace:
            return remove_old(
                workspace, self.history, cutoff, own=self.package, baseline=self.baseline, window=self.window
            )
