"""Read-only SQL over any inputs, as if they had been merged."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.rocpd.bulk import merge_sources
from airflow_rocprof.core.rocpd.inputs import require_databases
from airflow_rocprof.core.rocpd.sources import DatabaseSource, read_sources
from airflow_rocprof.core.rocpd.sqlite import connect_frozen
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.terminal import progress

_STEPS_BETWEEN_SIGNALS = 1_000_000


def open_profiles(inputs: Sequence[str | Path], settings: Settings | None = None) -> sqlite3.Connection:
    """A connection that shows all the inputs through the usual views, and that can change nothing."""
    with scratch_folder((settings or Settings()).scratch_root) as scratch:
        sources = read_sources(require_databases(inputs), scratch)
        # The scratch folder goes at once. A file in it lives on, nameless, until the connection is closed.
        connection = connect_frozen(_as_one_file(sources, scratch))
    connection.execute("PRAGMA query_only = ON")
    connection.set_authorizer(_authorize)
    # Python runs its signal handlers only between Python calls, so give a long query some.
    connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
    return connection


@contextmanager
def run_query(
    inputs: Sequence[str | Path], sql: str, settings: Settings | None = None
) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """The column names and the rows of one statement. The rows are read as the block asks for them."""
    with closing(open_profiles(inputs, settings)) as connection:
        try:
            cursor = connection.execute(sql)
            if cursor.description is None:
                raise InputError("The SQL is not a query. Give one SELECT statement.")
            yield [column[0] for column in cursor.description], cursor
        except (sqlite3.Error, UnicodeError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_AUTH):
                raise InputError("Queries are read-only, and see only their inputs.") from error
            names = ", ".join(map(location_of, inputs))
            raise InputError(f"The query on {names} failed: {str(error).rstrip('.')}.") from error


def _as_one_file(sources: list[DatabaseSource], scratch: Path) -> Path:
    """SQLite attaches ten files at most, so several are merged, with no cap on partitions or versions."""
    if len(sources) == 1:
        return sources[0].settled
    with progress("Combining the inputs", sum(source.size for source in sources)) as advance:
        merge_sources(sources, scratch / "all.db", keep=None, advance=advance)
    return scratch / "all.db"


def _authorize(action: int, name: str | None, argument: str | None, *context: str | None) -> int:
    """Close the ways around ``query_only``: ATTACH and VACUUM INTO make files, and a pragma turns it off."""
    if action == sqlite3.SQLITE_ATTACH:
        return sqlite3.SQLITE_DENY
    if action == sqlite3.SQLITE_PRAGMA and name and argument is not None:
        only_reads = name.lower().endswith(("info", "_list", "_check"))
        return sqlite3.SQLITE_OK if only_reads else sqlite3.SQLITE_DENY
    return sqlite3.SQLITE_OK
