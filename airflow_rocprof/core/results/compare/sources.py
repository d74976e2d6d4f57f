"""The packages and CSVs of a history before they are read, and the order of their nights."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from glob import glob
from pathlib import Path

import msgspec

from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.compare.nights import ACCEPTED_SUFFIX, Night, read_night
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, PACKAGE_SUFFIX
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.results.shard_result import RESULT_FILE

_RUN_KEY = re.compile(r"-(\d{8}T\d{6})-[0-9a-f]{8}\.rpdb$")


class _Dated(msgspec.Struct):
    created_at: datetime


@dataclass(frozen=True)
class Source:
    location: str
    fetch: Callable[[], Path]
    """Gives a local path with the marker, if any, beside it. Called only when the night is needed."""
    by_name: bool = True
    """False for one that was found in a folder, where it may be of another benchmark."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.location)


def local_source(path: Path, *, by_name: bool = True) -> Source:
    """A package's own CSV stands for the package, so that its verdicts and its marker count."""
    path = path.resolve()
    if path.name == MEASUREMENTS_FILE and path.with_name(MANIFEST_FILE).is_file():
        path = path.parent
    return Source(str(path), lambda: path, by_name)


def find_sources(baseline: Iterable[str]) -> list[Source]:
    """The nights in local packages, CSVs, folders of them, and glob patterns."""
    sources = []
    for text in baseline:
        matches = [text] if Path(text).exists() else sorted(glob(text))  # noqa: PTH207
        if not matches:
            raise InputError(f"{text} does not exist.")
        for path in map(Path, matches):
            if path.is_dir() and not _is_one_night(path):
                sources += [local_source(night, by_name=False) for night in _nights_in(path)]
            elif path.suffix != ACCEPTED_SUFFIX:
                sources.append(local_source(path))
    return sources


def _nights_in(folder: Path) -> list[Path]:
    """A results root, which has a folder per benchmark, must not pass for the history of a first run."""
    if nights := sorted(entry for entry in folder.iterdir() if is_night_name(entry.name)):
        return nights
    histories = sorted({package.parent for package in folder.glob(f"*/*{PACKAGE_SUFFIX}")})
    if len(histories) > 1:
        names = ", ".join(history.name for history in histories)
        raise InputError(f"{folder} holds the histories of several benchmarks. Name one of them: {names}.")
    return _nights_in(histories[0]) if histories else []


def _is_one_night(folder: Path) -> bool:
    return folder.suffix == PACKAGE_SUFFIX or any((folder / n).exists() for n in (MANIFEST_FILE, RESULT_FILE))


def read_source(source: Source) -> Night:
    path = source.fetch()
    try:
        return read_night(path)
    except InputError as error:
        raise InputError(str(error).replace(str(path), source.location)) from error


def is_night_name(name: str) -> bool:
    return name.lower().endswith((PACKAGE_SUFFIX, ".csv")) and not name.startswith(".")


def time_in_name(name: str) -> datetime | None:
    """The time of the run that named a package. Unlike the manifest's, it survives clearing that run."""
    try:
        return datetime.fromisoformat(found[1] + "Z") if (found := _RUN_KEY.search(name)) else None
    except ValueError:
        return None


def oldest_first(sources: Sequence[Source], current: Source | None = None) -> list[Source]:
    """Put the nights in order. If the current one is among them, it is dropped with all known to be later."""
    unique = list({source.location: source for source in sources}.values())
    locations = [source.location for source in unique]
    if locations == sorted(locations):
        # That is a glob's order, in which night10 comes before night2.
        unique.sort(key=lambda source: _natural_key(source.location))
    dates = {source.location: date for source in unique if (date := _date_of(source))}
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


def _date_of(source: Source) -> datetime | None:
    if named := time_in_name(source.name):
        return named
    try:
        content = (source.fetch() / MANIFEST_FILE).read_bytes()
        return msgspec.json.decode(content, type=_Dated).created_at.astimezone(UTC)
    except (OSError, InputError, msgspec.DecodeError):
        return None  # A CSV, or a damaged package that reading it will report.
