"""One writer at a time, for an output that is more than one rename."""

import fcntl
import logging
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from airflow_rocprof.core.util.checksums import checksum
from airflow_rocprof.core.util.files import STAGING_PREFIX

log = logging.getLogger(__name__)

_FLOCK = struct.Struct("hhqqi4x")
"""The kernel's ``struct flock``: type, whence, start, length and pid."""


def lock_name(name: str) -> str:
    """The name of the lock that stands beside the output ``name`` while it is written."""
    return f"{STAGING_PREFIX}lock-{checksum(os.fsencode(name))[:16]}"


@contextmanager
def exclusive(target: Path) -> Iterator[None]:
    """Wait until no other process writes ``target``, which need not exist, and keep the others out."""
    real = Path(os.path.realpath(target))
    file = real.parent / lock_name(real.name)
    new_folders = [folder for folder in file.parents if not os.path.lexists(folder)]
    try:
        descriptor = _acquire(file, target)
    except OSError:  # The writer meets the same fault, and can tell it better.
        descriptor = None
    try:
        yield
    finally:
        if descriptor is not None:
            file.unlink(missing_ok=True)
            os.close(descriptor)
        with suppress(OSError):  # They are empty if the writer has refused its input.
            for folder in new_folders:
                folder.rmdir()


def lock_holder(file: str | Path, byte: int = 0) -> int | None:
    """The process with a POSIX write lock on that byte, if any. 0 or less for one that we cannot see."""
    question = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, byte, 1, 0)
    try:
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK)) as opened:
            kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(opened, fcntl.F_GETLK, question))
    except OSError:
        return None
    return None if kind == fcntl.F_UNLCK else int(pid)


def _acquire(file: Path, target: Path) -> int:
    while True:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except FileNotFoundError:
            if file.parent.exists():
                raise
            continue
        try:
            with suppress(OSError):  # The next writer may be another user.
                os.fchmod(descriptor, 0o666)
            _wait_for(descriptor, target)
            # Each holder removes the file, and the lock of a removed file keeps nobody out.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), file.stat()):
                    return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)


def _wait_for(descriptor: int, target: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info("Waiting for another process that is writing %s.", target)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        log.warning("%s cannot be locked against a second writer: %s.", target, error.strerror)
