"""Poll for the databases and packages that another program has finished writing."""

import logging
import time
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.package.arrivals import files_being_written, require_closed, require_whole
from airflow_rocprof.core.rocpd.sqlite import SIDECARS
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX
from airflow_rocprof.core.util.locations import absolute, join, local_path, name_of
from airflow_rocprof.core.util.store import matches
from airflow_rocprof.storage import objects
from airflow_rocprof.storage.task import load_settings
from airflow_rocprof.storage.workspace import open_workspace

log = logging.getLogger(__name__)


@dataclass
class Arrivals:
    """The arguments are ``RocpdFileSensor``'s. An arrival is read again only when it has changed."""

    pattern: str
    min_count: int
    quiet_seconds: float
    _examined: dict[str, tuple[list[object], str]] = field(default_factory=dict)
    """By location: the state of its files when it was read, and the damage that was found."""

    def finished(self) -> list[str]:
        """Their locations. In an object store nothing is downloaded until there are enough candidates."""
        candidates = _list_candidates(self.pattern)
        if len(candidates) < self.min_count and not local_path(self.pattern):
            log.info("Only %d candidates have arrived, so none is read yet.", len(candidates))
            return []
        being_written = files_being_written() if candidates and local_path(self.pattern) else set()
        finished = []
        for location, files in sorted(candidates.items()):
            try:
                lack = self._lack(location, files, being_written)
            except (RocprofError, OSError) as error:  # A writer may keep its files private until the end.
                lack = str(error)
            if lack:
                log.info("Not finished: %s", lack)
            else:
                finished.append(location)
        return finished

    def _lack(self, location: str, files: list[str], being_written: Container[str]) -> str:
        """Why an arrival is not finished, or nothing if it is."""
        state: list[object] = []
        for store, key in map(objects.open_store, files):
            changed_at = store.modified(key).timestamp()
            if time.time() - changed_at < self.quiet_seconds:
                return f"{location} changed less than {self.quiet_seconds:g} s ago."
            state.append((key, changed_at, store.ukey(key)))
        if path := local_path(location):
            require_closed(path, being_written)
        if location not in self._examined or self._examined[location][0] != state:
            self._examined[location] = state, _damage(location, files)
        return self._examined[location][1]


def _damage(location: str, files: list[str]) -> str:
    """Why its content is not whole, or nothing. A fault that may pass by itself is raised instead."""
    with open_workspace(load_settings()) as workspace:
        path = workspace.fetch(location)
        if not local_path(location):
            for suffix in (suffix for suffix in SIDECARS if location + suffix in files):
                workspace.fetch(location + suffix).rename(f"{path}{suffix}")
        try:
            require_whole(path)
        except InputError as error:
            return str(error)
    return ""


def _list_candidates(pattern: str) -> dict[str, list[str]]:
    """Each database with its journals, and each package with its files."""
    named = absolute(pattern).rstrip("/")
    candidates: dict[str, list[str]] = defaultdict(list)
    for file in sorted({file for root in matches(objects, named) for file in _files_at(root)}):
        if not (arrival := _arrival_of(file, is_named=file == named)):
            continue
        candidates[arrival].append(file)
        if arrival == file:
            candidates[arrival] += filter(objects.exists, (file + suffix for suffix in SIDECARS))
    return candidates


def _files_at(root: str) -> list[str]:
    if (path := local_path(root)) and not path.is_dir():
        return [root]
    return [join(root, name) if name else root for name in objects.list_files(root)]


def _arrival_of(file: str, *, is_named: bool) -> str | None:
    if f"/{STAGING_PREFIX}" in file:
        return None
    package, is_in_package, _ = file.partition(f"{PACKAGE_SUFFIX}/")
    if is_in_package:
        return package + PACKAGE_SUFFIX
    # Programs that copy a file give it a hidden name until it is whole.
    return file if is_named or (file.endswith(".db") and not name_of(file).startswith(".")) else None
