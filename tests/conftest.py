import atexit
import fcntl
import gc
import itertools
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

# Before anything imports Airflow: the tests must see neither the user's home nor their settings.
for _name in [name for name in os.environ if name.startswith("AIRFLOW") or name.endswith("_VISIBLE_DEVICES")]:
    del os.environ[_name]
# Or each of the many commands that the tests start would compile our source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
_HOME = Path(tempfile.mkdtemp(prefix="airflow-home-"))
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
os.environ.update(AIRFLOW_HOME=str(_HOME), AIRFLOW__CORE__LOAD_EXAMPLES="false")

# A shell's background job starts with SIGINT ignored, and every command that we start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_DAG_NUMBERS = itertools.count()


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all of Airflow's modules.
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _own_leases_and_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__LEASE_DIR", str(tmp_path_factory.mktemp("leases")))
    monkeypatch.setenv("AIRFLOW__ROCPROF__CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def node(tmp_path, monkeypatch):
    from tests.standins.node import Node

    return Node(tmp_path, monkeypatch)


@pytest.fixture(scope="session")
def empty_airflow_db(pytestconfig):
    """A migrated metadata database, made once per Airflow version. Copy it before use."""
    home = pytestconfig.cache.mkdir(f"airflow-{version('apache-airflow')}")
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "empty.db").exists():
            migrate = [sys.executable, "-m", "airflow", "db", "migrate"]
            subprocess.run(
                migrate, env=os.environ | {"AIRFLOW_HOME": str(home)}, check=True, capture_output=True
            )
            sqlite3.connect(home / "airflow.db").execute("VACUUM INTO ?", (str(home / "empty.db"),))
    return home / "empty.db"


@pytest.fixture(scope="session")
def _airflow_db(empty_airflow_db):
    for stale in _HOME.glob("airflow.db*"):
        stale.unlink()
    shutil.copy(empty_airflow_db, _HOME / "airflow.db")


@pytest.fixture
def run_dag(_airflow_db):
    """Run a DAG through Airflow's own ``dag.test()``, one task at a time, and return a ``FinishedRun``.

    Takes the path of a DAG file, or its source, in which ``DAG_ID`` is a name of its own.
    """
    from tests.dag_runs import run_dag_file

    def run(source, **options):
        dag_id = f"test_{next(_DAG_NUMBERS)}"
        text = source.read_text() if isinstance(source, Path) else source
        if isinstance(source, Path):
            text = f"__file__ = {str(source)!r}\n{text}"
        return run_dag_file(_HOME / "dags" / f"{dag_id}.py", dag_id, text, **options)

    return run
