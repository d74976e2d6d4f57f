"""Take the environment variables that are not on the allow-list out of profiles."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from airflow_rocprof.core.process.environment import is_allowed
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.layout import PROCESSES, read_layout
from airflow_rocprof.core.util.files import staged


def scrubbed_environments(
    connection: sqlite3.Connection, table: str, keep: Sequence[str], schema: str = "main"
) -> list[tuple[str, int]]:
    """For each row of a process table, what may stay of its environment, and its rowid."""
    if "environment" not in sqlite.columns_of(connection, table, schema):
        return []
    rows = connection.execute(f"SELECT CAST(environment AS BLOB), rowid FROM {schema}.{sqlite.quote(table)}")
    return [(_scrub(environment or b"", keep), rowid) for environment, rowid in rows]


def _scrub(environment: bytes, keep: Sequence[str]) -> str:
    try:
        variables = json.loads(environment.decode(errors="replace"), strict=False)
    except ValueError:
        variables = None
    if not isinstance(variables, dict):
        return "{}"  # What cannot be read cannot be shown to be harmless.
    return json.dumps({name: value for name, value in variables.items() if is_allowed(name, keep)})


def scrub_in_place(path: Path, keep: Sequence[str] = ()) -> None:
    """Scrub a local database that is ours to change. Its ``-wal`` file, if any, is folded into it."""
    with (
        staged(path) as draft,
        sqlite.blaming(path, writing=path),
        closing(sqlite3.connect(path.absolute().as_uri(), uri=True, isolation_level=None)) as connection,
    ):
        connection.execute("PRAGMA journal_mode = DELETE")
        connection.execute("PRAGMA synchronous = OFF")
        for partition in read_layout(connection, path)[0]:
            for row in scrubbed_environments(connection, PROCESSES + partition.uuid, keep):
                connection.execute(
                    f"UPDATE {partition.table(PROCESSES)} SET environment = ? WHERE rowid = ?", row
                )
        # The old values linger in free space, which a rebuilt file does not have.
        connection.execute("VACUUM INTO ?", (draft.as_uri(),))
