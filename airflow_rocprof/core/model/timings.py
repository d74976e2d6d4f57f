"""A shape's time: the one figure that stands for its measurements, wherever it is shown or used."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import groupby
from statistics import median

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.model.manifest import Manifest
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.model.verdicts import ShapeVerdict

_REPEATS_TO_SPOT_STALLS = 4
_STALL_FACTOR = 2


class Setup(msgspec.Struct, frozen=True, gc=False):
    """Where and how something was measured."""

    device_model: str
    method: str

    def __str__(self) -> str:
        return f"{self.device_model or 'an unnamed device'} with {self.method or 'an unnamed method'}"


class Series(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """What must be equal for two timings to be compared."""

    shape: Shape
    setup: Setup


def series_of(entry: Measurement | ShapeVerdict) -> Series:
    return Series(entry.shape, Setup(entry.device_model, entry.method))


def labels_of(row: Measurement) -> Measurement:
    """All that a timing shares with its repeats."""
    return replace(row, ns=0, round=None)


def repeated_times(rows: Iterable[Measurement]) -> dict[Measurement, tuple[float, ...]]:
    """The times of the rows, by ``labels_of``."""
    # Tuples, because a list per shape keeps the garbage collector busy.
    repeats: dict[Measurement, tuple[float, ...]] = {}
    for labels, run in groupby(rows, key=labels_of):
        repeats[labels] = (*repeats.get(labels, ()), *(row.ns for row in run))
    return repeats


def nightly_timings(rows: Iterable[Measurement]) -> dict[Series, Measurement]:
    """The median of each shape's repeats. Of several kernels, or shards, the fastest counts."""
    timings: dict[Series, Measurement] = {}
    for labels, times in repeated_times(rows).items():
        series, ns = series_of(labels), median(without_stalls(times))
        if series not in timings or ns < timings[series].ns:
            timings[series] = replace(labels, ns=ns)
    return timings


def without_stalls(repeats: Iterable[float]) -> list[float]:
    """The repeats that count, sorted. Among many shapes, some stall in most."""
    times = sorted(repeats)
    if len(times) >= _REPEATS_TO_SPOT_STALLS:
        return times[: bisect_right(times, _STALL_FACTOR * times[1])]
    return times


def without_missing(
    missing: Iterable[Shape], timings: dict[Series, Measurement]
) -> dict[Series, Measurement]:
    """When one of the shards that share a shape's kernels failed, the best of the others proves nothing."""
    incomplete = set(missing)
    return {series: timing for series, timing in timings.items() if series.shape not in incomplete}


def package_timings(rows: Iterable[Measurement], manifest: Manifest) -> dict[Series, Measurement]:
    """The times of a package's shapes. Its CSV keeps a spike that a second measurement has corrected."""
    timings = without_missing((entry.shape for entry in manifest.missing), nightly_timings(rows))
    for entry in manifest.comparison.verdicts if manifest.comparison else []:
        if entry.recheck and entry.ns and (timing := timings.get(series := series_of(entry))):
            timings[series] = replace(timing, ns=entry.ns)
    return timings
