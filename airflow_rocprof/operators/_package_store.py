"""A package whose place may be in an object store, where nothing can be swapped in one step."""

import fnmatch
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_rocprof import _storage as storage
from airflow_rocprof._storage import Location, Workspace
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.errors import InputError, RocprofError
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.results.verify import verify_package
from airflow_rocprof.core.rocpd.index import INDEX_FILE

# Stands beside a package during its upload, so that a retry knows the pieces for ours.
_UPLOAD_MARK = ".uploading"


@contextmanager
def local_twin(workspace: Workspace, out: str, *, whole: bool) -> Iterator[Path]:
    """Where ``core`` builds the package. It finds there enough of what is at ``out`` to judge that."""
    if local := storage.local_path(out):
        yield local
        return
    twin = _fetch_twin(workspace, out, whole)
    try:
        yield twin
    except InputError as error:
        raise InputError(str(error).replace(str(twin), out)) from None
    storage.remove(out + _UPLOAD_MARK)


def _fetch_twin(workspace: Workspace, out: str, whole: bool) -> Path:
    names = storage.list_names(out)
    if MANIFEST_FILE in names:
        return workspace.fetch(out, only=lambda name: whole or name in (MANIFEST_FILE, INDEX_FILE))
    twin = workspace.draft(out)
    if storage.exists(out + _UPLOAD_MARK):
        return twin
    if INDEX_FILE in names:
        return workspace.fetch(out, only=lambda name: name == INDEX_FILE)
    if names:
        twin.mkdir()
    for name in names:
        (twin / name).touch()
    return twin


def check_not_searched(inputs: Iterable[Location], out: str, twin: Path, origin: str) -> None:
    """Refuse to replace a stored package that an input folder or pattern takes in, unless it is ours."""
    if storage.local_path(out) or not twin.exists():
        return
    if (twin / MANIFEST_FILE).exists() and read_document(Manifest, twin / MANIFEST_FILE).origin == origin:
        return
    places = [out, *(storage.join(out, name) for name in storage.list_names(out))]
    for given in (str(location).rstrip("/") for location in inputs):
        if out.startswith(f"{given}/") or fnmatch.filter(places, given):
            raise InputError(
                f"The output {out} holds the input {given}, or some of it. Choose another output."
            )


def upload(workspace: Workspace, package: Path, out: str, *, verify: bool) -> None:
    if storage.local_path(out):
        return
    mark = workspace.draft(out + _UPLOAD_MARK)
    mark.touch()
    workspace.publish(mark, out + _UPLOAD_MARK)
    workspace.publish(package, out)
    if verify and (findings := verify_package(workspace.fetch(out), workspace.settings)):
        storage.remove(storage.join(out, MANIFEST_FILE))
        raise RocprofError(f"{out} did not arrive intact ({', '.join(map(str, findings))}).")
