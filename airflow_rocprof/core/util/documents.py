"""The versioned JSON files that users store: plans, shard results and manifests."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import staged


class Document(msgspec.Struct, kw_only=True):
    """A subclass redeclares ``format_version``, with the version that it writes as the default."""

    format_version: int


D = TypeVar("D", bound=Document)


def encode_document(document: Document) -> bytes:
    try:
        content = msgspec.json.encode(document)
    except UnicodeEncodeError:  # JSON cannot hold the stray bytes of an argument or a file's name.
        content = json.dumps(msgspec.to_builtins(document), ensure_ascii=False).encode(errors="replace")
    return msgspec.json.format(content, indent=1) + b"\n"


def write_document(document: Document, path: Path) -> None:
    with staged(path) as draft:
        draft.write_bytes(encode_document(document))


def read_document(kind: type[D], path: Path) -> D:
    newest = next(field.default for field in msgspec.structs.fields(kind) if field.name == "format_version")
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=Document).format_version
        if version > newest:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to {newest}. "
                "Upgrade airflow-rocprof."
            )
        return msgspec.json.decode(content, type=kind)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
