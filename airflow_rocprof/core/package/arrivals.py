"""Whether a database or a package that someone else writes is finished."""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import psutil

from airflow_rocprof.core.package.files import is_our_package
from airflow_rocprof.core.package.verify import require_intact
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.facts import check_database
from airflow_rocprof.core.rocpd.inputs import INDEX_FILE, find_databases
from airflow_rocprof.core.rocpd.layout import PROCESSES, read_layout
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import lock_holder
from airflow_rocprof.core.util.locations import location_of

_RESERVED_BYTE = 2**30 + 1
"""SQLite locks this byte of a database during a write transaction."""
_WAL_WRITE_BYTE = 120
"""In WAL mode it locks this one of the ``-shm`` file instead."""


def files_being_written() -> set[str]:
    """The files that a process has open for writing, as far as we may look into this host's processes."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {file.path for file in process.open_files() if file.flags & os.O_ACCMODE != os.O_RDONLY}
    return paths


def has_writer(file: Path, being_written: Container[str]) -> bool:
    """SQLite's locks also show a transaction of another user, of a container or of another host."""
    real = os.path.realpath(file)
    if real in being_written:
        return True
    holders = lock_holder(real, _RESERVED_BYTE), lock_holder(f"{real}-shm", _WAL_WRITE_BYTE)
    return holders != (None, None)


def require_closed(path: Path, being_written: Container[str]) -> None:
    """Raise InputError if the database, or a file of the package, still has a writer."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if has_writer(file, being_written):
            raise InputError(f"{location_of(file)} is open for writing.")


def require_whole(path: Path) -> None:
    """Raise InputError, with what it lacks, unless the database or the package is whole."""
    if is_our_package(path):
        require_intact(path)
    elif path.is_dir() and not (path / INDEX_FILE).is_file():
        raise InputError(f"{location_of(path)} has no {INDEX_FILE}.")
    else:
        for database in find_databases([path]):
            _require_whole_profile(database)


def _require_whole_profile(database: Path) -> None:
    wal, _, journal = sqlite.sidecars(database.resolve())
    for file in (wal, journal):
        if file.exists() and file.stat().st_size:
            raise InputError(
                f"{location_of(database)} was not closed by its writer: {file.name} lies beside it."
            )
    check_database(database)
    # The profiler commits the empty tables first, and a database of those is sound.
    with sqlite.reading(database) as connection:
        for partition in read_layout(connection, database)[0]:
            if not sqlite.count_rows(connection, PROCESSES + partition.uuid):
                raise InputError(f"{location_of(database)} has its tables, but no process in them.")
