"""Turn what a user names (databases, folders, globs, packages, indexes) into a list of database files."""

import glob
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import yaml
from packaging.version import InvalidVersion, Version

from airflow_rocprof.core.model.shard_result import RESULT_FILE, ShardResult, is_shard_result
from airflow_rocprof.core.rocpd.sqlite import sidecars
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import STAGING_PREFIX
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.store import LOCAL, matches

log = logging.getLogger(__name__)

INDEX_FILE = "index.yaml"
TOP_KEY = "rocprofiler-sdk"
PACKAGE_VERSION = "1.0"

_MAX_BYTES = 16 * 2**20

_MACOS_METADATA = "._"


class Index(msgspec.Struct):
    files: list[str] | str
    path: str = "."
    rocpd_package_version: str = PACKAGE_VERSION

    @property
    def entries(self) -> list[str]:
        return [name for name in ([self.files] if isinstance(self.files, str) else self.files) if name]


def read_index(file: Path) -> Index:
    name = location_of(file)
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise InputError(f"{name} is not a rocpd index: it is larger than {_MAX_BYTES >> 20} MB.")
        with file.open("rb") as stream:
            # Every scalar stays text, so an unquoted version 1.10 does not turn into 1.1.
            document = yaml.load(stream, yaml.BaseLoader)
        index = msgspec.convert(document[TOP_KEY]["rocpd"], Index)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name} is not valid YAML: {' '.join(str(error).split())}.") from error
    except (KeyError, TypeError):
        raise InputError(f"{name} is not a rocpd index: it has no '{TOP_KEY}: rocpd:' section.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is not a valid rocpd index: {error}.") from error
    _check_version(name, index.rocpd_package_version)
    return index


def _check_version(name: str, text: str) -> None:
    try:
        version, known = Version(text), Version(PACKAGE_VERSION)
    except InvalidVersion:
        raise InputError(f"{name}: rocpd_package_version {text!r} is not a version number.") from None
    note = f"{name} has package version {text}, which is newer than the {PACKAGE_VERSION} known here."
    if version.major > known.major:
        raise InputError(f"{note} Upgrade airflow-rocprof, or name the databases themselves.")
    if version > known:
        log.warning("%s Only its list of files is read.", note)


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
        raise InputError(
            f"There is no rocpd database in {', '.join(map(location_of, inputs)) or 'the inputs'}."
        )
    return databases


def expand(given: str | Path) -> list[Path]:
    """What a name or a glob pattern stands for."""
    if not str(given):
        raise InputError("An input's name is empty.")
    if paths := _matches(Path(given)):
        return paths
    name = location_of(given)
    raise InputError(f"Nothing matches {name}." if glob.has_magic(name) else f"{name} does not exist.")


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
        raise InputError(f"{location_of(error.filename)}: {error.strerror}.") from error
    if not lists:
        raise InputError(f"{location_of(path)} holds no rocpd database (*.db).")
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
        raise InputError(f"{location_of(file)} lists files that are missing: {', '.join(missing)}.")
    return databases
