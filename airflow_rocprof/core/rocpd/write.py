"""Write timings that we took ourselves as a rocpd database, and label profiles with their shard."""

import json
import os
import platform
import sqlite3
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.layout import METADATA, SHARD_TAG, read_layout
from airflow_rocprof.core.rocpd.sqlite import quote
from airflow_rocprof.core.util.files import staged

VERSION = "3.0.0"

# Without the prefix, and without "id" and "guid". AMD's importer wants exactly these names.
_COLUMNS = {
    "metadata": "tag value:TEXT",
    "string": "string",
    "info_node": "hash machine_id system_name hostname release version hardware_name domain_name",
    "info_process": "nid ppid pid init fini start end command environment extdata",
    "info_thread": "nid ppid pid tid name start end extdata",
    "info_agent": "nid pid type absolute_index logical_index type_index uuid name model_name vendor_name "
    "product_name user_name extdata",
    "info_queue": "nid pid name extdata",
    "info_stream": "nid pid name extdata",
    "info_pmc": "nid pid agent_id target_arch event_code instance_id name symbol description "
    "long_description component units value_type block expression is_constant is_derived extdata",
    "info_code_object": "nid pid agent_id uri load_base load_size load_delta storage_type extdata",
    "info_kernel_symbol": "nid pid code_object_id kernel_name display_name kernel_object "
    "kernarg_segment_size kernarg_segment_alignment group_segment_size private_segment_size sgpr_count "
    "arch_vgpr_count accum_vgpr_count extdata",
    "track": "nid pid tid name_id extdata",
    "event": "category_id stack_id parent_stack_id correlation_id call_stack line_info extdata",
    "arg": "event_id position type name value:TEXT extdata",
    "pmc_event": "event_id pmc_id value:REAL extdata",
    "region": "nid pid tid start end name_id event_id extdata",
    "sample": "track_id timestamp event_id extdata",
    "kernel_dispatch": "nid pid tid agent_id kernel_id dispatch_id queue_id stream_id start end "
    "private_segment_size group_segment_size workgroup_size_x workgroup_size_y workgroup_size_z "
    "grid_size_x grid_size_y grid_size_z region_name_id event_id extdata",
    "memory_copy": "nid pid tid start end name_id dst_agent_id dst_address src_agent_id src_address size "
    "queue_id stream_id region_name_id event_id extdata",
    "memory_allocate": "nid pid tid agent_id type level start end address size "
    "queue_id stream_id event_id extdata",
}
_JSON_COLUMNS = {"environment", "extdata", "call_stack", "line_info"}
_TEXT_ENDINGS = (
    *("name", "type", "description", "tag", "string", "machine_id", "release", "version", "command"),
    *("target_arch", "symbol", "component", "units", "block", "expression", "uri", "level"),
)

_KERNELS = """CREATE VIEW kernels AS
SELECT dispatch.id, dispatch.guid, dispatch.tid, category.string AS category, region.string AS region,
    symbol.display_name AS name, dispatch.nid, dispatch.pid,
    agent.absolute_index AS agent_abs_index, agent.logical_index AS agent_log_index,
    agent.type_index AS agent_type_index, agent.type AS agent_type,
    symbol.code_object_id, dispatch.kernel_id, dispatch.dispatch_id, dispatch.stream_id, dispatch.queue_id,
    queue.name AS queue, stream.name AS stream,
    dispatch.start, dispatch.end, dispatch.end - dispatch.start AS duration,
    grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z,
    workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y, workgroup_size_z AS workgroup_z,
    dispatch.group_segment_size AS lds_size, dispatch.private_segment_size AS scratch_size,
    symbol.arch_vgpr_count AS vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count,
    symbol.group_segment_size AS static_lds_size, symbol.private_segment_size AS static_scratch_size,
    event.stack_id, event.parent_stack_id, event.correlation_id AS corr_id
FROM rocpd_kernel_dispatch AS dispatch
JOIN rocpd_info_kernel_symbol AS symbol ON (symbol.guid, symbol.id) = (dispatch.guid, dispatch.kernel_id)
JOIN rocpd_info_agent AS agent ON (agent.guid, agent.id) = (dispatch.guid, dispatch.agent_id)
LEFT JOIN rocpd_event AS event ON event.guid = dispatch.guid AND event.id = dispatch.event_id
LEFT JOIN rocpd_string AS category ON category.guid = event.guid AND category.id = event.category_id
LEFT JOIN rocpd_string AS region ON region.guid = dispatch.guid AND region.id = dispatch.region_name_id
LEFT JOIN rocpd_info_queue AS queue ON queue.guid = dispatch.guid AND queue.id = dispatch.queue_id
LEFT JOIN rocpd_info_stream AS stream ON stream.guid = dispatch.guid AND stream.id = dispatch.stream_id"""

# As in AMD's files: microseconds, with the average cut to whole nanoseconds first.
_TOP_KERNELS = """CREATE VIEW top_kernels AS
SELECT name, calls AS total_calls, ns / 1e3 AS total_duration, ns / calls / 1e3 AS average,
    100.0 * ns / sum(ns) OVER () AS percentage
FROM (
    SELECT symbol.display_name AS name, count(*) AS calls, sum(dispatch.end - dispatch.start) AS ns
    FROM rocpd_kernel_dispatch AS dispatch
    JOIN rocpd_info_kernel_symbol AS symbol ON symbol.guid = dispatch.guid AND symbol.id = dispatch.kernel_id
    GROUP BY symbol.display_name
)
ORDER BY ns DESC"""

_CATEGORY = "KERNEL_DISPATCH"
_ONLY = 1  # The id of the one agent, queue, stream and code object


def _table_suffix(guid: str) -> str:
    return "_" + guid.replace("-", "_")


def _schema_statements(guid: str) -> Iterator[str]:
    """What makes an empty database for the profile ``guid``."""
    for name, columns in _COLUMNS.items():
        definitions = ["id INTEGER PRIMARY KEY"]
        if name != "metadata":
            definitions.append(f"guid TEXT NOT NULL DEFAULT '{guid}'")
        definitions += map(_definition, columns.split())
        table = f"rocpd_{name}{_table_suffix(guid)}"
        yield f"CREATE TABLE {table} ({', '.join(definitions)})"
        yield f"CREATE VIEW rocpd_{name} AS SELECT * FROM {table}"
    yield from (_KERNELS, _TOP_KERNELS)


def _definition(column: str) -> str:
    name, _, declared = column.partition(":")
    if name in _JSON_COLUMNS:
        return f"{quote(name)} JSONB NOT NULL DEFAULT '{{}}'"
    return f"{quote(name)} {declared or ('TEXT' if name.endswith(_TEXT_ENDINGS) else 'INTEGER')}"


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
        for statement in _schema_statements(guid):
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
        statement = f"INSERT INTO rocpd_{table}{_table_suffix(self.guid)} ({columns}) VALUES ({marks})"
        self.connection.execute(statement, tuple(values.values()))

    def add_owned(self, table: str, **values: object) -> None:
        self.add(table, nid=self.node, pid=self.pid, **values)

    def add_identity(self) -> None:
        tags = {"schema_version": VERSION, "uuid": _table_suffix(self.guid), "guid": self.guid}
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
