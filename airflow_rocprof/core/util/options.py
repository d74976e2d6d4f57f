"""Options are the fields of a class. The commands, the operators and the task group take them from there."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import msgspec

from airflow_rocprof.core.util.errors import InputError

T = TypeVar("T")

Word = str | int | float
Words = Word | list[Word]
"""A list option. On a command line its only item comes bare, and YAML makes numbers of some."""


@dataclass(frozen=True, kw_only=True)
class Option:
    """One field of a dataclass, as users see it."""

    name: str
    default: Any
    """None for a list or a mapping, which then is empty."""
    help: str
    form: str
    """How a command line gives its value, such as ``SECONDS`` or ``KEY=VALUE``. Empty for a switch."""
    flags: tuple[str, ...]
    """Empty if the commands have their own way to give it."""
    templated: bool
    repeats: bool
    """Whether it is a list or a mapping, of which each use of the flag gives an item."""


def option(
    default: Any,
    description: str,
    form: str = "VALUE",
    *,
    flags: tuple[str, ...] | None = None,
    templated: bool = False,
) -> Any:
    """Declare a field of a dataclass as an option. ``list`` and ``dict`` as the default make an empty one."""
    metadata = {"help": description, "form": form, "flags": flags, "templated": templated}
    if default in (list, dict):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def options_of(kind: Any) -> list[Option]:
    return [_describe(each) for each in fields(kind) if each.metadata]


def option_names(kind: Any) -> list[str]:
    return [each.name for each in options_of(kind)]


def _describe(declared: dataclasses.Field[Any]) -> Option:
    default = None if declared.default is dataclasses.MISSING else declared.default
    flag = f"--{'no-' * (default is True)}{declared.name.replace('_', '-')}"
    return Option(
        name=declared.name,
        default=default,
        help=declared.metadata["help"],
        form="" if isinstance(default, bool) else declared.metadata["form"],
        flags=(flag,) if declared.metadata["flags"] is None else declared.metadata["flags"],
        templated=declared.metadata["templated"],
        repeats=declared.default in (dataclasses.MISSING, ()),
    )


def as_words(words: Word | Sequence[Word]) -> list[str]:
    return [str(word) for word in ([words] if isinstance(words, Word) else words)]


def refuse_flags(extra_args: Words, taken: Collection[str]) -> None:
    """Raise ValueError if ``extra_args`` hold a flag that we set ourselves."""
    for word in as_words(extra_args):
        flag = word.partition("=")[0] if word.startswith("--") else word[:2]
        if flag in taken:
            raise ValueError(f"extra_args cannot hold {flag}, which is set for you or by another option")


def make_options(kind: type[T], options: Mapping[str, Any], label: str) -> T:
    try:
        return msgspec.convert(options, kind, strict=False)
    except msgspec.ValidationError as error:
        known = getattr(kind, "__struct_fields__", None) or getattr(kind, "__dataclass_fields__", ())
        names = ", ".join(known) or "none"
        raise InputError(f"Bad option for {label}: {error}. Its options: {names}.") from error
