"""Which of a folder's files go into a package."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from airflow_rocprof.core.model.kernel_file import KERNELS_FILE
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.model.shard_result import LOG_FILE, RESULT_FILE
from airflow_rocprof.core.util.files import STAGING_PREFIX

RESULT_FOLDERS = ("out", "profile", "tries")

_RESULT_FILES = (RESULT_FILE, MEASUREMENTS_FILE, KERNELS_FILE, LOG_FILE)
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
