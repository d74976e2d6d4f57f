import json
import subprocess
import sys
from datetime import timedelta

from airflow_rocprof.core.model.measurements import write_measurements
from tests.nights import SHAPES, START, Nightly, rows


def test_alone_it_fails_without_a_retry_or_only_warns(run_dag, tmp_path):
    history = Nightly(tmp_path / "gemms")
    history.run()
    write_measurements(rows({3: 1.2, 5: 1.6}), tmp_path / "slow.csv")
    write_measurements(rows(method="tensile+rocprofv3"), tmp_path / "other.csv")

    run = run_dag(f"""
        from airflow.sdk import DAG
        from airflow_rocprof.operators import RegressionCheckOperator

        arguments = dict(current="{{{{ params.folder }}}}/slow.csv", baseline={str(history.folder)!r})
        with DAG(DAG_ID, params={{"folder": {str(tmp_path)!r}}}, default_args={{"retries": 2}}) as dag:
            RegressionCheckOperator(task_id="strict", out={str(tmp_path / "verdicts.json")!r}, **arguments)
            RegressionCheckOperator(task_id="lenient", on_regression="warn", min_change=0.3, **arguments)
            RegressionCheckOperator(task_id="other_method", strict=True, baseline=arguments["baseline"],
                current={str(tmp_path / "other.csv")!r})
    """)

    assert (run.states("strict"), run.column("try_number", "strict")) == (["failed"], [1])
    worst, second = run.xcom("strict", "error").splitlines()[1:3]
    assert worst.startswith(f"regressed: {SHAPES[5]}: +")
    assert second.startswith(f"regressed: {SHAPES[3]}: +")
    assert len(json.loads((tmp_path / "verdicts.json").read_text())["verdicts"]) == 12
    assert run.states("lenient") == ["success"]
    assert run.xcom("lenient")["counts"]["regressed"] == 1
    assert run.xcom("other_method", "error").startswith("NOT COMPARED: 12 of 12 shapes.")


def test_reading_nights_does_not_import_numpy():
    modules = ", ".join(f"airflow_rocprof.core.{name}" for name in ("nightly.stages", "runs.accepting"))
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('numpy' in sys.modules)"], check=True
    )


def test_a_baseline_that_stays_empty_is_a_first_night_only_once(run_dag, tmp_path):
    write_measurements(rows(), tmp_path / "now.csv")
    source = f"""
        from airflow.sdk import DAG
        from airflow_rocprof.operators import RegressionCheckOperator

        root = {str(tmp_path)!r}
        arguments = dict(current=root + "/now.csv", baseline=root + "/gems", on_regression="warn")
        with DAG({tmp_path.name!r}) as dag:
            RegressionCheckOperator(task_id="alone", **arguments)
            RegressionCheckOperator(task_id="elsewhere", package=root + "/gemms/a.rpdb", **arguments)
    """

    first, second = (run_dag(source, logical_date=START + timedelta(days=day)) for day in (0, 1))

    assert [run.xcom("alone", "outcome") for run in (first, second)] == ["passed", "undecided"]
    assert first.xcom("elsewhere", "outcome") == "undecided"
