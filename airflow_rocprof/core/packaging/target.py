"""A package's name, and whether what has that name now may be replaced."""

import posixpath
from collections.abc import Iterable
from datetime import datetime
from os.path import realpath
from pathlib import Path

from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.packaging.index import is_our_package
from airflow_rocprof.core.rocpd.index import INDEX_FILE, TOP_KEY
from airflow_rocprof.core.util.errors import InputError


def package_name(name: str, when: datetime) -> str:
    """A path or a URI with the suffix. One that ends in no name gets ``rocpd-DATE-TIME``."""
    name = name.rstrip("/") or name
    folder, last = posixpath.split(name)
    dated = f"rocpd-{when:%Y%m%d-%H%M%S}{PACKAGE_SUFFIX}"
    if last in ("", "."):
        return posixpath.join(folder, dated)
    if last in ("..", "~") or folder.endswith(":"):  # A folder that has no name, or a whole bucket
        return posixpath.join(name, dated)
    return name.removesuffix(PACKAGE_SUFFIX) + PACKAGE_SUFFIX


def check_replaceable(out: Path, *, replace: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not _is_package(out):
        raise InputError(f"{out} exists and is not a package, so it is never replaced. Choose another name.")
    if not replace:
        raise InputError(f"{out} exists already. Choose another name, or ask to replace it (--replace).")


def _is_package(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    if is_our_package(folder):
        return True
    if (folder / INDEX_FILE).is_file():
        return TOP_KEY.encode() in (folder / INDEX_FILE).read_bytes()
    return all(file.is_file() and file.suffix.startswith(".db") for file in folder.iterdir())


def check_holds_no_input(out: Path, inputs: Iterable[Path]) -> None:
    folder = out.resolve()
    for path in inputs:
        # A link inside the folder would go with it, wherever it points.
        places = Path(realpath(path)), Path(realpath(path.parent), path.name)
        if any(place.is_relative_to(folder) for place in places):
            raise InputError(f"The output {out} is or holds the input {path}. Choose another output.")


def check_lies_in_none(out: Path, folders: Iterable[Path]) -> None:
    for folder in folders:
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The output {out} lies in the input {folder}, and would change it.")
