"""One run's timings, boiled down to one value per shape, from a package, a CSV or shard results."""

import dataclasses
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from statistics import median

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, Plan
from airflow_rocprof.core.checksums import file_checksum
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE, Measurement, read_measurements
from airflow_rocprof.core.results.shard_result import RESULT_FILE, ShardResult
from airflow_rocprof.core.results.verdicts import ShapeVerdict
from airflow_rocprof.core.shapes import Shape

ACCEPTED_SUFFIX = ".accepted"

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


@dataclass(frozen=True, kw_only=True)
class Night:
    timings: Mapping[Series, Measurement]
    missing: Sequence[Shape] | None = None
    """Planned but not measured. None when nothing says what was planned."""
    shards: Mapping[str, ShardResult] = field(default_factory=dict)
    benchmark: str | None = None
    exceptions: Mapping[Series, ShapeVerdict] | None = None
    """The stored verdicts that are regressed, improved or missing. None if the night was never judged."""
    accepted: bool = False

    def setups(self) -> list[Setup]:
        """The most used first."""
        return [setup for setup, _ in Counter(series.setup for series in self.timings).most_common()]

    def card_of(self, timing: Measurement) -> str | None:
        result = self.shards.get(timing.shard)
        return result.device.id if result else None


def series_of(entry: Measurement | ShapeVerdict) -> Series:
    return Series(entry.shape, Setup(entry.device_model, entry.method))


def marker_of(package: Path) -> Path:
    """A link such as ``latest.rpdb`` has the marker of the package that it points to."""
    package = package.resolve()
    return package.with_name(package.name + ACCEPTED_SUFFIX)


def nightly_timings(rows: Iterable[Measurement]) -> dict[Series, Measurement]:
    """The median of each shape's repeats. Of several kernels, or shards, the fastest counts."""
    # Tuples, because a list per shape keeps the garbage collector busy.
    repeats: dict[Measurement, tuple[float, ...]] = {}
    for labels, run in groupby(rows, key=lambda row: replace(row, ns=0)):
        repeats[labels] = (*repeats.get(labels, ()), *(row.ns for row in run))
    timings: dict[Series, Measurement] = {}
    for labels, times in repeats.items():
        series, ns = series_of(labels), _typical(sorted(times))
        if series not in timings or ns < timings[series].ns:
            timings[series] = replace(labels, ns=ns)
    return timings


def _typical(times: Sequence[float]) -> float:
    """The median of sorted repeats, without those that stalled. Among many shapes, some stall in most."""
    if len(times) >= _REPEATS_TO_SPOT_STALLS:
        times = times[: bisect_right(times, _STALL_FACTOR * times[1])]
    return median(times)


def read_night(path: Path) -> Night:
    """A package, a CSV or one shard result."""
    if not path.is_dir():
        night = Night(timings=nightly_timings(read_measurements(path)))
    elif (path / MANIFEST_FILE).exists():
        night = _read_package(path)
    elif (path / RESULT_FILE).exists():
        night = read_shard_results([path])
    else:
        raise InputError(f"{path} is not a package with measurements: it has no {MANIFEST_FILE}.")
    return dataclasses.replace(night, accepted=marker_of(path).exists())


def _read_package(path: Path) -> Night:
    """Only the manifest and the measurements are read."""
    manifest = read_document(Manifest, path / MANIFEST_FILE)
    rows = read_measurements(path)
    _check_measurements(path, manifest)
    missing = list(dict.fromkeys(entry.shape for entry in manifest.missing))
    timings = _without(missing, nightly_timings(rows))
    verdicts = manifest.comparison.verdicts if manifest.comparison else []
    for entry in verdicts:
        # The CSV keeps a spike that a second measurement has corrected.
        if entry.recheck and entry.ns and (timing := timings.get(series := series_of(entry))):
            timings[series] = replace(timing, ns=entry.ns)
    exceptions = {series_of(e): e for e in verdicts if e.verdict in ("regressed", "improved", "missing")}
    return Night(
        timings=timings,
        missing=missing if manifest.benchmark or manifest.shards else None,
        shards={
            record.name: record.result for record in manifest.shards if record.result and not record.recheck
        },
        benchmark=manifest.benchmark.name if manifest.benchmark else None,
        exceptions=exceptions if manifest.comparison else None,
    )


def read_shard_results(folders: Sequence[Path], plan_dir: Path | None = None) -> Night:
    """A run that is not packaged yet. With the plan, a shard that left no result counts as missing."""
    results, rows = {}, []
    for folder in folders:
        result = read_document(ShardResult, folder / RESULT_FILE)
        results[result.name] = result
        rows += [replace(row, shard=result.name) for row in read_measurements(folder)]
    missing = [entry.shape for result in results.values() for entry in result.missing]
    plan = read_document(Plan, plan_dir / PLAN_FILE) if plan_dir else None
    if plan and plan_dir:
        measured = {(row.shard, row.shape) for row in rows}
        for shard in plan.shards:
            planned = read_benchmark(plan_dir / shard.file).shapes()
            missing += [shape for shape in planned if (shard.name, shape) not in measured]
    return Night(
        timings=_without(missing, nightly_timings(rows)),
        missing=list(dict.fromkeys(missing)),
        shards=results,
        benchmark=plan.benchmark.name if plan else None,
    )


def _without(missing: Sequence[Shape], timings: dict[Series, Measurement]) -> dict[Series, Measurement]:
    """When one of the shards that share a shape's kernels failed, the best of the others proves nothing."""
    incomplete = set(missing)
    return {series: timing for series, timing in timings.items() if series.shape not in incomplete}


def _check_measurements(package: Path, manifest: Manifest) -> None:
    digest = file_checksum(package / MEASUREMENTS_FILE)
    if digest != manifest.checksums.get(MEASUREMENTS_FILE, digest):
        raise InputError(
            f"{package / MEASUREMENTS_FILE} is damaged: it differs from the manifest's checksum."
        )
