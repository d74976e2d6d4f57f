"""A package's folder: its name, its index, which files go in, and what it may replace."""

import os
import posixpath
import shutil
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from os.path import realpath
from pathlib import Path

import yaml

from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PACKAGE_SUFFIX
from airflow_rocprof.core.model.measurements import KERNELS_FILE, MEASUREMENTS_FILE
from airflow_rocprof.core.model.shard_result import LOG_FILE, RESULT_FILE
from airflow_rocprof.core.rocpd.inputs import INDEX_FILE, PACKAGE_VERSION, TOP_KEY
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import STAGING_PREFIX
from airflow_rocprof.core.util.locations import location_of

RESULT_FOLDERS = ("out", "profile", "tries")

_RESULT_FILES = (RESULT_FILE, MEASUREMENTS_FILE, KERNELS_FILE, LOG_FILE)
_BUILD_FOLDERS = ("build", "build_tmp", "0_Build", "1_BenchmarkProblems", "4_LibraryClient", ".rocprofv3")
# Even a damaged database holds its process's environment, so none gets in as a plain file.
_DATABASE_ENDINGS = (".db", ".db-wal", ".db-shm", ".db-journal")

# A comment, because no reader can trip over one.
_SIGNATURE = f"# Written by airflow-rocprof. The rest of the package is described in {MANIFEST_FILE}.\n"


def files_to_keep(folder: Path) -> dict[str, Path]:
    """The plain files by their relative paths, without databases, builds and links."""
    kept = {}
    for parent, folders, names in os.walk(folder, onerror=_raise_unless_absent):
        folders[:] = [
            name for name in folders if name not in _BUILD_FOLDERS and not name.startswith(STAGING_PREFIX)
        ]
        for file in (Path(parent, name) for name in names if not name.endswith(_DATABASE_ENDINGS)):
            if file.is_file() and not file.is_symlink():
                kept[str(file.relative_to(folder))] = file
    return dict(sorted(kept.items()))


def files_of_result(folder: Path) -> dict[str, Path]:
    """Like ``files_to_keep``, for a shard result. Its folder may hold the user's own files too."""
    files = {name: folder / name for name in _RESULT_FILES if (folder / name).is_file()}
    for subfolder in RESULT_FOLDERS:
        files |= {f"{subfolder}/{name}": file for name, file in files_to_keep(folder / subfolder).items()}
    return files


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)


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
        raise InputError(
            f"{location_of(out)} exists and is not a package, so it is never replaced. Choose another name."
        )
    if not replace:
        raise InputError(
            f"{location_of(out)} exists already. Choose another name, or ask to replace it (--replace)."
        )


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
            raise InputError(
                f"The output {location_of(out)} is or holds the input {location_of(path)}. "
                "Choose another output."
            )


def check_lies_in_none(out: Path, folders: Iterable[Path]) -> None:
    for folder in folders:
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"The output {location_of(out)} lies in the input {location_of(folder)}, and would change it."
            )
