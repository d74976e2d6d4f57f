import argparse
from pathlib import Path

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.packaging.verify import verify_package
from airflow_rocprof.core.util.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="the package")
    add_settings(parser, "scratch_dir")


def main(arguments: argparse.Namespace) -> int:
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
