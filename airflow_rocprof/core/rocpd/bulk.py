"""Copy partitions from many databases into one local file, inside SQLite."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.layout import PROCESSES, is_optiqs
from airflow_rocprof.core.rocpd.scrub import scrubbed_processes
from airflow_rocprof.core.rocpd.sources import DatabaseSource
from airflow_rocprof.core.rocpd.sqlite import quote
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.terminal import Advance

log = logging.getLogger(__name__)

_NOT_SQLITES_OWN = "tbl_name != 'sqlite_sequence'"
_MAX_TERMS = 500  # SQLite's limit for one compound SELECT

_Statements = list[tuple[str, str, str]]
"""The type, name and SQL of a table, and then of its indexes and triggers."""


def merge_sources(
    sources: Sequence[DatabaseSource],
    target: Path,
    keep: Sequence[str] | None,
    advance: Advance = lambda size: None,
) -> dict[str, int]:
    """Write the new local file ``target``, and return the checked number of rows in each of its tables.

    ``keep`` extends the allow-list of variables, and None turns scrubbing off. The caller sees to the cap on
    partitions (``cut``) and to versions (``by_version``), and discards ``target`` after a failure.
    """
    merger = _Merger(target, _page_size(sources), keep, advance)
    for source in sources:
        with sqlite.blaming(source.path, writing=target):
            merger.add(source)
    with sqlite.blaming(target, writing=target):
        merger.finish()
        _check_counts(target, merger.row_counts)
    return merger.row_counts


def _page_size(sources: Sequence[DatabaseSource]) -> int:
    """Large pages halve the time of a copy, but even an empty table takes one. Allow that a few percent."""
    tables = sum(len(partition.tables) for source in sources for partition in source.partitions)
    affordable = sum(source.size for source in sources) / (20 * tables)
    return next((size for size in (65536, 32768, 16384, 8192) if size <= affordable), 4096)


class _Merger:
    """Each CREATE costs SQLite a pass over the whole schema. So the entries of finished tables wait here,
    outside the file, while their pages stay in it. That keeps the time linear in the number of inputs."""

    def __init__(self, target: Path, page_size: int, keep: Sequence[str] | None, advance: Advance) -> None:
        self.target = target
        self.page_size = page_size
        self.keep = keep
        self.advance = advance
        self.row_counts: dict[str, int] = {}
        self.entries: list[Any] = []
        self.triggers: list[Any] = []
        self.names: set[str] = set()
        self.bases: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        self.views: dict[str, str] = {}

    def add(self, source: DatabaseSource) -> None:
        with closing(sqlite.connect_draft(self.target)) as db:
            db.execute(f"PRAGMA page_size = {self.page_size}")
            # Again, since SQLite has already turned its default into a number of the smaller pages.
            db.execute("PRAGMA cache_size = -2000")
            db.execute("PRAGMA ignore_check_constraints = ON")
            db.execute("ATTACH ? AS source", (sqlite.frozen_uri(source.settled),))
            schema = self._read_schema(db)
            db.execute("BEGIN")
            for partition in source.partitions:
                for base in partition.tables:
                    table = base + partition.uuid
                    self._copy(db, table, schema[table], self.keep if base == PROCESSES else None)
                    self.bases[base][table] = tuple(sqlite.columns_of(db, table))
                    self.advance(source.size / len(source.partitions) / len(partition.tables))
                self._set_entries_aside(db)
            for table in source.extra_tables:
                if table.lower() in self.names:
                    self._copy_renamed(db, table, source.path)
                else:
                    self._copy(db, table, schema[table], keep=None)
            self._set_entries_aside(db)
            db.execute("COMMIT")

    def finish(self) -> None:
        for base, tables in self.bases.items():
            if len(set(tables.values())) > 1:
                log.warning(
                    "The profiles' %s tables differ in their columns. Missing ones read as NULL.", base
                )
        with closing(sqlite.connect_draft(self.target)) as db:
            db.execute("BEGIN")
            views = self.views | {base: _base_view(base, tables) for base, tables in self.bases.items()}
            db.execute("PRAGMA writable_schema = ON")
            self.entries += [("view", name, name, 0, sql) for name, sql in views.items() if self._claim(name)]
            db.executemany("INSERT INTO sqlite_master VALUES (?, ?, ?, ?, ?)", self.entries + self.triggers)
            db.execute("COMMIT")

    def _read_schema(self, db: Connection) -> dict[str, _Statements]:
        """Note the source's views, and return all else by table, without Optiq's caches."""
        statements = defaultdict(list)
        for kind, name, table, sql in db.execute(
            "SELECT type, name, tbl_name, sql FROM source.sqlite_master"
            " WHERE sql NOT NULL ORDER BY type != 'table'"
        ):
            if kind == "view":
                self.views.setdefault(name, sql)
            elif not is_optiqs(name):
                statements[table].append((kind, name, sql))
        return statements

    def _claim(self, name: str) -> bool:
        """Reserve a name in the merged file. False if it is taken."""
        free = name.lower() not in self.names
        self.names.add(name.lower())
        return free

    def _copy(self, db: Connection, table: str, statements: _Statements, keep: Sequence[str] | None) -> None:
        """Make the table and fill it. Given ``keep``, its rows are processes, and are scrubbed on the way."""
        for kind, name, sql in statements:
            if not self._claim(name) and kind != "table":
                continue
            if kind == "trigger":  # Kept, but it must not fire on the copy.
                self.triggers.append((kind, name, table, 0, sql))
            else:
                db.execute(sql)
        self.row_counts[table] = sqlite.count_rows(db, table, "source")
        into, origin = f"INSERT INTO main.{quote(table)}", f"FROM source.{quote(table)}"
        if keep is not None:
            # The removed values never reach the file, so none can linger in its free space.
            columns = sqlite.columns_of(db, table)
            for rowid, changes in scrubbed_processes(db, table, keep, "source").items():
                values = ", ".join(f":{name}" if name in changes else quote(name) for name in columns)
                db.execute(f"{into} SELECT {values} {origin} WHERE rowid = :row", {**changes, "row": rowid})
        elif self.row_counts[table] and sqlite.has_generated_column(db, table):
            db.execute(f"{into} SELECT {', '.join(map(quote, sqlite.columns_of(db, table)))} {origin}")
        elif self.row_counts[table]:
            # In exactly this form, SQLite moves the stored records without decoding them.
            db.execute(f"{into} SELECT * {origin}")

    def _copy_renamed(self, db: Connection, table: str, path: Path) -> None:
        name = next(filter(self._claim, (f"{table}_{number}" for number in itertools.count(2))))
        log.warning(
            "Another input has a table %s too. That of %s is kept as %s.", table, location_of(path), name
        )
        db.execute(f"CREATE TABLE main.{quote(name)} AS SELECT * FROM source.{quote(table)}")
        self.row_counts[name] = sqlite.count_rows(db, table, "source")

    def _set_entries_aside(self, db: Connection) -> None:
        self.entries += db.execute(f"SELECT * FROM main.sqlite_master WHERE {_NOT_SQLITES_OWN}")
        db.execute("PRAGMA writable_schema = ON")
        db.execute(f"DELETE FROM main.sqlite_master WHERE {_NOT_SQLITES_OWN}")
        db.execute("PRAGMA writable_schema = OFF")


def _check_counts(target: Path, expected: dict[str, int]) -> None:
    with closing(sqlite.connect_frozen(target)) as db:
        for table, rows in expected.items():
            if (found := sqlite.count_rows(db, table)) != rows:
                raise RocprofError(f"The merged table {table} has {found:,} rows instead of {rows:,}.")


def _base_view(name: str, tables: Mapping[str, Sequence[str]]) -> str:
    """The statement that makes the view ``name`` out of ``tables``, which are given with their columns."""
    columns = list(dict.fromkeys(column for own in tables.values() for column in own))
    selects = [f"SELECT {_aligned(own, columns)} FROM {quote(table)}" for table, own in tables.items()]
    while len(selects) > _MAX_TERMS:
        groups = [selects[start : start + _MAX_TERMS] for start in range(0, len(selects), _MAX_TERMS)]
        selects = [f"SELECT * FROM ({' UNION ALL '.join(group)})" for group in groups]
    return f"CREATE VIEW {quote(name)} AS {' UNION ALL '.join(selects)}"


def _aligned(own: Sequence[str], columns: list[str]) -> str:
    if list(own) == columns:
        return "*"
    return ", ".join(quote(name) if name in own else f"NULL AS {quote(name)}" for name in columns)
