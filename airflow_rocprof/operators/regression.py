"""The task that tells which shapes got slower."""

from collections.abc import Sequence
from typing import Any, Literal

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_rocprof._history import fetch_history, fetch_run
from airflow_rocprof._storage import Location, Workspace
from airflow_rocprof._task import ERROR_KEY, task_workspace
from airflow_rocprof.core.documents import write_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.compare.criteria import DEFAULT_MIN_CHANGE, DEFAULT_WINDOW, Criteria
from airflow_rocprof.core.results.compare.nights import Night, read_shard_results
from airflow_rocprof.core.results.verdicts import Comparison
from airflow_rocprof.ui.links import ReportLink


class RegressionCheckOperator(BaseOperator):
    """Give each shape of a run a verdict against the earlier nights.

    Returns the ``uri`` of the verdicts, their ``counts``, and a ``message`` that names the worst shapes.

    :param current: A package, a CSV, or a folder of shard results. (templated)
    :param baseline: Packages, CSVs, or folders of them such as a benchmark's history. The last part of
        each may be a glob pattern. (templated)
    :param plan_dir: The split's folder, which says what ``current``'s shards should measure. (templated)
    :param package: The package that this run is going to write. It and later ones are left out of the
        baseline, so that a cleared run is not compared with itself. (templated)
    :param rechecks_dir: A folder of shard results that measure the suspects again. It need not exist.
        (templated)
    :param out: A JSON file for the verdicts, which ``PackageOperator`` takes. It is written even when the
        task fails. (templated)
    :param on_regression: With ``fail``, a regressed or missing shape fails the task, with no retry.
        With ``warn`` it is only logged.
    :param min_change: The smallest change that matters, as a fraction of the time.
    :param window: How many recent nights a baseline rests on.
    """

    template_fields: Sequence[str] = ("current", "baseline", "plan_dir", "package", "rechecks_dir", "out")
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        current: Location,
        baseline: Location | Sequence[Location],
        plan_dir: Location | None = None,
        package: Location | None = None,
        rechecks_dir: Location | None = None,
        out: Location | None = None,
        on_regression: Literal["fail", "warn"] = "fail",
        min_change: float = DEFAULT_MIN_CHANGE,
        window: int = DEFAULT_WINDOW,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if on_regression not in ("fail", "warn"):
            raise ValueError(f"on_regression must be 'fail' or 'warn', not {on_regression!r}.")
        self.current = current
        self.baseline = baseline
        self.plan_dir = plan_dir
        self.package = package
        self.rechecks_dir = rechecks_dir
        self.out = out
        self.on_regression = on_regression
        self.min_change = min_change
        self.window = window
        self._criteria = Criteria(min_change=min_change, window=window)

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            comparison, uri = self._compare(workspace), None
            if self.out:
                write_document(comparison, draft := workspace.draft(self.out))
                uri = workspace.publish(draft, self.out)
        message = comparison.message()
        if comparison.passed:
            self.log.info("%s", message)
        elif self.on_regression == "warn":
            self.log.warning("%s", message)
        else:
            context["ti"].xcom_push(ERROR_KEY, message)
            raise AirflowFailException(message)
        return {"uri": uri, "counts": comparison.counts(), "message": message}

    def _compare(self, workspace: Workspace) -> Comparison:
        from airflow_rocprof.core.results.compare.judge import compare  # NumPy is too slow for DAG parsing.

        current = fetch_run(workspace, self.current, self.plan_dir)
        own = self.package or self.current
        history = fetch_history(workspace, self.baseline, current, own=own, window=self.window)
        return compare(current, history, self._criteria, self._rechecks(workspace))

    def _rechecks(self, workspace: Workspace) -> list[Night]:
        """Oldest first, since a cleared run may have left some of its earlier try."""
        if not self.rechecks_dir:
            return []
        nights = []
        for folder in workspace.fetch_results(self.rechecks_dir, None, databases=False):
            try:
                nights.append(read_shard_results([folder]))
            except InputError as error:
                self.log.warning("Skipped the second measurement %s: %s", folder.name, error)
        return sorted(nights, key=lambda night: [shard.finished_at for shard in night.shards.values()])
