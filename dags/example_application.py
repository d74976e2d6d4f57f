"""Which kernels of a program got slower? Two commands, each on a GPU of its own, and no benchmark."""

from airflow_rocprof.pipeline import application_dag

dag = application_dag(
    "example_application",
    {
        "square": ["rocblas-bench", "-f", "gemm", "-r", "f32_r", "-m", "1024", "-n", "1024", "-k", "1024"],
        "skinny": ["rocblas-bench", "-f", "gemm", "-r", "f32_r", "-m", "8192", "-n", "16", "-k", "1024"],
    },
    dag_args={"doc_md": __doc__, "tags": {"rocprof", "example"}},
)
