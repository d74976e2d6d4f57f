"""Glob patterns, with one meaning on a disk and in an object store."""

from fnmatch import fnmatchcase
from glob import has_magic

from airflow_rocprof.core.util.locations import Location, join, name_of, parent_of
from airflow_rocprof.core.util.store import Listing


def matches(store: Listing, pattern: Location) -> list[str]:
    """The locations that a name or a pattern stands for. ``**`` is a folder and all folders below it.

    A name that exists means itself, whatever its characters. So do the folders that lead to a pattern.
    As in a shell, a wildcard passes over hidden names.
    """
    if store.exists(text := str(pattern)):
        return [text]
    if not has_magic(text):
        return []
    parent, name = parent_of(text), name_of(text)
    folders = matches(store, parent) if has_magic(parent) else [parent]
    return sorted(found for folder in folders for found in _matches_in(store, folder, name))


def _matches_in(store: Listing, folder: str, pattern: str) -> list[str]:
    if pattern == "**":
        below = [path for path in store.list_folders(folder) if "/." not in f"/{path}"]
        return [folder or ".", *(join(folder, path) for path in below)]
    if not has_magic(pattern):
        return [join(folder, pattern)] if store.exists(join(folder, pattern)) else []
    names = (name for name in store.list_names(folder) if pattern.startswith(".") or not name.startswith("."))
    return [join(folder, name) for name in names if fnmatchcase(name, pattern)]
