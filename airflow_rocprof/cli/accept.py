"""``airflow-rocprof accept``."""

import argparse
import os
from pathlib import Path

from airflow_rocprof.cli._comparison import add_subjects
from airflow_rocprof.core.history.accepting import accept
from airflow_rocprof.core.util.store import LOCAL


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="a package, or a CSV of measurements")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="TEXT",
        help="accept only this shape or kernel, as compare prints it, or those with these words, such as "
        "'m=4096 k=64'",
    )
    add_subjects(parser, "accept")
    parser.add_argument("--reason", default="", metavar="TEXT", help="why, to be kept in the marker")
    parser.epilog = "Writes NAME.rpdb.accepted beside the package. Remove that file to take it back."


def main(arguments: argparse.Namespace) -> int:
    user = os.environ.get("USER", "")
    marker = accept(
        LOCAL, arguments.package, by=user, reason=arguments.reason, shapes=arguments.shape, of=arguments.of
    )
    print(marker)
    return 0
