"""Figures and names as a reader wants to see them. These are the templates' filters."""

from collections.abc import Sequence
from datetime import UTC, datetime

NOTHING = "\N{EN DASH}"

_LISTED_VALUES = 6
_UNITS = (("ns", 1.0), ("\N{MICRO SIGN}s", 1e3), ("ms", 1e6), ("s", 1e9))


def nanoseconds(ns: float | None) -> str:
    """Three digits in the unit that fits, or hours and minutes."""
    if ns is None:
        return NOTHING
    if ns == 0:
        return "0"
    if ns < 99.95e9:
        unit, size = next((unit, size) for unit, size in _UNITS if ns < 999.5 * size)
        return f"{ns / size:#.3g}".rstrip(".") + f" {unit}"
    minutes, rest = divmod(round(ns / 1e9), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def seconds(value: float | None) -> str:
    return nanoseconds(None if value is None else value * 1e9)


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def change(share: float) -> str:
    return f"{share:+z,.1%}".replace("-", "\N{MINUS SIGN}")


def number(value: int | None) -> str:
    return NOTHING if value is None else f"{value:,}"


def count_of(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def some(values: Sequence[str]) -> str:
    listed, rest = ", ".join(values[:_LISTED_VALUES]), len(values) - _LISTED_VALUES
    return f"{listed} and {rest:,} more" if rest > 0 else listed
