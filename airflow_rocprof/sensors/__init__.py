"""The sensors. Import them from here: the modules below are private."""

from airflow_rocprof.sensors.gpu_available import GpuAvailableSensor
from airflow_rocprof.sensors.rocpd_file import RocpdFileSensor

__all__ = ["GpuAvailableSensor", "RocpdFileSensor"]
