"""AMD's rocprof-compute, called Omniperf until ROCm 6.2: its profile, analyze and database modes."""

from airflow_rocprof.core.profilers.rocprof_compute.profile import RocprofCompute

__all__ = ["RocprofCompute"]
