import argparse
from pathlib import Path

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.cli._rows import add_inputs
from airflow_rocprof.core.rocpd.merge import merge


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.db",
        help="the merged database; above 256 partitions FILE_00.db, FILE_01.db and so on",
    )
    parser.add_argument(
        "--no-scrub", action="store_true", help="keep every environment variable, secrets included"
    )
    add_settings(parser, "keep_env", "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    print(*merge(arguments.inputs, arguments.out, settings=settings, scrub=not arguments.no_scrub), sep="\n")
    return 0
