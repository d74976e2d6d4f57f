"""The packages that one DAG run wrote, as Airflow's database knows them, and their reports."""

from dataclasses import dataclass

import msgspec
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XCOM_RETURN_KEY, XComModel
from airflow.sdk.execution_time.xcom import XCom
from sqlalchemy import or_, select
from sqlalchemy.orm import Session, aliased

from airflow_rocprof.core.model.manifest import REPORT_FILE
from airflow_rocprof.core.report import origin_of
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import join
from airflow_rocprof.storage.objects import open_store
from airflow_rocprof.ui.links import ReportLink

_LARGEST_REPORT_MB = 100


class _PackageResult(msgspec.Struct):
    """What ``PackageOperator`` returns."""

    uri: str
    status: str
    verdicts: dict[str, int]


@dataclass(frozen=True)
class RunPackage:
    run: str
    """How the ``origin`` of the run's manifests starts."""
    task: str
    """The task's id, with the map index if it has one."""
    uri: str
    status: str
    regressed: int

    def read_report(self) -> bytes:
        """Raises InputError unless the package still holds the report that this run wrote."""
        location = join(self.uri, REPORT_FILE)
        store, key = open_store(location)
        try:
            file = store.info(key)
        except (FileNotFoundError, NotADirectoryError):
            advice = "The package was removed, or lies where the API server cannot see it."
            raise InputError(f"{location} does not exist. {advice}") from None
        # A link could lead to any file of the API server.
        if file["type"] != "file" or file.get("islink") or file["size"] > _LARGEST_REPORT_MB * 10**6:
            raise InputError(f"{location} is not a plain file of at most {_LARGEST_REPORT_MB} MB.")
        page: bytes = store.cat_file(key)
        if (origin := origin_of(page)) and not origin.startswith(self.run):
            raise InputError(f"Another run has replaced the package {self.uri}.")
        return page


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
    regressed = result.verdicts.get("regressed", 0)
    return RunPackage(f"{row.dag_id}/{row.run_id}/", task, result.uri, result.status, regressed)
