"""Read databases one process at a time. The views of a merged file are many times slower."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from sqlite3 import Connection, Cursor
from typing import NamedTuple, TypeVar

from airflow_rocprof.core.rocpd.layout import Partition
from airflow_rocprof.core.rocpd.sources import DatabaseSource
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.terminal import progress

T = TypeVar("T")

UNKNOWN = "(unknown)"
COPY_AGENT = "iif(dst_agent_id IN (SELECT id FROM {info_agent} WHERE type='GPU'), dst_agent_id, src_agent_id)"
"""A copy belongs to the GPU that it goes to, or else to the agent that it comes from."""
LAUNCH_SIZES = ", ".join(
    f"printf('%dx%dx%d', {of}_size_x, {of}_size_y, {of}_size_z)" for of in ("grid", "workgroup")
)
MARKER_CATEGORIES = "SELECT id FROM {string} WHERE string LIKE '%MARKER%'"
"""rocprofv3 calls them MARKER_*, and rocprof-sys rocm_marker_api."""

_MAX_THREADS = 8
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")


class Agent(NamedTuple):
    kind: str
    number: int
    node: int
    """Containers renumber the GPUs, but not their nodes in the topology."""
    model: str

    def __str__(self) -> str:
        return f"{self.kind} {self.number}"


class Process:
    """One partition of an open database."""

    def __init__(self, connection: Connection, partition: Partition) -> None:
        self.connection, self.partition = connection, partition

    def has(self, table: str) -> bool:
        return f"rocpd_{table}" in self.partition.tables

    def select(self, sql: str, *values: object) -> Cursor:
        """In the SQL, ``{x}`` stands for this process's table ``rocpd_x``."""
        named = re.sub(r"{(\w+)}", lambda found: self.partition.table(f"rocpd_{found[1]}"), sql)
        return self.connection.execute(named, values)

    def text(self, sql: str, *values: object) -> str:
        return next((str(value) for (value,) in self.select(sql, *values) if value is not None), UNKNOWN)

    def string(self, string_id: int) -> str:
        return self.text("SELECT string FROM {string} WHERE id = ?", string_id)

    def kernel_name(self, kernel_id: int) -> str:
        return self.text("SELECT display_name FROM {info_kernel_symbol} WHERE id = ?", kernel_id)

    @cached_property
    def host(self) -> str:
        return self.text("SELECT hostname FROM {info_node}")

    @cached_property
    def pid(self) -> int | None:
        return next((pid for (pid,) in self.select("SELECT pid FROM {info_process}")), None)

    @cached_property
    def rank(self) -> int | None:
        try:
            variables = dict(json.loads(self.text("SELECT environment FROM {info_process}"), strict=False))
        except (ValueError, TypeError):
            return None
        found = (str(variables.get(name)) for name in _RANK_VARIABLES)
        return next((int(text) for text in found if re.fullmatch(r"[0-9]{1,9}", text)), None)

    @cached_property
    def agents(self) -> dict[int, Agent]:
        rows = self.select(
            """SELECT id, type, coalesce(type_index, 0), coalesce(absolute_index, 0),
                      coalesce(nullif(product_name, ''), name, '') FROM {info_agent}"""
        )
        return {number: Agent(*fields) for number, *fields in rows}


def read_in_turn(sources: Iterable[DatabaseSource], read: Callable[[Process], Iterable[T]]) -> Iterator[T]:
    for source in sources:
        if not source.partitions[0].has_known_schema:
            raise InputError(
                f"{location_of(source.path)} has schema {source.version}, and we read 3.x only. Use query."
            )
        with source.connect() as connection:
            for partition in source.partitions:
                yield from read(Process(connection, partition))


def read_at_once(sources: Sequence[DatabaseSource], read: Callable[[Process], Iterable[T]]) -> Iterator[T]:
    """SQLite works without Python's lock, so each core takes some of the processes."""
    workers = min(_MAX_THREADS, len(os.sched_getaffinity(0)))
    pieces = [
        source.only(source.partitions[first::workers])
        for source in sources
        for first in range(min(workers, len(source.partitions)))
    ]
    with ThreadPoolExecutor(workers) as pool, progress("Summarising", len(pieces)) as advance:
        for items in pool.map(lambda piece: list(read_in_turn([piece], read)), pieces):
            yield from items
            advance(1)
