"""The task that gives the run its colour."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule
from airflow.sdk.exceptions import AirflowFailException

from airflow_rocprof._task import ERROR_KEY
from airflow_rocprof.ui.links import ReportLink

_FAILURES_SHOWN = 5


class StatusOperator(BaseOperator):
    """The only leaf. The tasks before it go on after a fault, so this one must turn the run red.

    Its failure message is the run's answer, which Airflow's notifiers pass on.
    """

    template_fields: Sequence[str] = ("outcomes",)
    operator_extra_links = (ReportLink(),)

    def __init__(
        self, *, outcomes: Sequence[Mapping[str, Any]], watched: Sequence[str], warn_only: bool, **kwargs: Any
    ) -> None:
        super().__init__(trigger_rule=TriggerRule.ALL_DONE, **kwargs)
        self.outcomes = outcomes
        self.watched = watched
        self.warn_only = warn_only

    def execute(self, context: Context) -> list[str]:
        problems = []
        for outcome in self.outcomes:
            package, verdict = outcome["package"], outcome["verdict"]
            if verdict and verdict["counts"].get("regressed"):
                if self.warn_only:
                    self.log.warning("%s", verdict["message"])
                else:
                    problems.append(verdict["message"])
            if package is None:
                problems.append("No package was written.")
            elif package["status"] != "complete":
                problems.append(package.get("summary", "partial"))
        failures = list(self._failures(context))
        problems += failures[:_FAILURES_SHOWN]
        if len(failures) > _FAILURES_SHOWN:
            problems.append(f"{len(failures) - _FAILURES_SHOWN} more tasks failed.")
        if problems:
            context["ti"].xcom_push(ERROR_KEY, message := "\n".join(problems))
            raise AirflowFailException(message)
        return [outcome["package"]["uri"] for outcome in self.outcomes]

    def _failures(self, context: Context) -> Iterator[str]:
        ti, run_id = context["ti"], context["run_id"]
        for task_id in self.watched:
            states = ti.get_task_states(dag_id=self.dag_id, task_ids=[task_id], run_ids=[run_id])
            for key, state in states.get(run_id, {}).items():
                if state == "failed":
                    index = int(key.removeprefix(f"{task_id}_")) if key != task_id else None
                    cause = ti.xcom_pull(task_ids=task_id, key=ERROR_KEY, map_indexes=index)
                    label = task_id if index is None else f"{task_id}[{index}]"
                    yield f"{label} failed: {cause or 'see its log.'}"
