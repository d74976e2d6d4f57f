"""The task that gives the run its colour."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Context, TriggerRule

from airflow_rocprof._airflow_compat import AirflowFailException, AirflowSkipException
from airflow_rocprof.storage.task import failed_tasks, leave_cause, task_states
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
        states = (state for task_id in self.watched for state in task_states(context, task_id).values())
        if all(state == "skipped" for state in states):
            raise AirflowSkipException("The whole group was skipped.")
        failed = failed_tasks(context, self.watched, most=_FAILURES_SHOWN)
        # Causes come before what they cost.
        problems = [
            f"Task {name} failed: {cause or 'see its log.'}" for name, cause in failed[:_FAILURES_SHOWN]
        ]
        if len(failed) > _FAILURES_SHOWN:
            problems.append(f"{len(failed) - _FAILURES_SHOWN} more tasks failed.")
        problems += [problem for outcome in self.outcomes for problem in self._problems(**outcome)]
        if problems:
            raise AirflowFailException(leave_cause(context, "\n".join(problems)))
        return [outcome["package"]["uri"] for outcome in self.outcomes]

    def _problems(
        self, package: Mapping[str, Any] | None, verdict: Mapping[str, Any] | None, is_trial: bool | None
    ) -> Iterator[str]:
        counts = verdict["counts"] if verdict else {}
        if verdict and (counts.get("regressed") or counts.get("uncompared")):
            # Missing shapes fail the verdict too, but the package's summary tells of those.
            fails = counts.get("regressed") or not (verdict["passed"] or counts.get("missing"))
            if fails and not (self.warn_only or is_trial):
                yield verdict["message"]
            else:
                self.log.warning("%s", verdict["message"])
        if package is None:
            yield "No package was written."
        elif package["status"] != "complete":
            yield f"{package['uri']}: {package['summary']}"
