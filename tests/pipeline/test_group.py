from pathlib import Path

from airflow_rocprof.core.results.measurements import read_measurements
from tests.support import EXAMPLE, cli


def test_the_example_is_measured_on_the_cpu_and_packaged(run_dag, tmp_path):
    run = run_dag(f"""
        from airflow_rocprof.pipeline import benchmark_dag
        dag = benchmark_dag(DAG_ID, {str(EXAMPLE)!r}, devices="cpu", device_count=2,
            results_root={str(tmp_path)!r})
    """)

    assert run.state == "success"
    assert run.column("rendered_map_index", "rocprof.profile") == ["example_00", "example_01"]
    package = Path(run.xcom("rocprof.package")["uri"])
    assert len({row.shape for row in read_measurements(package / "measurements.csv")}) == 12
    cli("verify", package)


def test_the_run_is_red_when_every_shard_fails(run_dag, tmp_path):
    run = run_dag(f"""
        from airflow_rocprof.pipeline import benchmark_dag
        dag = benchmark_dag(DAG_ID, {str(EXAMPLE)!r}, devices="cpu", device_count=2,
            results_root={str(tmp_path)!r},
            profile_args={{"command": ["false"], "retries": 0}})
    """)

    assert run.state == "failed"
    assert run.xcom("rocprof.package")["status"] == "partial"
    assert "rocprof.profile[1] failed: Shard example_01" in run.xcom("rocprof.status", "error")
