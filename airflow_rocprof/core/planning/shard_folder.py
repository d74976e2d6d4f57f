"""Put a split into a folder that may hold an older split, and files that are not ours."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from airflow_rocprof.core.model.plan import PLAN_FILE, Plan
from airflow_rocprof.core.util.documents import Document, encode_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import checksum, staged
from airflow_rocprof.core.util.locations import Location, join
from airflow_rocprof.core.util.store import LOCAL, Store

log = logging.getLogger(__name__)

JOURNAL_FILE = ".plan.unfinished.json"


class _Journal(Document, kw_only=True):
    """Exists while a split is written, so that the next one can clear up after an interruption."""

    format_version: int = 1
    files: list[str]


@dataclass(frozen=True)
class ShardFolder:
    location: Location
    store: Store = LOCAL

    def __str__(self) -> str:
        return str(self.location).rstrip("/")

    def install(self, plan: Plan, shards: Mapping[str, bytes], inputs: Collection[Location] = ()) -> None:
        """Replace the older split. The shards count once ``plan.json`` is there, which comes last.

        :param inputs: The benchmark's files, which must stay even if they are older shards.
        """
        if (folder := self.store.place(self.location).resolve()).is_file():
            raise InputError(f"{self} is a file. Give a folder for the shards.")
        paths = (self.store.place(file).resolve() for file in inputs)
        keep = {path.name for path in paths if path.parent == folder}
        with self.store.exclusive(join(self.location, PLAN_FILE)):
            present = set(self.store.list_names(self.location))
            ours = self._our_shards(present) - keep
            for name in sorted((present - ours) & shards.keys()):
                if self.read(name) != shards[name]:
                    raise InputError(
                        f"{self}/{name} is in the way, and is not an unchanged shard of an older split. "
                        "Move it, or choose another folder or name."
                    )
            journal = _Journal(files=sorted(ours | shards.keys() - keep))
            self.write({JOURNAL_FILE: encode_document(journal)})
            self.store.remove(self.location, present & {PLAN_FILE})
            self.store.remove(self.location, ours - shards.keys())
            self.write({name: content for name, content in shards.items() if name not in keep})
            self.write({PLAN_FILE: encode_document(plan)})
            self.store.remove(self.location, [JOURNAL_FILE])

    def read(self, name: str) -> bytes:
        copy = self.store.fetch(join(self.location, name), only=lambda inner: False)
        return copy.read_bytes() if copy.is_file() else b""

    def write(self, files: Mapping[str, bytes]) -> None:
        (draft := self.store.draft(self.location)).mkdir(parents=True, exist_ok=True)
        # A new file, so that no link leads the content elsewhere.
        LOCAL.remove(draft, files.keys() - {JOURNAL_FILE})
        for name, content in files.items():
            if name in (PLAN_FILE, JOURNAL_FILE):
                with staged(draft / name) as file:
                    file.write_bytes(content)
            else:
                (draft / name).write_bytes(content)
        self.store.publish(draft, self.location, replace_folder=False)

    def _our_shards(self, present: set[str]) -> set[str]:
        ours = set()
        if JOURNAL_FILE in present:
            with suppress(msgspec.DecodeError):
                ours = present & set(msgspec.json.decode(self.read(JOURNAL_FILE), type=_Journal).files)
        if PLAN_FILE not in present:
            return ours
        try:
            older = msgspec.json.decode(self.read(PLAN_FILE), type=Plan)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(
                f"{self}/{PLAN_FILE} is in the way, and is not the plan of an older split ({error}). "
                "Move it, or choose another folder."
            ) from error
        for shard in older.shards:
            if shard.file not in present:
                continue
            if checksum(self.read(shard.file)) == shard.sha256:
                ours.add(shard.file)
            else:
                log.warning("%s/%s was changed after the last split, so it is left alone.", self, shard.file)
        return ours
