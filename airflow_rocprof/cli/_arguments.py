"""The arguments that several commands share. Options that ``core`` declares become flags here."""

import argparse
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from airflow_rocprof.core.measure.request import ProfileRequest
from airflow_rocprof.core.model.settings import Settings, variable_name
from airflow_rocprof.core.util.locations import local_path
from airflow_rocprof.core.util.options import Option, option_names, options_of
from airflow_rocprof.core.util.store import LOCAL, Store

T = TypeVar("T")

ONE_DEVICE_OPTIONS = ("device_model", "avoid_devices")
_PIPELINE_SETTINGS = ("results_root", "benchmark_roots", "device_count", "gpu_queue", "retention_days")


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
            given[option.name] = option.form.finish(value, option.flags[-1]) if option.form else value
    return given


def read_options(arguments: argparse.Namespace, kind: type[T], **others: Any) -> T:
    """A ``kind`` of the flags that were used, and of the fields that the command fills in itself."""
    return kind(**given_options(arguments, kind) | others)


def _add_flags(group: argparse._ArgumentGroup, option: Option) -> None:
    if not option.flags:
        return
    text = option.help.replace("``", "")
    if not option.form:
        how: dict[str, Any] = {"action": "store_const", "const": not option.default}
        text = f"Do not {text[0].lower()}{text[1:]}" if option.default else text
    else:
        how = {"action": "append" if option.repeats else "store", "metavar": option.form.metavar}
        how["type"] = option.form.parse
        text += f" (default: {option.default})" if option.default else ""
    group.add_argument(*option.flags, dest=option.name, help=text.replace("%", "%%"), **how)


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Offer the named settings as options."""
    group = parser.add_argument_group("settings", "Each is also read from AIRFLOW__ROCPROF__<NAME>.")
    for setting in options_of(Settings):
        if setting.name in names:
            _add_flags(group, setting)


def read_settings(arguments: argparse.Namespace) -> Settings:
    def text_of(name: str) -> str | None:
        if (given := getattr(arguments, name, None)) is None:
            return os.environ.get(variable_name(name))
        return ",".join(given) if isinstance(given, list) else str(given)

    return Settings.load(text_of)


def add_subjects(parser: argparse.ArgumentParser, verb: str = "judge") -> None:
    parser.add_argument(
        "--of",
        choices=("shapes", "kernels"),
        help=f"what to {verb}. By default what the run was judged by, or else its shapes if it has any",
    )


def add_profile_options(
    parser: argparse.ArgumentParser, without: Collection[str] = (), more_settings: Collection[str] = ()
) -> None:
    """What every command that measures takes: the options of ``ProfileRequest``, and the host's settings."""
    add_options(parser, ProfileRequest, "what runs, and for how long", without)
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        help="show the programs' own output, which always goes to output.log",
    )
    add_settings(parser, *set(option_names(Settings)).difference(_PIPELINE_SETTINGS), *more_settings)


@contextmanager
def store_for(arguments: argparse.Namespace, *locations: str) -> Iterator[Store]:
    """This host's disks, unless a location is in an object store. Only then is Airflow imported."""
    if all(map(local_path, locations)):
        yield LOCAL
        return
    from airflow_rocprof.storage.workspace import open_workspace

    with open_workspace(read_settings(arguments)) as workspace:
        yield workspace
