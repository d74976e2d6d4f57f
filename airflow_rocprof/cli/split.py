import argparse
from pathlib import Path

from airflow_rocprof.cli._options import positive_int
from airflow_rocprof.core.benchmarks.split import SplitOptions, split_benchmark


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--shards", type=positive_int, required=True)


def main(arguments: argparse.Namespace) -> int:
    for shard in split_benchmark(
        arguments.benchmark, arguments.out, SplitOptions(shards=arguments.shards)
    ).shards:
        print(shard.file, shard.sizes)
    return 0
