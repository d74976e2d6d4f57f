"""Whether a database or a package that someone else writes is finished."""

from collections.abc import Container
from contextlib import closing
from pathlib import Path

from airflow_rocprof.core.packaging.index import is_our_package
from airflow_rocprof.core.packaging.verify import require_intact
from airflow_rocprof.core.packaging.writers import has_writer
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.facts import check_database
from airflow_rocprof.core.rocpd.index import INDEX_FILE
from airflow_rocprof.core.rocpd.inputs import find_databases
from airflow_rocprof.core.rocpd.layout import PROCESSES, read_layout
from airflow_rocprof.core.util.errors import InputError


def require_closed(path: Path, being_written: Container[str]) -> None:
    """Raise InputError if the database, or a file of the package, still has a writer."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if has_writer(file, being_written):
            raise InputError(f"{file} is open for writing.")


def require_whole(path: Path) -> None:
    """Raise InputError, with what it lacks, unless the database or the package is whole."""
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
