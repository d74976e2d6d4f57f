"""The pipeline under a real scheduler, used through the UI and the REST API."""

import json
import platform
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.util.documents import read_document
from tests import scripted_workload
from tests.live import wait_for
from tests.support import EXAMPLE

pytestmark = pytest.mark.xdist_group("live")
pytest_plugins = ["tests.browser"]


def verdicts_of(run):
    manifest = read_document(Manifest, Path(run.xcom("rocprof.package")["uri"], "manifest.json"))
    return manifest.comparison.verdicts


def test_a_slowdown_is_red_until_accepted_and_a_spike_is_not(live_airflow, tmp_path):
    script = tmp_path / "script.json"
    dag_id = live_airflow.add_dag(f"""
        from airflow_rocprof.pipeline import benchmark_dag
        dag = benchmark_dag(DAG_ID, {str(EXAMPLE)!r}, name=DAG_ID, devices="cpu", device_count=1,
            profile_args={{"command": {scripted_workload.command(script)!r}}})
    """)

    def night(number, **habits):
        script.write_text(json.dumps({"night": number, **habits}))
        return live_airflow.run(dag_id)

    assert [night(1).state, night(2).state] == ["success", "success"]

    spiked = night(3, spike=[256])
    assert spiked.state == "success"
    assert {entry.subject.m: entry.recheck for entry in verdicts_of(spiked) if entry.recheck} == {
        256: "cleared"
    }

    slowed = night(4, slow=[1024, 3072])
    assert slowed.state == "failed"
    regressed = {
        entry.subject.m: entry.recheck for entry in verdicts_of(slowed) if entry.verdict == "regressed"
    }
    assert regressed == {1024: "confirmed", 3072: "confirmed"}
    assert set(re.findall(r" m=(\d+)", slowed.xcom("rocprof.status", "error"))) == {"1024", "3072"}

    package = Path(slowed.xcom("rocprof.package")["uri"])
    assert live_airflow.run("rocprof_accept", package=package.name).state == "success"
    assert night(5, slow=[1024, 3072]).state == "success"


def test_the_on_demand_dag_runs_what_its_form_was_given(live_airflow, page, log_in):
    (live_airflow.dags / "benchmarks/two shapes.csv").write_text("m,n,k\n64,64,64\n96,32,128\n")
    runs = "/api/v2/dags/rocprof_on_demand/dagRuns"
    refused = live_airflow.api.post(runs, json={"logical_date": None, "conf": {"devices": "gpu0"}})
    assert (refused.status_code, "'gpu0' does not match" in refused.text) == (400, True)
    log_in("admin")

    page.goto(f"{live_airflow.url}/dags/rocprof_on_demand")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog")
    expect(form.get_by_text("Profiler", exact=False).first).to_be_visible()
    form.locator("#element_benchmark").fill("two shapes.csv")
    form.locator("#element_devices").fill("cpu")
    form.get_by_role("button", name="Trigger", exact=True).click()

    (started,) = wait_for(lambda: live_airflow.api.get(runs).json()["dag_runs"], "the run")
    run = live_airflow.wait("rocprof_on_demand", started["dag_run_id"])
    assert run.state == "success", run.xcom("rocprof.status", "error")
    assert Path(run.xcom("rocprof.package")["uri"]).parent == live_airflow.results / "two shapes"
    assert len(verdicts_of(run)) == 2
    page.goto(f"{live_airflow.page_of(run)}/tasks/rocprof.profile/mapped")
    expect(page.get_by_text("two shapes_00").first).to_be_visible()
    link = live_airflow.api.get(f"{runs}/{quote(run.run_id)}/taskInstances/rocprof.status/links").json()
    assert list(link["extra_links"].values()) == [f"{live_airflow.page_of(run)}/plugin/rocprof-report"]


def test_the_ab_dag_compares_the_builds_of_its_form(live_airflow, page, log_in):
    if platform.machine() != "x86_64":
        pytest.skip("the shipped builds are OpenBLAS's kernels for x86")
    runs = "/api/v2/dags/rocprof_ab/dagRuns"
    log_in("admin")

    page.goto(f"{live_airflow.url}/dags/rocprof_ab")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog")
    expect(form.get_by_text("Build B").first).to_be_visible()
    form.get_by_role("button", name="Trigger", exact=True).click()

    (started,) = wait_for(lambda: live_airflow.api.get(runs).json()["dag_runs"], "the run")
    run = live_airflow.wait("rocprof_ab", started["dag_run_id"])
    assert run.state == "failed"
    assert "regressed" in run.xcom("rocprof.status", "error")
    page.goto(f"{live_airflow.page_of(run)}/plugin/rocprof-report")
    report = page.frame_locator("iframe").frame_locator("iframe")
    expect(report.get_by_role("heading", name="B is slower on")).to_be_visible()
    expect(report.locator("#builds")).to_contain_text("Nehalem")
