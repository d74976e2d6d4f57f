"""The ``Store`` of a task. Local locations are used in place, and others through a copy in scratch."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX, checksum, scratch_folder
from airflow_rocprof.core.util.locations import Inputs, Location, flatten, folder_of_copies, local_path
from airflow_rocprof.core.util.store import LOCAL, MARKERS
from airflow_rocprof.storage import objects
from airflow_rocprof.storage.claims import claimed
from airflow_rocprof.storage.mirror import mirror, mirror_inputs
from airflow_rocprof.storage.remote import TRANSFERS_AT_ONCE, Remote

_STAGED = f"{STAGING_PREFIX}whole"
"""A marker file, which is put in the staging folder once its upload is complete."""


@dataclass(frozen=True)
class Workspace:
    settings: Settings
    scratch: Path
    _bucket_copies: dict[str, Path] = field(default_factory=dict)
    """One of each bucket, so that a database that two inputs name is one file here too."""

    exists = staticmethod(objects.exists)
    list_names = staticmethod(objects.list_names)
    list_folders = staticmethod(objects.list_folders)
    list_files = staticmethod(objects.list_files)
    read_start = staticmethod(objects.read_start)
    remove = staticmethod(objects.remove)

    def fetch(self, location: Location, only: Callable[[str], bool] = lambda name: True) -> Path:
        if local := local_path(location):
            return local
        remote = Remote.parse(str(location))
        return mirror(remote, self._new_copy_of_bucket(remote), only)

    def fetch_inputs(self, inputs: Inputs) -> list[Path]:
        locations = flatten(inputs)
        remotes = {str(each): Remote.parse(str(each)) for each in locations if not local_path(each)}
        roots = [self._copy_of_bucket(remote) for remote in remotes.values()]
        with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
            copies = dict(zip(remotes, pool.map(mirror_inputs, remotes.values(), roots), strict=True))
        return [path for each in locations for path in copies.get(str(each)) or LOCAL.fetch_inputs(each)]

    def place(self, location: Location) -> Path:
        if local := local_path(location):
            return local
        remote = Remote.parse(str(location))
        return self._copy_of_bucket(remote) / remote.path

    def draft(self, location: Location) -> Path:
        if local := local_path(location):
            return local
        remote = Remote.parse(str(location))
        draft = self._new_copy_of_bucket(remote) / remote.path
        draft.parent.mkdir(parents=True, exist_ok=True)
        return draft

    def publish(self, draft: Path, location: Location, *, replace_folder: bool = True) -> str:
        if local_path(location):
            return LOCAL.publish(draft, location)
        remote = Remote.parse(str(location))
        if not draft.is_dir():
            remote.upload({"": draft})
            return str(location)
        sources = {str(path.relative_to(draft)): path for path in draft.rglob("*") if path.is_file()}
        if replace_folder:
            _replace_folder(remote, sources)
        else:
            self.remove(location, set(remote.names()) & {*MARKERS} & {*sources})
            _upload(remote, sources)
        return str(location).rstrip("/")

    def exclusive(self, location: Location) -> AbstractContextManager[None]:
        return LOCAL.exclusive(location) if local_path(location) else claimed(Remote.parse(str(location)))

    def _copy_of_bucket(self, remote: Remote) -> Path:
        if remote.bucket_uri not in self._bucket_copies:
            self._bucket_copies[remote.bucket_uri] = self._new_copy_of_bucket(remote)
        return self._bucket_copies[remote.bucket_uri]

    def _new_copy_of_bucket(self, remote: Remote) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch), folder_of_copies(remote.bucket_uri))


@contextmanager
def open_workspace(settings: Settings) -> Iterator[Workspace]:
    """Its local copies are removed when the block ends."""
    with scratch_folder(settings.scratch_root) as scratch:
        yield Workspace(settings, scratch)


def _upload(folder: Remote, sources: Mapping[str, Path]) -> None:
    for wave in objects.waves(sources):
        folder.upload({name: sources[name] for name in wave})


def _replace_folder(folder: Remote, sources: Mapping[str, Path]) -> None:
    """A store cannot swap folders. So the old one stays until all of the new one lies beside it."""
    staging = folder / ".." / f"{STAGING_PREFIX}new-{checksum(os.fsencode(folder.path))[:16]}"
    _move_in(staging, folder)  # An earlier try may have ended halfway.
    old, markers = set(folder.files()), sources.keys() & MARKERS
    if not folder.path or not old or (markers and old.isdisjoint(MARKERS)):
        objects.remove(str(folder))  # Nothing whole is there.
        _upload(folder, sources)
        return
    try:
        _upload(staging, sources)
    except RocprofError:
        with suppress(RocprofError):
            _discard(staging)
        raise
    (staging / _STAGED).touch()
    _move_in(staging, folder)


def _move_in(staging: Remote, folder: Remote) -> None:
    """Put a whole upload in the folder's place, and drop an unfinished one."""
    if not (names := set(staging.files())):
        return
    if _STAGED in names:
        try:
            objects.remove(str(folder))
            for wave in objects.waves(names - {_STAGED}):
                staging.copy_to(folder, wave)
        except RocprofError as error:
            raise RocprofError(f"{error}. All of the new {folder} is in {staging}. Try again.") from error
        staging.delete([_STAGED])
    _discard(staging)


def _discard(staging: Remote) -> None:
    objects.remove(str(staging))
    staging.prune()
