"""Look at and remove any location, on a disk or in an object store. ``Store`` says what each does."""

import posixpath
from collections.abc import Iterable
from itertools import groupby
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from airflow.sdk import ObjectStoragePath

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location, local_path
from airflow_rocprof.core.util.store import LOCAL, MARKERS
from airflow_rocprof.storage.remote import Remote

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


def open_store(location: Location) -> tuple["AbstractFileSystem", str]:
    """The file system of any location, and the location's key in it. Its requests are not repeated."""
    if local := local_path(location):
        return ObjectStoragePath("file:///").fs, str(local.absolute())
    remote = Remote.parse(str(location))
    return remote.store, remote.key()


def exists(location: Location) -> bool:
    return LOCAL.exists(location) if local_path(location) else Remote.parse(str(location)).exists()


def list_names(folder: Location) -> list[str]:
    """Some stores go on listing a removed folder for a while."""
    return LOCAL.list_names(folder) if local_path(folder) else Remote.parse(str(folder)).names()


def list_files(folder: Location) -> list[str]:
    return LOCAL.list_files(folder) if local_path(folder) else Remote.parse(str(folder)).files()


def list_folders(folder: Location) -> list[str]:
    if local_path(folder):
        return LOCAL.list_folders(folder)
    return sorted({str(parent) for file in list_files(folder) for parent in PurePosixPath(file).parents[:-1]})


def read_start(file: Location, size: int) -> bytes:
    return LOCAL.read_start(file, size) if local_path(file) else Remote.parse(str(file)).read_start(size)


def remove(location: Location, names: Iterable[str] | None = None) -> None:
    if local_path(location):
        LOCAL.remove(location, names)
        return
    remote = Remote.parse(str(location))
    if names is None and not remote.path:
        raise InputError(f"{location} is a whole bucket. Name a folder in it.")
    for wave in reversed(waves(remote.files() if names is None else names)):
        remote.delete(wave)


def waves(names: Iterable[str]) -> list[list[str]]:
    """Files in the order of publication: content, then the markers from the inside out."""

    def rank(name: str) -> tuple[int, ...]:
        file = posixpath.basename(name)
        return (-name.count("/"), MARKERS.index(file)) if file in MARKERS else ()

    return [list(wave) for _, wave in groupby(sorted(names, key=rank), rank)]
