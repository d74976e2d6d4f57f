"""The packages and CSVs of a history before they are read, and the order of their nights."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from glob import has_magic
from pathlib import Path

import msgspec

from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PACKAGE_SUFFIX
from airflow_rocprof.core.model.measurements import KERNELS_FILE, MEASUREMENTS_FILE
from airflow_rocprof.core.model.shard_result import RESULT_FILE
from airflow_rocprof.core.runs.layout import is_night_name, time_in_name
from airflow_rocprof.core.runs.markers import ACCEPTED_SUFFIX, marker_of
from airflow_rocprof.core.util.csv_table import any_has_rows
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import (
    Inputs,
    Location,
    flatten,
    join,
    local_path,
    name_of,
    parent_of,
)
from airflow_rocprof.core.util.store import Store, matches

REQUESTS_AT_ONCE = 8
_FILES_OF_A_NIGHT = {MANIFEST_FILE, RESULT_FILE, MEASUREMENTS_FILE, KERNELS_FILE}


class _Dated(msgspec.Struct):
    """A manifest has the one date, and a shard result the other."""

    created_at: datetime | None = None
    started_at: datetime | None = None


@dataclass(frozen=True)
class RunSource:
    location: str
    fetch: Callable[[], Path]
    """Gives a local path with the marker, if any, beside it. Called only when the night is needed."""
    fetch_marker: Callable[[], Path]
    """Gives a local path for the marker alone. Nothing is there if the night has none."""
    by_name: bool = True
    """False for one that was found in a folder, where it may be of another benchmark."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.location)


def source_at(
    store: Store, location: Location, *, by_name: bool = True, beside: Collection[str] | None = None
) -> RunSource:
    """A package's own CSV stands for the package, so that its verdicts and its marker count.

    :param beside: The names in its folder, if they are known. They save asking a store for each marker.
    """
    local = local_path(location)
    text = os.path.realpath(local) if local else str(location).rstrip("/")
    if name_of(text) == MEASUREMENTS_FILE and store.exists(join(parent_of(text), MANIFEST_FILE)):
        text = parent_of(text)
    marker = text + ACCEPTED_SUFFIX
    if local:
        return RunSource(text, lambda: Path(text), lambda: Path(marker), by_name)

    @cache
    def fetch_marker() -> Path:
        exists = store.exists(marker) if beside is None else name_of(marker) in beside
        return store.fetch(marker) if exists else store.draft(marker)

    return RunSource(text, cache(lambda: _download(store, text, fetch_marker())), fetch_marker, by_name)


def _download(store: Store, uri: str, marker: Path) -> Path:
    """Of a package, only what a comparison reads."""
    copy = store.draft(uri)
    names = store.list_names(uri)
    if wanted := _FILES_OF_A_NIGHT.intersection(names):
        copy.mkdir()
        for name in wanted:
            store.fetch(join(uri, name)).rename(copy / name)
        if KERNELS_FILE not in wanted and not any_has_rows(copy.glob(MEASUREMENTS_FILE)):
            for name in (name for name in names if name.endswith(".db")):  # They have its only timings.
                store.fetch(join(uri, name)).rename(copy / name)
    elif names and is_night_name(name_of(uri)):
        copy.mkdir()  # What is left of a package, which reading it will report.
    elif names:
        store.fetch(uri, lambda path: name_of(path) in _FILES_OF_A_NIGHT).rename(copy)
    elif store.exists(uri):
        store.fetch(uri).rename(copy)
    if marker.exists():
        marker.rename(marker_of(copy))
    return copy


def find_sources(store: Store, baseline: Inputs, *, may_be_absent: bool = False) -> list[RunSource]:
    """The nights in packages, CSVs, folders of them, a results root, and glob patterns.

    :param may_be_absent: A folder that is not there, or a pattern without a match, is a first run's history.
    """
    sources = []
    for given in flatten(baseline):
        found = matches(store, given)
        is_a_night = is_night_name(name_of(given)) and not has_magic(str(given))
        if not found and (is_a_night or not may_be_absent):
            raise InputError(f"{given} does not exist.")
        for location in found:
            if location.endswith(ACCEPTED_SUFFIX):
                continue
            if _is_one_night(store, location):
                sources.append(source_at(store, location))
            else:
                sources += _nights_in(store, location)
    return sources


def _is_one_night(store: Store, location: str) -> bool:
    if is_night_name(name_of(location)):
        return True
    names = store.list_names(location)
    return bool({MANIFEST_FILE, RESULT_FILE} & set(names)) if names else not store.place(location).is_dir()


def _nights_in(store: Store, folder: str) -> list[RunSource]:
    """Nights that lie deeper in a folder are found too, or it would pass for the history of a first run."""
    names = store.list_names(folder)
    if nights := [name for name in names if is_night_name(name)]:
        beside = set(names)
        return [source_at(store, join(folder, name), by_name=False, beside=beside) for name in nights]
    # A results root has a folder for each benchmark.
    histories = sorted(
        {parent_of(package) for package in matches(store, join(folder, f"*/*{PACKAGE_SUFFIX}"))}
    )
    if len(histories) > 1:
        listed = ", ".join(map(name_of, histories))
        raise InputError(f"{folder} holds the histories of several benchmarks. Name one of them: {listed}.")
    if histories:
        return _nights_in(store, histories[0])
    return [source_at(store, night, by_name=False) for night in _unpackaged_nights(store, folder)]


def _unpackaged_nights(store: Store, folder: str) -> list[str]:
    """Of a folder for each night, which is a shard result, or holds several, or just their CSV."""
    results = {parent_of(file) for file in matches(store, join(folder, "*", RESULT_FILE))}
    runs = {parent_of(parent_of(file)) for file in matches(store, join(folder, "*", "*", RESULT_FILE))}
    tables = matches(store, join(folder, "*", MEASUREMENTS_FILE))
    return sorted({*results, *runs, *(table for table in tables if parent_of(table) not in results)})


def earlier_packages(store: Store, history_folder: Location, before: Location | None = None) -> list[str]:
    """The whole packages in a folder, oldest first, without the package ``before`` and later ones."""
    names = sorted(
        (name for name in store.list_names(history_folder) if name.endswith(PACKAGE_SUFFIX)), key=_age
    )
    packages = [
        join(history_folder, name) for name in names if not before or is_earlier(name, name_of(before))
    ]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        whole = pool.map(store.exists, (join(package, MANIFEST_FILE) for package in packages))
        return [package for package, is_whole in zip(packages, whole, strict=True) if is_whole]


def is_earlier(name: str, own_name: str) -> bool:
    """As far as the names of two packages tell."""
    return _age(name) < _age(own_name) if time_in_name(own_name) else name != own_name


def _age(name: str) -> tuple[datetime, str]:
    """A package that no run has named was put there to start the history."""
    return time_in_name(name) or datetime.min.replace(tzinfo=UTC), name


def oldest_first(sources: Sequence[RunSource], current: RunSource | None = None) -> list[RunSource]:
    """Put the nights in order. If the current one is among them, it is dropped with all known to be later."""
    unique = list({source.location: source for source in sources}.values())
    locations = [source.location for source in unique]
    if locations == sorted(locations):
        # That is a glob's order, in which night10 comes before night2.
        unique.sort(key=lambda source: _natural_key(source.location))
    dates = {source.location: date for source in unique if (date := date_of(source))}
    # Packages go by their dates. CSVs have none, and keep their places.
    by_date = iter(sorted((s for s in unique if s.location in dates), key=lambda s: dates[s.location]))
    ordered = [next(by_date) if source.location in dates else source for source in unique]
    if current is None or current.location not in locations:
        return ordered
    now = dates.get(current.location)
    later = {location for location, date in dates.items() if now and date > now}
    return [source for source in ordered if source.location not in {current.location, *later}]


def _natural_key(text: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def date_of(source: RunSource) -> datetime | None:
    if named := time_in_name(source.name):
        return named
    try:
        folder = source.fetch()
        file = folder / (MANIFEST_FILE if (folder / MANIFEST_FILE).exists() else RESULT_FILE)
        dates = msgspec.json.decode(file.read_bytes(), type=_Dated)
    except (OSError, InputError, msgspec.DecodeError):
        return None  # A CSV, or a damaged package that reading it will report.
    date = dates.created_at or dates.started_at
    return date.astimezone(UTC) if date else None
