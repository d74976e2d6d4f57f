"""The versioned JSON files that users store: plans, shard results, verdicts and manifests."""

import codecs
import json
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import staged
from airflow_rocprof.core.util.locations import Location, location_of
from airflow_rocprof.core.util.store import Store


class Document(msgspec.Struct, kw_only=True):
    """A subclass redeclares ``format_version``, with the version that it writes as the default.

    One whose fields differ from those of its file converts them in ``from_stored`` and ``stored``.
    """

    format_version: int

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        return convert_stored(fields, cls)

    def stored(self) -> object:
        return self


D = TypeVar("D", bound=Document)


def convert_stored(fields: dict[str, Any], kind: type[D]) -> D:
    """A field of a type that msgspec does not know is made by that type's ``from_stored``."""
    return msgspec.convert(fields, kind, dec_hook=lambda other, value: other.from_stored(value))


def encode_document(document: Document) -> bytes:
    stored = document.stored()
    try:
        content = msgspec.json.encode(stored)
    except UnicodeEncodeError:  # JSON cannot hold the stray bytes of an argument or a file's name.
        content = json.dumps(msgspec.to_builtins(stored), ensure_ascii=False).encode(errors="replace")
    return msgspec.json.format(content, indent=1) + b"\n"


def write_document(document: Document, path: Path) -> None:
    with staged(path) as draft:
        draft.write_bytes(encode_document(document))


def publish_document(document: Document, location: Location, store: Store) -> str:
    """Write it to any location, and return the text by which others find it."""
    write_document(document, draft := store.draft(location))
    return store.publish(draft, location)


def read_document(kind: type[D], path: Path) -> D:
    newest = next(field.default for field in msgspec.structs.fields(kind) if field.name == "format_version")
    try:
        fields = msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
        if (version := msgspec.convert(fields, Document).format_version) > newest:
            raise InputError(
                f"{location_of(path)} has format version {version}, and this release reads up to {newest}. "
                "Upgrade airflow-rocprof."
            )
        return kind.from_stored(fields)
    except OSError as error:
        raise InputError(f"{location_of(path)}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{location_of(path)} is damaged: {error}.") from error
