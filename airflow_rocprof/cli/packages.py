"""``package``, ``verify``, ``report`` and ``logic``: the commands on packages."""

import argparse
import sys
from pathlib import Path

from airflow_rocprof.cli._arguments import add_options, add_settings, read_options, read_settings, store_for
from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.package.build import PackageOptions, build_package
from airflow_rocprof.core.package.tensile import LogicOptions, make_logic
from airflow_rocprof.core.package.verify import verify_package
from airflow_rocprof.core.report.page import write_report
from airflow_rocprof.core.util.errors import InputError


def configure_package(parser: argparse.ArgumentParser) -> None:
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


def do_package(arguments: argparse.Namespace) -> int:
    options = read_options(arguments, PackageOptions, settings=read_settings(arguments))
    package, manifest = build_package(
        arguments.inputs, arguments.out, plan_dir=arguments.plan, replace=arguments.replace, options=options
    )
    if manifest.status == "partial":
        print(manifest.summary(), file=sys.stderr)
    print(package)
    return 0


def configure_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="the package")
    add_settings(parser, "scratch_dir")


def do_verify(arguments: argparse.Namespace) -> int:
    package = arguments.package
    if not package.exists() and (with_suffix := Path(f"{package}{PACKAGE_SUFFIX}")).exists():
        package = with_suffix
    damage = []
    for finding in verify_package(package, read_settings(arguments)):
        if finding.kind == "optiq":
            print(finding)
        else:
            damage.append(f"  {finding}")
    if damage:
        raise InputError("\n".join([f"{package} differs from its manifest.", *damage]))
    print(f"{package} is intact.")
    return 0


def configure_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="the package")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="the page to write")


def do_report(arguments: argparse.Namespace) -> int:
    write_report(arguments.package, arguments.out)
    print(arguments.out)
    return 0


def configure_logic(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="NAME.rpdb", help="the package of a Tensile sweep")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets a logic file for each problem type")
    add_options(parser, LogicOptions, "how Tensile runs")
    add_settings(parser, "tensile_path", "rocm_path", "pass_env", "scratch_dir")


def do_logic(arguments: argparse.Namespace) -> int:
    options = read_options(arguments, LogicOptions)
    with store_for(arguments, arguments.package, arguments.out) as store:
        files = make_logic(arguments.package, arguments.out, options, read_settings(arguments), store)
    print(*files, sep="\n")
    return 0
