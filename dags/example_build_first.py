"""Build the software, then benchmark that build. The package and its report carry its labels.

Put your own build step in place of `build_library`. This one builds nothing: it labels the run with the
NumPy that the `gemm` workload times on a CPU.
"""

from importlib.metadata import version
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_rocprof import Build
from airflow_rocprof.pipeline import benchmark_group

with DAG("example_build_first", schedule=None, tags=["rocprof", "example"], doc_md=__doc__) as dag:

    @task(multiple_outputs=True)
    def build_library():
        """A real one also returns its folders, for `Build(path=[built["bin"]])`."""
        return {"name": "installed", "version": version("numpy")}

    built = build_library()
    built >> benchmark_group(
        Path(__file__).parent / "benchmarks" / "example.yaml",
        name="built-first",
        devices="cpu",
        device_count=2,
        build=Build(name=built["name"]),
        labels={"numpy": built["version"], "run": "{{ run_id }}"},
        regression_args={"on_regression": "warn"},  # A CPU's timings jump too much to fail on.
    )
