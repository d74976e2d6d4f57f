"""What Airflow's database knows of a DAG's runs: their progress, their failures and their packages."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import Depends
from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session, aliased

from airflow_rocprof._airflow_compat import (
    XCOM_RETURN_KEY,
    DagRun,
    SessionDep,
    State,
    TaskInstance,
    XCom,
    XComModel,
)
from airflow_rocprof.core.model.manifest import TaskFailure
from airflow_rocprof.core.report.page import origin_of
from airflow_rocprof.core.runs.layout import AB_FOLDER, TUNE_FOLDER
from airflow_rocprof.core.runs.markers import ACCEPTED_SUFFIX
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import name_of, parent_of
from airflow_rocprof.storage.task import ERROR_KEY
from airflow_rocprof.ui.links import ReportLink
from airflow_rocprof.ui.stored import read_report

_NEWEST_PACKAGES = 500


class RunPackage(msgspec.Struct, frozen=True):
    """What ``PackageOperator`` returned, and in which task."""

    run: str
    """``DAG_ID/RUN_ID/``, with which the ``origin`` of the run's manifests starts."""
    task: str
    """The task's id, with the map index if it has one."""
    written_at: datetime
    uri: str
    status: str
    verdicts: dict[str, int]
    outcome: str = ""
    """Empty if it was not judged, or by a release that did not say."""

    @property
    def regressed(self) -> int:
        return self.verdicts.get("regressed", 0)

    @property
    def uncompared(self) -> int:
        return self.verdicts.get("uncompared", 0)

    @property
    def name(self) -> str:
        return name_of(self.uri)

    @property
    def is_red(self) -> bool:
        return self.outcome != "passed" if self.outcome else self.regressed > 0

    @property
    def compares_builds(self) -> bool:
        return name_of(parent_of(parent_of(self.uri))) in (AB_FOLDER, TUNE_FOLDER)

    def read_report(self) -> bytes:
        """Raises InputError unless the package still holds the report that this run wrote."""
        page = read_report(self.uri)
        if (origin := origin_of(page)) and not origin.startswith(self.run):
            raise InputError(f"Another run has replaced the package {self.uri}.")
        return page


def _find_run_id(dag_id: str, run_id: str, session: SessionDep) -> str:
    """Airflow 3.1 does not encode the id in a tab's address, so each ``+`` arrives as a space."""
    if " " not in run_id:
        return run_id
    is_alike = func.replace(DagRun.run_id, "+", " ") == run_id.replace("+", " ")
    alike = session.scalars(select(DagRun.run_id).filter_by(dag_id=dag_id).where(is_alike)).all()
    return run_id if run_id in alike or not alike else alike[0]


RunId = Annotated[str, Depends(_find_run_id)]


def find_packages(dag_id: str, run_id: RunId, session: SessionDep) -> dict[str, RunPackage]:
    """The run's packages, by task."""
    packages = sorted(_packages(session, dag_id, run_id), key=lambda package: package.task)
    return {package.task: package for package in packages}


def _packages(session: Session, dag_id: str, run_id: str | None = None) -> list[RunPackage]:
    """The packages of one run, or of any, newest first."""
    # A subclass of the operator has another name, and is known by the link that it inherits.
    link = aliased(XComModel)
    linked = select(link.task_id).where(
        link.dag_run_id == XComModel.dag_run_id,
        link.task_id == XComModel.task_id,
        link.key == ReportLink().xcom_key,
    )
    query = (
        select(XComModel)
        .filter_by(dag_id=dag_id, key=XCOM_RETURN_KEY)
        .join(XComModel.task)
        .where(or_(TaskInstance.operator == "PackageOperator", linked.exists()))
        .order_by(XComModel.timestamp.desc())
    )
    query = query.limit(_NEWEST_PACKAGES) if run_id is None else query.where(XComModel.run_id == run_id)
    return [package for row in session.scalars(query) if (package := _as_package(row))]


def find_histories(dag_id: str, session: SessionDep) -> dict[str, list[RunPackage]]:
    """By the name of their folder, the DAG's packages. The newest come first."""
    histories: dict[str, list[RunPackage]] = {}
    for package in _packages(session, dag_id):
        folder = parent_of(package.uri)
        kind = f"{name_of(parent_of(folder))}/" if package.compares_builds else ""
        packages = histories.setdefault(kind + name_of(folder), [])
        if not packages or parent_of(packages[0].uri) == folder:
            packages.append(package)
    return histories


def _task_label(task_id: str, map_index: int) -> str:
    return task_id if map_index < 0 else f"{task_id}[{map_index}]"


def _xcom_value(row: XComModel) -> object:
    # A custom XCom backend keeps only a reference in the database.
    return XCom.deserialize_value(row) if isinstance(row.value, str) else row.value


def _as_package(row: XComModel) -> RunPackage | None:
    """None for what any other task returned."""
    if not isinstance(result := _xcom_value(row), dict):
        return None
    run, task = f"{row.dag_id}/{row.run_id}/", _task_label(row.task_id, row.map_index)
    try:
        return msgspec.convert(result | {"run": run, "task": task, "written_at": row.timestamp}, RunPackage)
    except msgspec.ValidationError:
        return None


@dataclass(frozen=True)
class RunProgress:
    state: str
    """Airflow's state of the run, or ``paused`` for an unfinished run of a paused DAG."""
    is_trial: bool
    """Whether CPU cores were chosen in place of the DAG's GPUs."""
    accepted: list[str]
    """The packages that the run has accepted."""
    tasks: int
    ended: int
    running: list[str]
    failures: list[TaskFailure]
    """In the order in which they happened, so causes come before what they cost."""
    final_message: list[TaskFailure]
    """The failure of each ``status`` task. It only repeats the other failures and the report."""

    @property
    def has_ended(self) -> bool:
        return self.state in ("success", "failed")


def find_progress(dag_id: str, run_id: RunId, session: SessionDep) -> RunProgress:
    run = {"dag_id": dag_id, "run_id": run_id}
    columns = (TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state, TaskInstance.operator)
    tasks = session.execute(select(*columns).filter_by(**run).order_by(TaskInstance.end_date)).all()
    errors = session.scalars(select(XComModel).filter_by(**run, key=ERROR_KEY))
    causes = {_task_label(row.task_id, row.map_index): str(_xcom_value(row)) for row in errors}
    failures: list[TaskFailure] = []
    final_message: list[TaskFailure] = []
    for task in tasks:
        if task.state == State.FAILED:
            label = _task_label(task.task_id, task.map_index)
            failure = TaskFailure(task=label, cause=causes.get(label, ""))
            (final_message if task.operator == "StatusOperator" else failures).append(failure)
    found = session.execute(select(DagRun.state, DagRun.dag_model.has(is_paused=True)).filter_by(**run))
    state, is_paused = found.first() or ("", False)
    accepting = [task.task_id for task in tasks if task.operator == "AcceptOperator"]
    xcoms = select(XComModel).filter_by(**run)
    markers = session.scalars(xcoms.filter_by(key=XCOM_RETURN_KEY).where(XComModel.task_id.in_(accepting)))
    return RunProgress(
        state="paused" if is_paused and state in State.unfinished_dr_states else state,
        is_trial=any(_xcom_value(row) is True for row in session.scalars(xcoms.filter_by(key="is_trial"))),
        accepted=[str(_xcom_value(row)).removesuffix(ACCEPTED_SUFFIX) for row in markers],
        tasks=len(tasks),
        ended=sum(task.state in State.finished for task in tasks),
        running=[_task_label(task.task_id, task.map_index) for task in tasks if task.state == State.RUNNING],
        failures=failures,
        final_message=final_message,
    )
