"""The bridge between locations (local paths and object-store URIs) and the local paths of ``core``."""

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from airflow.sdk import ObjectStoragePath

from airflow_rocprof._mirror import mirror, mirror_inputs
from airflow_rocprof._remote import Remote
from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, Plan
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.manifest import MANIFEST_FILE
from airflow_rocprof.core.results.shard_result import RESULT_FILE
from airflow_rocprof.core.rocpd.index import INDEX_FILE
from airflow_rocprof.core.settings import Settings

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location = str | Path | ObjectStoragePath
Inputs: TypeAlias = "Location | Iterable[Inputs] | None"

# A store has no rename, so a folder counts once its marker is there. AMD's readers look for the index.
_MARKERS = (INDEX_FILE, PLAN_FILE, RESULT_FILE, MANIFEST_FILE)


def local_path(location: Location) -> Path | None:
    """The path of a location on this host, or None for one in an object store."""
    text = re.sub(r"^(file|local)://", "", str(location))
    return None if re.match(r"[A-Za-z][\w+.-]*://", text) else Path(text).expanduser()


def flatten(inputs: Inputs) -> list[Location]:
    """A merge returns a list, so the outputs of several are nested. That of a skipped one is None."""
    if isinstance(inputs, Location):
        return [inputs]
    return [location for each in inputs or () for location in flatten(each)]


def absolute(location: Location) -> str:
    """The text by which any other task finds a location."""
    return str(local.absolute() if (local := local_path(location)) else location)


def join(location: Location, *names: str) -> str:
    return posixpath.join(str(location), *names)


def name_of(location: Location) -> str:
    return posixpath.basename(str(location).rstrip("/"))


def parent_of(location: Location) -> str:
    return posixpath.dirname(str(location).rstrip("/"))


def open_store(location: Location) -> tuple["AbstractFileSystem", str]:
    """The file system of any location, and the location's key in it. Its requests are not repeated."""
    if local := local_path(location):
        return ObjectStoragePath("file:///").fs, str(local.absolute())
    remote = Remote.parse(str(location))
    return remote.store, remote.key()


def exists(location: Location) -> bool:
    """Unlike the file system's own ``exists``, this does not take an outage for a missing file."""
    if not (local := local_path(location)):
        return Remote.parse(str(location)).exists()
    try:
        local.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def list_names(folder: Location) -> list[str]:
    """What is directly in a folder. Some stores go on listing a removed folder for a while."""
    if not (local := local_path(folder)):
        return Remote.parse(str(folder)).names()
    try:
        return sorted(entry.name for entry in local.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def list_files(folder: Location) -> list[str]:
    """The relative paths of the files at any depth."""
    if not (local := local_path(folder)):
        return Remote.parse(str(folder)).files()
    return sorted(str(path.relative_to(local)) for path in local.rglob("*") if not path.is_dir())


def remove(location: Location) -> None:
    """Remove a file, a link or a folder, markers first, so that what is left never looks whole."""
    if not (local := local_path(location)):
        remote = Remote.parse(str(location))
        if not remote.path:
            raise InputError(f"{location} is a whole bucket. Name a folder in it.")
        _delete(remote, remote.files())
    elif local.is_dir() and not local.is_symlink():
        for folder, _, names in os.walk(local):
            for marker in filter(names.__contains__, reversed(_MARKERS)):
                Path(folder, marker).unlink()
        shutil.rmtree(local)
    else:
        local.unlink(missing_ok=True)


def _delete(folder: Remote, names: Iterable[str]) -> None:
    for wave in reversed(_waves(names)):
        folder.delete(wave)


def _waves(names: Iterable[str]) -> list[list[str]]:
    """Files in the order of publication: content, then the markers from the inside out."""

    def rank(name: str) -> tuple[int, ...]:
        file = posixpath.basename(name)
        return (-name.count("/"), _MARKERS.index(file)) if file in _MARKERS else ()

    return [list(wave) for _, wave in groupby(sorted(names, key=rank), rank)]


@dataclass(frozen=True)
class Workspace:
    """One task's settings and scratch folder. Local locations are used in place, others through a copy."""

    settings: Settings
    scratch: Path

    def fetch(self, location: Location, only: Callable[[str], bool] = lambda name: True) -> Path:
        """A local path with the content of a file or a folder. ``only`` picks a folder's files by path."""
        return local_path(location) or mirror(Remote.parse(str(location)), self._new_folder(), only)

    def fetch_inputs(self, inputs: Inputs) -> list[Path]:
        """Like ``fetch``, for one or many locations: databases, index files, folders or glob patterns."""
        paths = []
        # One copy of each bucket, so that a database that two inputs name is one file here too.
        roots: dict[str, Path] = {}
        for location in flatten(inputs):
            if local := local_path(location):
                paths.append(local)
                continue
            remote = Remote.parse(str(location))
            if remote.bucket_uri not in roots:
                roots[remote.bucket_uri] = self._new_folder()
            paths += mirror_inputs(remote, roots[remote.bucket_uri])
        return paths

    def fetch_results(self, folder: Location, plan: Location | None, *, databases: bool = True) -> list[Path]:
        """The finished shard results in ``folder``: those of the plan in the folder ``plan``, or all."""
        if plan:
            names = [shard.name for shard in read_document(Plan, self.fetch(join(plan, PLAN_FILE))).shards]
        else:
            names = list_names(folder)
        if local := local_path(folder):
            return [local / name for name in names if exists(local / name / RESULT_FILE)]

        remote, copy = Remote.parse(str(folder)), self._new_folder()
        files = set(remote.files())
        finished = {name: copy / name for name in names if f"{name}/{RESULT_FILE}" in files}
        wanted = (file for file in files if databases or not file.endswith(".db"))
        remote.download({file: copy / file for file in wanted if file.partition("/")[0] in finished})
        return list(finished.values())

    def draft(self, location: Location) -> Path:
        """Where ``core`` should write what is meant for ``location``. Hand it to ``publish`` afterwards."""
        return local_path(location) or self._new_folder() / name_of(location)

    def publish(self, draft: Path, location: Location, *, replace_folder: bool = True) -> str:
        """Put a file or a folder at ``location``, and return that as text for XCom."""
        if local := local_path(location):
            return str(local.absolute())
        remote = Remote.parse(str(location))
        if not draft.is_dir():
            remote.upload({"": draft})
            return str(location)
        sources = {str(path.relative_to(draft)): path for path in draft.rglob("*") if path.is_file()}
        if replace_folder:
            remove(location)
        else:
            _delete(remote, (name for name in remote.names() if name in _MARKERS and name in sources))
        for wave in _waves(sources):
            remote.upload({name: sources[name] for name in wave})
        return str(location).rstrip("/")

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))
