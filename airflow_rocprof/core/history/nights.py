"""One run's timings, boiled down to one value per shape, from a package, a CSV or shard results."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.history.kernels import pooled, stored_kernels
from airflow_rocprof.core.history.layout import time_in_name
from airflow_rocprof.core.history.markers import acceptance_of
from airflow_rocprof.core.model.kernel_file import KERNELS_FILE
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, Measurement, read_measurements
from airflow_rocprof.core.model.plan import PLAN_FILE, Plan
from airflow_rocprof.core.model.shapes import Shape, Subjects
from airflow_rocprof.core.model.shard_result import RESULT_FILE, ShardResult
from airflow_rocprof.core.model.timings import (
    Series,
    Setup,
    nightly_timings,
    package_timings,
    series_of,
    without_missing,
)
from airflow_rocprof.core.model.verdicts import NightLabel, ShapeVerdict
from airflow_rocprof.core.rocpd.kernel_times import kernel_times
from airflow_rocprof.core.util.checksums import file_checksum
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError

_DATABASE_SUFFIX = ".db"


@dataclass(frozen=True, kw_only=True)
class Night:
    timings: Mapping[Series, Measurement]
    missing: Sequence[Shape] | None = None
    """Planned but not measured. None when nothing says what was planned."""
    shards: Mapping[str, ShardResult] = field(default_factory=dict)
    benchmark: str | None = None
    verdicts: Sequence[ShapeVerdict] = ()
    """Those that were stored with it."""
    exceptions: Mapping[Series, ShapeVerdict] | None = None
    """Those of them that stay out of the baseline, or are improved. None if the night was never judged."""
    accepted: bool = False
    accepted_shapes: Collection[str] = ()
    """Those that were accepted one by one, as messages print them."""
    notes: Sequence[str] = ()
    label: NightLabel = field(default_factory=NightLabel)
    paired: bool = False
    """True for an A/B, which is no part of a history."""
    rounds: Sequence[Measurement] = ()
    """For a second measurement against a reference, the timings of both builds. ``timings`` is then empty."""
    of: Subjects = "shapes"
    failed_shards: Collection[str] = ()
    """Their names, with those of the planned shards that left no result."""

    def setups(self) -> list[Setup]:
        """The most used first."""
        return [setup for setup, _ in Counter(series.setup for series in self.timings).most_common()]

    def with_verdicts(self, verdicts: Sequence[ShapeVerdict]) -> "Night":
        exceptions = {
            series_of(entry): entry
            for entry in verdicts
            if entry.verdict in ("regressed", "improved", "missing") or entry.is_machine_slower
        }
        return dataclasses.replace(self, verdicts=verdicts, exceptions=exceptions)

    def without_slow_machine(self) -> "Night":
        """Without the times that a slower machine spoiled, unless somebody has accepted them."""
        spoiled = {series for series, entry in (self.exceptions or {}).items() if entry.is_machine_slower}
        if not spoiled:
            return self
        spoiled -= set(self.accepted_series())
        timings = {series: timing for series, timing in self.timings.items() if series not in spoiled}
        return dataclasses.replace(self, timings=timings)

    def named(self, name: str) -> "Night":
        label = replace(self.label, name=name, time=time_in_name(name) or self.label.time)
        return dataclasses.replace(self, label=label)

    def accepted_series(self) -> list[Series]:
        if self.accepted:
            return list(self.timings)
        if not self.accepted_shapes:
            return []
        return [series for series in self.timings if str(series.shape) in self.accepted_shapes]

    def card_of(self, timing: Measurement) -> str | None:
        result = self.shards.get(timing.shard)
        return result.device.id if result else None


def read_night(path: Path, of: Subjects | None = None) -> Night:
    """A package, a CSV, a rocpd database, a shard result, or a folder of the shard results of one run.

    :param of: By default what it was judged by. Else its kernels, if it neither planned nor measured a shape.
    """
    if path.suffix == _DATABASE_SUFFIX and not path.is_dir():
        if of == "shapes":
            raise InputError(f"{path} is a database, which has kernels and no shapes.")
        night = _of_kernels(Night(timings={}), kernel_times([path]))
    elif not path.is_dir():
        if of == "kernels":
            raise InputError(f"{path} has no kernels. Give a package, or a rocpd database.")
        rows = read_measurements(path)
        night = Night(timings=nightly_timings(rows), label=_label([], rows), paired=_took_turns([], rows))
    elif (path / MANIFEST_FILE).exists():
        night = _read_package(path, of)
    elif (path / RESULT_FILE).exists():
        night = read_shard_results([path], of=of)
    elif results := sorted(path.glob(f"*/{RESULT_FILE}")):
        night = read_shard_results([result.parent for result in results], of=of)
    else:
        raise InputError(f"{path} is not a package with measurements: it has no {MANIFEST_FILE}.")
    return _with_acceptance(night.named(path.name), path)


def _with_acceptance(night: Night, path: Path) -> Night:
    try:
        acceptance = acceptance_of(path)
    except InputError as error:
        return dataclasses.replace(night, notes=[f"{path.name} no longer counts as accepted: {error}"])
    if not acceptance:
        return night
    return dataclasses.replace(night, accepted=not acceptance.shapes, accepted_shapes=set(acceptance.shapes))


def _read_package(path: Path, of: Subjects | None) -> Night:
    manifest = read_document(Manifest, path / MANIFEST_FILE)
    rows = read_measurements(path)
    _check_file(path, MEASUREMENTS_FILE, manifest)
    missing = list(dict.fromkeys(entry.shape for entry in manifest.missing))
    shards = {
        record.name: record.result for record in manifest.shards if record.result and not record.recheck
    }
    label = _label(shards.values(), rows)
    night = Night(
        timings=package_timings(rows, manifest),
        missing=missing if manifest.benchmark or manifest.shards else None,
        shards=shards,
        benchmark=manifest.benchmark.name if manifest.benchmark else None,
        label=replace(label, time=manifest.created_at, labels=label.labels | manifest.labels),
        paired=bool(manifest.comparison and manifest.comparison.paired) or _took_turns(shards.values(), rows),
        failed_shards=[record.name for record in manifest.shards if record.failed and not record.recheck],
    )
    comparison = manifest.comparison
    if not of and comparison and comparison.of == "kernels":
        of = "kernels"
    if _wants_kernels(of, night, manifest.databases):
        _check_file(path, KERNELS_FILE, manifest)
        night = _of_kernels(night, stored_kernels(path, manifest.databases))
    return night.with_verdicts(comparison.verdicts) if comparison and comparison.of == night.of else night


def _wants_kernels(of: Subjects | None, night: Night, databases: Sequence[str]) -> bool:
    """An application's night is one of kernels even if it recorded none, so that it fails for that."""
    if of:
        return of == "kernels"
    is_application = bool(databases) or any(result.workload == "command" for result in night.shards.values())
    return is_application and not (night.timings or night.missing or night.benchmark)


def _of_kernels(night: Night, kernels: Sequence[Measurement]) -> Night:
    return dataclasses.replace(night, timings=nightly_timings(pooled(kernels)), missing=[], of="kernels")


def read_shard_results(
    folders: Sequence[Path], plan_dir: Path | None = None, of: Subjects | None = None
) -> Night:
    """A run that is not packaged yet. With the plan, a shard that left no result counts as missing."""
    results, rows, places = {}, [], {}
    for folder in folders:
        result = read_document(ShardResult, folder / RESULT_FILE)
        results[result.name], places[result.name] = result, folder
        rows += [replace(row, shard=result.name) for row in read_measurements(folder)]
    missing = [entry.shape for result in results.values() for entry in result.missing]
    plan = read_document(Plan, plan_dir / PLAN_FILE) if plan_dir else None
    failed = [name for name, result in results.items() if result.status == "failed"]
    if plan and plan_dir:
        failed += [shard.name for shard in plan.shards if shard.name not in results]
        measured = {(row.shard, row.shape) for row in rows}
        for shard in plan.shards:
            planned = read_benchmark(plan_dir / shard.file).shapes()
            missing += [shape for shape in planned if (shard.name, shape) not in measured]
    night = Night(
        timings=without_missing(missing, nightly_timings(rows)),
        missing=list(dict.fromkeys(missing)),
        shards=results,
        benchmark=plan.benchmark.name if plan else None,
        label=_label(results.values(), rows),
        paired=_took_turns(results.values(), rows),
        failed_shards=failed,
    )
    if not _wants_kernels(of, night, [name for result in results.values() for name in result.databases]):
        return night
    kernels = [
        replace(row, shard=name)
        for name, folder in places.items()
        for row in stored_kernels(folder, () if name in failed else results[name].databases)
    ]
    return _of_kernels(night, kernels)


def _label(results: Collection[ShardResult], rows: Sequence[Measurement]) -> NightLabel:
    builds = [build for result in results for build in result.builds]
    names = {build.name for build in builds} or {row.build for row in rows}
    return NightLabel(
        time=min((result.started_at for result in results), default=None),
        build=", ".join(sorted(filter(None, names))),
        labels={name: value for build in builds for name, value in build.labels.items()},
    )


def _took_turns(results: Collection[ShardResult], rows: Sequence[Measurement]) -> bool:
    builds_in_rounds = {row.build for row in rows if row.round}
    return len(builds_in_rounds) > 1 or any(len(result.builds) > 1 for result in results)


def _check_file(package: Path, name: str, manifest: Manifest) -> None:
    file = package / name
    if name not in manifest.checksums:
        return
    if not file.exists():
        raise InputError(f"{file} is gone, though the manifest lists it.")
    if file_checksum(file) != manifest.checksums[name]:
        raise InputError(f"{file} is damaged: it differs from the manifest's checksum.")
