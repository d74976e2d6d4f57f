"""What goes into a package."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow_rocprof.core.model.manifest import TaskFailure
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.options import option

MOST_DATABASES = 8
"""The most that AMD's reader will take without merging them first."""


@dataclass(frozen=True, kw_only=True)
class PackageOptions:
    move: bool = option(False, "Remove the inputs, which must be local, once the package is verified.")
    index_only: bool = option(
        False, "List the databases where they are, unmerged and unscrubbed. All must be local."
    )
    max_databases: int = option(
        1, f"Merge down to this many databases, from 1 to {MOST_DATABASES}.", "NUMBER"
    )
    scrub: bool = option(True, "Remove the environment variables that are not on the allow-list.")
    labels: Mapping[str, Any] = option(
        dict,
        "Labels for the manifest, besides those of the shards' build.",
        "KEY=TEXT",
        flags=("--label",),
        templated=True,
    )
    settings: Settings = field(default_factory=Settings)
    origin: str = ""
    """Names the task. A package of the same origin is from an earlier try, and gives way."""
    failures: Sequence[TaskFailure] = ()
    """The tasks before this one that failed."""

    def __post_init__(self) -> None:
        if not 1 <= self.max_databases <= MOST_DATABASES:
            raise InputError(
                f"The limit on databases must be from 1 to {MOST_DATABASES}, not {self.max_databases}."
            )
        if self.move and self.index_only:
            raise InputError(
                "An index-only package leaves its databases where they are, so it cannot move them."
            )
