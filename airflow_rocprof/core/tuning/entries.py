"""A tuning file: a version line, and then entries. We pass the program's lines on, and never compose one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from airflow_rocprof.core.model.datatypes import library_type
from airflow_rocprof.core.model.problem_key import ShapeDetails
from airflow_rocprof.core.model.shapes import Shape

_VERSION = "Git Version:"
_TYPES = ("a_type", "b_type", "c_type")
_PLACES = {"transa": 0, "transb": 1, "batch_count": 3, "m": 4, "n": 5, "k": 6}
_PLACES |= {"a_type": 17, "b_type": 18, "c_type": 19, "solution_index": 34}
"""Where the library looks in the releases that write no column names."""
_UNNAMED_WIDTH = 37

Family = tuple[Shape, ...]
"""Shapes that the library cannot tell apart when it looks for an entry."""


def key_of(shape: Shape) -> dict[str, str]:
    """What an entry is matched by. Releases differ about the compute type, so it parts no shapes here."""
    details = ShapeDetails.of(shape)
    sizes = {"m": shape.m, "n": shape.n, "k": shape.k, "batch_count": shape.batch}
    key = {"transa": shape.layout[0], "transb": shape.layout[1]}
    key |= {name: str(size) for name, size in sizes.items()}
    for name in _TYPES:
        code = getattr(details, name)
        key[name] = _as_matched(library_type("s" if code == "x" else code) or code)
    return key


def families(shapes: Iterable[Shape]) -> list[Family]:
    """In the order of their first shapes."""
    found = defaultdict(list)
    for shape in shapes:
        found[tuple(key_of(shape).values())].append(shape)
    return [tuple(family) for family in found.values()]


def _as_matched(cell: str) -> str:
    return "T" if cell == "C" else cell.replace("_fnuz", "")


@dataclass(frozen=True)
class Entry:
    lines: str
    """Its row, below its column names if the program wrote any."""
    cells: Mapping[str, str]

    @property
    def solution(self) -> str:
        return self.cells["solution_index"]

    def matches(self, key: Mapping[str, str]) -> bool:
        return all(_as_matched(self.cells.get(name, value)) == value for name, value in key.items())


@dataclass(frozen=True)
class TuningFile:
    first_line: str
    """It names the library's version. Empty if the program wrote no file."""
    entries: list[Entry]

    @classmethod
    def parse(cls, text: str) -> Self:
        """A row that a crash has cut short is left out."""
        first_line, header, entries = "", "", []
        for line in text.split("\n")[:-1]:
            if line.startswith(_VERSION):
                first_line = f"{line}\n"
            elif "solution_index" in line:
                header = f"{line}\n"
            elif (cells := _cells(header, line)).get("solution_index", "").isdecimal():
                entries.append(Entry(f"{header}{line}\n", cells))
        return cls(first_line, entries)

    @property
    def version(self) -> str:
        """A library that was built outside a git checkout has none."""
        return self.first_line.removeprefix(_VERSION).strip() or "(none)"

    def text(self) -> str:
        return self.first_line + "".join(entry.lines for entry in self.entries)


def _cells(header: str, row: str) -> dict[str, str]:
    names, cells = ([cell.strip() for cell in line.split(",")] for line in (header.lower(), row))
    if header:
        return dict(zip(names, cells, strict=True)) if len(names) == len(cells) else {}
    return {name: cells[place] for name, place in _PLACES.items()} if len(cells) == _UNNAMED_WIDTH else {}
