"""One file per device, in a folder that all users share.

The ``flock`` on it is the lease. Its content only informs: it names the last holder and counts failures.
"""

import contextlib
import fcntl
import os
import stat
import struct
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.util.documents import Document
from airflow_rocprof.core.util.errors import SetupError

_FAILURES_OF_A_SUSPECT = 3
_SUSPECT_SECONDS = 30 * 60
_RECORD_LIMIT = 4096
# Anybody may have put anything under a lock's name, such as a link to our files, or a pipe.
_CAUTIOUS = os.O_NOFOLLOW | os.O_NONBLOCK
_FLOCK = struct.Struct("hhqqi0q")  # The kernel's struct flock: type, whence, start, length, pid.


class Holder(msgspec.Struct, frozen=True):
    job: str
    user: str
    host: str
    pid: int
    since: datetime

    def __str__(self) -> str:
        return f"{self.job} ({self.user}@{self.host}, pid {self.pid}, since {self.since:%Y-%m-%d %H:%M %Z})"


class LeaseRecord(Document, kw_only=True):
    format_version: int = 1
    holder: Holder | None = None
    failures_in_a_row: int = 0
    last_failure: float = 0.0
    """Seconds since the epoch."""


def lock_path(device: Device, folder: Path) -> Path:
    return folder / f"{device.key}.lock"


@contextlib.contextmanager
def opened(path: Path) -> Iterator[int]:
    """A lock file's descriptor. The file and its folder are made for every user, whatever the umask."""
    descriptor = _open_or_create(path)
    try:
        if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode) or found.st_nlink > 1:
            raise SetupError(f"{path} is not a plain file of its own, so it cannot be a lease. Remove it.")
        yield descriptor
    finally:
        # Never an explicit unlock, which would take the lease from the processes that inherited it too.
        os.close(descriptor)


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def read_record(path: Path) -> LeaseRecord:
    with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError), _peek(path) as descriptor:
        return msgspec.json.decode(os.pread(descriptor, _RECORD_LIMIT, 0), type=LeaseRecord)
    return LeaseRecord()


def write_record(descriptor: int, record: LeaseRecord) -> None:
    """A lease holds just as well on a file that we may only read, or on a full disk."""
    with contextlib.suppress(OSError):
        os.ftruncate(descriptor, os.pwrite(descriptor, msgspec.json.encode(record), 0))


def is_suspect(device: Device, folder: Path) -> bool:
    """Whether it has just failed several jobs in a row."""
    record = read_record(lock_path(device, folder))
    recent = 0 <= time.time() - record.last_failure < _SUSPECT_SECONDS
    return recent and record.failures_in_a_row >= _FAILURES_OF_A_SUSPECT


def is_leased(path: Path) -> bool:
    with contextlib.suppress(OSError), _peek(path) as descriptor:
        return not try_lock(descriptor, fcntl.LOCK_SH)
    return False


def card_is_leased(device: Device, folder: Path) -> bool:
    """Whether another partition of this device's card is leased."""
    others = set(folder.glob(f"{device.card}.?.lock")) - {lock_path(device, folder)}
    return any(is_leased(path) for path in others)


def holder_of(device: Device, folder: Path) -> str:
    """Who holds the lease now. Empty if nobody does."""
    path = lock_path(device, folder)
    return str(read_record(path).holder or "another program") if is_leased(path) else ""


@contextlib.contextmanager
def expected_back(device: Device, folder: str) -> Iterator[None]:
    """Show that a job will want this device again. It gives no right to it, and several may do so."""
    with opened(lock_path(device, Path(folder)).with_suffix(".return")) as descriptor:
        try_lock(descriptor, fcntl.LOCK_SH)
        yield


def is_expected_back(device: Device, folder: Path) -> bool:
    with contextlib.suppress(OSError), _peek(lock_path(device, folder).with_suffix(".return")) as descriptor:
        return not try_lock(descriptor)
    return False


@contextlib.contextmanager
def queued(device: Device, folder: Path, since: int) -> Iterator[None]:
    """Wait in line for a device, by locking the byte of its queue file whose offset is the time ``since``.

    The kernel keeps the line in order, and takes a killed job out of it. The file stays empty.
    """
    with opened(lock_path(device, folder).with_suffix(".queue")) as descriptor:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, since, 1, 0))
        yield


def has_earlier_waiter(device: Device, folder: Path, since: int) -> bool:
    with contextlib.suppress(OSError), _peek(lock_path(device, folder).with_suffix(".queue")) as descriptor:
        earlier = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, since, 0)
        lock_type: int = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, earlier))[0]
        return lock_type != fcntl.F_UNLCK
    return False


@contextlib.contextmanager
def _peek(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | _CAUTIOUS)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


# Another user may be between making the file or its folder, and opening it to all.
@retry(
    retry=retry_if_exception_type(PermissionError),
    wait=wait_fixed(0.2),
    stop=stop_after_attempt(2),
    reraise=True,
)
def _open_or_create(path: Path) -> int:
    for folder in reversed(path.parents):
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            folder.chmod(0o1777 if folder == path.parent else 0o755)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        # With O_CREAT, fs.protected_regular refuses another user's file in a sticky folder.
        return os.open(path, (os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY) | _CAUTIOUS)
    os.fchmod(descriptor, 0o666)
    return descriptor
