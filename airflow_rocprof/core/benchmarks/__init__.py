"""Read, estimate and split benchmarks. A shard is a benchmark too."""

from pathlib import Path

from airflow_rocprof.core.benchmarks.tensile import TensileConfig


def read_benchmark(path: Path) -> TensileConfig:
    return TensileConfig.read(path)
