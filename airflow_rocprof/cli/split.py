import argparse
from pathlib import Path

from airflow_rocprof.cli._options import add_options, given_options
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.plan_text import describe_plan
from airflow_rocprof.core.planning.split import Timings, split_benchmark


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "benchmark",
        type=Path,
        metavar="BENCHMARK",
        help="a Tensile config, a hipBLASLt or rocBLAS log, or a CSV of m,n,k",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the shards and plan.json"
    )

    parser.add_argument(
        "--timings", type=Path, metavar="FILE", help="a package or a CSV of measurements to estimate from"
    )
    add_options(parser, SplitOptions, "how to split (give one of the first three)")
    parser.set_defaults(refuse=parser.error)


def main(arguments: argparse.Namespace) -> int:
    if [arguments.shards, arguments.sizes_per_shard, arguments.devices].count(None) != 2:
        arguments.refuse("give exactly one of --shards, --sizes-per-shard and --devices")
    options = SplitOptions(**given_options(arguments, SplitOptions))
    timings = Timings.read(arguments.timings) if arguments.timings else None
    print(describe_plan(split_benchmark(arguments.benchmark, arguments.out, options, timings)))
    return 0
