"""``index.yaml``, in the form that AMD's Python reader and Optiq both accept."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from airflow_rocprof.core.model.manifest import MANIFEST_FILE
from airflow_rocprof.core.rocpd.index import INDEX_FILE, PACKAGE_VERSION, TOP_KEY

# A comment, because no reader can trip over one.
_SIGNATURE = f"# Written by airflow-rocprof. The rest of the package is described in {MANIFEST_FILE}.\n"


def write_index(package: Path, databases: Sequence[str]) -> None:
    listing = {"rocpd_package_version": PACKAGE_VERSION, "path": ".", "files": list(databases)}
    text = yaml.safe_dump({TOP_KEY: {"rocpd": listing}}, sort_keys=False, allow_unicode=True)
    (package / INDEX_FILE).write_text(_SIGNATURE + text, encoding="utf-8")


def is_our_package(folder: Path) -> bool:
    """Whether we wrote it, so that it should have a manifest. Others use that file name too."""
    signs = ((INDEX_FILE, _SIGNATURE), (MANIFEST_FILE, '"created_by": "airflow-rocprof'))
    return any(_head_has(folder / name, sign) for name, sign in signs)


def _head_has(file: Path, sign: str) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return sign.encode() in stream.read(512)
