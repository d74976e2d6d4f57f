"""Which builds a bisection searches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option


@dataclass(frozen=True, kw_only=True)
class BisectOptions:
    builds: Sequence[Any] = option(
        list, "The builds, oldest first: each a ``Build``, or its YAML file.", flags=(), templated=True
    )
    revisions: Sequence[str] = option(
        list,
        "In place of ``builds``: revisions, oldest first, for ``build_command``.",
        flags=(),
        templated=True,
    )
    build_command: Sequence[str] = option(
        list,
        "Builds ``{revision}`` into the folder ``{out}``, and leaves a ``bin`` or a ``build.yaml`` there.",
        flags=(),
        templated=True,
    )
    build_timeout: float | None = option(
        None, "Seconds after which a revision counts as not building.", "SECONDS"
    )

    def __post_init__(self) -> None:
        if any(isinstance(value, str) for value in (self.builds, self.revisions, self.build_command)):
            raise InputError("builds, revisions and build_command are lists. No shell reads them.")
        if bool(self.builds) == bool(self.revisions):
            raise InputError("Give either builds or revisions.")
        if bool(self.revisions) != bool(self.build_command):
            raise InputError("Revisions need a build command, and only they take one.")
        if len(self.builds or self.revisions) < 2:
            raise InputError("A bisection needs at least two builds: a fast one first, and a slow one last.")
