import argparse
from pathlib import Path

from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.files import staged
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.results.report import render_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="NAME.rpdb", help="the package")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="the page to write")


def main(arguments: argparse.Namespace) -> int:
    page = render_report(arguments.package, read_document(Manifest, arguments.package / MANIFEST_FILE))
    with staged(arguments.out) as draft:
        draft.write_text(page, encoding="utf-8")
    print(arguments.out)
    return 0
