"""A package's checksums: making them, and checking the package against them."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest, read_manifest
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.package.row_checksum import row_checksum
from airflow_rocprof.core.rocpd import sqlite
from airflow_rocprof.core.rocpd.facts import check_database
from airflow_rocprof.core.rocpd.layout import is_optiqs
from airflow_rocprof.core.util.documents import encode_document, write_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import file_checksum, scratch_folder
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.terminal import progress

_WAL_MODE = b"\2\2"


class Difference(NamedTuple):
    kind: Literal["changed", "missing", "unlisted", "optiq"]
    file: str

    def __str__(self) -> str:
        if self.kind == "optiq":
            return f"{self.file} was written to by Optiq. The profile's own rows are intact."
        return f"{self.kind}: {self.file}"


def seal(package: Path, manifest: Manifest, databases: dict[str, Path]) -> None:
    """Fill in the checksums and write the manifest. ``databases`` are what to read for each listed name."""
    files = _files_in(package)
    with progress("Making checksums", len(files) + len(databases)) as advance:
        for name, database in databases.items():
            manifest.row_checksums[name] = row_checksum(database)
            advance(1)
        for name, file in files.items():
            manifest.checksums[name] = file_checksum(file)
            advance(1)
    manifest.own_checksum = _own_checksum(encode_document(manifest))
    write_document(manifest, package / MANIFEST_FILE)


def verify_package(package: Path, settings: Settings | None = None) -> list[Difference]:
    """How the package differs from its manifest. Findings of the kind ``optiq`` are no damage."""
    manifest = _read_manifest(package)
    findings = []
    if manifest.own_checksum != _own_checksum((package / MANIFEST_FILE).read_bytes()):
        findings.append(Difference("changed", MANIFEST_FILE))
    present = _files_in(package)
    with scratch_folder((settings or Settings()).scratch_root) as scratch:
        findings += _check_listed(package, manifest, present, scratch)
    # Optiq's journals belong to a database that has been checked together with them.
    touched = {finding.file for finding in findings if finding.kind in ("optiq", "changed")}
    journals = {name + ending for name in touched for ending in sqlite.SIDECARS}
    unlisted = present.keys() - manifest.checksums.keys() - journals
    return [*findings, *(Difference("unlisted", name) for name in sorted(unlisted))]


def require_intact(package: Path, settings: Settings | None = None) -> None:
    """Raise InputError if a listed file has changed or gone. Further files may lie beside them."""
    if damage := [
        found for found in verify_package(package, settings) if found.kind in ("changed", "missing")
    ]:
        raise InputError(f"{location_of(package)} differs from its manifest ({', '.join(map(str, damage))}).")


def _read_manifest(package: Path) -> Manifest:
    if not package.is_dir():
        raise InputError(
            f"{location_of(package)} {'is not a package folder' if package.exists() else 'does not exist'}."
        )
    if not (package / MANIFEST_FILE).exists():
        raise InputError(
            f"{location_of(package)} is missing {MANIFEST_FILE}, so there is nothing to check it against. "
            "It is incomplete, or another tool wrote it."
        )
    return read_manifest(package)


def _check_listed(
    package: Path, manifest: Manifest, present: dict[str, Path], scratch: Path
) -> Iterator[Difference]:
    names = sorted(manifest.checksums.keys() | manifest.row_checksums.keys())
    with progress("Verifying", len(names)) as advance:
        for name in names:
            file = present.get(name, package / name)
            # A database outside an index-only package is known by its rows alone.
            checksum, rows = manifest.checksums.get(name), manifest.row_checksums.get(name)
            if not file.is_file():
                yield Difference("missing", name)
            elif checksum is None:
                yield from [] if _has_rows(file, rows, scratch) else [Difference("changed", name)]
            elif file_checksum(file) != checksum:
                harmless = rows and _has_rows(file, rows, scratch) and shows_optiq(file)
                yield Difference("optiq" if harmless else "changed", name)
            advance(1)


def _has_rows(database: Path, checksum: str | None, scratch: Path) -> bool:
    try:
        settled = sqlite.settled(database, scratch)
        check_database(settled)
        return row_checksum(settled) == checksum
    except InputError:
        return False


def shows_optiq(database: Path) -> bool:
    """Whether the file is in WAL mode or has Optiq's caches, as none is when we package it."""
    with database.open("rb") as file:
        if file.read(sqlite.HEADER_BYTES)[18:20] == _WAL_MODE:
            return True
    with sqlite.reading(database) as connection:
        return any(is_optiqs(name) for (name,) in connection.execute("SELECT name FROM sqlite_master"))


def _files_in(package: Path) -> dict[str, Path]:
    """Everything but folders and the manifest, by names that JSON can hold."""
    files = [path for path in sorted(package.rglob("*")) if path.is_symlink() or not path.is_dir()]
    names = (os.fsencode(file.relative_to(package)).decode(errors="backslashreplace") for file in files)
    return {name: file for name, file in zip(names, files, strict=True) if name != MANIFEST_FILE}


def _own_checksum(manifest_json: bytes) -> str:
    # As raw text, each value stays as it was written, whichever release reads it.
    fields = msgspec.json.decode(manifest_json, type=dict[str, msgspec.Raw])
    fields.pop("own_checksum", None)
    return hashlib.sha256(msgspec.json.format(msgspec.json.encode(fields), indent=-1)).hexdigest()
