"""Timings as they are stored: ``measurements.csv`` for shapes, and ``kernels.json`` for kernels."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from airflow_rocprof.core.model.subjects import Kernel, Shape, shape_of_row, whole_number
from airflow_rocprof.core.model.time_use import RankTime
from airflow_rocprof.core.util.csv_table import (
    RowError,
    Schema,
    Table,
    cell_value,
    escape_formula,
    is_escaped_formula,
)
from airflow_rocprof.core.util.documents import Document, read_document, write_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

MEASUREMENTS_FILE = "measurements.csv"
_REQUIRED = ("data_type", "transpose_a", "transpose_b", "m", "n", "batch", "k", "ns")
_COLUMNS = (
    *(*_REQUIRED, "problem_key", "kernel", "call_count", "device_model", "method", "shard"),
    *("solution", "build", "round", "validated", "label", "command"),
)
_LABELS = tuple(name for name in _COLUMNS if name != "ns")
_TEXTS = ("kernel", "device_model", "method", "shard", "solution", "build", "label", "command")
_COUNTS = ("call_count", "round")
_SHAPE_COLUMNS = _REQUIRED[:-1]
_BLANKS = ("", "-", "na", "n/a", "#n/a", "null", "none")
_TRUE = ("1", "1.0", "true", "yes")

KERNELS_FILE = "kernels.json"


class Measurement(msgspec.Struct, frozen=True, gc=False):
    """One timing of one shape."""

    shape: Shape
    ns: float
    kernel: str = ""
    call_count: int | None = None
    device_model: str = ""
    method: str = ""
    shard: str = ""
    solution: str = ""
    """The library's index of the solution that ran. It holds for one build."""
    build: str = ""
    round: int | None = None
    """Counts from 1, where builds take turns."""
    validated: bool = False
    """Whether the product was checked against a reference. One that failed its check is no measurement."""
    label: str = ""
    """What the benchmark calls the shape, such as ``qkv``."""
    command: str = ""
    """A shell's line that times this shape with AMD's program alone."""

    @property
    def subject(self) -> Shape:
        return self.shape

    @property
    def total_ns(self) -> float:
        """Of all its calls. Without a count it is taken to be called once."""
        return self.ns * (1 if self.call_count is None else self.call_count)


class KernelTime(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The calls of one kernel in a profile. The last five fields are as in a ``Measurement``."""

    subject: Kernel = msgspec.field(name="kernel")
    ns: float
    """The mean of its calls, less waiting. Earlier releases stored the median, which reading replaces."""
    call_count: int
    total_ns: int
    waiting_ns: int = 0
    """The part of a collective's total in which ranks waited for the last one to arrive."""
    ranks: tuple[RankTime, ...] = ()
    """Where the whole profile's time went. Only its first kernel carries this."""
    span_ns: int = 0
    """From its profile's first kernel to the last, in the process where that takes longest."""
    device_model: str = ""
    method: str = ""
    shard: str = ""
    build: str = ""
    round: int | None = None

    @property
    def kernel(self) -> str:
        return self.subject.name


Timing = Measurement | KernelTime


def is_valid_time(ns: float) -> bool:
    """The bounds keep sums and rates finite, whatever a workload reports."""
    return 1e-6 < ns < 1e18


def write_measurements(measurements: Iterable[Measurement], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for row in measurements:
            cells = msgspec.structs.asdict(row) | msgspec.structs.asdict(row.shape)
            cells["validated"] = int(row.validated)
            writer.writerow(map(escape_formula, itemgetter(*_COLUMNS)(cells)))


def read_measurements(path: Path) -> list[Measurement]:
    """The rows of a CSV, or of the one in a package or a shard result, without those that have no time."""
    if path.is_dir():
        path /= MEASUREMENTS_FILE
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [row for row in _read_rows(file, path) if is_valid_time(row.ns)]
    except OSError as error:
        raise InputError(f"{location_of(path)}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{location_of(path)} is not UTF-8 text. Save it as CSV in UTF-8.") from error


def _read_rows(lines: Iterator[str], path: Path) -> Iterator[Measurement]:
    table = Table(lines, path, Schema(_meaning, _REQUIRED, "measurements"))
    places = {column: position for position, column in table.columns.items()}
    width, least_width = len(table.header), 1 + max(places[name] for name in _REQUIRED)
    # An absent column points at the empty cell that each row gets at its end.
    labels_of = itemgetter(*(places.get(name, -1) for name in _LABELS))
    with table.naming_the_line():
        for cells in table.rows():
            if len(cells) < least_width:
                raise RowError(f"the row has {len(cells)} cells, and the header {width}.")
            cells += [""] * max(1, width + 1 - len(cells))
            if (ns := cells[places["ns"]]).lower() not in (*_BLANKS, "ns"):
                yield msgspec.structs.replace(_without_time(labels_of(cells)), ns=table.number("ns", ns))


def _meaning(name: str, header: Sequence[str]) -> str | None:
    column = re.sub(r"[\s-]+", "_", name.strip().strip('"').strip().lower())
    return column if column in _COLUMNS else None


@lru_cache(maxsize=1)  # A repeat differs from the row before it in its time alone.
def _without_time(labels: tuple[str, ...]) -> Measurement:
    cells = dict(zip(_LABELS, labels, strict=True))
    if empty := [name for name in _SHAPE_COLUMNS if not cells[name]]:
        raise RowError(f"{empty[0]} is empty.")
    shape = shape_of_row({name: cell_value(_text(cells[name])) for name in _SHAPE_COLUMNS}, least=0)
    counts = {name: cell_value(cells[name]) for name in _COUNTS if cells[name].lower() not in _BLANKS}
    others: dict[str, Any] = {name: _text(cells[name]) for name in _TEXTS}
    others |= {name: whole_number(counts, name) for name in counts}
    others["validated"] = cells["validated"].lower() in _TRUE
    return Measurement(
        msgspec.structs.replace(shape, problem_key=_text(cells["problem_key"])), math.nan, **others
    )


@lru_cache(maxsize=4096)
def _text(cell: str) -> str:
    """Cached, so that the many rows with one kernel name share one string."""
    return cell[1:] if is_escaped_formula(cell) else cell.replace("\xa0", " ").strip()


class _KernelFile(Document, kw_only=True):
    format_version: int = 1
    kernels: list[KernelTime]


def write_kernel_file(timings: Iterable[KernelTime], folder: Path) -> None:
    """A run without kernels gets no file."""
    if kernels := list(timings):
        write_document(_KernelFile(kernels=kernels), folder / KERNELS_FILE)


def read_kernel_file(folder: Path) -> list[KernelTime]:
    """Empty for a folder without the file."""
    if not (folder / KERNELS_FILE).exists():
        return []
    rows = read_document(_KernelFile, folder / KERNELS_FILE).kernels
    means = (
        msgspec.structs.replace(row, ns=(row.total_ns - row.waiting_ns) / row.call_count)
        for row in rows
        if row.call_count > 0
    )
    return [row for row in means if is_valid_time(row.ns)]
