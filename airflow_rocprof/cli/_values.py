"""The forms in which a command line gives the value of an option."""

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from airflow_rocprof.core.model.build_file import read_build
from airflow_rocprof.core.util.errors import InputError


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return seconds


def _pair(text: str, flag: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise InputError(f"{flag} takes KEY=VALUE, not {text!r}.")
    return key, value


def _options(pairs: list[str], flag: str) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for key, text in (_pair(pair, flag) for pair in pairs):
        values.setdefault(key.replace("-", "_"), []).append(_value(text))
    return {key: items[0] if len(items) == 1 else items for key, items in values.items()}


def _value(text: str) -> Any:
    """Words stay text, so that the block 2.10 is not 2.1. The option's own type converts them."""
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return text
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return text  # A pattern such as [a-z]+_[0-9].


def _variable(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not equals and name not in os.environ:
        raise InputError(f"--env {name}: that variable is not set here. Write {name}=VALUE.")
    return name, value if equals else os.environ[name]


TYPES: dict[str, Callable[[str], Any]] = {
    "N": positive_int,
    "NUMBER": int,
    "SECONDS": _seconds,
    "S": float,
    "FRACTION": float,
    "FILE": Path,
}
"""By form, what argparse makes of the text. Any other form stays text."""

READERS: dict[str, Callable[[Any, str], Any]] = {
    "KEY=VALUE": _options,
    "KEY=TEXT": lambda pairs, flag: dict(_pair(pair, flag) for pair in pairs),
    "NAME[=VALUE]": lambda pairs, flag: dict(map(_variable, pairs)),
    "BUILD.yaml": lambda file, flag: read_build(Path(file)),
}
"""By form, what turns all that was given for a flag into the option's value."""
