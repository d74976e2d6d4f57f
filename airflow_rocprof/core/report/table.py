"""The table of shapes, as the data from which ``shapes.js`` builds its rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.ranking.demand import demand_of
from airflow_rocprof.core.ranking.rank import RankedShape, Ranking
from airflow_rocprof.core.report.names import short_names
from airflow_rocprof.core.util.printable import printable

_ORDER = ("regressed", "missing", "improved", "noisy", "new", "unchanged", "")

Kind = Literal["word", "name", "whole", "amount", "bar", "percent", "change"]


class Column(msgspec.Struct, omit_defaults=True):
    key: str
    """What the filter calls it."""
    label: str
    kind: Kind
    values: Sequence[float | None]
    """One per row. In a column of text, indexes into ``texts``: kernel names are long, and repeat."""
    texts: list[str] | None = None
    short_texts: list[str] | None = None
    """In a column of names, what is shown of each until it is opened."""
    largest: float | None = None


@dataclass(frozen=True)
class Row:
    shape: Shape
    ranked: RankedShape | None = None
    judged: ShapeVerdict | None = None
    missed_by: str = ""
    """The shards that should have measured it."""

    @property
    def timing(self) -> Measurement | None:
        return self.ranked.timing if self.ranked else None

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
        if self.ranked:
            return self.ranked.tflops * 1e3
        return demand_of(self.shape).flops / self.ns if self.ns else None


def shape_rows(ranking: Ranking, manifest: Manifest) -> list[Row]:
    """A row per shape, device model and method, and one per missing shape. The worst come first."""
    shards = defaultdict(list)
    for missing in manifest.missing:
        shards[missing.shape].append(missing.shard)
    missed_by = {shape: ", ".join(names) for shape, names in shards.items()}
    ranked = {series_of(entry.timing): entry for entry in ranking.shapes}
    entries = manifest.comparison.verdicts if manifest.comparison else []
    verdicts = {series_of(entry): entry for entry in entries}
    rows = [
        Row(series.shape, ranked.get(series), verdicts.get(series), missed_by.get(series.shape, ""))
        for series in ranked | verdicts
    ]
    rows += [
        Row(shape, missed_by=missed_by[shape]) for shape in missed_by.keys() - {row.shape for row in rows}
    ]
    return sorted(rows, key=_rank)


def _rank(row: Row) -> tuple[int, bool, float, Shape, str]:
    change = row.judged.change if row.judged and row.verdict != "unchanged" else None
    standing = bool(row.judged and row.judged.standing)
    device = row.timing.device_model if row.timing else ""
    return _ORDER.index(row.verdict), standing, -abs(change or 0), row.shape, device


def shape_columns(rows: Sequence[Row]) -> list[Column]:
    """The columns that have something to show."""
    parts = (_verdict_columns, _shape_columns, _timing_columns, _ranking_columns, _origin_columns)
    return [column for part in parts for column in part(rows) if _is_filled(column)]


def _is_filled(column: Column) -> bool:
    return any(column.texts) if column.texts else any(value is not None for value in column.values)


def _verdict_columns(rows: Sequence[Row]) -> Iterator[Column]:
    def of_verdict(field: str) -> list[Any]:
        return [getattr(row.judged, field, None) for row in rows]

    yield _texts("verdict", "Verdict", "word", [row.verdict for row in rows])
    for key, label in (("change", "Change"), ("low", "Interval from"), ("high", "Interval to")):
        yield _figures(key, label, "change", of_verdict(key), 100)
    yield _figures("noise", "Noise", "percent", of_verdict("noise"), 100)
    for key, label in (("rounds", "Rounds"), ("nights", "Nights"), ("slow_nights", "Slow nights")):
        yield Column(key, label, "whole", [count or None for count in of_verdict(key)])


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
    if any(row.timing.validated for row in rows if row.timing):
        answers = [("yes" if row.timing.validated else "no") if row.timing else "" for row in rows]
        yield _texts("validated", "Validated", "word", answers)


def _ranking_columns(rows: Sequence[Row]) -> Iterator[Column]:
    def of_ranking(field: str) -> list[Any]:
        return [getattr(row.ranked, field, None) for row in rows]

    yield _figures("share", "Share", "percent", of_ranking("share"), 100)
    yield _figures("gbps", "GB/s", "amount", of_ranking("gbps"), 1)
    yield _texts("bound", "Bound", "word", [roof.bound if roof else "" for roof in of_ranking("roof")])
    yield _figures("to_win", "To win (\N{MICRO SIGN}s)", "amount", of_ranking("to_win_ns"), 1e-3)


def _origin_columns(rows: Sequence[Row]) -> Iterator[Column]:
    def of_timing(field: str) -> list[str]:
        return [getattr(row.timing or row.judged, field, "") for row in rows]

    yield _texts("problem", "Problem", "name", [row.shape.problem_key for row in rows])
    # What all shapes have in common is said once, elsewhere on the page.
    for key, field in (("device", "device_model"), ("method", "method")):
        if _vary(values := of_timing(field)):
            yield _texts(key, key.capitalize(), "name", values)
    shards = [row.missed_by or shard for row, shard in zip(rows, of_timing("shard"), strict=True)]
    if _vary(shards) or any(row.missed_by for row in rows):
        yield _texts("shard", "Shard", "name", shards)
    yield _texts("kernel", "Kernel", "name", of_timing("kernel"))


def _vary(values: list[str]) -> bool:
    return len(set(filter(None, values))) > 1


def _texts(key: str, label: str, kind: Kind, values: list[str]) -> Column:
    indexes = {value: index for index, value in enumerate(dict.fromkeys(values))}
    column = Column(
        key, label, kind, [indexes[value] for value in values], texts := [*map(printable, indexes)]
    )
    if kind == "name":
        short = short_names(filter(None, texts))
        column.short_texts = [short.get(text, text) for text in texts]
    return column


def _figures(key: str, label: str, kind: Kind, values: Sequence[float | None], scale: float) -> Column:
    rounded = [None if value is None else float(f"{value * scale:.6g}") for value in values]
    return Column(key, label, kind, rounded)
