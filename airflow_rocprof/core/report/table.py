"""The rows of the table of shapes: each shape's timing, verdict and rank together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.timings import labels_of, repeated_times, series_of, without_stalls
from airflow_rocprof.core.model.verdicts import ShapeVerdict
from airflow_rocprof.core.ranking.demand import demand_of
from airflow_rocprof.core.ranking.rank import RankedShape, Ranking

_ORDER = ("regressed", "missing", "improved", "noisy", "new", "vanished", "unchanged", "")


@dataclass(frozen=True)
class Row:
    shape: Shape
    ranked: RankedShape | None = None
    judged: ShapeVerdict | None = None
    missed_by: str = ""
    """The shards that should have measured it."""
    repeats: Sequence[float] = ()
    """The times of which its timing is the median."""

    @property
    def timing(self) -> Measurement | None:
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
    def verdict(self) -> str:
        if self.judged:
            return self.judged.verdict
        return "" if self.timing else "missing"

    @property
    def flops_per_ns(self) -> float | None:
        demand = self.ranked.demand if self.ranked else demand_of(self.shape)
        return demand.flops / self.ns if self.ns and not self.shape.launch else None


def shape_rows(ranking: Ranking, manifest: Manifest, measurements: Iterable[Measurement]) -> list[Row]:
    """A row per shape, device model and method, and one per missing shape. The worst come first."""
    shards = defaultdict(list)
    for missing in manifest.missing:
        shards[missing.shape].append(missing.shard)
    missed_by = {shape: ", ".join(names) for shape, names in shards.items()}
    ranked = {series_of(entry.timing): entry for entry in ranking.shapes}
    entries = manifest.comparison.verdicts if manifest.comparison else []
    verdicts = {series_of(entry): entry for entry in entries}
    times = repeated_times(measurements)
    rows = [
        Row(
            series.shape,
            ranked.get(series),
            verdicts.get(series),
            missed_by.get(series.shape, ""),
            without_stalls(times[labels_of(ranked[series].timing)]) if series in ranked else (),
        )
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
