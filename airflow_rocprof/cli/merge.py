import argparse
from pathlib import Path

from airflow_rocprof.core.rocpd.merge import merge


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("--out", type=Path, required=True)


def main(arguments: argparse.Namespace) -> int:
    print(*merge(arguments.inputs, arguments.out), sep="\n")
    return 0
