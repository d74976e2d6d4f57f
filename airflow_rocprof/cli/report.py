import argparse
from pathlib import Path

from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.report import render_report
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import staged


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="the package")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="the page to write")


def main(arguments: argparse.Namespace) -> int:
    package, out = arguments.package, arguments.out
    if not package.exists():
        raise InputError(f"{package} does not exist.")
    if not (package / MANIFEST_FILE).is_file():
        raise InputError(f"{package} has no {MANIFEST_FILE}. Make a package of it first, with 'package'.")
    manifest = read_document(Manifest, package / MANIFEST_FILE)
    inputs = [package, *(package / name for name in manifest.databases)]
    if any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"Writing {out} would change the package. Choose a file outside it.")
    page = render_report(package, manifest)
    with staged(out) as draft:
        draft.write_text(page, encoding="utf-8")
    print(out)
    return 0
