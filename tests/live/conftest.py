import shutil

import pytest

from airflow_rocprof.sandbox.server import PrivateAirflow
from tests.live import PASSWORDS, USERS, LiveAirflow
from tests.support import ROOT

_IMPORTS = "import airflow_rocprof.pipeline, airflow_rocprof.core.report.plots"


@pytest.fixture(scope="package")
def live_airflow(tmp_path_factory, empty_airflow_db):
    """A running ``LiveAirflow`` that has the DAGs of dags/, paused. Mark users ``xdist_group("live")``."""
    home = tmp_path_factory.mktemp("live")
    shutil.copy(empty_airflow_db, home / "airflow.db")
    shutil.copytree(ROOT / "dags", home / "dags", ignore=shutil.ignore_patterns("example_*.py"))
    (home / "config").mkdir()  # Airflow imports from this folder.
    shutil.copy(ROOT / "tests/auth_manager.py", home / "config")
    (home / "plugins").mkdir()  # Each task is forked from the scheduler, and then has these imports.
    (home / "plugins/imports.py").write_text(_IMPORTS)
    config = {
        "api_auth.jwt_expiration_time": 7200,
        "core.auth_manager": "auth_manager.PerDag",
        "core.parallelism": 4,
        "core.simple_auth_manager_users": USERS,
        "dag_processor.min_file_process_interval": 3600,
        "dag_processor.refresh_interval": 1,
        "dag_processor.bundle_refresh_check_interval": 1,
        "rocprof.cache_dir": home / "cache",
        "rocprof.device_count": 2,
        "rocprof.lease_dir": home / "leases",
        "rocprof.results_root": home / "results",
    }
    with PrivateAirflow(home, home / "dags", config) as airflow:
        # Under a path, where an address that starts at the host's root leads nowhere.
        airflow.url += "/team/airflow"
        airflow.environment["AIRFLOW__API__BASE_URL"] = airflow.url
        airflow.environment["AIRFLOW__CORE__EXECUTION_API_SERVER_URL"] = f"{airflow.url}/execution/"
        airflow.start_ui(PASSWORDS)
        airflow.start("dag-processor")
        yield LiveAirflow(airflow, home / "dags", home / "results")


@pytest.fixture
def log_in(page, live_airflow):
    """Give ``page`` the cookie that the login form would give this user."""

    def log_in_as(user):
        token = live_airflow.client(user).headers["Authorization"].removeprefix("Bearer ")
        page.context.add_cookies([{"name": "_token", "value": token, "url": f"{live_airflow.url}/"}])

    return log_in_as
