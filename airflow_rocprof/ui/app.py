"""The routes behind the tabs. A request names a DAG, a run, a task or a benchmark, never a path."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from airflow_rocprof._airflow_compat import DagAccessEntity, requires_access_dag
from airflow_rocprof.core.model.manifest import TaskFailure
from airflow_rocprof.core.report.page import failed_tasks_of, origin_of, tasks_by_cause
from airflow_rocprof.core.util.locations import join, parent_of
from airflow_rocprof.ui.responses import notice, own_page, stored_page
from airflow_rocprof.ui.runs import (
    RunId,
    RunPackage,
    RunProgress,
    find_histories,
    find_packages,
    find_progress,
)
from airflow_rocprof.ui.stored import (
    Accepted,
    accepted_since_history,
    find_accepted,
    lacks_history,
    read_history,
    read_night,
)

_WITHOUT_ASKING = b"<style>#accept { display: none; }</style>"

app = FastAPI(
    openapi_url=None,
    dependencies=[
        Depends(requires_access_dag("GET", DagAccessEntity.RUN)),
        Depends(requires_access_dag("GET", DagAccessEntity.XCOM)),
    ],
)


@app.exception_handler(HTTPStatus.FORBIDDEN)
def _forbidden(request: Request, error: Exception) -> HTMLResponse:
    text = "This page is of a DAG whose runs and XComs you may not read."
    return notice("Not permitted", text, HTTPStatus.FORBIDDEN)


Packages = Annotated[dict[str, RunPackage], Depends(find_packages)]
ProgressOfRun = Annotated[RunProgress, Depends(find_progress)]
Histories = Annotated[dict[str, list[RunPackage]], Depends(find_histories)]


@app.get("/dags/{dag_id}/tab")
def tab(
    packages: Packages, progress: ProgressOfRun, run_id: RunId, task: str = "", framed: bool = False
) -> HTMLResponse:
    """The run's report, in a frame under the run's progress, its failures and its other packages.

    A report that needs none of these comes bare, unless ``framed``. Only the frame can see Airflow's theme.
    """
    shown = packages.get(task) or max(packages.values(), key=_bad_news, default=None)
    failures = _not_in_report(progress.failures, shown) if shown else progress.failures
    accepted = list(filter(None, map(find_accepted, [shown.uri] if shown else progress.accepted)))
    if shown and len(packages) == 1 and progress.has_ended and not (framed or failures or accepted):
        return report(packages, shown.task)
    if not shown and not failures:
        failures = progress.final_message
    return own_page(
        "run.html",
        packages=packages.values(),
        shown=shown,
        progress=progress,
        causes=tasks_by_cause(failures),
        run_id=run_id,
        accepted=accepted,
    )


@app.get("/dags/{dag_id}/report")
def report(packages: Packages, task: str) -> HTMLResponse:
    """The report of the package that one task of the run wrote."""
    if task not in packages:
        return notice("No such report", "That task wrote no package in this run.", HTTPStatus.NOT_FOUND)
    return _report(packages[task].uri, packages[task].read_report)


@app.get("/dags/{dag_id}/history-tab")
def history_tab(histories: Histories, name: str = "", night: str = "") -> HTMLResponse:
    """The history that the DAG added to last, or one night's report. Without a page of trends, a list."""
    if not histories:
        return notice("No history for this DAG", "A DAG has a history once its runs have written packages.")
    shown = name if name in histories else next(iter(histories))
    folder = parent_of(histories[shown][0].uri)
    packages: list[RunPackage] = []
    accepted: list[Accepted] = []
    if night:
        if "/" not in night and (found := find_accepted(join(folder, night))):
            accepted = [found]
    elif lacks_history(folder):
        packages = histories[shown]
    else:
        accepted = accepted_since_history(folder)
    names = sorted(histories)
    return own_page(
        "history.html", names=names, shown=shown, night=night, accepted=accepted, packages=packages
    )


@app.get("/dags/{dag_id}/history")
def history(histories: Histories, name: str) -> HTMLResponse:
    """The page that lies beside the packages of one of the DAG's benchmarks."""
    if name not in histories:
        return _no_such_history()
    folder = parent_of(histories[name][0].uri)
    return stored_page("history", folder, lambda: read_history(folder))


@app.get("/dags/{dag_id}/night")
def night_of_history(histories: Histories, dag_id: str, name: str, night: str) -> Response:
    """One night's report. That of another DAG is served at that DAG's address, under its permissions."""
    if name not in histories:
        return _no_such_history()
    folder = parent_of(histories[name][0].uri)
    page = _report(join(folder, night), lambda: read_night(folder, night))
    if (owner := origin_of(bytes(page.body)).partition("/")[0]) in ("", dag_id):
        return page
    return RedirectResponse(f"../{quote(owner, safe='')}/night?{urlencode({'name': name, 'night': night})}")


def _no_such_history() -> HTMLResponse:
    return notice("No such history", "This DAG wrote no package to it.", HTTPStatus.NOT_FOUND)


def _report(package: str, read: Callable[[], bytes]) -> HTMLResponse:
    """Once its slowdown is accepted, a report stops asking for that."""

    def page() -> bytes:
        content, accepted = read(), find_accepted(package)
        return content + _WITHOUT_ASKING if accepted and accepted.is_settled else content

    return stored_page("report", package, page)


def _bad_news(package: RunPackage) -> tuple[bool, bool, int, int, bool]:
    """Sort key: the tab opens on the package with the worst result."""
    is_failed, is_partial = package.outcome == "failed", package.status != "complete"
    return package.is_red, is_failed, package.regressed, package.uncompared, is_partial


def _not_in_report(failures: list[TaskFailure], package: RunPackage) -> list[TaskFailure]:
    """A report knows neither the tasks that failed after it was written, nor those of other groups."""
    if not failures:
        return []
    told = failed_tasks_of(bytes(stored_page("report", package.uri, package.read_report).body))
    return [failure for failure in failures if failure.task not in told]
