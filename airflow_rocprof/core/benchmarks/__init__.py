"""Read benchmarks, with a reader for each format. A shard is a benchmark too."""

from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.benchmarks.reading import Benchmark, read_benchmark
from airflow_rocprof.core.benchmarks.tensile.config import TensileConfig

__all__ = ["Benchmark", "GemmList", "ReadOptions", "TensileConfig", "read_benchmark"]
