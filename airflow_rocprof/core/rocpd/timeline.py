"""Write kernels, copies, API calls and markers as Chrome's trace events, which Perfetto opens.

Rows go from SQLite to the file one by one, so memory does not grow with them.
"""

import gzip
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from sqlite3 import Cursor
from typing import NamedTuple

import msgspec

from airflow_rocprof.core.model.manifest import MANIFEST_FILE
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import is_shard_result
from airflow_rocprof.core.model.time_use import kind_of
from airflow_rocprof.core.rocpd.inputs import require_databases
from airflow_rocprof.core.rocpd.processes import COPY_AGENT, MARKER_CATEGORIES, UNKNOWN, Process, read_in_turn
from airflow_rocprof.core.rocpd.sources import DatabaseSource, read_sources
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import scratch_folder, staged
from airflow_rocprof.core.util.locations import Inputs, Location, name_of
from airflow_rocprof.core.util.options import Form, option
from airflow_rocprof.core.util.store import LOCAL, Store
from airflow_rocprof.core.util.terminal import progress

_SECONDS = Form("SECONDS", float)
_NAMES_CACHED = 4096
_EVENTS_AT_ONCE = 1000
_LONGEST_SECONDS = 10**9

# ?1 is the moment that counts as 0, and ?2 to ?3 the window.
_TIMES = "CAST(start - ?1 AS INTEGER), CAST(end - ?1 AS INTEGER)"
_IN_WINDOW = "WHERE end >= start AND end - ?1 >= ?2 AND start - ?1 < ?3 ORDER BY start, end DESC"
_KERNELS = f"""
    SELECT {_TIMES}, agent_id, queue_id, kernel_id,
           printf('"grid":"%dx%dx%d","workgroup":"%dx%dx%d"', grid_size_x, grid_size_y, grid_size_z,
                  workgroup_size_x, workgroup_size_y, workgroup_size_z)
    FROM {{kernel_dispatch}} {_IN_WINDOW}"""
_COPIES = f"SELECT {_TIMES}, {COPY_AGENT}, name_id, printf('%d', size) FROM {{memory_copy}} {_IN_WINDOW}"
_REGIONS = f"""
    SELECT {_TIMES}, tid, name_id,
           iif(category_id IN ({MARKER_CATEGORIES}), coalesce(event.extdata, ''), NULL)
    FROM {{region}} LEFT JOIN {{event}} AS event ON event.id = event_id {_IN_WINDOW}"""
# A marker without a length, from roctxMark, is stored as a sample.
_MARKS = f"""
    SELECT {_TIMES}, tid, name_id, marker FROM (
        SELECT timestamp AS start, timestamp AS end, tid, name_id, coalesce(event.extdata, '') AS marker
        FROM {{sample}} JOIN {{track}} AS track ON track.id = track_id
        JOIN {{event}} AS event ON event.id = event_id WHERE category_id IN ({MARKER_CATEGORIES})
    ) {_IN_WINDOW}"""
_STARTS = {"kernel_dispatch": "start", "memory_copy": "start", "region": "start", "sample": "timestamp"}


@dataclass(frozen=True, kw_only=True)
class Window:
    start: float = option(
        0.0, "Leave out what ends earlier than this after the first event.", _SECONDS, templated=True
    )
    end: float | None = option(None, "Leave out what starts this late or later.", _SECONDS, templated=True)

    def in_ns(self) -> tuple[int, int]:
        with suppress(TypeError, ValueError):
            start, end = float(self.start), math.inf if self.end is None else float(self.end)
            if 0 <= start < end:
                return round(min(start, _LONGEST_SECONDS) * 1e9), round(min(end, _LONGEST_SECONDS) * 1e9)
        raise InputError(f"A window is in seconds, with 0 <= start < end, not {self.start} to {self.end}.")


def export_timeline(
    inputs: Inputs, out: Location, window: Window, settings: Settings, store: Store = LOCAL
) -> str:
    """Write ``out``, and return the text by which others find it."""
    if not name_of(out).endswith((".json", ".json.gz")):
        raise InputError(f"{out} must end in .json, or in .json.gz to be compressed.")
    limits = window.in_ns()
    databases = require_databases(store.fetch_inputs(inputs))
    folder = store.place(out).resolve().parent
    if (folder / MANIFEST_FILE).exists() or is_shard_result(folder):
        raise InputError(f"{out} would lie in a package or a shard result, which must not change.")
    with store.exclusive(out), scratch_folder(settings.scratch_root) as scratch:
        events = _events(read_sources(databases, scratch), limits)
        with staged(target := store.draft(out)) as draft:
            if not _write(events, draft, compressed=name_of(out).endswith(".gz")):
                where = "" if window == Window() else " in this window"
                raise InputError(f"The profiles have no kernel, copy, API call or marker{where}.")
        return store.publish(target, out)


def _write(events: Iterator[str], path: Path, *, compressed: bool) -> bool:
    """Whether there was any event."""
    separator = ""
    with gzip.open(path, "wb", compresslevel=3) if compressed else path.open("wb") as file:
        file.write(b'{"displayTimeUnit":"ns","traceEvents":[\n')
        while batch := list(islice(events, _EVENTS_AT_ONCE)):
            file.write((separator + ",\n".join(batch)).encode())
            separator = ",\n"
        file.write(b"\n]}\n")
    return bool(separator)


class _Beginning(NamedTuple):
    shard: str
    rank: int
    host: str
    time: int
    uuid: str


def _beginning(process: Process) -> Iterator[_Beginning]:
    queries = (
        f"SELECT min({time}) FROM {{{table}}}" for table, time in _STARTS.items() if process.has(table)
    )
    found = [process.select(query).fetchone()[0] for query in queries]
    if times := [int(time) for time in found if isinstance(time, int | float)]:
        partition = process.partition
        yield _Beginning(partition.shard or "", process.rank or 0, process.host, min(times), partition.uuid)


def _events(sources: Sequence[DatabaseSource], window: tuple[int, int]) -> Iterator[str]:
    beginnings = sorted(read_in_turn(sources, _beginning))
    # Hosts have clocks of their own, so each starts at 0. Containers repeat pids, so we number the processes.
    origins = {each.host: each.time for each in sorted(beginnings, key=lambda each: -each.time)}
    numbers = {each.uuid: number for number, each in enumerate(beginnings, start=1)}
    with progress("Writing the timeline", len(numbers)) as advance:

        def events_of(process: Process) -> Iterator[str]:
            if number := numbers.get(process.partition.uuid):
                yield from _Tracks(process, number).events(origins[process.host], *window)
                advance(1)

        yield from read_in_turn(sources, events_of)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class _Marker(msgspec.Struct):
    message: str = ""


class _Lane(NamedTuple):
    number: int
    label: str
    open_ends: list[int]
    """Those of the events that enclose the present moment, outermost first."""


class _Tracks:
    """The events of one process. One that partly overlaps another gets a new lane, or viewers drop it."""

    def __init__(self, process: Process, number: int) -> None:
        self._process, self._number = process, number
        self._lanes: dict[str, list[_Lane]] = defaultdict(list)
        # Perfetto takes lanes with equal numbers for one thread, even in different processes.
        self._lane_numbers = count(number * 10_000 + 1)
        self._string = lru_cache(_NAMES_CACHED)(lambda string_id: _json(process.string(string_id)))

    def events(self, *limits: int) -> Iterator[str]:
        process = self._process
        for table, query, convert in (
            ("kernel_dispatch", _KERNELS, self._kernels),
            ("memory_copy", _COPIES, self._copies),
            ("region", _REGIONS, self._regions),
            ("sample", _MARKS, self._regions),
        ):
            if process.has(table):
                yield from convert(process.select(query, *limits))
        if self._lanes:
            rank = "" if process.rank is None else f"Rank {process.rank}"
            words = filter(None, [process.partition.shard, rank, f"({process.host}, pid {process.pid})"])
            yield from self._naming("process", " ".join(words), self._number, 0)
        for place, lane in enumerate(lane for track in sorted(self._lanes) for lane in self._lanes[track]):
            yield from self._naming("thread", lane.label, place, lane.number)

    def _kernels(self, rows: Cursor) -> Iterator[str]:
        @lru_cache(_NAMES_CACHED)
        def describe(kernel: int) -> str:
            name = self._process.kernel_name(kernel)
            return f'"cat":"kernel","name":{_json(name)},"args":{{"kind":"{kind_of(name)}"'

        @lru_cache(_NAMES_CACHED)
        def track(agent: int, queue: int) -> str:
            name = self._process.text("SELECT name FROM {info_queue} WHERE id = ?", queue)
            return f"{self._process.agents.get(agent, UNKNOWN)}, {name.replace(UNKNOWN, f'Queue {queue}')}"

        for start, end, agent, queue, kernel, launch in rows:
            yield self._event(track(agent, queue), start, end, f"{describe(kernel)},{launch}}}")

    def _copies(self, rows: Cursor) -> Iterator[str]:
        for start, end, agent, name, size in rows:
            fields = f'"cat":"copy","name":{self._string(name)},"args":{{"bytes":{size}}}'
            yield self._event(f"{self._process.agents.get(agent, UNKNOWN)}, copies", start, end, fields)

    def _regions(self, rows: Cursor) -> Iterator[str]:
        for start, end, thread, name, marker in rows:
            if marker is None:
                track, fields = f"Thread {thread}, API calls", f'"cat":"api","name":{self._string(name)}'
            else:
                message = ""
                with suppress(msgspec.DecodeError, TypeError):
                    message = msgspec.json.decode(marker, type=_Marker).message
                track = f"Thread {thread}, {'markers' if end > start else 'marks'}"
                fields = f'"cat":"marker","name":{_json(message) if message else self._string(name)}'
            yield self._event(track, start, end, fields, may_nest=True)

    def _event(self, track: str, start: int, end: int, fields: str, *, may_nest: bool = False) -> str:
        lanes = self._lanes[track]
        for lane in lanes:
            while lane.open_ends and lane.open_ends[-1] <= start:
                lane.open_ends.pop()
            if not lane.open_ends or (may_nest and end <= lane.open_ends[-1]):
                break
        else:
            lane = _Lane(next(self._lane_numbers), f"{track} (overlapping)" if lanes else track, [])
            lanes.append(lane)
        lane.open_ends.append(end)
        shape = f'"X","dur":{(end - start) / 1000}' if end > start else '"i"'
        return f'{{"ph":{shape},"ts":{start / 1000},"pid":{self._number},"tid":{lane.number},{fields}}}'

    def _naming(self, what: str, name: str, place: int, lane: int) -> Iterator[str]:
        common = {"ph": "M", "pid": self._number, "tid": lane}
        yield _json({**common, "name": f"{what}_name", "args": {"name": name}})
        yield _json({**common, "name": f"{what}_sort_index", "args": {"sort_index": place}})
