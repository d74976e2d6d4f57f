"""The Airflow plugin. Every Airflow process loads it, so it imports the web app only when asked for it."""

from functools import cached_property
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from airflow_rocprof.ui.links import TAB_NAME, TAB_ROUTE


class RocprofPlugin(AirflowPlugin):
    """Adds the report tab to every DAG run."""

    name = "rocprof"
    external_views = [
        {
            "name": TAB_NAME,
            "destination": "dag_run",
            "url_route": TAB_ROUTE,
            # Relative to the UI's base, so that it holds when Airflow is served under a path.
            "href": "rocprof/dags/{DAG_ID}/tab?run_id={RUN_ID}",
        }
    ]

    @cached_property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        from airflow_rocprof.ui.app import app

        return [{"name": TAB_NAME, "app": app, "url_prefix": "/rocprof"}]
