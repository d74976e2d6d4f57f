"""Tensile and TensileLite, which compile the kernels of a config and time them with a client."""

from airflow_rocprof.core.workloads.tensile.workload import TensileWorkload

__all__ = ["TensileWorkload"]
