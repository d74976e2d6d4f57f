"""A location is a local path, or the URI of a file or a folder in an object store."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable


@runtime_checkable
class _StorePath(Protocol):
    """Airflow's ``ObjectStoragePath``, which ``core`` does not import. Its text is its URI."""

    def as_uri(self) -> str: ...


Location = str | Path | _StorePath
Inputs: TypeAlias = "Location | Iterable[Inputs] | None"


def local_path(location: Location) -> Path | None:
    """The path of a location on this host, or None for one in an object store."""
    text = re.sub(r"^(file|local)://", "", str(location))
    if re.match(r"[A-Za-z][\w+.-]*://", text):
        return None
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path would raise for a name such as ~draft.db


def folder_of_copies(bucket_uri: str) -> str:
    """The name of a local folder that stands for a bucket. It says which, for ``location_of``."""
    return f"copy-of-{bucket_uri.replace('://', '@', 1)}"


def location_of(path: Location) -> str:
    """What a message calls a path. Our copy of a file in a store goes by the URI of that file."""
    copy = re.fullmatch(r".*?/copy-of-([A-Za-z][\w+.-]*)@(.*)", str(path), re.DOTALL)
    return f"{copy[1]}://{copy[2]}" if copy else str(path)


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


def inside(root: Location, path: str) -> str | None:
    """The location of ``path``, relative or whole, with links resolved. None unless it is below ``root``."""
    if not path.isprintable():
        return None
    if folder := local_path(root):
        resolved = (folder / path.removeprefix("file://")).resolve()
        return str(resolved) if folder.resolve() in resolved.parents else None
    key = posixpath.normpath(path.removeprefix(join(root, "")))
    return None if key.partition("/")[0] in ("", ".", "..") else join(root, key)
