"""The whole DAG under ``dag.test()``: what is packaged, and the run's colour."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.measurements import read_measurements
from airflow_rocprof.operators import RegressionCheckOperator, RpdbMergeOperator
from airflow_rocprof.pipeline.tasks import SuspectsOperator
from tests import scripted_workload
from tests.standins import standin_env
from tests.support import EXAMPLE, ROOT, STANDINS, cli, make_sysroot

ALL_SHAPES = set(read_benchmark(EXAMPLE).shapes())


@pytest.fixture
def run_pipeline(run_dag, tmp_path):
    def run(script=None, benchmark=EXAMPLE, **arguments):
        arguments = {"devices": "cpu", "device_count": 2, "default_args": {"retries": 0}} | arguments
        if script is not None:
            (tmp_path / "script.json").write_text(json.dumps(script))
            arguments["profile_args"] = {"command": scripted_workload.command(tmp_path / "script.json")}
        return run_dag(f"""
            from airflow_rocprof.pipeline import benchmark_dag
            dag = benchmark_dag(DAG_ID, {str(benchmark)!r}, results_root={str(tmp_path)!r}, **{arguments!r})
        """)

    return run


@pytest.fixture
def eight_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__SYSROOT", str(make_sysroot(tmp_path / "node")))
    for name, value in standin_env().items():
        monkeypatch.setenv(name, value)


def package_of(run, task="rocprof.package"):
    package = Path(run.xcom(task)["uri"])
    cli("verify", package)
    return package, json.loads((package / "manifest.json").read_text())


def shapes_in(package):
    return {row.shape for row in read_measurements(package / "measurements.csv")}


def count(package, manifest, query):
    (database,) = manifest["databases"]
    with closing(sqlite3.connect(f"{(package / database).as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(query).fetchone()[0]


def test_a_cpu_run_measures_every_shape_and_the_next_is_planned_from_it(run_pipeline):
    run = run_pipeline()

    assert run.state == "success"
    assert run.column("rendered_map_index", "rocprof.profile") == ["example_00", "example_01"]
    package, manifest = package_of(run)
    assert run.xcom("rocprof.status") == [str(package)]
    assert (manifest["status"], shapes_in(package)) == ("complete", ALL_SHAPES)
    assert count(package, manifest, "SELECT count(DISTINCT name) FROM kernels WHERE agent_type = 'CPU'") == 12

    next_package, _ = package_of(run_pipeline(script={}))
    assert package.name in (next_package / "plan/plan.json").read_text()


@pytest.mark.usefixtures("eight_gpus")
def test_one_failing_shard_of_eight_costs_only_its_own_shapes(run_pipeline):
    run = run_pipeline({"fail": ["example_05"]}, devices="auto", device_count=8)

    assert run.state == "failed"
    assert run.states("rocprof.profile") == ["success"] * 5 + ["failed"] + ["success"] * 2
    package, manifest = package_of(run)
    lost = set(read_benchmark(package / "plan/example_05.yaml").shapes())
    assert manifest["status"] == "partial"
    assert {(entry["shard"], entry["shape"]["m"]) for entry in manifest["missing"]} == {
        ("example_05", shape.m) for shape in lost
    }
    assert shapes_in(package) == ALL_SHAPES - lost
    recorded = sum(len(shard["result"]["databases"]) for shard in manifest["shards"])
    assert recorded >= 7
    assert count(package, manifest, "SELECT count(*) FROM kernels") == recorded * 301
    message = run.xcom("rocprof.status", "error")
    assert "the card fell off the bus" in message
    assert str(min(lost)) in message


def test_the_run_is_red_when_every_shard_fails(run_pipeline):
    run = run_pipeline({"fail": ["example_00", "example_01"]})

    assert run.state == "failed"
    assert run.states("rocprof.merge") == ["skipped"]
    assert run.xcom("rocprof.package")["missing_shapes"] == len(ALL_SHAPES)


@pytest.mark.parametrize(
    "broken",
    [{"merge": RpdbMergeOperator, "compare": SuspectsOperator}, {"verdict": RegressionCheckOperator}],
)
def test_a_fault_after_the_shards_loses_no_measurement_and_is_red(
    run_pipeline, tmp_path, monkeypatch, broken
):
    (gemms := tmp_path / "gemms.csv").write_text("m,n,k\n64,64,64\n96,32,128\n")
    for operator in broken.values():
        monkeypatch.setattr(operator, "execute", lambda self, context: 1 / 0)

    run = run_pipeline(benchmark=gemms)

    assert run.state == "failed"
    assert set(re.findall(r"Task rocprof\.(\w+) failed", run.xcom("rocprof.status", "error"))) == set(broken)
    package, manifest = package_of(run)
    assert manifest["status"] == "complete"
    assert run.xcom("rocprof.package").get("outcome") == (None if "verdict" in broken else "failed")
    assert count(package, manifest, "SELECT count(DISTINCT name) FROM kernels") == 2


def test_the_dags_own_rendering_and_defaults_do_not_break_the_group(run_pipeline, tmp_path):
    dag_args = {"render_template_as_native_obj": True, "default_args": {"do_xcom_push": False}}

    run = run_pipeline({}, name="7.10", split_args={"separator": "-part-"}, dag_args=dag_args)

    assert run.state == "success", run.xcom("rocprof.status", "error")
    assert package_of(run)[0].parent == tmp_path / "7.10"


def test_the_host_check_looks_for_a_program_in_its_working_folder(run_pipeline, tmp_path):
    (tmp_path / "env").symlink_to(shutil.which("env"))
    (script := tmp_path / "script.json").write_text("{}")
    command = ["./env", *scripted_workload.command(script)]

    run = run_pipeline(profile_args={"command": command, "cwd": str(tmp_path)})

    assert run.state == "success", run.xcom("rocprof.status", "error")


def test_a_regression_only_warns_if_the_author_says_so(run_pipeline):
    assert run_pipeline({"night": 1}).state == "success"
    run = run_pipeline({"night": 2, "slow": [3072]}, regression_args={"on_regression": "warn"})

    assert run.state == "success"
    assert run.xcom("rocprof.package")["verdicts"]["regressed"] == 1


def test_a_host_without_gpus_fails_before_any_shard_starts(run_pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__SYSROOT", str(tmp_path))
    run = run_pipeline({}, devices="auto")

    assert run.state == "failed"
    assert not list(tmp_path.glob("*.started"))
    assert run.xcom("rocprof.status", "error").startswith("Task rocprof.check failed")
    assert "\nFix: " in run.xcom("rocprof.check", "error")


def test_a_missing_benchmark_is_named_and_nothing_is_packaged(run_pipeline, tmp_path):
    run = run_pipeline(benchmark=tmp_path / "gone.yaml")

    assert (run.state, run.states("rocprof.package")) == ("failed", ["skipped"])
    assert "gone.yaml" in run.xcom("rocprof.status", "error")


def test_each_queue_has_its_own_package_and_history(run_pipeline, tmp_path):
    run = run_pipeline({}, device_count=None, queues={"mi210": 1, "mi300x": 2})

    assert run.state == "success"
    for queue, shards in (("mi210", 1), ("mi300x", 2)):
        package, _ = package_of(run, f"rocprof.{queue}.package")
        assert (package.parent, shapes_in(package)) == (tmp_path / f"example.{queue}", ALL_SHAPES)
        assert run.column("queue", f"rocprof.{queue}.profile") == [queue] * shards
        assert run.column("queue", f"rocprof.{queue}.merge") == ["default"]


def test_a_skipped_group_does_not_turn_another_dag_red(run_dag):
    run = run_dag(f"""
        from airflow.sdk import DAG, task
        from airflow_rocprof._airflow_compat import AirflowSkipException
        from airflow_rocprof.pipeline import benchmark_group

        @task
        def nothing_changed():
            raise AirflowSkipException

        with DAG(DAG_ID) as dag:
            nothing_changed() >> benchmark_group({str(EXAMPLE)!r}, devices="cpu")
    """)

    assert (run.state, run.states("rocprof.status")) == ("success", ["skipped"])


@pytest.mark.usefixtures("eight_gpus")
def test_the_nightly_dag_tunes_with_tensile_under_rocprofv3(run_dag, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__ROCPROF__RESULTS_ROOT", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__ROCPROF__TENSILE_PATH", str(STANDINS / "bin/Tensile"))
    monkeypatch.setenv("AIRFLOW__ROCPROF__TENSILE_CLIENT", str(STANDINS / "bin/tensile_client"))

    run = run_dag(ROOT / "dags/rocprof_nightly.py")

    assert run.state == "success", run.xcom("rocprof.status", "error")
    assert run.xcom("rocprof.wait") == list(range(8))
    package, _ = package_of(run)
    assert shapes_in(package) == ALL_SHAPES
    assert list(package.glob("tensile/2_BenchmarkData/*.csv"))


def test_a_trial_on_cpu_cores_only_warns_and_its_names_stay_text(run_dag, tmp_path):
    (benchmarks := tmp_path / "benchmarks").mkdir()
    (benchmarks / "b{{7*7}}.csv").write_text("m,n,k\n3072,64,64\n96,32,128\n")
    source = f"""
        from airflow.sdk.definitions.template import literal
        from airflow_rocprof.pipeline import TriggerForm, benchmark_dag
        dag = benchmark_dag(DAG_ID, "unused.csv", results_root=literal({str(tmp_path / "{{ ds }}")!r}),
            device_count=1, default_args={{"retries": 0}},
            form=TriggerForm(benchmark_roots=[{str(benchmarks)!r}], allow_cpu=True),
            profile_args={{"command": {scripted_workload.command(tmp_path / "script.json")!r}}})
    """
    for script in ({"night": 1}, {"night": 2, "slow": [3072]}):
        (tmp_path / "script.json").write_text(json.dumps(script))
        run = run_dag(source, run_conf={"benchmark": "b{{7*7}}.csv", "devices": "CPU"})

    assert (run.state, run.states("rocprof.recheck")) == ("success", ["success"])
    assert run.xcom("rocprof.package")["verdicts"]["regressed"] == 1
    assert package_of(run)[0].parent == tmp_path / "{{ ds }}/b{{7*7}}"


def test_a_refused_form_value_is_the_runs_first_words(run_dag):
    run = run_dag(ROOT / "dags/rocprof_on_demand.py", run_conf={"benchmark": "gone.csv"})

    assert run.xcom("rocprof.status", "error").startswith(
        "Task rocprof.prepare failed: The benchmark 'gone.csv' is not a file in a benchmark folder"
    )


def test_the_logs_of_several_ranks_are_one_benchmark_with_the_authors_type(run_dag, tmp_path):
    for rank, text in enumerate(["m,n,k\n64,64,64\n", "m,n,k\n64,64,64\n32,8,16\n"]):
        (tmp_path / f"serve_{rank}.csv").write_text(text)
    run = run_dag(f"""
        from airflow_rocprof.pipeline import benchmark_dag
        dag = benchmark_dag(DAG_ID, {str(tmp_path / "serve_*.csv")!r}, results_root={str(tmp_path)!r},
            devices="cpu", device_count=1, split_args={{"data_type": "f64"}})
    """)

    package, _ = package_of(run)
    rows = read_measurements(package)
    assert package.parent.name == "serve"
    assert {(row.shape.data_type, row.shape.m, row.call_count) for row in rows} == {
        ("d", 64, 2),
        ("d", 32, 1),
    }
