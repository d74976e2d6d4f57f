"""What a database holds, as its own schema tells."""

import re
import sqlite3
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.rocpd.sqlite import quote
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

METADATA = "rocpd_metadata"
PROCESSES = "rocpd_info_process"
SHARD_TAG = "airflow_rocprof_shard"

# The tables of Optiq's present releases, those of its earlier ones, and its indexes.
_OPTIQS = re.compile(
    r"roc_optiq_.*"
    r"|event_levels_(launch|dispatch|mem_).*|(histogram|track_info)_\d.*"
    r"|rocpd_\w+_idx_[0-9a-f_]{32,}"
)
_LOOK_ALIKES = {
    "rocpd_op": "an RPD trace from rocmProfileData, a different format despite its table names",
    "KERN": "a result of rocprof version 1. Profile again with rocprofv3",
    "compute_workload": "an analysis database of rocprof-compute",
}


@dataclass(frozen=True)
class Partition:
    """One process's set of tables."""

    uuid: str
    """The suffix of its tables' names."""
    version: str
    shard: str | None
    """The shard that recorded it, where ``label_shard`` has said so."""
    tables: tuple[str, ...]
    """Without the suffix."""

    @property
    def has_known_schema(self) -> bool:
        return self.version.partition(".")[0] == "3"

    def table(self, base: str) -> str:
        """The name of one of its tables, quoted for SQL."""
        return quote(base + self.uuid)


def is_optiqs(name: str) -> bool:
    """Whether a table or an index is among the caches that Optiq adds to a file that it opens."""
    return _OPTIQS.fullmatch(name) is not None


def read_layout(connection: sqlite3.Connection, path: Path) -> tuple[list[Partition], list[str]]:
    """The partitions, and the names of the tables that a user or a tool has added beside them."""
    names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    uuids = [name.removeprefix(METADATA) for name in names if name.startswith(f"{METADATA}_")]
    tables: dict[str, list[str]] = {uuid: [] for uuid in uuids}
    lengths = sorted({len(uuid) for uuid in uuids})
    extras = []
    for name in names:
        if name.startswith("sqlite_") or is_optiqs(name):
            continue
        if uuid := next((name[-length:] for length in lengths if name[-length:] in tables), None):
            tables[uuid].append(sys.intern(name.removesuffix(uuid)))
        else:
            extras.append(name)
    if not tables:
        raise InputError(f"{location_of(path)} is not a rocpd database: it is {_describe(names)}.")
    partitions = [_partition(connection, path, uuid, bases) for uuid, bases in tables.items() if bases]
    _check_complete(connection, path, partitions)
    return partitions, extras


def _describe(tables: Collection[str]) -> str:
    for table, description in _LOOK_ALIKES.items():
        if table in tables:
            return description
    return "an SQLite file without rocpd's tables" if tables else "an SQLite file with no tables"


def _partition(connection: sqlite3.Connection, path: Path, uuid: str, tables: list[str]) -> Partition:
    tags = dict(connection.execute(f"SELECT tag, value FROM {quote(METADATA + uuid)}"))
    if not tags.get("schema_version"):
        raise InputError(f"{location_of(path)} is incomplete: the profile {uuid} has no schema version.")
    return Partition(uuid, str(tags["schema_version"]), tags.get(SHARD_TAG), tuple(tables))


def _check_complete(connection: sqlite3.Connection, path: Path, partitions: list[Partition]) -> None:
    """Every table that a base view reads must be there."""
    views = connection.execute(
        "SELECT name, sql FROM sqlite_master WHERE type = 'view' AND name GLOB 'rocpd_*'"
    )
    for base, sql in views.fetchall():
        for partition in partitions:
            if base not in partition.tables and base + partition.uuid in sql:
                raise InputError(
                    f"{location_of(path)} is incomplete: it lacks the table {base}{partition.uuid}."
                )
