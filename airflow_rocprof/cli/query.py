import argparse

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.cli._rows import add_format, add_inputs, print_rows
from airflow_rocprof.core.rocpd.query import run_query


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("sql", metavar="SQL", help="one statement, such as 'SELECT * FROM top_kernels'")
    add_format(parser)
    add_settings(parser, "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    with run_query(arguments.inputs, arguments.sql, read_settings(arguments)) as (columns, rows):
        print_rows(columns, rows, arguments.format)
    return 0
