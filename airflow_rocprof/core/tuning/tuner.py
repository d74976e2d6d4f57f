"""The protocol of a tuner: it knows one library's search, and the file that deploys the winners."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from airflow_rocprof.core.model.comparisons import TunerName, Tuning
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.workloads.base import Workload

Family = tuple[Shape, ...]
"""Shapes that the library cannot tell apart when it looks for an entry."""


class Entry(NamedTuple):
    lines: str
    """As the library wrote them. We pass them on, and never compose one."""
    key: Hashable
    """What the library matches it by."""
    solution: str


class TuningFile(NamedTuple):
    header: str
    """The lines before the entries. Empty if the search wrote no file."""
    version: str
    """Of the one library for which the entries hold."""
    entries: Sequence[Entry]

    def text(self) -> str:
        return self.header + "".join(entry.lines for entry in self.entries)


class Tuner(Protocol):
    name: TunerName
    library: str
    workload: str
    """Times the library's calls, without the file and with it."""
    file: str
    """Its name in a package, and in ``deployment``."""
    device_file: str
    """What the library then opens on its first device. A shard and a search leave this one."""
    spoilers: Collection[str]
    """Variables that must be off, or the library would not make its own choices."""
    skipped_solutions: Collection[str]
    """Those that the library does not take from a file."""

    def key_of(self, shape: Shape) -> Hashable:
        """Equal for the shapes of a family, and for their entries."""

    def search(self, options: Mapping[str, Any]) -> Workload:
        """A workload that tries every solution, and leaves the winners in its ``device_file``."""

    def verifier(self, options: Mapping[str, Any]) -> Workload:
        """A workload whose timing of a shape is ``validated`` only if the whole result is right."""

    def apis(self, options: Mapping[str, Any]) -> dict[str, Workload]:
        """A workload for each way to call the library, by name, if they may differ about the file."""

    def parse(self, text: str) -> TuningFile:
        """An entry that a crash has cut short is left out."""

    def deployment(self, file: str) -> dict[str, str]:
        """The variables with which the library takes its solutions from a file."""

    def deploy_commands(self, file: str) -> list[str]:
        """Lines for a user's shell. ``file`` may be relative to the folder in which they run."""

    def deploy_advice(self, tuning: Tuning) -> str:
        """For which library the file holds, and what another does with it."""


def refuse_spoilers(tuner: Tuner, variables: Mapping[str, str]) -> None:
    for name in tuner.spoilers:
        if variables.get(name, "").lower() not in ("", "0", "off"):
            raise InputError(
                f"Unset {name}: a tuning is compared with the library's own choices. "
                "If an image sets it, make it empty in the build's env."
            )


def families(shapes: Iterable[Shape], tuner: Tuner) -> list[Family]:
    """In the order of their first shapes."""
    found = defaultdict(list)
    for shape in shapes:
        found[tuner.key_of(shape)].append(shape)
    return [tuple(family) for family in found.values()]
