"""hipblaslt-bench and rocblas-bench, which time what the installed library does for a call."""

from airflow_rocprof.core.workloads.bench.workload import HipblasltBench, RocblasBench

__all__ = ["HipblasltBench", "RocblasBench"]
