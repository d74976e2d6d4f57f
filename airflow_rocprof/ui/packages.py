"""The packages that one DAG run wrote, as Airflow's database knows them."""

from dataclasses import dataclass

import msgspec
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XCOM_RETURN_KEY, XComModel
from airflow.sdk.execution_time.xcom import XCom
from sqlalchemy import or_, select
from sqlalchemy.orm import Session, aliased

from airflow_rocprof.ui.links import ReportLink


class _PackageResult(msgspec.Struct):
    """What ``PackageOperator`` returns."""

    uri: str
    status: str
    verdicts: dict[str, int]


@dataclass(frozen=True)
class RunPackage:
    task: str
    """The task's id, with the map index if it has one."""
    uri: str
    status: str
    regressed: int


def find_packages(session: Session, dag_id: str, run_id: str) -> list[RunPackage]:
    """The run's packages in the order of their tasks."""
    # A subclass of the operator has another name, and is known by the link that it inherits.
    link = aliased(XComModel)
    linked = select(link.task_id).filter_by(dag_id=dag_id, run_id=run_id, key=ReportLink().xcom_key)
    query = (
        select(XComModel)
        .filter_by(dag_id=dag_id, run_id=run_id, key=XCOM_RETURN_KEY)
        .join(XComModel.task)
        .where(or_(TaskInstance.operator == "PackageOperator", XComModel.task_id.in_(linked)))
        .order_by(XComModel.task_id, XComModel.map_index)
    )
    return [package for row in session.scalars(query) if (package := _as_package(row))]


def _as_package(row: XComModel) -> RunPackage | None:
    # A custom XCom backend keeps only a reference in the database.
    value = XCom.deserialize_value(row) if isinstance(row.value, str) else row.value
    try:
        result = msgspec.convert(value, _PackageResult)
    except msgspec.ValidationError:
        return None
    task = row.task_id if row.map_index < 0 else f"{row.task_id}[{row.map_index}]"
    return RunPackage(task, result.uri, result.status, result.verdicts.get("regressed", 0))
