"""The options of ``GpuProfileOperator`` that ``profile``, ``run`` and ``doctor`` share."""

import argparse
import math
import os
from typing import Any

import yaml

from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.profiling.request import DEFAULT_LEASE_TIMEOUT, DEFAULT_SILENCE_TIMEOUT

PROFILE_SETTINGS = (
    "sysroot",
    "lease_dir",
    "scratch_dir",
    "rocm_path",
    "pass_env",
    "keep_env",
    "tensile_path",
    "tensile_client",
    "torch_python",
    "driver_dirs",
)

_LIMITS = {
    "timeout": "stop a workload after this long (default: no limit)",
    "silence_timeout": f"stop one that is silent this long (default {DEFAULT_SILENCE_TIMEOUT:g}; 0: never)",
    "lease_timeout": f"wait this long for a free device (default {DEFAULT_LEASE_TIMEOUT:g})",
}


def add_profile_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what runs, and for how long")
    group.add_argument("-b", "--profiler", metavar="NAME", help="default: rocprofv3 on a GPU, none on a CPU")
    group.add_argument("--workload", metavar="NAME", help="default: the one for the benchmark and the device")
    for owner in ("profiler", "workload"):
        group.add_argument(
            f"--{owner}-option",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help=f"an option of the {owner}; for a list, repeat the key or write KEY=[A,B]",
        )
    group.add_argument(
        "--env",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="a further variable for the workload; without a value, this shell's",
    )
    for name, text in _LIMITS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=_seconds, metavar="SECONDS", help=text)


def profile_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keyword arguments of the operator and of ``ProfileRequest``."""
    given = {
        "workload": arguments.workload,
        "workload_options": _options(arguments.workload_option, "--workload-option") or None,
        "profiler": arguments.profiler,
        "profiler_options": _options(arguments.profiler_option, "--profiler-option") or None,
        "env": dict(map(_variable, arguments.env)) or None,
        **{name: getattr(arguments, name) for name in _LIMITS},
    }
    return {name: value for name, value in given.items() if value is not None}


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return seconds


def _options(pairs: list[str], flag: str) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise InputError(f"{flag} takes KEY=VALUE, not {pair!r}.")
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
