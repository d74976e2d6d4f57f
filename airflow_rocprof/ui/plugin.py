"""The Airflow plugin. Every Airflow process loads it, so it imports the web app only when asked for it."""

import logging
from functools import cached_property
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from airflow_rocprof.ui.links import TAB_NAME, TAB_ROUTE

log = logging.getLogger(__name__)


class RocprofPlugin(AirflowPlugin):
    """Adds the report tab to every DAG run, and the history tab to every DAG."""

    name = "rocprof"
    # The addresses are relative to the UI's base, so that they hold when Airflow is served under a path.
    external_views = [
        {
            "name": TAB_NAME,
            "destination": "dag_run",
            "url_route": TAB_ROUTE,
            "href": "rocprof/dags/{DAG_ID}/tab?run_id={RUN_ID}&framed=true",
        },
        {
            "name": "ROCm history",
            "destination": "dag",
            "url_route": "rocprof-history",
            "href": "rocprof/dags/{DAG_ID}/history-tab",
        },
    ]

    @cached_property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        try:
            from airflow_rocprof.ui.app import app
        except Exception:  # The app needs parts of Airflow that a release may change, and Airflow must start.
            log.exception("The ROCm tabs cannot load, so Airflow runs without them.")
            self.external_views = []
            return []
        return [{"name": TAB_NAME, "app": app, "url_prefix": "/rocprof"}]
