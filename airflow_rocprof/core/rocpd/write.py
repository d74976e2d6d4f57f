"""Write timings that we took ourselves as a rocpd database, and label profiles with their shard."""

import json
import os
import platform
import sqlite3
import uuid
import zlib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.layout import METADATA, SHARD_TAG, read_layout
from airflow_rocprof.core.rocpd.schema import VERSION, schema_statements, table_suffix
from airflow_rocprof.core.util.files import staged

_CATEGORY = "KERNEL_DISPATCH"
_ONLY = 1  # The id of the one agent, queue, stream and code object


class Dispatch(NamedTuple):
    """One timed call. Times are nanoseconds, on ``CLOCK_BOOTTIME`` to line up with rocprofv3's."""

    name: str
    start: int
    end: int
    region: str = ""


def write_database(
    path: Path, dispatches: Sequence[Dispatch], device: Device, *, pid: int | None = None, command: str = ""
) -> None:
    """Write one profile, with a new identity, to a local file. ``pid`` defaults to this process."""
    guid = str(uuid.uuid4())
    with (
        staged(path) as draft,
        sqlite.blaming(path, writing=path),
        closing(sqlite.connect_draft(draft)) as connection,
    ):
        connection.execute("BEGIN")
        for statement in schema_statements(guid):
            connection.execute(statement)
        writer = _Writer(connection, guid, device, pid or os.getpid())
        writer.add_identity()
        writer.add_process(dispatches, command)
        writer.add_device()
        writer.add_dispatches(dispatches)
        connection.execute("COMMIT")


def label_shard(path: Path, shard: str) -> None:
    """Record in a local database that is ours to change which shard made it. The tag outlives any merge."""
    with sqlite.blaming(path, writing=path), closing(sqlite3.connect(path)) as connection, connection:
        for partition in read_layout(connection, path)[0]:
            table = partition.table(METADATA)
            connection.execute(f"DELETE FROM {table} WHERE tag = ?", (SHARD_TAG,))
            connection.execute(f"INSERT INTO {table} (tag, value) VALUES (?, ?)", (SHARD_TAG, shard))


class _Writer:
    def __init__(self, connection: sqlite3.Connection, guid: str, device: Device, pid: int) -> None:
        self.connection = connection
        self.guid = guid
        self.device = device
        self.pid = pid
        self.node = zlib.crc32(device.host.encode())

    def add(self, table: str, **values: object) -> None:
        columns, marks = ", ".join(map(sqlite.quote, values)), ", ".join("?" * len(values))
        statement = f"INSERT INTO rocpd_{table}{table_suffix(self.guid)} ({columns}) VALUES ({marks})"
        self.connection.execute(statement, tuple(values.values()))

    def add_owned(self, table: str, **values: object) -> None:
        self.add(table, nid=self.node, pid=self.pid, **values)

    def add_identity(self) -> None:
        tags = {"schema_version": VERSION, "uuid": table_suffix(self.guid), "guid": self.guid}
        for part, number in zip(("major", "minor", "patch"), VERSION.split("."), strict=True):
            tags[f"schema_version_{part}"] = number
        for tag, value in tags.items():
            self.add("metadata", tag=tag, value=value)

    def add_process(self, dispatches: Sequence[Dispatch], command: str) -> None:
        host = platform.uname()
        self.add(
            "info_node",
            id=self.node,
            hash=self.node,
            machine_id=uuid.uuid5(uuid.NAMESPACE_DNS, self.device.host).hex,
            hostname=self.device.host,
            system_name=host.system,
            release=host.release,
            version=host.version,
            hardware_name=host.machine,
            domain_name="",
        )
        start = min((dispatch.start for dispatch in dispatches), default=0)
        end = max((dispatch.end for dispatch in dispatches), default=0)
        self.add_owned(
            "info_process", id=self.pid, ppid=0, init=start, fini=end, start=start, end=end, command=command
        )
        self.add_owned("info_thread", id=self.pid, ppid=0, tid=self.pid, start=start, end=end)

    def add_device(self) -> None:
        indexes = dict.fromkeys(("absolute_index", "logical_index", "type_index"), self.device.index)
        names = dict.fromkeys(("name", "model_name", "product_name", "user_name"), self.device.model)
        kind = self.device.kind.upper()
        self.add_owned("info_agent", id=_ONLY, type=kind, uuid=0, vendor_name="", **indexes, **names)
        self.add_owned("info_queue", id=_ONLY, name="Default Queue")
        self.add_owned("info_stream", id=_ONLY, name="Default Stream")
        self.add_owned("info_code_object", id=_ONLY, agent_id=_ONLY, uri="")

    def add_dispatches(self, dispatches: Sequence[Dispatch]) -> None:
        strings = _numbered([_CATEGORY, *(dispatch.region for dispatch in dispatches)])
        for string, number in strings.items():
            self.add("string", id=number, string=string)
        kernels = _numbered([dispatch.name for dispatch in dispatches])
        for name, number in kernels.items():
            spellings = {f"{form}_kernel_name": name for form in ("demangled", "truncated", "formatted")}
            names = {"kernel_name": name, "display_name": name, "extdata": json.dumps(spellings)}
            self.add_owned("info_kernel_symbol", id=number, code_object_id=_ONLY, **names)
        # We do not know a launch's geometry, but readers multiply these columns.
        geometry = {f"{extent}_size_{axis}": 1 for extent in ("workgroup", "grid") for axis in "xyz"}
        place = {"tid": self.pid, "agent_id": _ONLY, "queue_id": _ONLY, "stream_id": _ONLY}
        for number, dispatch in enumerate(dispatches, start=1):
            stack = {"stack_id": number, "parent_stack_id": 0, "correlation_id": 0}
            self.add("event", id=number, category_id=strings[_CATEGORY], **stack)
            self.add_owned(
                "kernel_dispatch",
                id=number,
                dispatch_id=number,
                event_id=number,
                kernel_id=kernels[dispatch.name],
                region_name_id=strings[dispatch.region],
                start=dispatch.start,
                end=dispatch.end,
                **place,
                **geometry,
            )


def _numbered(names: list[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names), start=1)}
