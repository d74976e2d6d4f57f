import argparse
from pathlib import Path

from airflow_rocprof.core.results.package import build_package


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("--out", type=Path, required=True)


def main(arguments: argparse.Namespace) -> int:
    print(build_package(arguments.inputs, arguments.out)[0])
    return 0
