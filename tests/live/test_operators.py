"""Single operators under a real scheduler."""

import pytest

from tests.gpu_host import ESCAPE, is_gone
from tests.live import wait_for
from tests.profiles import make_profile
from tests.support import ROOT

pytestmark = pytest.mark.xdist_group("live")


def test_the_example_dag_runs_on_the_asset(live_airflow, tmp_path):
    listener = live_airflow.add_dag(
        (ROOT / "dags/example_on_package.py").read_text().replace('"example_on_package"', "DAG_ID")
    )
    writer = live_airflow.add_dag(f"""
        from airflow.sdk import DAG
        from airflow_rocprof.operators import PackageOperator
        with DAG(DAG_ID):
            PackageOperator(task_id="package", out={str(tmp_path / "x")!r},
                inputs={str(make_profile(tmp_path / "a.db"))!r})
    """)
    url = f"/api/v2/dags/{listener}"
    live_airflow.api.patch(url, json={"is_paused": False}).raise_for_status()
    try:
        live_airflow.run(writer)
        runs = wait_for(lambda: live_airflow.api.get(f"{url}/dagRuns").json()["dag_runs"], "the asset's run")
        run = live_airflow.wait(listener, runs[0]["dag_run_id"])
    finally:
        live_airflow.api.patch(url, json={"is_paused": True})

    assert f"A profile is complete, with 0 regressed: {tmp_path}/x.rpdb" in run.xcom("announce")


def test_nothing_outlives_a_task_that_is_marked_failed(live_airflow, tmp_path):
    command = ["sh", "-c", f"{ESCAPE} sleep 600", str(tmp_path / "pid")]
    dag_id = live_airflow.add_dag(f"""
        from airflow.sdk import DAG
        from airflow_rocprof.operators import GpuProfileOperator
        with DAG(DAG_ID):
            GpuProfileOperator(task_id="slow", results_dir={str(tmp_path)!r}, devices="cpu", profiler="none",
                command={command!r})
    """)
    api, dag = live_airflow.api, f"/api/v2/dags/{dag_id}"
    api.patch(dag, json={"is_paused": False}).raise_for_status()
    api.post(f"{dag}/dagRuns", json={"dag_run_id": "one", "logical_date": None}).raise_for_status()
    wait_for((tmp_path / "pid").exists, "the command's start")

    api.patch(f"{dag}/dagRuns/one/taskInstances/slow", json={"new_state": "failed"}).raise_for_status()

    wait_for(lambda: is_gone(tmp_path / "pid"), "the end of its processes", 60)
