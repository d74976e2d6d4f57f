"""The task that tells which shapes got slower."""

from collections.abc import Sequence
from typing import Any, Literal

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._airflow_compat import AirflowFailException
from airflow_rocprof.core.model.comparisons import AnyComparison
from airflow_rocprof.core.model.subjects import Subjects
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.nightly.stages import judge_night
from airflow_rocprof.core.util.documents import publish_document
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.operators._options import read_options, with_options
from airflow_rocprof.storage.task import ERROR_KEY, task_workspace
from airflow_rocprof.ui.links import ReportLink


class RegressionCheckOperator(BaseOperator):
    """Judge each shape of a run, and the whole, against the earlier nights.

    Returns the ``uri`` of the verdicts, their ``counts``, a ``message`` that names the worst shapes, the
    ``outcome`` (``passed``, ``failed`` or ``undecided``), and whether the run ``passed``.

    :param current: A package, a CSV, or a folder of shard results. (templated)
    :param baseline: Packages, CSVs, or folders of them such as a benchmark's history, or glob
        patterns. (templated)
    :param plan_dir: The split's folder, which says what ``current``'s shards should measure. (templated)
    :param package: The package that this run is going to write. It and later ones are left out of the
        baseline, so that a cleared run is not compared with itself. (templated)
    :param rechecks_dir: A folder of shard results that measure the suspects again. It need not exist.
        By default those that a package holds. (templated)
    :param out: A JSON file for the verdicts, which ``PackageOperator`` takes. It is written even when the
        task fails. (templated)
    :param of: ``shapes`` or ``kernels``. By default what a package was judged by, or else its shapes if it
        has any.
    :param on_regression: With ``fail``, a run that failed or is undecided fails the task, with no retry.
        With ``warn`` both are only logged.
    """

    template_fields: Sequence[str] = ("current", "baseline", "plan_dir", "package", "rechecks_dir", "out")
    operator_extra_links = (ReportLink(),)

    @with_options(Criteria)
    def __init__(
        self,
        *,
        current: Location,
        baseline: Location | Sequence[Location],
        plan_dir: Location | None = None,
        package: Location | None = None,
        rechecks_dir: Location | None = None,
        out: Location | None = None,
        of: Subjects | None = None,
        on_regression: Literal["fail", "warn"] = "fail",
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("multiple_outputs", True)
        super().__init__(**kwargs)
        if on_regression not in ("fail", "warn"):
            raise ValueError(f"on_regression must be 'fail' or 'warn', not {on_regression!r}.")
        if of not in (None, "shapes", "kernels"):
            raise ValueError(f"of must be 'shapes' or 'kernels', not {of!r}.")
        self.of = of
        self.current = current
        self.baseline = baseline
        self.plan_dir = plan_dir
        self.package = package
        self.rechecks_dir = rechecks_dir
        self.out = out
        self.on_regression = on_regression
        self._criteria = read_options(self, Criteria)

    def execute(self, context: Context) -> dict[str, Any]:
        with task_workspace(context) as workspace:
            comparison = self._judge(workspace, context)
            uri = publish_document(comparison, self.out, workspace) if self.out else None
        message = comparison.message()
        if not comparison.passed and self.on_regression == "fail":
            context["ti"].xcom_push(ERROR_KEY, message)
            raise AirflowFailException(message)
        say = self.log.info if comparison.passed and not comparison.uncompared else self.log.warning
        say("%s", message)
        return {
            "uri": uri,
            "counts": comparison.counts(),
            "message": message,
            "outcome": comparison.outcome,
            "passed": comparison.passed,
        }

    def _judge(self, store: Store, context: Context) -> AnyComparison:
        # If the DAG has succeeded before, a task that copies its runs into the baseline would have done so.
        may_be_copied = not self.package and not context.get("prev_start_date_success")
        return judge_night(
            self.current,
            self.baseline,
            self._criteria,
            plan_dir=self.plan_dir,
            package=self.package,
            rechecks_dir=self.rechecks_dir,
            of=self.of,
            may_be_copied=may_be_copied,
            store=store,
        )
