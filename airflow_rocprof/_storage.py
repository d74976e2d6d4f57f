"""The bridge between locations (local paths and object-store URIs) and the local paths of ``core``."""

import posixpath
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from glob import has_magic
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk import ObjectStoragePath

from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, Plan
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.manifest import MANIFEST_FILE
from airflow_rocprof.core.results.shard_result import RESULT_FILE
from airflow_rocprof.core.settings import Settings

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Location = str | Path | ObjectStoragePath

# A store has no rename, so a folder counts once its marker is there. AMD's readers look for the index.
_MARKERS = ("index.yaml", PLAN_FILE, RESULT_FILE, MANIFEST_FILE)


def local_path(location: Location) -> Path | None:
    """The path of a location on this host, or None for one in an object store."""
    text = str(location).removeprefix("file://")
    return None if "://" in text else Path(text).expanduser()


def join(location: Location, *names: str) -> str:
    return posixpath.join(str(location), *names)


def name_of(location: Location) -> str:
    return posixpath.basename(str(location).rstrip("/"))


def parent_of(location: Location) -> str:
    return posixpath.dirname(str(location).rstrip("/"))


def open_store(location: Location) -> tuple["AbstractFileSystem", str]:
    """The file system of any location, and the location's key in it."""
    if local := local_path(location):
        return ObjectStoragePath("file:///").fs, str(local.absolute())
    scheme, _, rest = str(location).partition("://")
    # Only the head goes through the URI parser, to which "#" and "?" in a name would mean something.
    head, _, key = rest.partition("/")
    bucket = ObjectStoragePath(f"{scheme}://{head}/")
    bucket.fs.invalidate_cache()
    return bucket.fs, posixpath.join(bucket.path, key).rstrip("/")


def exists(location: Location) -> bool:
    """Unlike the file system's own ``exists``, this does not take a store's outage for a missing file."""
    store, key = open_store(location)
    try:
        store.info(key)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def list_names(folder: Location) -> list[str]:
    store, key = open_store(folder)
    try:
        return sorted(name_of(entry) for entry in store.ls(key, detail=False) if entry.rstrip("/") != key)
    except FileNotFoundError:
        return []


def remove(location: Location) -> None:
    """Remove a file or a folder, markers first, so that what is left never looks whole."""
    store, key = open_store(location)
    for file in sorted(store.find(key), key=lambda file: _upload_rank(file, key), reverse=True):
        store.rm_file(file)
    if local := local_path(location):
        for folder in sorted((local, *local.rglob("*")), reverse=True):
            if folder.is_dir():
                folder.rmdir()


def _upload_rank(file: str, folder: str) -> int:
    name = posixpath.relpath(file, folder)
    return _MARKERS.index(name) if name in _MARKERS else -1


@dataclass(frozen=True)
class Workspace:
    """One task's settings and scratch folder. Local locations are used in place, others through a copy."""

    settings: Settings
    scratch: Path

    def fetch(self, location: Location, only: Callable[[str], bool] = lambda name: True) -> Path:
        """A local path with the content of a file or a folder. ``only`` picks a folder's files by path."""
        if local := local_path(location):
            return local
        store, key = open_store(location)
        if not (files := store.find(key)):
            raise InputError(f"{location} does not exist.")
        copy = self.draft(location)
        for file in files:
            name = posixpath.relpath(file, key)
            if name == "." or (only(name) and not file.endswith("/") and not name.startswith("../")):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                store.get_file(file, str(copy / name))
        return copy

    def fetch_inputs(self, inputs: Location | Iterable[Location] | None) -> list[Path]:
        """Like ``fetch``, for one or many locations that may be glob patterns."""
        paths = []
        for location in [inputs] if isinstance(inputs, Location) else inputs or ():
            if local_path(location) or not has_magic(str(location)) or exists(location):
                paths.append(self.fetch(location))
                continue
            store, key = open_store(location)
            if not (matches := store.glob(key)):
                raise InputError(f"Nothing matches {location}.")
            prefix = str(location).rstrip("/").removesuffix(key.partition("/")[2])
            paths += [self.fetch(prefix + match.partition("/")[2]) for match in matches]
        return paths

    def fetch_results(self, folder: Location, plan: Location | None, *, databases: bool = True) -> list[Path]:
        """The finished shard results in ``folder``: those of the plan in the folder ``plan``, or all."""
        names = list_names(folder)
        if plan:
            planned = read_document(Plan, self.fetch(join(plan, PLAN_FILE))).shards
            names = [shard.name for shard in planned]
        return [
            self.fetch(join(folder, name), only=lambda file: databases or not file.endswith(".db"))
            for name in names
            if exists(join(folder, name, RESULT_FILE))
        ]

    def draft(self, location: Location) -> Path:
        """Where ``core`` should write what is meant for ``location``. Hand it to ``publish`` afterwards."""
        return local_path(location) or Path(tempfile.mkdtemp(dir=self.scratch), name_of(location))

    def publish(self, draft: Path, location: Location, *, replace_folder: bool = True) -> str:
        """Put a file or a folder at ``location``, and return that as text for XCom."""
        if local := local_path(location):
            return str(local.absolute())
        store, key = open_store(location)
        if draft.is_file():
            store.put_file(str(draft), key)
            return str(location)
        if replace_folder:
            remove(location)
        files = [str(path) for path in sorted(draft.rglob("*")) if path.is_file()]
        for file in sorted(files, key=lambda file: _upload_rank(file, str(draft))):
            store.put_file(file, posixpath.join(key, posixpath.relpath(file, draft)))
        return str(location).rstrip("/")
