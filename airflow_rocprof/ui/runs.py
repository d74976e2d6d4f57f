"""How far a DAG run has come, and why its tasks failed, as Airflow's database knows it."""

from dataclasses import dataclass

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.state import State
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_rocprof.core.model.manifest import TaskFailure
from airflow_rocprof.storage.task import ERROR_KEY
from airflow_rocprof.ui.packages import task_label, xcom_value

_SUMMING_UP = "StatusOperator"


@dataclass(frozen=True)
class RunProgress:
    going: bool
    tasks: int
    ended: int
    running: list[str]
    failures: list[TaskFailure]
    """In the order in which they happened, so causes come before what they cost."""
    final_message: list[TaskFailure]
    """That of the tasks that give a run its colour, which repeats the failures and the report."""


def find_progress(session: Session, dag_id: str, run_id: str) -> RunProgress:
    run = {"dag_id": dag_id, "run_id": run_id}
    columns = (TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state, TaskInstance.operator)
    tasks = session.execute(select(*columns).filter_by(**run).order_by(TaskInstance.end_date)).all()
    errors = session.scalars(select(XComModel).filter_by(**run, key=ERROR_KEY))
    causes = {task_label(row.task_id, row.map_index): str(xcom_value(row)) for row in errors}
    failures: list[TaskFailure] = []
    final_message: list[TaskFailure] = []
    for task in tasks:
        if task.state == State.FAILED:
            label = task_label(task.task_id, task.map_index)
            failure = TaskFailure(task=label, cause=causes.get(label, ""))
            (final_message if task.operator == _SUMMING_UP else failures).append(failure)
    return RunProgress(
        going=session.scalar(select(DagRun.state).filter_by(**run)) in State.unfinished_dr_states,
        tasks=len(tasks),
        ended=sum(task.state in State.finished for task in tasks),
        running=[task_label(task.task_id, task.map_index) for task in tasks if task.state == State.RUNNING],
        failures=failures,
        final_message=final_message,
    )
