"""Turn what a user names (databases, folders, globs, packages, indexes) into a list of database files."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from airflow_rocprof.core.model.shard_result import RESULT_FILE, ShardResult, is_shard_result
from airflow_rocprof.core.rocpd.index import INDEX_FILE, TOP_KEY, read_index
from airflow_rocprof.core.rocpd.sqlite import sidecars
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import STAGING_PREFIX
from airflow_rocprof.core.util.globbing import matches
from airflow_rocprof.core.util.store import LOCAL

_MACOS_METADATA = "._"


def find_databases(inputs: Iterable[str | Path]) -> list[Path]:
    """The files, in a stable order and unchecked. One that is named twice is listed twice.

    Raises InputError for an input that yields nothing, unless it is a package or a shard result that says
    that it has no database.
    """
    found = [database for given in inputs for path in expand(given) for database in _databases_at(path)]
    journals = {journal for database in found for journal in sidecars(database)}
    return [path for path in found if path not in journals]


def require_databases(inputs: Sequence[str | Path]) -> list[Path]:
    """Like ``find_databases``, for work that needs at least one."""
    if not (databases := find_databases(inputs)):
        raise InputError(f"There is no rocpd database in {', '.join(map(str, inputs)) or 'the inputs'}.")
    return databases


def expand(given: str | Path) -> list[Path]:
    """What a name or a glob pattern stands for."""
    if not str(given):
        raise InputError("An input's name is empty.")
    if paths := _matches(Path(given)):
        return paths
    raise InputError(
        f"Nothing matches {given}." if glob.has_magic(str(given)) else f"{given} does not exist."
    )


def _matches(pattern: Path) -> list[Path]:
    """Without what a wildcard finds by accident."""
    found = map(Path, matches(LOCAL, pattern))
    return [path for path in found if not any(map(_is_ignored, set(path.parts) - set(pattern.parts)))]


def _is_ignored(name: str) -> bool:
    return name.startswith((STAGING_PREFIX, _MACOS_METADATA))


def _databases_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return _indexed(path) if path.suffix.lower() in (".yaml", ".yml") else [path]
    try:
        lists = list(_search(path, set()))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from error
    if not lists:
        raise InputError(f"{path} holds no rocpd database (*.db).")
    return [database for found in lists for database in found]


def _search(folder: Path, visited: set[Path]) -> Iterator[list[Path]]:
    """A list for each database, package and shard result below ``folder``."""
    if (real := folder.resolve()) in visited:
        return
    visited.add(real)
    if (listed := _listed_by(folder)) is not None:
        yield listed
        return
    # The shard results in our packages name databases that were merged, and are no longer beside them.
    packaged_shards = folder / "shards" if (folder / "manifest.json").is_file() else None
    for path in sorted(folder.iterdir()):
        if _is_ignored(path.name) or path == packaged_shards:
            continue
        if path.is_dir():
            yield from _search(path, visited)
        elif path.suffix.lower() == ".db":
            yield [path]


def _listed_by(folder: Path) -> list[Path] | None:
    """The databases of a folder that says which they are. Other tools use the same two file names."""
    index, result = folder / INDEX_FILE, folder / RESULT_FILE
    if index.is_file() and (folder.suffix == ".rpdb" or TOP_KEY.encode() in index.read_bytes()):
        return _indexed(index)
    if is_shard_result(folder):
        return [folder / name for name in read_document(ShardResult, result).databases]
    return None


def _indexed(file: Path) -> list[Path]:
    index = read_index(file)
    databases, missing = [], []
    for entry in index.entries:
        # AMD's readers ignore "path", so packages that were moved can carry a stale one.
        found = _matches(file.parent / index.path / entry) or _matches(file.parent / entry)
        databases += found
        if not found:
            missing.append(str(file.parent / index.path / entry))
    if missing:
        raise InputError(f"{file} lists files that are missing: {', '.join(missing)}.")
    return databases
