"""The built-in workload, which needs none of AMD's programs: NumPy on a CPU core, PyTorch on a GPU."""

from airflow_rocprof.core.workloads.gemm.workload import GemmWorkload

__all__ = ["GemmWorkload"]
