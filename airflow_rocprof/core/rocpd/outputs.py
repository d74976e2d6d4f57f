"""The names of a merge's files, and how a later merge knows them for its own."""

import re
from pathlib import Path, PurePath

from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.util.locations import Location, join, name_of, parent_of
from airflow_rocprof.core.util.store import Store

# Two header fields that SQLite leaves to applications. The second holds a numbered file's place, from 1.
_APPLICATION_ID = b"afrp"
_APPLICATION_ID_AT = slice(68, 72)
_USER_VERSION_AT = slice(60, 64)
# SQLite's count of changes, which it stores twice. It may start anywhere, and each later write moves it on.
_CHANGE_COUNTERS_AT = slice(24, 28), slice(92, 96)


def output_paths(out: Path, count: int) -> list[Path]:
    return [out] if count == 1 else [out.with_stem(f"{out.stem}_{number:02}") for number in range(count)]


def place_of(name: str, out_name: str) -> int | None:
    """0 for the output's own name, 1 for its first numbered file, and so on. None for any other name."""
    if name == out_name:
        return 0
    out = PurePath(out_name)
    numbered = re.fullmatch(rf"{re.escape(out.stem)}_([0-9]{{2,}}){re.escape(out.suffix)}", name)
    return int(numbered[1]) + 1 if numbered else None


def mark(draft: Path, out_name: str) -> None:
    with draft.open("r+b") as file:
        header = bytearray(file.read(sqlite.HEADER_BYTES))
        for field in (_APPLICATION_ID_AT, *_CHANGE_COUNTERS_AT):
            header[field] = _APPLICATION_ID
        header[_USER_VERSION_AT] = (place_of(draft.name, out_name) or 0).to_bytes(4)
        file.seek(0)
        file.write(header)


def is_untouched(database: Path) -> bool:
    """Whether a merge wrote this file, and nothing has written to it since."""
    with database.open("rb") as file:
        header = file.read(sqlite.HEADER_BYTES)
    return all(header[field] == _APPLICATION_ID for field in (_APPLICATION_ID_AT, *_CHANGE_COUNTERS_AT))


def is_marked(header: bytes, name: str, out_name: str) -> bool:
    """Whether a merge to ``out_name`` wrote this file. A user's ``run_01.db`` is no part of ``run.db``."""
    place = int.from_bytes(header[_USER_VERSION_AT])
    return header[_APPLICATION_ID_AT] == _APPLICATION_ID and place == place_of(name, out_name)


def earlier_outputs(store: Store, out: Location) -> list[str]:
    """The names of the files that earlier merges to ``out`` have left beside it."""
    folder, out_name = parent_of(out), name_of(out)
    names = (name for name in store.list_names(folder) if place_of(name, out_name) is not None)
    headers = {name: store.read_start(join(folder, name), sqlite.HEADER_BYTES) for name in names}
    return [name for name, header in headers.items() if is_marked(header, name, out_name)]
