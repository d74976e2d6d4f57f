"""The table of shapes, as the data from which ``shapes.js`` builds its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.timings import package_timings, series_of
from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.util.printable import printable

_ORDER = ("regressed", "missing", "improved", "noisy", "new", "unchanged", "")
_COMPLEX_TYPES = ("c", "z")

Kind = Literal["word", "name", "whole", "amount", "bar", "percent", "change"]


class Column(msgspec.Struct, omit_defaults=True):
    key: str
    """What the filter calls it."""
    label: str
    kind: Kind
    values: Sequence[float | None]
    """One per row. In a column of text, indexes into ``texts``: kernel names are long, and repeat."""
    texts: list[str] | None = None
    largest: float | None = None


@dataclass(frozen=True)
class Row:
    shape: Shape
    timing: Measurement | None = None
    judged: ShapeVerdict | None = None

    @property
    def ns(self) -> float | None:
        # The verdict's time goes with its change, and takes a second measurement into account.
        source = self.judged or self.timing
        return source.ns if source else None

    @property
    def verdict(self) -> str:
        if self.judged:
            return self.judged.verdict
        return "" if self.timing else "missing"

    @property
    def flops_per_ns(self) -> float | None:
        # A complex multiply-add is four real ones.
        flops = self.shape.flops * (4 if self.shape.data_type in _COMPLEX_TYPES else 1)
        return flops / self.ns if self.ns else None


def shape_rows(measurements: Sequence[Measurement], manifest: Manifest) -> list[Row]:
    """A row per shape, device model and method, and one per missing shape. The worst come first."""
    missing = {entry.shape for entry in manifest.missing}
    timings = package_timings(measurements, manifest)
    entries = manifest.comparison.verdicts if manifest.comparison else []
    verdicts = {series_of(entry): entry for entry in entries}
    rows = [Row(series.shape, timings.get(series), verdicts.get(series)) for series in timings | verdicts]
    rows += map(Row, missing - {row.shape for row in rows})
    return sorted(rows, key=_rank)


def _rank(row: Row) -> tuple[int, float, Shape]:
    change = row.judged.change if row.judged and row.verdict != "unchanged" else None
    return _ORDER.index(row.verdict), -abs(change or 0), row.shape


def shape_columns(rows: Sequence[Row]) -> list[Column]:
    """The columns that have something to show."""
    columns = (*_verdict_columns(rows), *_shape_columns(rows), *_timing_columns(rows), *_origin_columns(rows))
    return [column for column in columns if _is_filled(column)]


def _is_filled(column: Column) -> bool:
    return any(column.texts) if column.texts else any(value is not None for value in column.values)


def _verdict_columns(rows: Sequence[Row]) -> Iterator[Column]:
    judged = [row.judged for row in rows]
    yield _texts("verdict", "Verdict", "word", [row.verdict for row in rows])
    yield _figures("change", "Change", "change", [entry.change if entry else None for entry in judged], 100)
    yield _figures("noise", "Noise", "percent", [entry.noise if entry else None for entry in judged], 100)
    yield Column("nights", "Nights", "whole", [entry.nights or None if entry else None for entry in judged])


def _shape_columns(rows: Sequence[Row]) -> Iterator[Column]:
    shapes = [row.shape for row in rows]
    yield _texts("type", "Type", "word", [shape.data_type for shape in shapes])
    yield _texts("layout", "Layout", "word", [shape.layout for shape in shapes])
    for size in ("m", "n", "batch", "k"):
        yield Column(size, size.capitalize(), "whole", [getattr(shape, size) for shape in shapes])


def _timing_columns(rows: Sequence[Row]) -> Iterator[Column]:
    rates = [row.flops_per_ns for row in rows]
    largest = max((rate or 0 for rate in rates), default=0)
    key, label, scale = ("tflops", "TFLOP/s", 1e-3) if largest >= 1e3 else ("gflops", "GFLOP/s", 1.0)
    yield _figures("time", "Time (\N{MICRO SIGN}s)", "amount", [row.ns for row in rows], 1e-3)
    yield msgspec.structs.replace(_figures(key, label, "bar", rates, scale), largest=largest * scale)
    yield Column("calls", "Calls", "whole", [row.timing.call_count if row.timing else None for row in rows])


def _origin_columns(rows: Sequence[Row]) -> Iterator[Column]:
    def of_timing(field: str) -> list[str]:
        return [getattr(row.timing, field) if row.timing else "" for row in rows]

    yield _texts("problem", "Problem", "name", [row.shape.problem_key for row in rows])
    # What all shapes have in common is said once, elsewhere on the page.
    for key, field in (("device", "device_model"), ("method", "method"), ("shard", "shard")):
        if len(set(filter(None, values := of_timing(field)))) > 1:
            yield _texts(key, key.capitalize(), "name", values)
    yield _texts("kernel", "Kernel", "name", of_timing("kernel"))


def _texts(key: str, label: str, kind: Kind, values: list[str]) -> Column:
    indexes = {value: index for index, value in enumerate(dict.fromkeys(values))}
    return Column(key, label, kind, [indexes[value] for value in values], [*map(printable, indexes)])


def _figures(key: str, label: str, kind: Kind, values: Sequence[float | None], scale: float) -> Column:
    rounded = [None if value is None else float(f"{value * scale:.6g}") for value in values]
    return Column(key, label, kind, rounded)
