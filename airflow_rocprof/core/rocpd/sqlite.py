"""Open SQLite files without changing them, and say what is wrong with those that do not open."""

import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.locations import location_of

SIDECARS = ("-wal", "-shm", "-journal")
HEADER_BYTES = 100

_MAGIC = b"SQLite format 3\0"
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh")
_HOST_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOMEM)


def quote(name: str) -> str:
    # In double quotes, SQLite would take the name of a missing column for a string.
    return "`" + name.replace("`", "``") + "`"


def frozen_uri(path: Path) -> str:
    """Under this name SQLite takes no lock, makes no file beside ``path``, and ignores its journals."""
    return f"{path.absolute().as_uri()}?mode=ro&immutable=1"


def connect_frozen(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(frozen_uri(path), uri=True, isolation_level=None)
    # Profiles hold the bytes of commands and paths as they were, valid UTF-8 or not.
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def connect_draft(path: Path) -> sqlite3.Connection:
    """For a file that is thrown away after any failure, and so needs no journal."""
    connection = sqlite3.connect(path.absolute().as_uri(), uri=True, isolation_level=None)
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("PRAGMA secure_delete = OFF")
    return connection


def columns_of(connection: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    return [row[1] for row in connection.execute(f"PRAGMA {schema}.table_info({quote(table)})")]


def has_generated_column(connection: sqlite3.Connection, table: str) -> bool:
    """``columns_of`` leaves such a column out, and an INSERT cannot take it from ``SELECT *``."""
    return any(row[6] for row in connection.execute(f"PRAGMA main.table_xinfo({quote(table)})"))


def count_rows(connection: sqlite3.Connection, table: str, schema: str = "main") -> int:
    return int(connection.execute(f"SELECT count(*) FROM {schema}.{quote(table)}").fetchone()[0])


def sidecars(path: Path) -> list[Path]:
    """The places of the journal files that belong to a database."""
    return [path.with_name(path.name + ending) for ending in SIDECARS]


@contextmanager
def blaming(path: Path, writing: Path | None = None) -> Iterator[None]:
    """Turn SQLite's errors into ours, about the database ``path`` or about the disk that is written."""
    try:
        yield
    except sqlite3.Error as error:
        detailed = getattr(error, "sqlite_errorcode", 0)
        code = detailed & 0xFF
        if code in _HOST_FAULTS and writing and detailed != sqlite3.SQLITE_IOERR_READ:
            raise RocprofError(f"Cannot write {writing}: {error}. Check the free space there.") from error
        if code in _HOST_FAULTS:
            raise RocprofError(f"Cannot read {location_of(path)}: {error}.") from error
        raise InputError(f"{location_of(path)} is damaged: {error}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{location_of(path)} is damaged: its schema is not text.") from error


@contextmanager
def reading(path: Path, named: Path | None = None) -> Iterator[sqlite3.Connection]:
    """A frozen connection. If ``path`` is a copy, its errors are about the file that the user ``named``."""
    with blaming(named or path), closing(connect_frozen(path)) as connection:
        yield connection


def settled(path: Path, scratch: Path) -> Path:
    """A file with all that was committed to ``path``: itself, or a copy with its journals played back."""
    header = _read_header(path)
    real = path.resolve()
    wal, _, journal = sidecars(real)
    pending = [file for file in (wal, journal) if file.is_file() and file.stat().st_size]
    if not pending:
        _check_length(path, header)
        return path
    copy = Path(tempfile.mkdtemp(dir=scratch), real.name)
    for file in (real, *pending):
        shutil.copyfile(file, copy.with_name(file.name))
    with blaming(path, writing=copy), closing(sqlite3.connect(copy)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    return copy


def _read_header(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{location_of(path)} is not a rocpd database: it is not a regular file.")
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
    except FileNotFoundError:
        raise InputError(f"{location_of(path)} does not exist.") from None
    except OSError as error:
        raise InputError(f"{location_of(path)}: {error.strerror}.") from error
    if not header.startswith(_MAGIC):
        raise InputError(f"{location_of(path)} is not a rocpd database: it is {_describe(header)}.")
    return header


def _describe(header: bytes) -> str:
    if not header:
        return "empty"
    if header.startswith(_ARCHIVES):
        return "a compressed file. Unpack it first"
    if header.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer. Fetch it with 'git lfs pull'"
    return "not an SQLite file" if b"\0" in header else "text, not an SQLite file"


def _check_length(path: Path, header: bytes) -> None:
    page_size = int.from_bytes(header[16:18])
    pages = int.from_bytes(header[28:32])
    expected = max(HEADER_BYTES, pages * (65536 if page_size == 1 else page_size))
    if (size := path.stat().st_size) < expected:
        raise InputError(f"{location_of(path)} is truncated: it has {size:,} of its {expected:,} bytes.")
