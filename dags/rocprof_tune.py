"""Tune hipBLASLt on all GPUs. The package has a checked `tuning.txt`, and the report says what it gains.

It needs AMD GPUs and `hipblaslt-bench`. In place of the example, give it a log of your model's GEMMs.
"""

from pathlib import Path

from airflow_rocprof.pipeline import TriggerForm, tune_dag

BENCHMARKS = Path(__file__).parent / "benchmarks"

dag = tune_dag(
    "rocprof_tune",
    BENCHMARKS / "example.yaml",
    share=0.95,
    form=TriggerForm(benchmark_roots=[BENCHMARKS], profilers=[]),
    dag_args={"doc_md": __doc__},
)
