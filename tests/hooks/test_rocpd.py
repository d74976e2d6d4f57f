import json
import sqlite3
from urllib.parse import quote

import pytest
from airflow.sdk.io import attach
from fsspec.implementations.memory import MemoryFileSystem
from sqlalchemy import text

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.hooks import RocpdHook
from airflow_rocprof.storage.objects import open_store
from tests.profiles import change, make_profile, snapshot, write_index
from tests.support import ROOT

COUNT = "SELECT count(*) FROM kernels"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "night #1?%20.rpdb"
    write_index(folder, [make_profile(folder / name).name for name in ("a.db", "b.db")])
    return folder


@pytest.mark.parametrize("form", ["json", "uri", "host"])
def test_a_connection_names_the_package(package, monkeypatch, form):
    connections = {
        "json": json.dumps({"conn_type": "rocpd", "host": str(package)}),
        "uri": f"rocpd://{quote(str(package))}",
        "host": f"rocpd://{quote(str(package), safe='')}",
    }
    monkeypatch.setenv("AIRFLOW_CONN_NIGHT", connections[form])

    assert RocpdHook("night").get_first(COUNT) == (4,)


def test_an_empty_connection_alone_is_an_error(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_ROCPD_DEFAULT", "rocpd://")

    with pytest.raises(InputError, match="names no profile"):
        RocpdHook().get_conn()


def test_nothing_can_be_changed(package):
    before = snapshot(package)

    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        RocpdHook(inputs=package / "a.db").run("DROP VIEW kernels")
    assert snapshot(package) == before


def test_sqlalchemy_sees_the_same_profiles(package):
    engine = RocpdHook(inputs=package).get_sqlalchemy_engine()
    with engine.connect() as connection:
        assert connection.scalar(text(COUNT)) == 4
    engine.dispose()


def test_a_database_in_a_store(package, monkeypatch):
    monkeypatch.setitem(vars(attach("memory")), "fs", MemoryFileSystem())
    store, key = open_store(location := "memory://hook/a.db")
    store.pipe_file(key, (package / "a.db").read_bytes())

    assert RocpdHook(inputs=location).get_records(COUNT) == [(2,)]


def test_the_example_dag_passes_good_checks_and_fails_a_bad_one(run_dag, package, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_ROCPD_DEFAULT", "rocpd://")
    change(package / "b.db", "UPDATE rocpd_kernel_dispatch{uuid} SET private_segment_size = 64")

    run = run_dag(ROOT / "dags/example_sql_checks.py", run_conf={"package": str(package)})

    assert run.states("has_kernels") == run.states("durations_are_sane") == ["success"]
    assert run.states("nothing_spills") == ["failed"]
    assert '["gemm", 4, 0.8]' in json.dumps(run.xcom("slowest_kernels"))
