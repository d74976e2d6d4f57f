"""The report's table of subjects, as the rows and columns from which ``shapes.js`` builds it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple

import msgspec

from airflow_rocprof.core.model.comparisons import AbResult, AnyComparison, TuningResult
from airflow_rocprof.core.model.datatypes import type_name, type_spellings
from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.measurements import Measurement, Timing
from airflow_rocprof.core.model.subjects import Kernel, Shape, Subject
from airflow_rocprof.core.model.timings import Series, labels_of, repeated_times, series_of
from airflow_rocprof.core.model.verdicts import SubjectVerdict, is_standing
from airflow_rocprof.core.ranking.rank import Ranked, RankedShape, Ranking
from airflow_rocprof.core.ranking.roofline import demand_of
from airflow_rocprof.core.report.text import short_names
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.terminal import printable

_ORDER = ("regressed", "missing", "improved", "noisy", "new", "vanished", "unchanged", "")

ColumnKind = Literal["word", "name", "whole", "amount", "bar", "percent", "change"]


@dataclass(frozen=True)
class SubjectRow:
    subject: Subject
    ranked: Ranked | None = None
    judged: SubjectVerdict | None = None
    missed_by: str = ""
    """The shards that should have measured it."""
    repeats: Sequence[float] = ()
    """The times of which its timing is the median."""

    @property
    def timing(self) -> Timing | None:
        return self.ranked.timing if self.ranked else None

    @property
    def ns(self) -> float | None:
        # The verdict's time goes with its change, and takes a second measurement into account.
        source = self.judged or self.timing
        return source.ns if source else None

    @property
    def scatter(self) -> float | None:
        """The standard deviation of its repeats, over their mean."""
        if (count := len(self.repeats)) < 2:
            return None
        mean = fmean(self.repeats)
        return math.dist(self.repeats, [mean] * count) / math.sqrt(count - 1) / mean

    @property
    def label(self) -> str:
        return self.timing.label if isinstance(self.timing, Measurement) else ""

    @property
    def verdict(self) -> str:
        if self.judged:
            return self.judged.verdict
        return "" if self.timing else "missing"

    @property
    def flops_per_ns(self) -> float | None:
        if not (self.ns and isinstance(self.subject, Shape)):
            return None
        demand = self.ranked.demand if isinstance(self.ranked, RankedShape) else demand_of(self.subject)
        return demand.flops / self.ns

    @property
    def is_validated(self) -> bool:
        return isinstance(self.timing, Measurement) and self.timing.validated


def subject_rows(ranking: Ranking, manifest: Manifest, measurements: Iterable[Timing]) -> list[SubjectRow]:
    """A row per shape, device model and method, and one per missing shape. The worst come first."""
    shards = grouped((missing.shape, missing.shard) for missing in manifest.missing)
    missed_by: dict[Subject, str] = {shape: ", ".join(names) for shape, names in shards.items()}
    ranked = {series_of(entry.timing): entry for entry in ranking.entries}
    entries = manifest.comparison.verdicts if manifest.comparison else []
    verdicts = {series_of(entry): entry for entry in entries}
    times = repeated_times(measurements)
    rows = [
        SubjectRow(
            series.subject,
            ranked.get(series),
            verdicts.get(series),
            missed_by.get(series.subject, ""),
            sorted(times.get(labels_of(ranked[series].timing), ())) if series in ranked else (),
        )
        for series in ranked | verdicts
    ]
    rows += [
        SubjectRow(shape, missed_by=missed_by[shape])
        for shape in missed_by.keys() - {row.subject for row in rows}
    ]
    return sorted(rows, key=_rank)


def _rank(row: SubjectRow) -> tuple[int, bool, float, Subject, str]:
    change = row.judged.change if row.judged and row.verdict != "unchanged" else None
    device = row.timing.device_model if row.timing else ""
    return _ORDER.index(row.verdict), is_standing(row.judged), -abs(change or 0), row.subject, device


class Latest(NamedTuple):
    """Where a subject of a history stands."""

    verdict: str
    ns: float | None
    change: float | None
    """Since its first night."""
    steps: int


class Column(msgspec.Struct, omit_defaults=True):
    key: str
    """What the filter calls it."""
    label: str
    kind: ColumnKind
    values: Sequence[float | None]
    """One per row. In a column of text, indexes into ``texts``: kernel names are long, and repeat."""
    texts: list[str] | None = None
    short_texts: list[str] | None = None
    """In a column of names, what is shown of each until it is opened."""
    largest: float | None = None
    spellings: dict[str, str] | None = None
    """In the column of types, the name for each spelling that the filter takes."""


def columns_of(comparison: AnyComparison | None, rows: Sequence[SubjectRow]) -> list[Column]:
    if isinstance(comparison, TuningResult):
        return _tuning_columns(rows)
    return _ab_columns(rows) if isinstance(comparison, AbResult) else night_columns(rows)


def night_columns(rows: Sequence[SubjectRow]) -> list[Column]:
    """The columns that have something to show. Those that a narrow screen should have come first."""
    return _filled(
        *_verdict_columns(rows),
        _texts("label", "Label", "word", [row.label for row in rows]),
        *_subject_columns([row.subject for row in rows]),
        _times("time", "Time", [row.ns for row in rows]),
        _figures("scatter", "Scatter", "percent", [row.scatter for row in rows], 100),
        *_timing_columns(rows),
        *_baseline_columns(rows),
        *_origin_columns(rows),
        *_ranking_columns(rows),
    )


def _ab_columns(rows: Sequence[SubjectRow]) -> list[Column]:
    """The same for an A/B, whose rows have the timings of build B."""
    return _filled(
        *_verdict_columns(rows),
        _figures("low", "Interval from", "change", _of_verdicts(rows, "low"), 100),
        _figures("high", "Interval to", "change", _of_verdicts(rows, "high"), 100),
        Column("rounds", "Rounds", "whole", [count or None for count in _of_verdicts(rows, "rounds")]),
        _texts("label", "Label", "word", [row.label for row in rows]),
        *_subject_columns([row.subject for row in rows]),
        _times("a", "A", _of_verdicts(rows, "baseline_ns")),
        _times("time", "B", [row.ns for row in rows]),
        *_timing_columns(rows),
        _texts("needs", "To decide it", "word", [needs or "" for needs in _of_verdicts(rows, "needs")]),
        *_origin_columns(rows),
    )


def _tuning_columns(rows: Sequence[SubjectRow]) -> list[Column]:
    """Each shape as it runs with the file. Only one with an entry has a verdict."""
    before = [row.judged.baseline_ns if row.judged else row.ns for row in rows]
    return _filled(
        *_verdict_columns(rows),
        _texts("label", "Label", "word", [row.label for row in rows]),
        *_subject_columns([row.subject for row in rows]),
        _times("a", "Before", before),
        _times("time", "After", [row.ns for row in rows]),
        *_timing_columns(rows),
        *_origin_columns(rows),
    )


def history_columns(series: Sequence[Series], latest: Sequence[Latest]) -> list[Column]:
    """What the history's filter can be asked."""
    return _filled(
        *_subject_columns([each.subject for each in series]),
        _texts("verdict", "Verdict", "word", [each.verdict for each in latest]),
        _times("time", "Time", [each.ns for each in latest]),
        _figures("change", "Change", "change", [each.change for each in latest], 100),
        Column("steps", "Steps", "whole", [each.steps for each in latest]),
        _texts("device", "Device", "name", [each.setup.device_model for each in series]),
        _texts("method", "Method", "name", [each.setup.method for each in series]),
    )


def _filled(*columns: Column) -> list[Column]:
    return [
        column
        for column in columns
        if (any(column.texts) if column.texts else any(value is not None for value in column.values))
    ]


def _of_verdicts(rows: Sequence[SubjectRow], field: str) -> list[Any]:
    return [getattr(row.judged, field) if row.judged else None for row in rows]


def _verdict_columns(rows: Sequence[SubjectRow]) -> Iterator[Column]:
    yield _texts("verdict", "Verdict", "word", [row.verdict for row in rows])
    yield _figures("change", "Change", "change", _of_verdicts(rows, "change"), 100)


def _subject_columns(subjects: Sequence[Subject]) -> Iterator[Column]:
    shapes = [subject for subject in subjects if isinstance(subject, Shape)]
    if launches := [subject for subject in subjects if isinstance(subject, Kernel)]:
        yield _texts("kernel", "Kernel", "name", [launch.name for launch in launches])
        for field in ("grid", "workgroup", "command"):
            yield _texts(field, field.capitalize(), "word", [getattr(launch, field) for launch in launches])
        return
    types = _texts("type", "Type", "word", [type_name(shape.data_type) for shape in shapes])
    yield msgspec.structs.replace(types, spellings=type_spellings())
    yield _texts("layout", "Layout", "word", [shape.layout for shape in shapes])
    for size in ("m", "n", "batch", "k"):
        yield Column(size, size.capitalize(), "whole", [getattr(shape, size) for shape in shapes])
    yield _texts("problem", "Problem", "name", [shape.long_part for shape in shapes])


def _timing_columns(rows: Sequence[SubjectRow]) -> Iterator[Column]:
    rates = [row.flops_per_ns for row in rows]
    largest = max((rate or 0 for rate in rates), default=0)
    key, label, scale = ("tflops", "TFLOP/s", 1e-3) if largest >= 1e3 else ("gflops", "GFLOP/s", 1.0)
    yield msgspec.structs.replace(_figures(key, label, "bar", rates, scale), largest=largest * scale)
    yield Column("calls", "Calls", "whole", [row.timing.call_count if row.timing else None for row in rows])
    yield Column("calls_before", "Calls before", "whole", _of_verdicts(rows, "baseline_call_count"))
    totals = [
        getattr(row.judged or row.timing, "total_ns", None) if isinstance(row.subject, Kernel) else None
        for row in rows
    ]
    yield _times("total", "Total", totals)
    yield _times("total_before", "Total before", _of_verdicts(rows, "baseline_total_ns"))
    validated = [("yes" if row.is_validated else "no") if row.timing else "" for row in rows]
    if _vary(validated):
        yield _texts("validated", "Validated", "word", validated)


def _baseline_columns(rows: Sequence[SubjectRow]) -> Iterator[Column]:
    yield _figures("noise", "Noise", "percent", _of_verdicts(rows, "noise"), 100)
    for key, label in (("nights", "Nights"), ("slow_nights", "Slow nights")):
        yield Column(key, label, "whole", [count or None for count in _of_verdicts(rows, key)])


def _origin_columns(rows: Sequence[SubjectRow]) -> Iterator[Column]:
    def of_timing(field: str) -> list[str]:
        return [getattr(row.timing or row.judged, field, "") for row in rows]

    # What all shapes have in common is said once, elsewhere on the page.
    for key, field in (("device", "device_model"), ("method", "method")):
        if _vary(values := of_timing(field)):
            yield _texts(key, key.capitalize(), "name", values)
    shards = [row.missed_by or shard for row, shard in zip(rows, of_timing("shard"), strict=True)]
    if _vary(shards) or any(row.missed_by for row in rows):
        yield _texts("shard", "Shard", "name", shards)
    if not any(isinstance(row.subject, Kernel) for row in rows):
        yield _texts("kernel", "Kernel", "name", of_timing("kernel"))


def _ranking_columns(rows: Sequence[SubjectRow]) -> Iterator[Column]:
    def of_ranking(field: str) -> list[Any]:
        return [getattr(row.ranked, field, None) for row in rows]

    yield _figures("share", "Share", "percent", of_ranking("share"), 100)
    yield _figures("gbps", "GB/s", "amount", [rate or None for rate in of_ranking("gbps")], 1)
    yield _texts("bound", "Bound", "word", [roof.bound if roof else "" for roof in of_ranking("roof")])
    yield _times("to_win", "To win", of_ranking("to_win_ns"))


def _vary(values: list[str]) -> bool:
    return len(set(filter(None, values))) > 1


def _texts(key: str, label: str, kind: ColumnKind, values: list[str]) -> Column:
    indexes = {value: index for index, value in enumerate(dict.fromkeys(values))}
    texts = list(map(printable, indexes))
    column = Column(key, label, kind, [indexes[value] for value in values], texts)
    if kind == "name":
        short = short_names(filter(None, texts))
        column.short_texts = [short.get(text, text) for text in texts]
    return column


def _times(key: str, label: str, ns: Sequence[float | None]) -> Column:
    return _figures(key, f"{label} (\N{MICRO SIGN}s)", "amount", ns, 1e-3)


def _figures(key: str, label: str, kind: ColumnKind, values: Sequence[float | None], scale: float) -> Column:
    rounded = [None if value is None else float(f"{value * scale:.6g}") for value in values]
    return Column(key, label, kind, rounded)
