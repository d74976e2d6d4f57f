"""Put a split into a folder that may hold an older split, and files that are not ours."""

import logging
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, Plan
from airflow_rocprof.core.checksums import checksum
from airflow_rocprof.core.documents import Document, encode_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.files import staged

log = logging.getLogger(__name__)

JOURNAL_FILE = ".plan.unfinished.json"


class _Journal(Document, kw_only=True):
    """Exists while a split is written, so that the next one can clear up after an interruption."""

    format_version: int = 1
    files: list[str]


class Folder(Protocol):
    """A local folder, or one in an object store."""

    def names(self) -> Collection[str]: ...

    def read(self, name: str) -> bytes: ...

    def write(self, files: Mapping[str, bytes]) -> None: ...

    def remove(self, names: Iterable[str]) -> None: ...


@dataclass(frozen=True)
class LocalFolder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def names(self) -> Collection[str]:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder for the shards.")
        return [entry.name for entry in self.path.iterdir()] if self.path.exists() else []

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes() if (self.path / name).is_file() else b""

    def write(self, files: Mapping[str, bytes]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # A new file, so that no link leads the content elsewhere.
        self.remove(files.keys() - {JOURNAL_FILE})
        for name, content in files.items():
            if name in (PLAN_FILE, JOURNAL_FILE):
                with staged(self.path / name) as draft:
                    draft.write_bytes(content)
            else:
                (self.path / name).write_bytes(content)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)


def install(plan: Plan, shards: Mapping[str, bytes], folder: Folder, *, keep: str | None = None) -> None:
    """Replace the folder's older split. The shards count once ``plan.json`` is there, which comes last.

    ``keep`` names a file that must stay even if it is an older shard, because it is the input.
    """
    present = set(folder.names())
    ours = _our_shards(folder, present) - {keep}
    for name in sorted((present - ours) & shards.keys()):
        if folder.read(name) != shards[name]:
            raise InputError(
                f"{folder}/{name} is in the way, and is not an unchanged shard of an older split. "
                "Move it, or choose another folder or name."
            )
    folder.write({JOURNAL_FILE: msgspec.json.encode(_Journal(files=sorted(ours | shards.keys() - {keep})))})
    folder.remove(present & {PLAN_FILE})
    folder.remove(ours - shards.keys())
    folder.write({name: content for name, content in shards.items() if name != keep})
    folder.write({PLAN_FILE: encode_document(plan)})
    folder.remove([JOURNAL_FILE])


def _our_shards(folder: Folder, present: set[str]) -> set[str]:
    ours = set()
    if JOURNAL_FILE in present:
        with suppress(msgspec.DecodeError):
            ours = present & set(msgspec.json.decode(folder.read(JOURNAL_FILE), type=_Journal).files)
    if PLAN_FILE not in present:
        return ours
    try:
        older = msgspec.json.decode(folder.read(PLAN_FILE), type=Plan)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{folder}/{PLAN_FILE} is in the way, and is not the plan of an older split ({error}). "
            "Move it, or choose another folder."
        ) from error
    for shard in older.shards:
        if shard.file not in present:
            continue
        if checksum(folder.read(shard.file)) == shard.sha256:
            ours.add(shard.file)
        else:
            log.warning("%s/%s was changed after the last split, so it is left alone.", folder, shard.file)
    return ours
