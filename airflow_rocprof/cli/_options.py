"""Gives a command the options that ``core`` declares, as flags."""

import argparse
import os
from collections.abc import Collection
from typing import Any

from airflow_rocprof.cli._values import READERS, TYPES
from airflow_rocprof.core.model.settings import Settings, variable_name
from airflow_rocprof.core.util.options import Option, options_of


def add_options(
    parser: argparse.ArgumentParser, kind: type, title: str, without: Collection[str] = ()
) -> None:
    group = parser.add_argument_group(title)
    for option in options_of(kind):
        if option.name not in without:
            _add_flags(group, option)


def given_options(arguments: argparse.Namespace, kind: type) -> dict[str, Any]:
    """The options of ``kind`` whose flags were used, as its keyword arguments."""
    given = {}
    for option in options_of(kind):
        if option.flags and (value := getattr(arguments, option.name, None)) is not None:
            reader = READERS.get(option.form)
            given[option.name] = reader(value, option.flags[-1]) if reader else value
    return given


def _add_flags(group: argparse._ArgumentGroup, option: Option) -> None:
    if not option.flags:
        return
    text = option.help.replace("``", "")
    if not option.form:
        how: dict[str, Any] = {"action": "store_const", "const": not option.default}
        text = f"Turns this off: {text}" if option.default else text
    else:
        how = {"action": "append" if option.repeats else "store", "metavar": option.form}
        how["type"] = TYPES.get(option.form, str)
        text += f" (default: {option.default})" if option.default else ""
    group.add_argument(*option.flags, dest=option.name, help=text.replace("%", "%%"), **how)


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Offer the named settings as options."""
    group = parser.add_argument_group("settings", "Each is also read from AIRFLOW__ROCPROF__<NAME>.")
    for setting in options_of(Settings):
        if setting.name in names:
            _add_flags(group, setting)


def setting_text(arguments: argparse.Namespace, name: str) -> str | None:
    given = getattr(arguments, name, None)
    if given is None:
        return os.environ.get(variable_name(name))
    return ",".join(given) if isinstance(given, list) else str(given)


def read_settings(arguments: argparse.Namespace) -> Settings:
    return Settings.load(lambda name: setting_text(arguments, name))
