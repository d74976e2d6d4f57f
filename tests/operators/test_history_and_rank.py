import json

from tests.histories import write_history
from tests.nights import package_name
from tests.support import cli


def test_the_operators_give_what_the_commands_give(run_dag, tmp_path):
    write_history(folder := tmp_path / "gemms", nights=3, shapes=4)
    package, outputs = folder / package_name(2), [str(tmp_path / "a.html"), str(tmp_path / "a.db")]

    run = run_dag(f"""
        from airflow.sdk import DAG
        from airflow_rocprof.operators import HistoryOperator, RankOperator

        with DAG(DAG_ID, params={{"day": "2026-01-02"}}) as dag:
            HistoryOperator(
                task_id="history",
                history={str(folder)!r},
                out={outputs!r},
                shapes="m=64",
                since="{{{{ params.day }}}}",
            )
            RankOperator(task_id="rank", source={str(package)!r}, top=2, peak_tflops={{"fp16": 500}})
    """)

    assert run.xcom("history") == {"uris": outputs, "nights": 2, "subjects": 1}
    cli("history", folder, "--shape", "m=64", "--since", "2026-01-02", "--out", tmp_path / "b.html")
    assert (tmp_path / "a.html").read_text() == (tmp_path / "b.html").read_text()
    ranked = cli("rank", package, "--top", 2, "--peak-tflops", "fp16=500", "--format", "json")
    assert run.xcom("rank")["shapes"] == json.loads(ranked.stdout)
