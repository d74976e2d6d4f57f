import argparse
from pathlib import Path

from airflow_rocprof.cli._options import positive_int
from airflow_rocprof.core.benchmarks.options import DEFAULT_COMPILE_SECONDS, SplitOptions
from airflow_rocprof.core.benchmarks.plan_text import describe_plan
from airflow_rocprof.core.benchmarks.split import Timings, split_benchmark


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

    way = parser.add_argument_group("ways to split (give one)").add_mutually_exclusive_group(required=True)
    way.add_argument("--shards", type=positive_int, metavar="N", help="at most N shards, balanced")
    way.add_argument("--devices", metavar="0,1,..", help="one balanced shard per GPU, with its Device set")
    way.add_argument(
        "--sizes-per-shard",
        type=positive_int,
        metavar="N",
        help="one problem and group per shard, with at most N sizes",
    )

    balance = parser.add_argument_group("balance")
    balance.add_argument(
        "--timings", type=Path, metavar="FILE", help="a package or a CSV of measurements to estimate from"
    )
    balance.add_argument(
        "--compile-seconds",
        type=float,
        default=DEFAULT_COMPILE_SECONDS,
        metavar="S",
        help="what compiling one kernel costs in each shard that has it; 0 ignores it (default: %(default)s)",
    )
    balance.add_argument(
        "--split-kernels",
        action="store_true",
        help="also cut groups along their fork parameters; kernels are then compared across cards",
    )
    balance.add_argument(
        "--single-kernel",
        action="store_true",
        help="plan for a workload that runs each distinct shape on one kernel and compiles nothing",
    )

    names = parser.add_argument_group("file names", "By default NAME_00.yaml, NAME_01.yaml and so on.")
    names.add_argument("--name", help="the benchmark's name and the base name (default: the file's stem)")
    names.add_argument("--separator", default="_", metavar="TEXT", help="follows the name (default: _)")
    names.add_argument(
        "--number-format", default="02", metavar="FORMAT", help="such as 04 or d (default: 02)"
    )


def main(arguments: argparse.Namespace) -> int:
    options = SplitOptions(**{name: getattr(arguments, name) for name in SplitOptions.__struct_fields__})
    timings = Timings.read(arguments.timings) if arguments.timings else None
    print(describe_plan(split_benchmark(arguments.benchmark, arguments.out, options, timings)))
    return 0
