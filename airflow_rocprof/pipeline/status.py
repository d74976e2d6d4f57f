from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule
from airflow.sdk.exceptions import AirflowFailException

from airflow_rocprof._task import ERROR_KEY

_CAUSES_SHOWN = 5


class StatusOperator(BaseOperator):
    """The only leaf. The tasks before it go on after a fault, so this one must turn the run red."""

    template_fields: Sequence[str] = ("packages",)

    def __init__(self, *, packages: Sequence[Any], watched: Sequence[str], **kwargs: Any) -> None:
        super().__init__(trigger_rule=TriggerRule.ALL_DONE, **kwargs)
        self.packages = packages
        self.watched = watched

    def execute(self, context: Context) -> list[str]:
        problems = []
        for package in self.packages:
            if package is None:
                problems.append("No package was written.")
            elif package["status"] != "complete":
                problems.append(
                    f"{package['uri']} is partial: {package['missing_shapes']} shapes are missing."
                )
        causes = self._failures(context)
        problems += causes[:_CAUSES_SHOWN]
        if len(causes) > _CAUSES_SHOWN:
            problems.append(f"{len(causes) - _CAUSES_SHOWN} more tasks failed.")
        if problems:
            context["ti"].xcom_push(ERROR_KEY, message := "\n".join(problems))
            raise AirflowFailException(message)
        return [package["uri"] for package in self.packages]

    def _failures(self, context: Context) -> list[str]:
        ti, run_id = context["ti"], context["run_id"]
        causes = []
        for task_id in self.watched:
            states = ti.get_task_states(dag_id=self.dag_id, task_ids=[task_id], run_ids=[run_id])
            for key, state in states.get(run_id, {}).items():
                if state == "failed":
                    index = int(key.removeprefix(f"{task_id}_")) if key != task_id else None
                    cause = ti.xcom_pull(task_ids=task_id, key=ERROR_KEY, map_indexes=index)
                    label = task_id if index is None else f"{task_id}[{index}]"
                    causes.append(f"{label} failed: {cause or 'see its log.'}")
        return causes
