import json
from pathlib import Path

from tests.support import ROOT, recorded


def test_the_example_profiles_and_analyses(node, run_dag, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_ROCPROF_COMPUTE_DIR", str(node.folder / "results"))
    run = run_dag(ROOT / "dags" / "example_rocprof_compute.py")

    assert run.state == "success"
    (report,) = map(Path, run.xcom("analyze"))
    assert report.is_relative_to(node.folder / "results")
    assert "MI300X_A1" in report.read_text()


def test_imports_with_the_login_of_a_connection(node, run_dag, monkeypatch, capfd):
    login = {"conn_type": "generic", "host": "mongo.invalid", "login": "me", "password": "open sesame"}
    monkeypatch.setenv("AIRFLOW_CONN_GRAFANA", json.dumps(login))
    node.behave(mongo_word=login["password"])
    run = run_dag(f"""
        from airflow.sdk import DAG
        from airflow_rocprof.operators import RocprofComputeAnalyzeOperator as Analyze

        with DAG(DAG_ID) as dag:
            places = dict(source={str(recorded("rocprof-compute"))!r}, out={str(node.folder / "out")!r})
            Analyze(task_id="good", output_format="csv", import_conn_id="grafana", team="gemm", **places)
            Analyze(task_id="bad", output_format="pdf", retries=3, **places)
    """)

    assert run.xcom("good") == [str(node.folder / "out/analysis")]
    assert [call["argv"][0] for call in node.calls("rocprof-compute")] == ["analyze", "database"]
    assert (run.states("bad"), run.column("try_number", "bad")) == (["failed"], [1])
    assert "sesame" not in "".join(capfd.readouterr())
