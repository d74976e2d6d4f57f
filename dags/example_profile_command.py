"""Profile a command of your own: wait for an idle GPU, then trace one rocBLAS GEMM on it."""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_rocprof.operators import GpuProfileOperator
from airflow_rocprof.sensors import GpuAvailableSensor

RESULTS = "{{ var.value.get('rocprof_command_dir', '~/rocprof-results/commands') }}"

with DAG("example_profile_command", schedule=None, tags=["rocprof", "example"], doc_md=__doc__) as dag:
    wait = GpuAvailableSensor(task_id="wait", min_free_memory_gib=8, timeout=timedelta(hours=2))
    wait >> GpuProfileOperator(
        task_id="trace",
        results_dir=RESULTS + "/{{ run_id }}",
        command=["rocblas-bench", "-f", "gemm", "-r", "f32_r", "-m", "128", "-n", "128", "-k", "128"],
        timeout=timedelta(minutes=10),
        retries=2,
    )
