"""Removing the sources of a package, in a way that can be cut short and taken up again."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import has_magic
from pathlib import Path
from urllib.parse import unquote_to_bytes

from airflow_rocprof.core.model.manifest import MANIFEST_FILE
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import RESULT_FILE
from airflow_rocprof.core.package.arrivals import files_being_written, has_writer
from airflow_rocprof.core.package.files import RESULT_FOLDERS, files_of_result, files_to_keep
from airflow_rocprof.core.package.inputs import FoundInputs, sort_inputs
from airflow_rocprof.core.package.verify import require_intact
from airflow_rocprof.core.rocpd.inputs import INDEX_FILE
from airflow_rocprof.core.rocpd.sqlite import sidecars
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX

log = logging.getLogger(__name__)

_MARKERS = (INDEX_FILE, MANIFEST_FILE, RESULT_FILE)


def stamp_inputs(found: FoundInputs) -> dict[str, str]:
    """Note the files' state before they are read, so that none is removed that has changed since."""
    files = [*found.databases, *found.other_indexes]
    for package in found.packages:
        files += files_to_keep(package).values()
    for result in found.shard_results:
        inventory = filter(Path.is_file, result.glob(f"{STAGING_PREFIX}*"))
        files += [*files_of_result(result).values(), *inventory]
    return {_uri(file): _stamp(file) for file in files}


def was_taken(path: Path, stamps: Mapping[str, str]) -> bool:
    """Whether the move has taken this file, or one in this folder."""
    uri = _uri(path)
    return any(f"{each}/".startswith(f"{uri}/") for each in stamps)


def _uri(path: Path) -> str:
    return Path(os.path.realpath(path.parent), path.name).as_uri()


def _stamp(file: Path) -> str:
    states = [path.stat() for path in (file, Path(f"{file}-wal")) if path.exists()]
    return " ".join(f"{state.st_size}@{state.st_mtime_ns}" for state in states if state.st_size)


def _path(uri: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))


def still_there(stamps: Mapping[str, str]) -> list[Path]:
    return [
        _path(uri) for uri, stamp in stamps.items() if _path(uri).exists() and _stamp(_path(uri)) == stamp
    ]


def finish(
    package: Path, stamps: Mapping[str, str], inputs: Sequence[str | Path], settings: Settings
) -> list[str | Path]:
    """Remove what an earlier try has packaged already, and return the inputs that are left to do."""
    require_intact(package, settings)
    log.info("An earlier try has moved inputs into %s. They stay in it.", package)
    remove_sources(stamps)

    def is_left(given: str | Path) -> bool:
        try:
            found = sort_inputs([given], without=package)
        except InputError:  # A mistyped name stays, to get its error.
            return not (os.path.lexists(given) or has_magic(str(given)) or was_taken(Path(given), stamps))
        return bool(found.databases or found.shard_results or found.packages)

    return list(filter(is_left, inputs))


def remove_sources(stamps: Mapping[str, str]) -> None:
    """Remove the files, and each package or shard result that this leaves empty."""
    being_written, kept = files_being_written() if stamps else set(), set()
    # Markers go first, so that what is left of a folder never looks whole.
    for file in sorted(still_there(stamps), key=lambda file: file.name not in _MARKERS):
        if has_writer(file, being_written):
            log.warning("%s is open for writing, so it stays. The package has what it held so far.", file)
            kept.add(file)
            continue
        try:
            for path in (file, *sidecars(file)):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise RocprofError(
                f"The package is whole, but {path} cannot be removed: {error.strerror}."
            ) from error
    for file in (file for file in map(_path, stamps) if file not in kept):
        if file.exists():
            log.warning("%s has changed since it was packaged, so it stays.", file)
        elif file.name in _MARKERS:
            _remove_empty_folders(file)


def _remove_empty_folders(marker: Path) -> None:
    root = marker.parent
    # Other folders beside a shard result are the user's, empty or not.
    ours = [root / name for name in RESULT_FOLDERS] if marker.name == RESULT_FILE else [root]
    below = (Path(folder) for top in ours for folder, _, _ in os.walk(top, topdown=False))
    for folder in (*below, root):
        with suppress(OSError):
            folder.rmdir()
