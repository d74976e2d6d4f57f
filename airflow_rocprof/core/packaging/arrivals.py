"""Whether a database or a package that someone else writes is finished."""

import os
from collections.abc import Container
from contextlib import closing, suppress
from pathlib import Path

import psutil

from airflow_rocprof.core.packaging.index import is_our_package
from airflow_rocprof.core.packaging.verify import require_intact
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.facts import check_database
from airflow_rocprof.core.rocpd.index import INDEX_FILE
from airflow_rocprof.core.rocpd.inputs import find_databases
from airflow_rocprof.core.rocpd.layout import PROCESSES, read_layout
from airflow_rocprof.core.util.errors import InputError


def files_being_written() -> set[str]:
    """The files that a process has open for writing, as far as we may look into this host's processes."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {file.path for file in process.open_files() if file.flags & os.O_ACCMODE != os.O_RDONLY}
    return paths


def require_finished(path: Path, being_written: Container[str]) -> None:
    """Raise InputError, with what it lacks, unless the database or the package is whole."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if str(file.resolve()) in being_written:
            raise InputError(f"{file} is open for writing.")
    if is_our_package(path):
        require_intact(path)
    elif path.is_dir() and not (path / INDEX_FILE).is_file():
        raise InputError(f"{path} has no {INDEX_FILE}.")
    else:
        for database in find_databases([path]):
            _require_whole_profile(database)


def _require_whole_profile(database: Path) -> None:
    wal, _, journal = sqlite.sidecars(database.resolve())
    for file in (wal, journal):
        if file.exists() and file.stat().st_size:
            raise InputError(f"{database} was not closed by its writer: {file.name} lies beside it.")
    check_database(database)
    # The profiler commits the empty tables first, and a database of those is sound.
    with sqlite.blaming(database), closing(sqlite.connect_frozen(database)) as connection:
        for partition in read_layout(connection, database)[0]:
            if not sqlite.count_rows(connection, PROCESSES + partition.uuid):
                raise InputError(f"{database} has its tables, but no process in them.")
