"""Whether another process may still write to a file."""

import fcntl
import os
import struct
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import psutil

_FLOCK = struct.Struct("hhqqi4x")
"""The kernel's ``struct flock``: type, whence, start, length and pid."""
_RESERVED_BYTE = 2**30 + 1
"""SQLite locks this byte of a database during a write transaction."""
_WAL_WRITE_BYTE = 120
"""In WAL mode it locks this one of the ``-shm`` file instead."""


def files_being_written() -> set[str]:
    """The files that a process has open for writing, as far as we may look into this host's processes."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {file.path for file in process.open_files() if file.flags & os.O_ACCMODE != os.O_RDONLY}
    return paths


def has_writer(file: Path, being_written: Container[str]) -> bool:
    """SQLite's locks also show a transaction of another user, of a container or of another host."""
    real = os.path.realpath(file)
    if real in being_written:
        return True
    return _is_locked(real, _RESERVED_BYTE) or _is_locked(f"{real}-shm", _WAL_WRITE_BYTE)


def _is_locked(path: str, byte: int) -> bool:
    question = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, byte, 1, 0)
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as file:
            return bool(_FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, question))[0] != fcntl.F_UNLCK)
    except OSError:
        return False
