"""The tab in a running Airflow, in Chromium."""

import re
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from airflow_rocprof.core.model.comparisons import NightResult
from airflow_rocprof.core.model.measurements import Measurement, write_measurements
from airflow_rocprof.core.util.documents import write_document
from tests.core.report.nights import HOSTILE, judged, shape, shard
from tests.live import PASSWORDS
from tests.profiles import make_profile
from tests.support import cli

pytest_plugins = ["tests.browser"]
pytestmark = pytest.mark.xdist_group("live")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A profile, a shard's result, and verdicts by which one of its two shapes regressed."""
    folder = tmp_path_factory.mktemp("tab")
    verdicts = [judged(shape(64), "unchanged", 0.0), judged(shape(4096, HOSTILE), "regressed", 0.5)]
    write_document(NightResult(verdicts=verdicts), folder / "verdicts.json")
    write_document(shard("part").result, folder / "shards/part/result.json")
    rows = [Measurement(entry.subject, entry.ns, f"={HOSTILE}") for entry in verdicts]
    write_measurements(rows, folder / "shards/part/measurements.csv")
    make_profile(folder / "profile.db", {HOSTILE: [100]})
    return folder


@pytest.fixture(scope="module")
def dag_id(live_airflow, folder):
    """A DAG that writes a package for each entry of ``packages`` in the run's conf."""
    return live_airflow.add_dag(f"""
        from airflow.sdk import DAG, task
        from airflow_rocprof.operators import PackageOperator

        class TeamPackage(PackageOperator):
            pass

        with DAG(DAG_ID):
            wanted = task(lambda dag_run=None: dag_run.conf["packages"], task_id="wanted")()
            TeamPackage.partial(task_id="keep", inputs={str(folder / "profile.db")!r}).expand_kwargs(wanted)
    """)


def judged_package(folder, name):
    return {
        "out": f"{folder}/{name} #1.rpdb",
        "results_dir": f"{folder}/shards",
        "verdicts": f"{folder}/verdicts.json",
    }


@pytest.fixture(scope="module")
def run(live_airflow, dag_id, folder):
    run = live_airflow.run(dag_id, packages=[judged_package(folder, "only")])
    assert run.state == "success"
    return run


def tab_of(live_airflow, run):
    return f"{live_airflow.page_of(run)}/plugin/rocprof-report"


def report_in(page):
    return page.frame_locator("iframe").frame_locator("iframe")


def test_a_task_link_leads_to_a_report_that_works_in_its_sandbox(page, log_in, live_airflow, run):
    log_in("viewer")
    page.goto(f"{live_airflow.page_of(run)}/tasks/keep/mapped/0/details")
    page.get_by_role("link", name="ROCm report").click()
    report = report_in(page)

    expect(report.locator("h2").first).to_have_text("1 of 2 shapes regressed")
    for place in ("#regressed", "#shape-rows", "#kernels"):
        expect(report.locator(place)).to_contain_text(HOSTILE)
    assert report.locator("img").count() == 0
    assert report.locator("body").evaluate("() => window.origin") == "null"

    report.get_by_role("button", name="M", exact=True).click()
    expect(report.locator("#shape-rows tr")).to_contain_text(["unchanged", "regressed"])
    report.get_by_role("link", name="1 regressed").click()
    expect(report.locator("#shape-rows tr")).to_contain_text(["regressed"])
    with page.expect_download() as download:
        report.locator("#download").click()
    _, row = Path(download.value.path()).read_text().splitlines()
    assert row.startswith('"regressed",50,')


def test_until_one_logs_in_there_is_only_the_form(page, live_airflow, run):
    query = urlencode({"run_id": run.run_id, "task": "keep[0]"})
    for route in ("tab", "report", "history-tab", "history", "night"):
        answer = page.goto(f"{live_airflow.url}/rocprof/dags/{run.dag_id}/{route}?{query}")
        assert (answer.status, answer.json()) == (401, {"detail": "Not authenticated"})

    page.goto(tab_of(live_airflow, run))
    page.locator("input[name=username]").fill("viewer")
    page.locator("input[name=password]").fill(PASSWORDS["viewer"])
    page.locator("button[type=submit]").click()
    expect(report_in(page).locator("h2").first).to_have_text("1 of 2 shapes regressed")


def test_a_user_of_another_dag_sees_its_tabs_and_none_of_this_one(page, log_in, live_airflow, run):
    log_in("only+rocprof_ab")
    page.goto(f"{live_airflow.url}/dags/rocprof_ab/plugin/rocprof-history")
    expect(page.frame_locator("iframe").locator("h1")).to_be_visible()

    query = {"run_id": run.run_id, "task": "keep[0]", "name": "any", "night": "only #1.rpdb"}
    for route in ("tab", "report", "history-tab", "history", "night"):
        address = f"{live_airflow.url}/rocprof/dags/{run.dag_id}/{route}"
        assert page.goto(f"{address}?{urlencode(query | {'dag_id': 'rocprof_ab'})}").status == 403
        expect(page.locator("h1")).to_have_text("Not permitted")


def test_another_dag_shows_the_empty_state_whatever_its_tasks_return(page, log_in, live_airflow, run):
    other = live_airflow.add_dag(f"""
        from airflow.sdk import DAG, task

        with DAG(DAG_ID):
            task(lambda: {run.xcom("keep", map_index=0)!r}, task_id="package")()
    """)
    other_run = live_airflow.run(other)
    assert other_run.xcom("package")["uri"].endswith(".rpdb")

    log_in("admin")
    page.goto(live_airflow.page_of(other_run))
    page.get_by_role("link", name="ROCm report").click()

    expect(page.frame_locator("iframe").locator("h1")).to_have_text("No report for this run")


def test_of_several_packages_the_worst_is_shown_first(page, log_in, live_airflow, dag_id, folder):
    run = live_airflow.run(
        dag_id, packages=[{"out": f"{folder}/bare.rpdb"}, judged_package(folder, "second")]
    )
    log_in("viewer")
    page.goto(tab_of(live_airflow, run))
    choices = page.frame_locator("iframe")
    headline = choices.frame_locator("iframe").locator("h2").first

    expect(headline).to_have_text("1 of 2 shapes regressed")
    choices.get_by_role("link", name="keep[0]").click()
    expect(headline).to_have_text("1 dispatch of 1 kernel")


def test_an_open_tab_follows_the_run_to_its_report_and_airflow_to_its_theme(
    page, log_in, live_airflow, folder, tmp_path
):
    dag_id = live_airflow.add_dag(f"""
        from airflow.providers.standard.sensors.python import PythonSensor
        from airflow.sdk import DAG
        from airflow_rocprof.operators import PackageOperator
        from pathlib import Path

        with DAG(DAG_ID, is_paused_upon_creation=False):
            go = Path({str(tmp_path / "go")!r})
            wait = PythonSensor(task_id="wait", python_callable=lambda: go.exists(), poke_interval=0.2)
            wait >> PackageOperator(task_id="keep", **{judged_package(folder, "awaited")!r})
    """)
    started = live_airflow.api.post(f"/api/v2/dags/{dag_id}/dagRuns", json={"logical_date": None}).json()
    log_in("viewer")
    page.goto(tab_of(live_airflow, SimpleNamespace(dag_id=dag_id, run_id=started["dag_run_id"])))
    tab = page.frame_locator("iframe").locator("body")

    expect(tab).to_contain_text("The run is going")
    expect(tab).to_contain_text("Running now: wait.")
    (tmp_path / "go").touch()
    expect(report_in(page).locator("h2").first).to_have_text("1 of 2 shapes regressed")
    report_in(page).locator("#filter").fill("m=64")
    expect(tab).not_to_contain_text("The run is going")
    expect(report_in(page).locator("#shape-count")).to_have_text("1 of 2")
    expect(report_in(page).locator("#accept")).to_contain_text("awaited #1.rpdb")

    # Airflow keeps its theme here, and hears of a change from its other windows.
    page.evaluate("""() => {
        localStorage.theme = "dark";
        dispatchEvent(new StorageEvent("storage", { key: "theme", newValue: "dark" }));
    }""")
    for _ in ("at once", "and after a reload"):
        for body in (tab, report_in(page).locator("body")):
            expect(body).to_have_css("background-color", "rgb(13, 20, 32)")
        page.reload()


def test_the_history_tab_leads_to_a_nights_report_which_shows_its_acceptance(
    page, log_in, live_airflow, run, folder
):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    cli("history", folder / "only #1.rpdb", "--out", folder / "history.html")
    log_in("viewer")
    page.goto(f"{live_airflow.url}/dags/{run.dag_id}")
    page.get_by_role("link", name="ROCm history").click()
    tab, shown = page.frame_locator("iframe").locator("body"), report_in(page)
    expect(shown.locator("html")).to_have_attribute("style", re.compile("color-scheme"))
    shown.locator("#filter").fill("m=64")

    shown.get_by_role("link", name="This night's report").first.click()
    expect(shown.locator("#accept")).to_be_visible()
    page.evaluate("history.back()")
    expect(shown.locator("#subject-count")).to_have_text("1 of 2")

    page.goto(tab_of(live_airflow, run))
    expect(tab).to_contain_text("this DAG only warns")
    expect(shown.locator("#accept")).to_be_visible()
    cli("accept", folder / "only #1.rpdb", "--reason", "A fix for accuracy")
    expect(tab).to_contain_text("A fix for accuracy")
    expect(shown.locator("#accept")).to_have_css("display", "none")
    assert [url for url in requests if "/rocprof/" in url and not url.startswith(live_airflow.url)] == []
