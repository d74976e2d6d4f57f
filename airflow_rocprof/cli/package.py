import argparse
import sys
from pathlib import Path

from airflow_rocprof.cli._options import add_options, add_settings, given_options, read_settings
from airflow_rocprof.core.packaging import PackageOptions, build_package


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
    add_options(parser, PackageOptions, "what goes in")
    add_settings(parser, "keep_env", "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
    options = PackageOptions(settings=read_settings(arguments), **given_options(arguments, PackageOptions))
    package, manifest = build_package(
        arguments.inputs, arguments.out, plan_dir=arguments.plan, replace=arguments.replace, options=options
    )
    if manifest.status == "partial":
        print(manifest.summary(), file=sys.stderr)
    print(package)
    return 0
