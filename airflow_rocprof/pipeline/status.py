"""The task that gives the run its colour."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule

from airflow_rocprof._airflow_compat import AirflowFailException, AirflowSkipException
from airflow_rocprof.storage.task import ERROR_KEY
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
        states = {task_id: self._states(task_id, context) for task_id in self.watched}
        if all(state == "skipped" for instances in states.values() for state in instances.values()):
            raise AirflowSkipException("The whole group was skipped.")
        failed = [
            (task_id, index)
            for task_id, instances in states.items()
            for index, state in instances.items()
            if state == "failed"
        ]
        # Causes come before what they cost.
        problems = [self._failure(task_id, index, context) for task_id, index in failed[:_FAILURES_SHOWN]]
        if len(failed) > _FAILURES_SHOWN:
            problems.append(f"{len(failed) - _FAILURES_SHOWN} more tasks failed.")
        problems += [problem for outcome in self.outcomes for problem in self._problems(**outcome)]
        if problems:
            context["ti"].xcom_push(ERROR_KEY, message := "\n".join(problems))
            raise AirflowFailException(message)
        return [outcome["package"]["uri"] for outcome in self.outcomes]

    def _problems(
        self, package: Mapping[str, Any] | None, verdict: Mapping[str, Any] | None
    ) -> Iterator[str]:
        if verdict and verdict["counts"].get("regressed"):
            if self.warn_only:
                self.log.warning("%s", verdict["message"])
            else:
                yield verdict["message"]
        if package is None:
            yield "No package was written."
        elif package["status"] != "complete":
            yield f"{package['uri']}: {package['summary']}"

    def _states(self, task_id: str, context: Context) -> dict[int | None, str]:
        """The state of each instance of a task, by map index."""
        run_id = context["run_id"]
        found = context["ti"].get_task_states(dag_id=self.dag_id, task_ids=[task_id], run_ids=[run_id])
        return {
            None if key == task_id else int(key.removeprefix(f"{task_id}_")): state
            for key, state in found.get(run_id, {}).items()
        }

    def _failure(self, task_id: str, index: int | None, context: Context) -> str:
        cause = context["ti"].xcom_pull(task_ids=task_id, key=ERROR_KEY, map_indexes=index)
        label = task_id if index is None else f"{task_id}[{index}]"
        return f"Task {label} failed: {cause or 'see its log.'}"
