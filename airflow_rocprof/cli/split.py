import argparse
from pathlib import Path

from airflow_rocprof.cli._options import add_options, given_options
from airflow_rocprof.core.benchmarks import ReadOptions
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.plan_text import describe_plan
from airflow_rocprof.core.planning.split import Timings, split_benchmark
from airflow_rocprof.core.util.options import option_names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "benchmark",
        type=Path,
        nargs="+",
        metavar="BENCHMARK",
        help="a Tensile config, or lists of GEMMs: logs, CSVs, PyTorch traces, TunableOp files, a package",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the shards and plan.json"
    )

    parser.add_argument(
        "--timings", type=Path, metavar="FILE", help="a package or a CSV of measurements to estimate from"
    )
    add_options(parser, SplitOptions, "how to split (give one of the first three)", option_names(ReadOptions))
    add_options(parser, ReadOptions, "what a list of GEMMs does not say")
    parser.set_defaults(usage_error=parser.error)


def main(arguments: argparse.Namespace) -> int:
    if [arguments.shards, arguments.sizes_per_shard, arguments.devices].count(None) != 2:
        arguments.usage_error("give exactly one of --shards, --sizes-per-shard and --devices")
    options = SplitOptions(**given_options(arguments, SplitOptions))
    timings = Timings.read(arguments.timings) if arguments.timings else None
    print(describe_plan(split_benchmark(arguments.benchmark, arguments.out, options, timings)))
    return 0
