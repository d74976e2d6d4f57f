"""Options that several commands share."""

import argparse
import os
from dataclasses import fields

from airflow_rocprof.core.settings import Settings, variable_name


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Offer the named settings as options."""
    group = parser.add_argument_group("settings", "Each is also read from AIRFLOW__ROCPROF__<NAME>.")
    for setting in fields(Settings):
        if setting.name in names:
            flag = "--" + setting.name.replace("_", "-")
            action = "store" if setting.type in (str, int) else "append"
            group.add_argument(flag, action=action, metavar="VALUE", help=setting.metadata["help"])


def setting_text(arguments: argparse.Namespace, name: str) -> str | None:
    given = getattr(arguments, name, None)
    if given is None:
        return os.environ.get(variable_name(name))
    return ",".join(given) if isinstance(given, list) else str(given)


def read_settings(arguments: argparse.Namespace) -> Settings:
    return Settings.load(lambda name: setting_text(arguments, name))


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
