"""A list of GEMM calls: a log of hipBLASLt or rocBLAS, or a CSV."""

import csv
import io
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, STRAY_BYTE, TOO_MANY_SIZES
from airflow_rocprof.core.benchmarks.yaml_io import dump_flow_line
from airflow_rocprof.core.model.plan import TraceCoverage
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.csv_table import RowError, escape_formula
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.terminal import printable

CALL_COUNT = "call_count"
LABEL = "label"
_LONGEST_LABEL = 300


class NoGemmsError(InputError):
    """A file is empty, or a log without a GEMM. Among the logs of a server's processes, that is normal."""


class Call(msgspec.Struct, gc=False):
    shape: Shape
    fields: dict[str, Any]
    """Without count and label. A log's have the names that ``--yaml`` takes; a CSV's are its cells."""
    call_count: int
    label: str = ""
    """What people call it, such as ``qkv``. No part of its identity."""

    @property
    def identity(self) -> str:
        """What a repeat of this call in a log has too."""
        return ",".join(f"{name}:{_comparable(value)}" for name, value in sorted(self.fields.items()))


def _comparable(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def plain_call(shape: Shape, call_count: int, label: str = "") -> Call:
    """A call whose row in a shard is the shape's own fields, which no option or assumption can change."""
    return Call(shape, shape.columns(), call_count, label)


def join_labels(labels: Iterable[str]) -> str:
    """Each once, on one line. A shape that every layer of a model has would get a very long one."""
    lines = (" ".join(printable(label).replace(STRAY_BYTE, " ").split()) for label in labels)
    parts = dict.fromkeys(part for line in lines for part in line.split(", ") if part)
    text = ", ".join(parts)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


@dataclass(frozen=True, eq=False)
class GemmList:
    format: str
    """``hipblaslt``, ``rocblas`` or ``csv``: the form of its shards."""
    calls: list[Call]
    """In the order of the file. Two calls have one shape if they differ only in how to run it."""
    skipped_lines: int
    """How many lines were not GEMMs, apart from blank lines and comments."""
    notes: Sequence[str] = ()
    """What was assumed, and what was passed over."""
    origin: str = ""
    """The file's own format, where its shards have another."""
    coverage: TraceCoverage | None = None
    """For a trace with GEMM kernels."""

    def shapes(self) -> dict[Shape, int | None]:
        """Each distinct shape, with its call count."""
        counts: dict[Shape, int | None] = {}
        for call in self.calls:
            counts[call.shape] = (counts.get(call.shape) or 0) + call.call_count
        return counts

    def labels(self) -> dict[Shape, str]:
        """Of the shapes that have one."""
        labels: dict[Shape, list[str]] = {}
        for call in self.calls:
            if call.label:
                labels.setdefault(call.shape, []).append(call.label)
        return {shape: join_labels(each) for shape, each in labels.items()}

    def render(self, calls: Sequence[Call]) -> str:
        """A list of these calls alone. Command lines have no call count, so they become a profile log."""
        rows = [call.fields | {CALL_COUNT: call.call_count} for call in calls]
        if any(call.label for call in calls):
            for row, call in zip(rows, calls, strict=True):
                # A record of a log holds only plain words, so there the label is percent-encoded.
                row[LABEL] = escape_formula(call.label) if self.format == "csv" else quote(call.label)
        if self.format != "csv":
            return "".join(f"- {dump_flow_line(row)}" for row in rows)
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()


class CallTally:
    """Makes repeated calls one."""

    def __init__(self) -> None:
        self._calls: dict[Hashable, Call] = {}
        self._labels: dict[Hashable, dict[str, None]] = {}

    def add(self, call: Call, identity: Hashable) -> Call:
        """Count a call, and return the first that had this identity."""
        first = self._calls.setdefault(identity, call)
        if first is not call:
            first.call_count += call.call_count
        if call.label:
            self._labels.setdefault(identity, {})[call.label] = None
        if len(self._calls) > MAX_SIZES:
            raise RowError(TOO_MANY_SIZES)
        return first

    def add_shape(self, shape: Shape, call_count: int = 1, label: str = "") -> None:
        self.add(plain_call(shape, call_count, label), shape)

    @property
    def calls(self) -> list[Call]:
        for identity, labels in self._labels.items():
            self._calls[identity].label = join_labels(labels)
        return list(self._calls.values())
