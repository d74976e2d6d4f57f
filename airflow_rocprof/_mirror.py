"""Local copies of what lies in a store, at the same paths, so that relative paths keep their meaning."""

import posixpath
import re
from collections.abc import Callable
from glob import has_magic
from itertools import takewhile
from pathlib import Path, PurePosixPath

import yaml
from fsspec.utils import glob_translate

from airflow_rocprof._remote import Remote
from airflow_rocprof.core.errors import InputError, RocprofError
from airflow_rocprof.core.results.manifest import MANIFEST_FILE

INDEX_FILE = "index.yaml"


def mirror(remote: Remote, root: Path, only: Callable[[str], bool] = lambda name: True) -> Path:
    """Copy a file or a folder. ``root`` stands for its bucket."""
    if not (names := _whole_files(remote)):
        if remote.files():
            raise RocprofError(
                f"{remote} holds an unfinished package, with no {MANIFEST_FILE} or {INDEX_FILE}."
            )
        raise InputError(f"{remote} does not exist.")
    copy = root / remote.path
    if names != [""]:
        copy.mkdir(parents=True, exist_ok=True)
    remote.download({name: copy / name for name in names if not name or only(name)})
    return copy


def mirror_inputs(pattern: Remote, root: Path) -> list[Path]:
    """Copy what a location or a glob pattern names, with the databases that its index files list."""
    copies = [mirror(match, root) for match in _expand(pattern / "/", pattern.path)]
    indexes = [copy for copy in copies if copy.suffix in (".yaml", ".yml") and copy.is_file()]
    indexes += [index for copy in copies for index in copy.rglob(INDEX_FILE)]
    for index in indexes:
        folder = pattern / "/" / str(index.parent.relative_to(root))
        for entry in _index_entries(index):
            if not (root / (folder / entry).path).is_file():
                for match in _expand(folder, entry):
                    mirror(match, root)
    return copies


def _index_entries(index: Path) -> list[str]:
    """The relative entries of an index. What is wrong with one is for its reader in ``core`` to say."""
    try:
        listing = yaml.safe_load(index.read_bytes())["rocprofiler-sdk"]["rocpd"]
        files = [listing["files"]] if isinstance(listing["files"], str) else listing["files"]
        entries = [posixpath.join(listing.get("path") or ".", file) for file in files]
    except (yaml.YAMLError, KeyError, TypeError):
        return []
    return [posixpath.normpath(entry) for entry in entries if not posixpath.isabs(entry)]


def _whole_files(remote: Remote) -> list[str]:
    """The files at a location, less those of packages that are being written or removed."""
    paths = {name: PurePosixPath(remote.path, name) for name in remote.files()}
    marked = {path.parent for path in paths.values() if path.name in (INDEX_FILE, MANIFEST_FILE)}

    def is_whole(name: str) -> bool:
        listed_folders = paths[name].parents[: len(PurePosixPath(name).parts)]
        return all(folder in marked for folder in listed_folders if folder.suffix == ".rpdb")

    return list(filter(is_whole, paths))


def _expand(folder: Remote, pattern: str) -> list[Remote]:
    """The file system's own ``glob`` would silently leave out a folder that it fails to list."""
    if not has_magic(pattern) or (folder / pattern).exists():
        return [folder / pattern]
    fixed = "/".join(takewhile(lambda part: not has_magic(part), pattern.split("/")))
    expression = re.compile(glob_translate(pattern.removeprefix(fixed).strip("/")))
    files = [PurePosixPath(name) for name in _whole_files(folder / fixed) if name]
    names = {str(path) for file in files for path in (file, *file.parents[:-1])}
    if not (matches := sorted(filter(expression.match, names))):
        raise InputError(f"Nothing matches {folder / pattern}.")
    return [folder / fixed / name for name in matches]
