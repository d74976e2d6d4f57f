import argparse
from pathlib import Path

from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.package import verify_package


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path)


def main(arguments: argparse.Namespace) -> int:
    if changed := verify_package(arguments.package):
        raise InputError(f"{arguments.package} differs from its manifest in {', '.join(changed)}.")
    return 0
