"""Profile a benchmark when someone asks. The trigger form offers benchmark, devices and profiler."""

from pathlib import Path

from airflow_rocprof.pipeline import TriggerForm, benchmark_dag

BENCHMARKS = Path(__file__).parent / "benchmarks"

dag = benchmark_dag(
    "rocprof_on_demand",
    BENCHMARKS / "example.yaml",
    form=TriggerForm(benchmark_roots=[BENCHMARKS], allow_cpu=True),
    dag_args={"doc_md": __doc__, "is_paused_upon_creation": False},
)
