import argparse
import sys
from pathlib import Path

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.core.results.package import MOST_DATABASES, PackageOptions, build_package


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a database, folder, glob, package, index file or shard result",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="NAME.rpdb",
        help="the package; .rpdb is added if it is missing (default: rocpd-DATE-TIME.rpdb)",
    )
    parser.add_argument(
        "--plan",
        type=Path,
        metavar="DIR",
        help="the folder that split wrote; what it misses makes the package partial",
    )
    parser.add_argument("--replace", action="store_true", help="replace a package of that name")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--move", action="store_true", help="remove the inputs once the package is verified")
    mode.add_argument(
        "--index-only", action="store_true", help="list the databases where they are, unmerged and unscrubbed"
    )
    parser.add_argument(
        "--max-databases",
        type=int,
        default=1,
        metavar="N",
        help=f"merge down to this many databases, from 1 to {MOST_DATABASES} (default: 1)",
    )
    parser.add_argument(
        "--no-scrub", action="store_true", help="keep every environment variable in the databases"
    )
    add_settings(parser, "keep_env", "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    options = PackageOptions(
        move=arguments.move,
        index_only=arguments.index_only,
        max_databases=arguments.max_databases,
        scrub=not arguments.no_scrub,
        settings=read_settings(arguments),
    )
    package, manifest = build_package(
        arguments.inputs, arguments.out, plan_dir=arguments.plan, replace=arguments.replace, options=options
    )
    if manifest.status == "partial":
        print(manifest.summary(), file=sys.stderr)
    print(package)
    return 0
