"""Checked databases, in which each profile counts once."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Connection
from typing import Self

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.inputs import require_databases
from airflow_rocprof.core.rocpd.layout import PROCESSES, Partition, read_layout
from airflow_rocprof.core.rocpd.scrub import SCRUBBED_COLUMNS
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import scratch_folder
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.terminal import progress

log = logging.getLogger(__name__)

MAX_PARTITIONS = 256
"""In one file. Optiq keeps 8 bits for a partition's number, and SQLite slows down on a large schema."""


@dataclass(frozen=True)
class DatabaseSource:
    """A database, or some of its partitions."""

    path: Path
    """As the user named it."""
    settled: Path
    """What to read: ``path``, or a copy in scratch that includes the rows of its ``-wal`` file."""
    partitions: tuple[Partition, ...]
    extra_tables: tuple[str, ...]
    size: int
    """In bytes. For a part of a file, its share by the number of partitions."""

    @property
    def version(self) -> str:
        return self.partitions[0].version

    def only(self, partitions: Sequence[Partition], *, extra_tables: bool = True) -> Self:
        return replace(
            self,
            partitions=tuple(partitions),
            extra_tables=self.extra_tables if extra_tables else (),
            size=self.size * len(partitions) // len(self.partitions),
        )

    def connect(self) -> AbstractContextManager[Connection]:
        return sqlite.reading(self.settled, self.path)


@contextmanager
def open_inputs(inputs: Sequence[str | Path], settings: Settings | None) -> Iterator[list[DatabaseSource]]:
    """The sources in what a user has named, which can be read until the block ends."""
    with scratch_folder((settings or Settings()).scratch_root) as scratch:
        yield read_sources(require_databases(inputs), scratch)


def open_source(path: Path, scratch: Path) -> DatabaseSource:
    """Raises InputError for a missing, truncated or foreign file. The result lasts as ``scratch`` does."""
    settled = sqlite.settled(path, scratch)
    with sqlite.reading(settled, path) as connection:
        partitions, extra_tables = read_layout(connection, path)
    return DatabaseSource(path, settled, tuple(partitions), tuple(extra_tables), settled.stat().st_size)


def read_sources(
    databases: Sequence[Path], scratch: Path, newer: Container[Path] = ()
) -> list[DatabaseSource]:
    """Check the databases and leave out repeated profiles. Each source has one schema version.

    :param newer: Those that were written to after the others took a copy. Their profiles replace the copies.
    """
    with progress("Checking the inputs", len(databases)) as advance:
        files = []
        for path in databases:
            files.append(open_source(path, scratch))
            advance(1)
    files, sources = _without_outdated(files, newer), []
    for file, partitions in zip(files, _without_repeats(files), strict=True):
        versions = grouped((partition.version, partition) for partition in partitions)
        sources += [file.only(group, extra_tables=not place) for place, group in enumerate(versions.values())]
    return sources


def by_version(sources: Iterable[DatabaseSource]) -> dict[str, list[DatabaseSource]]:
    return grouped((source.version, source) for source in sources)


def cut(sources: Iterable[DatabaseSource], limit: int = MAX_PARTITIONS) -> list[list[DatabaseSource]]:
    """Fill batches of at most ``limit`` partitions, in order. A merged file may be divided."""
    batches: list[list[DatabaseSource]] = []
    room = 0
    for source in sources:
        taken = 0
        while taken < len(source.partitions):
            if not room:
                batches.append([])
                room = limit
            piece = source.partitions[taken : taken + room]
            batches[-1].append(source.only(piece, extra_tables=not taken))
            taken += len(piece)
            room -= len(piece)
    return batches


def _without_outdated(files: list[DatabaseSource], newer: Container[Path]) -> list[DatabaseSource]:
    renewed = {partition.uuid for file in files if file.path in newer for partition in file.partitions}
    current = []
    for file in files:
        kept = [each for each in file.partitions if file.path in newer or each.uuid not in renewed]
        if kept:
            current.append(file.only(kept))
    return current


def _without_repeats(files: list[DatabaseSource]) -> list[list[Partition]]:
    """What to take of each file. The first to have an added table goes before its copies, to keep that."""
    holders: dict[str, int] = {}
    for place, file in enumerate(files):
        for table in file.extra_tables:
            holders.setdefault(table, place)
    seen: dict[str, tuple[DatabaseSource, Partition]] = {}
    order = dict.fromkeys([*holders.values(), *range(len(files))])
    taken = {place: _unseen(files[place], seen) for place in order}
    for table, place in holders.items():
        if not taken[place]:
            other, _ = seen[files[place].partitions[0].uuid]
            raise InputError(
                f"{location_of(files[place].path)} repeats {location_of(other.path)}, "
                f"but only it has the added table {table}, which would be lost. Leave one of them out."
            )
    return [taken[place] for place in range(len(files))]


def _unseen(file: DatabaseSource, seen: dict[str, tuple[DatabaseSource, Partition]]) -> list[Partition]:
    """The partitions of ``file`` that no earlier file has. They are added to ``seen``."""
    fresh = []
    repeats = defaultdict(list)
    for partition in file.partitions:
        earlier, twin = seen.setdefault(partition.uuid, (file, partition))
        if earlier is file:
            fresh.append(partition)
        else:
            repeats[earlier].append((twin, partition))
    for earlier, pairs in repeats.items():
        _check_same(earlier, file, pairs)
        log.info(
            "%s repeats %d profile(s) of %s. A duplicate counts once.", file.path, len(pairs), earlier.path
        )
    return fresh


def _check_same(
    first: DatabaseSource, second: DatabaseSource, pairs: list[tuple[Partition, Partition]]
) -> None:
    if first.path.samefile(second.path):
        return
    with second.connect() as connection:
        connection.execute("ATTACH ? AS first", (sqlite.frozen_uri(first.settled),))
        for one, other in pairs:
            if set(one.tables) != set(other.tables) or not all(
                _same_rows(connection, base, one.uuid) for base in one.tables
            ):
                raise InputError(
                    f"{location_of(first.path)} and {location_of(second.path)} hold different profiles "
                    f"with the same uuid, {one.uuid}. Leave one of them out."
                )


def _same_rows(connection: Connection, base: str, uuid: str) -> bool:
    table = base + uuid
    columns = sqlite.columns_of(connection, table)
    if columns != sqlite.columns_of(connection, table, "first"):
        return False
    if sqlite.count_rows(connection, table) != sqlite.count_rows(connection, table, "first"):
        return False
    # A scrubbed copy is still the same profile.
    ignored = SCRUBBED_COLUMNS if base == PROCESSES else ()
    compared = ", ".join(sqlite.quote(name) for name in columns if name not in ignored)
    rows = [f"SELECT {compared} FROM {schema}.{sqlite.quote(table)}" for schema in ("main", "first")]
    return connection.execute(f"{rows[0]} EXCEPT {rows[1]} LIMIT 1").fetchone() is None
