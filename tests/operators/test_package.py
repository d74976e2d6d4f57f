import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk.execution_time.context import OutletEventAccessors

from airflow_rocprof._airflow_compat import AirflowFailException
from airflow_rocprof.core.model.comparisons import NightResult
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.model.verdicts import NightVerdict
from airflow_rocprof.core.package.verify import verify_package
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.operators import PackageOperator
from airflow_rocprof.storage import objects as storage
from airflow_rocprof.storage.remote import Remote
from airflow_rocprof.storage.workspace import Workspace
from tests.core.package.samples import dispatches_of, make_plan, make_result
from tests.memory_store import attach_empty_store
from tests.profiles import environments_in, make_profile
from tests.storage_contract import put


def execute(run_id="monday", **arguments):
    ti = SimpleNamespace(dag_id="d", run_id=run_id, task_id="t", map_index=-1, xcom_push=lambda *_: None)
    dag_run = SimpleNamespace(run_after=datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC))
    context = {"ti": ti, "dag_run": dag_run, "outlet_events": OutletEventAccessors()}
    return PackageOperator(task_id="t", **arguments).execute(context)


def asset_events(run):
    query = "SELECT name, e.extra FROM asset_event e JOIN asset a ON a.id = asset_id WHERE source_dag_id = ?"
    with closing(sqlite3.connect(run.database)) as db:
        return {name: json.loads(extra) for name, extra in db.execute(query, (run.dag_id,))}


@pytest.fixture
def bucket(monkeypatch):
    return attach_empty_store(monkeypatch)


@pytest.fixture
def workspace(tmp_path_factory):
    return Workspace(Settings(), tmp_path_factory.mktemp("scratch"))


def test_in_a_dag_it_reports_to_xcom_and_to_an_asset_and_a_retry_succeeds(run_dag, tmp_path):
    plan = make_plan(tmp_path / "plan", a=[1], b=[2])
    make_result(tmp_path / "results/a", plan / "a.yaml")
    slower = NightVerdict(subject=Shape("s", 0, 1, 1, 8, 1, 8), verdict="regressed", change=0.2)
    write_document(NightResult(verdicts=[slower]), tmp_path / "verdicts.json")
    profile = make_profile(tmp_path / "in/a.db")

    run = run_dag(f"""
        from datetime import timedelta
        from airflow.sdk import DAG, Asset
        from airflow_rocprof.operators import PackageOperator

        def fail_once(context, result):
            assert context["ti"].try_number > 1

        root = {str(tmp_path)!r}
        with DAG(DAG_ID) as dag:
            PackageOperator(task_id="night", out=root + "/{{{{ task.task_id }}}}",
                results_dir=root + "/results", plan_dir=root + "/plan",
                rechecks_dir=root + "/none", verdicts=root + "/verdicts.json")
            PackageOperator(task_id="move", out=root + "/moved.rpdb", inputs=root + "/in/*.db", move=True,
                outlets=[Asset("mine")], post_execute=fail_once, retries=1, retry_delay=timedelta(0))
    """)

    outcome = run.xcom("night")
    assert run.state == "success"
    assert asset_events(run) == {"rocprof_package": outcome, "mine": run.xcom("move")}
    assert {verdict: count for verdict, count in outcome.pop("verdicts").items() if count} == {"regressed": 1}
    assert "Missing from b: f32 NT m=2" in outcome.pop("summary")
    assert outcome == {
        "uri": f"{tmp_path}/night.rpdb",
        "name": "night",
        "status": "partial",
        "missing_shapes": 1,
        "outcome": "failed",
    }
    assert dispatches_of(tmp_path / "night.rpdb") == dispatches_of(tmp_path / "moved.rpdb") == [2]
    assert (run.column("try_number", "move"), profile.exists()) == ([2], False)


def test_with_no_name_it_lies_in_the_results_root(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__RESULTS_ROOT", str(tmp_path))

    uri = execute(inputs=make_profile(tmp_path / "a.db"), keep_env="TEAM_*")["uri"]

    assert uri == f"{tmp_path}/rocpd-20260102-030405.rpdb"
    assert "TEAM_NAME" in environments_in(tmp_path / uri / "merged.db")[0]


def test_with_inputs_the_shards_databases_are_not_downloaded(tmp_path, bucket, workspace, monkeypatch):
    plan = make_plan(tmp_path / "run/plan", a=[1])
    make_result(tmp_path / "run/shards/a", plan / "a.yaml")
    make_profile(tmp_path / "run/merged.db", {"gemm": [1]})
    workspace.publish(tmp_path / "run", bucket)
    places = {"out": f"{bucket}/x", "results_dir": f"{bucket}/shards", "plan_dir": f"{bucket}/plan"}
    downloads, download = [], Remote.download
    monkeypatch.setattr(
        Remote, "download", lambda self, files: (downloads.extend(files), download(self, files))
    )

    outcome = execute(inputs=[f"{bucket}/merged.db"], **places)

    assert "a/result.json" in downloads
    assert "a/profile/7_results.db" not in downloads
    assert (outcome["status"], dispatches_of(workspace.fetch(outcome["uri"]))) == ("complete", [1])
    assert dispatches_of(workspace.fetch(execute(inputs=None, **places)["uri"])) == [2]


def test_in_a_store_only_a_package_is_replaced_and_only_on_request(tmp_path, bucket):
    profile = make_profile(tmp_path / "a.db")
    execute(inputs=profile, out=f"{bucket}/x")
    put(bucket, {"mine.rpdb/thesis.tex": "mine"})

    with pytest.raises(AirflowFailException, match=f"^{bucket}/x.rpdb exists already"):
        execute("tuesday", inputs=profile, out=f"{bucket}/x")
    with pytest.raises(AirflowFailException, match="is not a package"):
        execute(inputs=profile, out=f"{bucket}/mine", replace=True)
    with pytest.raises(AirflowFailException, match="holds the input"):
        execute(inputs=f"{bucket}/x.rpdb/merged.db", out=f"{bucket}/x", replace=True)
    with pytest.raises(AirflowFailException, match="holds the input"):
        execute("tuesday", inputs=f"{bucket}/x.*", out=f"{bucket}/x", replace=True)
    execute("tuesday", inputs=profile, out=f"{bucket}/x", replace=True)
    assert storage.list_names(bucket) == ["mine.rpdb", "x.rpdb"]


def test_a_move_to_a_store_outlasts_a_broken_upload_and_a_retry(tmp_path, bucket, workspace, monkeypatch):
    profile = make_profile(tmp_path / "a.db")
    arguments, upload = {"inputs": profile, "out": f"{bucket}/x", "move": True}, Remote.upload

    def die_before_the_index(self, files):
        if "index.yaml" in files:
            raise KeyboardInterrupt
        upload(self, files)

    with monkeypatch.context() as patch:
        patch.setattr(Remote, "upload", die_before_the_index)
        with pytest.raises(KeyboardInterrupt):
            execute(**arguments)
    assert profile.exists()

    assert execute(**arguments) == execute(**arguments)
    assert (profile.exists(), storage.list_names(bucket)) == (False, ["x.rpdb"])
    assert verify_package(workspace.fetch(f"{bucket}/x.rpdb")) == []


@pytest.mark.parametrize("option", ["move", "index_only"])
def test_inputs_in_a_store_are_neither_moved_nor_only_listed(tmp_path, bucket, option):
    with pytest.raises(AirflowFailException, match=f"{option} needs local paths"):
        execute(inputs=f"{bucket}/a.db", out=tmp_path / "x", **{option: True})
