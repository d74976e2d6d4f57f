"""Whether another process may still write to a file."""

import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import psutil

from airflow_rocprof.core.util.locking import lock_holder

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
    holders = lock_holder(real, _RESERVED_BYTE), lock_holder(f"{real}-shm", _WAL_WRITE_BYTE)
    return holders != (None, None)
