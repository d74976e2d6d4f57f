"""A run and its history as they lie in storage. Of a package, only what a comparison reads is downloaded."""

import fnmatch
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache
from glob import has_magic
from pathlib import Path

from airflow_rocprof._remote import Remote
from airflow_rocprof._storage import (
    Location,
    Workspace,
    exists,
    join,
    list_names,
    local_path,
    name_of,
    parent_of,
)
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.compare.criteria import DEFAULT_WINDOW
from airflow_rocprof.core.results.compare.history import History, needed_sources, read_history
from airflow_rocprof.core.results.compare.nights import ACCEPTED_SUFFIX, Night, marker_of, read_shard_results
from airflow_rocprof.core.results.compare.sources import (
    Source,
    is_night_name,
    local_source,
    oldest_first,
    read_source,
    time_in_name,
)
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, PACKAGE_SUFFIX
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.results.shard_result import RESULT_FILE

_REQUESTS_AT_ONCE = 8


def earlier_packages(history_folder: Location, before: Location | None = None) -> list[str]:
    """The whole packages in a folder, oldest first, without the package ``before`` and later ones."""
    names = [name for name in list_names(history_folder) if name.endswith(PACKAGE_SUFFIX)]
    packages = [join(history_folder, n) for n in sorted(names, key=_age_key) if _is_earlier(n, before)]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        whole = pool.map(exists, (join(package, MANIFEST_FILE) for package in packages))
        return [package for package, is_whole in zip(packages, whole, strict=True) if is_whole]


def needed_by_baseline(
    workspace: Workspace, history_folder: Location, window: int = DEFAULT_WINDOW
) -> set[str]:
    """The packages that later verdicts depend on, named as ``earlier_packages`` names them."""
    packages = {source_at(workspace, package): package for package in earlier_packages(history_folder)}
    return {packages[source] for source in needed_sources(oldest_first(list(packages)), window)}


def fetch_run(workspace: Workspace, location: Location, plan_dir: Location | None) -> Night:
    """A package, a CSV, one shard result or a folder of them."""
    names = list_names(location)
    if MANIFEST_FILE in names or is_night_name(name_of(location)):
        return read_source(source_at(workspace, location))
    if RESULT_FILE in names:
        folders = [workspace.fetch(location, only={RESULT_FILE, MEASUREMENTS_FILE}.__contains__)]
    else:
        folders = workspace.fetch_results(location, plan_dir, databases=False)
    if not folders and not plan_dir:
        raise InputError(f"{location} is no package, no .csv file and no folder of shard results.")
    return read_shard_results(folders, workspace.fetch(plan_dir) if plan_dir else None)


def fetch_history(
    workspace: Workspace,
    baseline: Location | Iterable[Location],
    current: Night,
    *,
    own: Location,
    window: int,
) -> History:
    """The nights in packages, CSVs, folders of them and patterns, apart from ``own`` and later ones."""
    locations = [baseline] if isinstance(baseline, Location) else baseline
    sources = [source for location in locations for source in _expand(workspace, location)]
    itself = source_at(workspace, own)
    # A namesake in another folder is another night, unless the name is a run's key.
    keyed = own if time_in_name(itself.name) else None
    earlier = [source for source in sources if _is_earlier(source.name, keyed)]
    return read_history(current, oldest_first(earlier, itself), window)


def source_at(workspace: Workspace, location: Location, *, by_name: bool = True) -> Source:
    if local := local_path(location):
        return local_source(local, by_name=by_name)
    uri = str(location).rstrip("/")
    return Source(uri, cache(lambda: _download(uri, workspace.draft(uri))), by_name)


def _download(uri: str, copy: Path) -> Path:
    remote = Remote.parse(uri)
    if names := remote.names():
        copy.mkdir()
        remote.download({name: copy / name for name in (MANIFEST_FILE, MEASUREMENTS_FILE) if name in names})
    elif remote.exists():
        remote.download({"": copy})
    if exists(uri + ACCEPTED_SUFFIX):
        marker_of(copy).touch()
    return copy


def _expand(workspace: Workspace, location: Location) -> list[Source]:
    """A folder that is not there yet, or a pattern without a match, is the history of a first run."""
    folder, name = parent_of(location), name_of(location)
    if has_magic(name) and not exists(location):
        matches = filter(is_night_name, fnmatch.filter(list_names(folder), name))
        return [source_at(workspace, join(folder, match)) for match in matches]
    if is_night_name(name) and not exists(location):
        raise InputError(f"The baseline {location} does not exist.")
    if is_night_name(name) or MANIFEST_FILE in (names := list_names(location)):
        return [source_at(workspace, location)]
    return [source_at(workspace, join(location, n), by_name=False) for n in filter(is_night_name, names)]


def _age_key(name: str) -> tuple[datetime, str]:
    """A package that no run has named was put there to start the history."""
    return time_in_name(name) or datetime.min.replace(tzinfo=UTC), name


def _is_earlier(name: str, package: Location | None) -> bool:
    if package is None:
        return True
    own = name_of(package)
    return _age_key(name) < _age_key(own) if time_in_name(own) else name != own
