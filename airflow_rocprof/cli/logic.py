"""``airflow-rocprof logic``."""

import argparse

from airflow_rocprof.cli._options import add_options, add_settings, given_options, read_settings
from airflow_rocprof.cli._store import store_for
from airflow_rocprof.core.packaging.tensile_logic import LogicOptions, make_logic


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="NAME.rpdb", help="the package of a Tensile sweep")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets a logic file for each problem type")
    add_options(parser, LogicOptions, "how Tensile runs")
    add_settings(parser, "tensile_path", "rocm_path", "pass_env", "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    options = LogicOptions(**given_options(arguments, LogicOptions))
    with store_for(arguments, arguments.package, arguments.out) as store:
        files = make_logic(arguments.package, arguments.out, options, read_settings(arguments), store)
    print(*files, sep="\n")
    return 0
