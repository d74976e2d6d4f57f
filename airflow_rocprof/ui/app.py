"""The routes behind the report tab. A request names a run and a task, never a path."""

import logging
from http import HTTPStatus
from typing import Annotated

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.common.db.common import SessionDep
from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.ui.packages import RunPackage, find_packages

log = logging.getLogger(__name__)

_COMMON_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'"
)
_OWN_PAGE_POLICY = f"{_COMMON_POLICY}; frame-src 'self'"
# Workers write the report. The sandbox gives it an origin of its own, far from the user's session.
_REPORT_POLICY = (
    f"{_COMMON_POLICY}; sandbox allow-scripts allow-downloads; script-src 'unsafe-inline'; img-src data:"
)

_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)

app = FastAPI(
    openapi_url=None,
    dependencies=[
        Depends(requires_access_dag("GET", DagAccessEntity.RUN)),
        Depends(requires_access_dag("GET", DagAccessEntity.XCOM)),
    ],
)


def _packages_of_run(dag_id: str, run_id: str, session: SessionDep) -> dict[str, RunPackage]:
    return {package.task: package for package in find_packages(session, dag_id, run_id)}


Packages = Annotated[dict[str, RunPackage], Depends(_packages_of_run)]


@app.get("/dags/{dag_id}/tab")
def tab(packages: Packages, run_id: str, task: str = "") -> HTMLResponse:
    """The run's report, under a row of choices if it wrote several packages."""
    if not packages:
        return _notice(
            "No report for this run",
            "A run has a report once an airflow-rocprof task has written its package.",
        )
    # Bad news first.
    worst = max(packages.values(), key=lambda package: (package.regressed, package.status != "complete"))
    if len(packages) == 1:
        return report(packages, worst.task)
    shown = packages.get(task, worst)
    return _own_page("choices.html", packages=packages.values(), shown=shown, run_id=run_id)


@app.get("/dags/{dag_id}/report")
def report(packages: Packages, task: str) -> HTMLResponse:
    """The report of the package that one task of the run wrote."""
    if task not in packages:
        return _notice("No such report", "That task wrote no package in this run.", HTTPStatus.NOT_FOUND)
    package = packages[task]
    try:
        return _response(package.read_report(), _REPORT_POLICY)
    except InputError as error:
        return _notice("The report is not there", str(error), HTTPStatus.NOT_FOUND)
    except Exception:  # Each store and each kind of connection has errors of its own.
        log.exception("Cannot read the report of %s", package.uri)
        cause = f"The API server cannot read {package.uri}. Its log has the cause."
        return _notice("The report cannot be read", cause, HTTPStatus.BAD_GATEWAY)


def _notice(title: str, text: str, status: HTTPStatus = HTTPStatus.OK) -> HTMLResponse:
    return _own_page("notice.html", status, title=title, text=text)


def _own_page(template: str, status: HTTPStatus = HTTPStatus.OK, **values: object) -> HTMLResponse:
    return _response(_templates.get_template(template).render(values), _OWN_PAGE_POLICY, status)


def _response(content: str | bytes, policy: str, status: HTTPStatus = HTTPStatus.OK) -> HTMLResponse:
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
    }
    return HTMLResponse(content, status, headers)
