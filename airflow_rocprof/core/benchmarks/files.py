"""The files of a benchmark, and the name that they give it."""

import os
from collections.abc import Sequence
from pathlib import Path

from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.globbing import matches
from airflow_rocprof.core.util.locations import Inputs, flatten
from airflow_rocprof.core.util.store import Store


def find_files(benchmark: Inputs, store: Store) -> list[str]:
    """Each file once. A name that matches nothing stays, so that reading it tells the user."""
    found = [file for pattern in flatten(benchmark) for file in matches(store, pattern) or [str(pattern)]]
    if not found:
        raise InputError("The benchmark is an empty list. Name at least one file.")
    return list(dict.fromkeys(found))


def list_file(path: Path) -> Path:
    """A package lists its GEMMs in its measurements."""
    return path / MEASUREMENTS_FILE if (path / MEASUREMENTS_FILE).is_file() else path


def default_name(paths: Sequence[Path]) -> str:
    """A file's stem. For several, their common start, without the ranks or process ids that follow it."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if len(stems) == 1:
        return stems[0]
    start = os.path.commonprefix(stems)  # noqa: RUF071 - these are names, not paths
    return start.rstrip("0123456789_-. ") or stems[0]
