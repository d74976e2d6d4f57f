"""The software under test."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Build:
    """The software under test: a name, labels, and how to run it. What it leaves out comes from the settings.

    In a DAG every value is templated, and may be a task's output.

    :param name: What results and reports call it.
    :param labels: What identifies it, such as ``{"commit": "4f2a9c1"}``. They are published.
    :param env: Variables for its programs. ``{out}`` in a value is the folder that the shard result keeps.
    :param path: Folders in which its programs are looked for, before any other.
    :param rocm_path: Its ROCm. Its ``bin`` and ``lib`` are searched first, and it sets ``ROCM_PATH``.
    :param tensile_path: Its Tensile, as in the setting of that name.
    :param tensile_client: Its prebuilt Tensile client.
    :param torch_python: Its Python interpreter with PyTorch.
    :param launcher: A command in front of the profiler and the program, such as a container's.
    """

    name: str = ""
    labels: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, Any] = field(default_factory=dict)
    path: Sequence[str | os.PathLike[str]] = ()
    rocm_path: str | os.PathLike[str] = ""
    tensile_path: str | os.PathLike[str] = ""
    tensile_client: str | os.PathLike[str] = ""
    torch_python: str | os.PathLike[str] = ""
    launcher: Sequence[str] = ()


SETTING_PATHS = ("rocm_path", "tensile_path", "tensile_client", "torch_python")
"""The fields that take the place of the setting of their name."""


def build_as_data(build: Any) -> Any:
    """A ``Build`` as the plain mapping that Airflow can template and store. Any other value stays."""
    if not isinstance(build, Build):
        return build
    values = {each.name: getattr(build, each.name) for each in fields(build)}
    return {name: _plain(value) for name, value in values.items() if value not in ("", (), {}, [])}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
