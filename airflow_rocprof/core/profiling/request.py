"""What the user asks of one profile run. Its options are declared here alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow_rocprof.core.benchmarks.options import ReadOptions
from airflow_rocprof.core.model.build_file import as_build, checked_labels
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option

DEFAULT_LEASE_TIMEOUT = 6 * 3600.0
DEFAULT_SILENCE_TIMEOUT = 3600.0
_LIMITS = ("timeout", "silence_timeout", "lease_timeout")


@dataclass(frozen=True, kw_only=True)
class ProfileRequest(ReadOptions):
    name: str | None = None
    """The result's name. By default the shard's stem, or else the program's name."""
    shard: Path | None = option(None, "The shard to run.", flags=(), templated=True)
    command: Sequence[str] = option(
        list,
        "A program and its arguments, with ``{shard}`` and ``{out}`` filled in. It hands back its timings as "
        "``{out}/measurements.csv``.",
        flags=(),
        templated=True,
    )
    command_name: str = option(
        "", "Names the result, and keeps its kernels apart from those of other commands.", flags=()
    )
    cwd: str | Path | None = option(
        None, "The command's working folder. By default a scratch folder.", flags=(), templated=True
    )
    devices: str = option(
        "auto",
        "``auto``, ``cpu``, or GPU numbers such as ``0,2``. The first free one wins.",
        flags=(),
        templated=True,
    )
    device_model: str | None = option(
        None, "Take only a device of this model, as measurements name it.", "MODEL", templated=True
    )
    avoid_devices: Sequence[str] = option(
        list,
        "Ids of devices to take only if no other is free.",
        "HOST/ADDRESS",
        flags=("--avoid-device",),
        templated=True,
    )
    workload: str | None = option(
        None,
        "What runs the shard. By default the one that fits the device and the format.",
        "NAME",
        templated=True,
    )
    workload_options: Mapping[str, Any] = option(
        dict, "The workload's own options.", "KEY=VALUE", flags=("--workload-option",), templated=True
    )
    profiler: str | None = option(
        None,
        "By default ``rocprofv3`` on a GPU and ``none`` on a CPU.",
        "NAME",
        flags=("-b", "--profiler"),
        templated=True,
    )
    profiler_options: Mapping[str, Any] = option(
        dict, "The profiler's own options.", "KEY=VALUE", flags=("--profiler-option",), templated=True
    )
    env: Mapping[str, str] = option(
        dict, "Further variables for the workload, with ``{out}`` filled in.", "NAME[=VALUE]", templated=True
    )
    build: Any = option(
        None,
        "The software under test: a ``Build``, or its YAML file. By default the settings and ``env``.",
        "BUILD.yaml",
        templated=True,
    )
    labels: Mapping[str, Any] = option(
        dict,
        "Further labels of the build, such as its commit.",
        "KEY=TEXT",
        flags=("--label",),
        templated=True,
    )
    timeout: float | None = option(
        None, "Seconds that the workload may run, not counting the wait for a device.", "SECONDS"
    )
    silence_timeout: float | None = option(
        DEFAULT_SILENCE_TIMEOUT,
        "Seconds that it may go without printing or writing a file. 0 for no limit.",
        "SECONDS",
    )
    lease_timeout: float | None = option(
        DEFAULT_LEASE_TIMEOUT, "Seconds to wait for a free device.", "SECONDS"
    )
    """A limit of None is no limit."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.command, str):
            raise InputError("A command is a list of a program and its arguments. No shell reads it.")
        # From a DAG's author, and from native templates, numbers and paths come where text is meant.
        plain = {
            "command": [str(word) for word in self.command],
            "cwd": Path(self.cwd).expanduser().absolute() if self.cwd else None,
            "env": {name: str(value) for name, value in self.env.items()},
            "build": as_build(self.build or None),
            "labels": checked_labels(self.labels),
            **{name: _seconds(name, getattr(self, name)) for name in _LIMITS},
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)


def _seconds(name: str, limit: float | timedelta | None) -> float | None:
    if limit is None:
        return None
    seconds = limit.total_seconds() if isinstance(limit, timedelta) else float(limit)
    if not seconds >= 0:
        raise InputError(f"{name} must be 0 or more seconds, not {limit}.")
    return seconds
