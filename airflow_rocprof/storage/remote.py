"""Requests to an object store that outlast an outage, and never take one for a missing file."""

import errno
import logging
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from glob import has_magic
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from airflow.sdk import ObjectStoragePath
from tenacity import (
    RetryCallState,
    Retrying,
    retry_all,
    retry_if_exception,
    stop_before_delay,
    wait_exponential,
)

from airflow_rocprof.core.util.errors import RocprofError, SetupError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

log = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE_SECONDS = 300.0
"""How long a request is repeated. A task that gives up must run its shard again, which costs more."""

_LONGEST_PAUSE = 10.0
_TRIES_OF_A_BAD_REQUEST = 3
TRANSFERS_AT_ONCE = 8
_LASTING_ERRORS = (FileNotFoundError, PermissionError, FileExistsError, IsADirectoryError, NotADirectoryError)
_LASTING_ERRNOS = (errno.EINVAL, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENAMETOOLONG)
# S3's names for an upload that was cut or garbled on its way. s3fs reports them as lasting errors.
_TRANSFER_FAULT = re.compile(r"\b(IncompleteBody|BadDigest|InvalidPart|NoSuchUpload)\b")

# A key must be UTF-8, and a file name need not be. Its stray bytes travel as private-use characters.
_BYTE_TO_KEY = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_KEY_TO_BYTE = {character: byte for byte, character in _BYTE_TO_KEY.items()}


@dataclass(frozen=True)
class Remote:
    """A file or a folder in a store. In its methods, the name ``""`` stands for that file itself."""

    store: "AbstractFileSystem"
    bucket_uri: str
    bucket_key: str
    path: str
    """Inside the bucket, with no slash at either end."""

    @classmethod
    def parse(cls, uri: str) -> Self:
        scheme, _, rest = uri.partition("://")
        # Only the head goes through the URI parser, to which "#" and "?" in a name would mean something.
        head, _, path = rest.partition("/")
        try:
            bucket = ObjectStoragePath(f"{scheme}://{head}/")
            store = bucket.fs
        except (ImportError, ValueError) as error:
            raise SetupError(
                f"Airflow cannot open {uri}: {error}. Install the provider of that store; "
                "for S3 that is the extra airflow-rocprof[s3]."
            ) from error
        store.invalidate_cache()
        return cls(store, f"{scheme}://{head}", bucket.path.rstrip("/"), "") / path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.normpath(posixpath.join("/", self.path, name)).strip("/"))

    def __str__(self) -> str:
        return f"{self.bucket_uri}/{self.path}"

    def key(self, name: str = "") -> str:
        return "/".join([self.bucket_key, *filter(None, (self.path, name))]).translate(_BYTE_TO_KEY)

    def exists(self) -> bool:
        """A folder exists while there is a file in it, although some stores keep it for longer."""
        entries = self._look(lambda: [self.store.info(self.key())])
        return any(entry["type"] == "file" or self.files() for entry in entries)

    def names(self) -> list[str]:
        """The files and folders directly in this folder."""
        keys = self._look(lambda: self.store.ls(self.key(), detail=False))
        return sorted({self._name_of(key.rstrip("/")) for key in keys} - {""})

    def files(self) -> list[str]:
        """Every file at any depth, without folder placeholders and keys that are no valid relative path."""
        entries = self._look(lambda: self.store.find(self.key(), detail=True).items())
        names = (self._name_of(key) for key, entry in entries if entry["type"] == "file" and key[-1] != "/")
        return sorted(name for name in names if not {".", ".."} & set(name.split("/")) and name[:1] != "/")

    def download(self, targets: Mapping[str, Path]) -> None:
        for folder in {target.parent for target in targets.values()}:
            folder.mkdir(parents=True, exist_ok=True)
        self._for_each(targets, lambda name: self.store.get_file(self.key(name), str(targets[name])))

    def upload(self, sources: Mapping[str, Path]) -> None:
        self._for_each(sources, lambda name: self.store.put_file(str(sources[name]), self.key(name)))

    def copy_to(self, folder: Self, names: Iterable[str]) -> None:
        """Within the store, so that nothing is sent again."""
        self._for_each(names, lambda name: self.store.cp_file(self.key(name), folder.key(name)))

    def touch(self) -> None:
        self._patiently(lambda: self.store.pipe_file(self.key(), b""))

    def delete(self, names: Iterable[str]) -> None:
        """In batches, where the store has them."""
        wanted = set(names)
        # ``rm`` would take the other keys for patterns.
        if len(plain := sorted(key for key in map(self.key, wanted) if not has_magic(key))) > 1:
            self._patiently(lambda: self.store.rm(plain))
            wanted &= set(self.files())  # A batch does not fail for a key that it may not delete.
        self._for_each(wanted, lambda name: self.store.rm_file(self.key(name)))

    def prune(self) -> None:
        """Remove a folder without files, where the store keeps such folders."""
        if not has_magic(self.key()):
            with suppress(OSError):
                self.store.rm(self.key(), recursive=True)

    def read_start(self, size: int) -> bytes:
        if self.files() != [""]:
            return b""
        return bytes(self._patiently(lambda: self.store.cat_file(self.key(), start=0, end=size)))

    def _name_of(self, key: str) -> str:
        return key.removeprefix(self.key()).removeprefix("/").translate(_KEY_TO_BYTE)

    def _look(self, listing: Callable[[], Iterable[T]]) -> list[T]:
        """What ``listing`` finds. Finding nothing counts only if the store knows the bucket."""

        def look() -> list[T]:
            self.store.invalidate_cache()
            try:
                found = list(listing())
            except FileNotFoundError:
                found = []
            if not found:
                self._check_bucket()
            return found

        return self._patiently(look)

    def _check_bucket(self) -> None:
        try:
            self.store.info(self.bucket_key or "/")
        except PermissionError:
            return  # Credentials for one prefix may not ask about the bucket, but it is there.
        except FileNotFoundError:
            raise RocprofError(f"Cannot use {self}: the bucket does not exist.") from None

    def _for_each(self, names: Iterable[str], request: Callable[[str], object]) -> None:
        pending = set(names)

        def finish(name: str) -> None:
            request(name)
            pending.remove(name)

        def finish_pending() -> None:
            with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
                list(pool.map(finish, sorted(pending)))

        self._patiently(finish_pending)

    def _patiently(self, request: Callable[[], T]) -> T:
        tries = Retrying(
            retry=retry_if_exception(_is_transient) | retry_all(_is_early_refusal),
            wait=wait_exponential(multiplier=0.25, max=_LONGEST_PAUSE),
            stop=stop_before_delay(PATIENCE_SECONDS),
            before_sleep=self._log_retry,
            reraise=True,
        )
        try:
            return tries(request)
        except RocprofError:
            raise
        except Exception as error:  # Each store's client has errors of its own.
            raise RocprofError(self._cause(error)) from error

    def _log_retry(self, state: RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        log.warning("%s. Trying again in %g s.", self._cause(error), state.upcoming_sleep)

    def _cause(self, error: BaseException | None) -> str:
        return f"Cannot use {self}: {type(error).__name__}: {error}"


def _is_transient(error: BaseException) -> bool:
    # The cause is the client's own error, whose text has S3's code.
    if isinstance(error, OSError) and _TRANSFER_FAULT.search(f"{error} {error.__cause__}"):
        return True
    if not isinstance(error, Exception) or isinstance(error, (RocprofError, *_LASTING_ERRORS)):
        return False
    return getattr(error, "errno", None) not in _LASTING_ERRNOS


def _is_early_refusal(state: RetryCallState) -> bool:
    """A proxy, or another make of store, may call a cut upload just a bad request."""
    error = state.outcome.exception() if state.outcome else None
    return getattr(error, "errno", None) == errno.EINVAL and state.attempt_number < _TRIES_OF_A_BAD_REQUEST
