"""Which of a folder's files go into a package."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from airflow_rocprof.core.files import STAGING_PREFIX

_BUILD_FOLDERS = ("build", "build_tmp", "0_Build", "1_BenchmarkProblems", "4_LibraryClient", ".rocprofv3")
# Even a damaged database holds its process's environment, so none gets in as a plain file.
_DATABASE_ENDINGS = (".db", ".db-wal", ".db-shm", ".db-journal")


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


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
