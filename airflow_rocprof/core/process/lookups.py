"""Questions about a build's files, which ``Tools.look`` asks here or behind the build's launcher.

There it runs as a script, so it needs nothing but Python 3.8. Arguments and answers are plain JSON.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_LIBRARIES = ("hipblaslt", "rocblas")
_NO_PART_OF_A_TREE = ("__pycache__", "Tests", "build")
_CHUNK_BYTES = 2**20
_LONGEST_LINGER = 60


def find_program(name: str, folders: str) -> str | None:
    path = shutil.which(name, path=folders)
    return path and str(Path(path).absolute())


def is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path raises for odd text


def real_path(path: str) -> str:
    return os.path.realpath(path)


def read_text(path: str, most_bytes: int = _CHUNK_BYTES) -> str:
    """The start of a file. Empty if there is none that we may read."""
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(most_bytes).decode("utf-8-sig", errors="replace")
    return ""


def checksums(paths: list[str], files: list[str], library_folders: list[str]) -> dict[str, str]:
    """Of the ``paths`` that exist, the ``files`` that are no folders, and the GEMM libraries."""
    found = [*paths, *filter(os.path.isfile, files)]
    for library in _LIBRARIES:
        # As the loader does, take the first. The library finds its kernels in a folder beside itself.
        every = (
            file for folder in library_folders for file in sorted(Path(folder).glob(f"lib{library}.so*"))
        )
        if file := next(every, None):
            found += [str(file), str(file.with_name(library))]
    return {path: _checksum(Path(path)) for path in dict.fromkeys(filter(os.path.exists, found))}


def _checksum(path: Path) -> str:
    """Of a file, or of the names and the contents of a folder's files. Empty if we may not read it."""
    try:
        if not path.is_dir():
            return _file_checksum(path)
        files: list[Path] = []
        for parent, folders, names in os.walk(path):
            folders[:] = [name for name in folders if name not in _NO_PART_OF_A_TREE and name[0] != "."]
            files += filter(Path.is_file, (Path(parent, name) for name in names))
        listing = [(str(file.relative_to(path)), _file_checksum(file)) for file in sorted(files)]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()
    except OSError:
        return ""


def _file_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def render_nodes(sysroot: str) -> list[str]:
    """The GPUs' device files that may be opened."""
    usable = []
    for node in sorted(Path(sysroot, "dev/dri").glob("renderD*")):
        with suppress(OSError):
            os.close(os.open(node, os.O_RDWR))
            usable.append(node.name)
    return usable


def surroundings(sysroot: str, rocm_path: str) -> dict[str, Any]:
    return {
        "python": sys.executable,
        "environment": dict(os.environ),
        "render_nodes": render_nodes(sysroot),
        "has_rocm": is_folder(rocm_path),
    }


def _main(question: Path, answer: Path, *linger: Path) -> None:
    """With a third file, stay alive and keep that locked until it is removed."""
    for file in linger:
        fcntl.lockf(os.open(file, os.O_RDWR), fcntl.LOCK_EX)
    name, arguments = json.loads(question.read_text())
    (draft := answer.with_suffix(".new")).write_text(json.dumps(globals()[name](*arguments)))
    draft.rename(answer)
    deadline = time.monotonic() + _LONGEST_LINGER
    while any(file.exists() for file in linger) and time.monotonic() < deadline:
        time.sleep(0.01)


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
