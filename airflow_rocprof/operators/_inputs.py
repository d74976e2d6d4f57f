from collections.abc import Iterable
from typing import TypeAlias

from airflow_rocprof._storage import Location

Inputs: TypeAlias = "Location | Iterable[Inputs] | None"


def flatten(inputs: Inputs) -> list[Location]:
    """A merge returns a list, so the outputs of several are nested. That of a skipped one is None."""
    if isinstance(inputs, Location):
        return [inputs]
    return [location for each in inputs or () for location in flatten(each)]
