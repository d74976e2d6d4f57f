"""Profile a benchmark every night on this installation's GPUs, and go red when a shape gets slower."""

from datetime import timedelta
from pathlib import Path

from airflow_rocprof.pipeline import benchmark_dag

dag = benchmark_dag(
    "rocprof_nightly",
    Path(__file__).parent / "benchmarks" / "example.yaml",
    schedule="0 1 * * *",
    # One idle GPU is enough to start: each shard then takes the first one that is free.
    wait_args={"count": 1, "poke_interval": timedelta(minutes=5), "timeout": timedelta(hours=4)},
    # A night that can be compared with nothing, after a change of device or method, is red once.
    regression_args={"strict": True},
    dag_args={"doc_md": __doc__},
)
