"""``airflow-rocprof accept``."""

import argparse
import os
from pathlib import Path

from airflow_rocprof.core.history.accepting import accept
from airflow_rocprof.core.util.store import LOCAL


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="a package, or a CSV of measurements")
    parser.add_argument("--reason", default="", metavar="TEXT", help="why, to be kept in the marker")
    parser.epilog = "Writes NAME.rpdb.accepted beside the package. Remove that file to take it back."


def main(arguments: argparse.Namespace) -> int:
    print(accept(LOCAL, arguments.package, by=os.environ.get("USER", ""), reason=arguments.reason))
    return 0
