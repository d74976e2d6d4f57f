"""The options of workloads and profilers: the fields of a Struct, given as plain data."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from airflow_rocprof.core.errors import InputError

T = TypeVar("T")

Word = str | int | float
Words = Word | list[Word]
"""A list option. On a command line its only item comes bare, and YAML makes numbers of some."""


def as_words(option: Word | Sequence[Word]) -> list[str]:
    return [str(word) for word in ([option] if isinstance(option, Word) else option)]


def refuse_flags(extra_args: Words, taken: Collection[str]) -> None:
    """Raise ValueError if ``extra_args`` hold a flag that we set ourselves."""
    for word in as_words(extra_args):
        flag = word.partition("=")[0] if word.startswith("--") else word[:2]
        if flag in taken:
            raise ValueError(f"extra_args cannot hold {flag}, which is set for you or by another option")


def build(kind: type[T], options: Mapping[str, Any], label: str) -> T:
    try:
        return msgspec.convert(options, kind, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(getattr(kind, "__struct_fields__", ())) or "none"
        raise InputError(f"Bad option for {label}: {error}. Its options: {names}.") from error
