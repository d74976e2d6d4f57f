"""Collect hardware counters for one GEMM with rocprof-compute, and write its analysis as text."""

from airflow.sdk import DAG

from airflow_rocprof.operators import GpuProfileOperator, RocprofComputeAnalyzeOperator

RUN_DIR = "{{ var.value.get('rocprof_compute_dir', '~/rocprof-results/compute') }}/{{ run_id }}"
SPEED_OF_LIGHT = "2"

with DAG("example_rocprof_compute", schedule=None, tags=["rocprof", "example"], doc_md=__doc__) as dag:
    profile = GpuProfileOperator(
        task_id="profile",
        results_dir=RUN_DIR,
        command=["hipblaslt-bench", "-m", "4096", "-n", "4096", "-k", "4096", "-r", "bf16_r"],
        profiler="rocprof-compute",
        profiler_options={"kernels": ["Cijk"], "roofline": True},
    )
    profile >> RocprofComputeAnalyzeOperator(
        task_id="analyze",
        source="{{ ti.xcom_pull('profile')['uri'] }}",
        out=f"{RUN_DIR}/analysis",
        blocks=[SPEED_OF_LIGHT],
    )
