"""The one way to open a stored run: a package, a CSV, a rocpd database, or shard results."""

import dataclasses
import logging
import operator
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import AbResult, AnyComparison, NightResult
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest, ShardRecord, read_manifest
from airflow_rocprof.core.model.measurements import (
    KERNELS_FILE,
    MEASUREMENTS_FILE,
    KernelTime,
    Measurement,
    Timing,
    read_kernel_file,
    read_measurements,
)
from airflow_rocprof.core.model.shard_result import RESULT_FILE, BuildRecord, MissingShape, ShardResult
from airflow_rocprof.core.model.subjects import Subject, Subjects, command_of
from airflow_rocprof.core.model.timings import (
    CommandTime,
    Series,
    Setup,
    command_times,
    pooled,
    series_of,
    typical_timings,
)
from airflow_rocprof.core.model.verdicts import NightLabel, NightVerdict
from airflow_rocprof.core.planning.split import Timings
from airflow_rocprof.core.rocpd.facts import kernel_times
from airflow_rocprof.core.runs.layout import is_night_name, time_in_name
from airflow_rocprof.core.runs.markers import acceptance_of
from airflow_rocprof.core.runs.shards import StoredPlan, fetch_results
from airflow_rocprof.core.runs.sources import RunSource, source_at
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import file_checksum
from airflow_rocprof.core.util.locations import Location, location_of, name_of
from airflow_rocprof.core.util.store import LOCAL, Store

log = logging.getLogger(__name__)
_DATABASE_SUFFIX = ".db"


@dataclass(frozen=True, kw_only=True)
class Run:
    timings: Mapping[Series, Timing]
    """The one time that stands for each subject."""
    rows: Sequence[Timing] = ()
    """All timings, with their repeats and rounds."""
    of: Subjects = "shapes"
    commands: Mapping[str, CommandTime] = field(default_factory=dict)
    """Of a run of kernels that came to its end, by their names."""
    missing: Mapping[Subject, str] | None = None
    """Why each planned shape was not measured. None when nothing says what was planned."""
    shards: Mapping[str, ShardResult] = field(default_factory=dict)
    failed_shards: Collection[str] = ()
    """Their names, with those of the planned shards that left no result."""
    benchmark: str | None = None
    unlisted: Sequence[str] = ()
    """What its list of GEMMs leaves out. These sentences belong beside any total."""
    label: NightLabel = field(default_factory=NightLabel)
    took_turns: bool = False
    """True for an A/B or a tuning, which is no part of a history."""
    comparison: AnyComparison | None = None
    """The result that was stored with it."""
    accepted: bool = False
    accepted_subjects: Collection[Subject] = ()
    """Those that were accepted one by one."""
    notes: Sequence[str] = ()

    @cached_property
    def outliers(self) -> Mapping[Series, NightVerdict] | None:
        """The stored verdicts that are not normal. None if it was never judged as a night."""
        if not isinstance(self.comparison, NightResult):
            return None
        return {
            series_of(entry): entry
            for entry in self.comparison.verdicts
            if entry.verdict in ("regressed", "improved", "missing") or entry.is_machine_slower
        }

    @cached_property
    def command_setups(self) -> set[tuple[str, Setup]]:
        """Each command's name, with how it was measured."""
        return {(command_of(series.subject), series.setup) for series in self.timings}

    def builds(self) -> list[BuildRecord]:
        """In the order in which they were given, or else in that of their first rows."""
        # A shard that failed early may not know its builds' versions yet.
        for result in sorted(self.shards.values(), key=lambda result: bool(result.error)):
            if result.builds:
                return result.builds
        return [BuildRecord(name=name) for name in dict.fromkeys(row.build for row in self.rows)]

    def setups(self) -> list[Setup]:
        """The most used first."""
        return [setup for setup, _ in Counter(series.setup for series in self.timings).most_common()]

    def disturbances(self) -> list[str]:
        """A sentence for each shard whose timings were taken beside another process."""
        return [f"Shard {name}: {each.disturbed}" for name, each in self.shards.items() if each.disturbed]

    def disturbed_subjects(self) -> set[Subject]:
        """Those that such a shard timed, even if another shard has the time that stands for them."""
        shards = {name for name, result in self.shards.items() if result.disturbed}
        rows = (self.rows or self.timings.values()) if shards else ()
        return {row.subject for row in rows if row.shard in shards}

    def without_spoiled_times(self) -> "Run":
        """Without those that a slower machine or another process spoiled, unless they were accepted."""
        spoiled = {series for series, entry in (self.outliers or {}).items() if entry.is_machine_slower}
        if disturbed := {name for name, result in self.shards.items() if result.disturbed}:
            spoiled |= {series for series, timing in self.timings.items() if timing.shard in disturbed}
        if not (spoiled := spoiled - set(self.accepted_series())):
            return self
        timings = {series: timing for series, timing in self.timings.items() if series not in spoiled}
        return dataclasses.replace(self, timings=timings, commands={})

    def named(self, name: str) -> "Run":
        label = replace(self.label, name=name, time=time_in_name(name) or self.label.time)
        return dataclasses.replace(self, label=label)

    def accepted_series(self) -> list[Series]:
        if self.accepted:
            return list(self.timings)
        if not self.accepted_subjects:
            return []
        return [series for series in self.timings if series.subject in self.accepted_subjects]

    def card_of(self, timing: Timing) -> str | None:
        result = self.shards.get(timing.shard)
        return result.device.id if result else None


def open_run(
    store: Store, location: Location, plan_dir: Location | None = None, of: Subjects | None = None
) -> Run:
    """Open a run in any of its forms.

    :param plan_dir: For a folder of shard results. The shapes of a shard without a result are then missing.
    :param of: By default what it was judged by. Else its kernels, if it neither planned nor measured a shape.
    """
    names = store.list_names(location)
    is_a_file = not names and not plan_dir and store.exists(location)
    if is_a_file or MANIFEST_FILE in names or is_night_name(name_of(location)):
        return read_source(source_at(store, location), of)
    if RESULT_FILE in names:
        folders = [source_at(store, location).fetch()]
    else:
        folders = fetch_results(store, location, plan_dir, databases=of == "kernels")
    if not folders and not plan_dir:
        raise InputError(f"{location} is no package, no .csv file and no folder of shard results.")
    return _read_results(folders, StoredPlan(plan_dir, store) if plan_dir else None, of)


def read_source(source: RunSource, of: Subjects | None = None) -> Run:
    """Open one night of a history, with its acceptance."""
    path = source.fetch()
    run = _read_path(path, of).named(path.name)
    try:
        acceptance = acceptance_of(path)
    except InputError as error:
        return dataclasses.replace(run, notes=[f"{path.name} no longer counts as accepted: {error}"])
    if not acceptance:
        return run
    subjects = acceptance.subjects
    return dataclasses.replace(run, accepted=subjects is None, accepted_subjects=set(subjects or ()))


def open_timings(location: Location, store: Store = LOCAL) -> Timings:
    """What a split estimates from."""
    source = source_at(store, location)
    try:
        run = read_source(source, "shapes")
    except InputError:  # For an estimate, a package's CSV serves without its manifest.
        run = _of_shapes(read_measurements(source.fetch()), [], None)
    if not run.rows:
        log.warning("%s has no measurements, so the estimates come from the model.", location)
    rows = [row for row in run.rows if isinstance(row, Measurement)]
    return Timings(source.name, rows, list(run.shards.values()))


def open_rechecks(store: Store, folder: Location, of: Subjects = "shapes") -> list[Run]:
    """Second measurements, oldest first, since a cleared run may have left some of its earlier try."""
    runs = []
    for result in fetch_results(store, folder, None, databases=False):
        try:
            run = _read_results([result], None, of)
            # A command that was cut short may have left out its slow calls.
            runs += [] if of == "kernels" and run.failed_shards else [run]
        except InputError as error:
            log.warning("Skipped the second measurement %s: %s", result.name, error)
    return sorted(runs, key=lambda run: [shard.finished_at for shard in run.shards.values()])


def _read_path(path: Path, of: Subjects | None) -> Run:
    if path.suffix == _DATABASE_SUFFIX and not path.is_dir():
        if of == "shapes":
            raise InputError(f"{location_of(path)} is a database, which has kernels and no shapes.")
        return _of_kernels(Run(timings={}), kernel_times([path]))
    if not path.is_dir():
        if of == "kernels":
            raise InputError(f"{location_of(path)} has no kernels. Give a package, or a rocpd database.")
        return _of_shapes(read_measurements(path), [], None)
    if (path / MANIFEST_FILE).exists():
        manifest = read_manifest(path)
        _check_file(path, MEASUREMENTS_FILE, manifest)
        return read_package(path, manifest, of)
    if results := [*path.glob(RESULT_FILE)] or sorted(path.glob(f"*/{RESULT_FILE}")):
        return _read_results([result.parent for result in results], None, of)
    raise InputError(f"{location_of(path)} is not a package with measurements: it has no {MANIFEST_FILE}.")


def read_package(folder: Path, manifest: Manifest, of: Subjects | None = None) -> Run:
    """The manifest need not be in the folder yet."""
    records = [record for record in manifest.shards if not record.recheck]
    has_rows = (folder / MEASUREMENTS_FILE).exists() or MEASUREMENTS_FILE in manifest.checksums
    missing = manifest.missing if manifest.benchmark or manifest.shards or manifest.missing else None
    run = _of_shapes(read_measurements(folder) if has_rows else [], records, missing)
    comparison = manifest.comparison
    run = dataclasses.replace(
        run,
        benchmark=manifest.benchmark.name if manifest.benchmark else None,
        unlisted=manifest.benchmark.unlisted() if manifest.benchmark else (),
        label=replace(run.label, time=manifest.created_at, labels=run.label.labels | manifest.labels),
        took_turns=run.took_turns or isinstance(comparison, AbResult),
    )
    if not of and comparison and comparison.of == "kernels":
        of = "kernels"
    if _wants_kernels(of, run, manifest.databases):
        _check_file(folder, KERNELS_FILE, manifest)
        run = _of_kernels(run, _stored_kernels(folder, manifest.databases))
    if isinstance(comparison, NightResult):
        run = _with_second_measurements(run, comparison)
    return dataclasses.replace(run, comparison=comparison) if comparison and comparison.of == run.of else run


def _read_results(folders: Sequence[Path], plan: StoredPlan | None, of: Subjects | None) -> Run:
    """A run that is not packaged yet."""
    results = {folder: read_document(ShardResult, folder / RESULT_FILE) for folder in folders}
    records = {name: ShardRecord(name=name) for name in plan.shards} if plan else {}
    rows: dict[str, list[Measurement]] = {}
    for folder, result in results.items():
        records[result.name] = ShardRecord(name=result.name, result=result)
        rows[result.name] = [replace(row, shard=result.name) for row in read_measurements(folder)]
    missing = []
    for name, record in records.items():
        reported = record.result.missing if record.result else []
        if plan and name in plan.shards:
            reported = plan.missing_from(record, rows.get(name, ()), reported)
        missing += reported
    run = _of_shapes([row for own in rows.values() for row in own], records.values(), missing)
    if plan:
        run = dataclasses.replace(run, benchmark=plan.benchmark.name, unlisted=plan.benchmark.unlisted())
    if not _wants_kernels(of, run, [name for result in results.values() for name in result.databases]):
        return run
    kernels = [
        replace(row, shard=result.name)
        for folder, result in results.items()
        for row in _stored_kernels(folder, () if result.status == "failed" else result.databases)
    ]
    return _of_kernels(run, kernels)


def _of_shapes(
    rows: Sequence[Measurement], records: Collection[ShardRecord], missing: Iterable[MissingShape] | None
) -> Run:
    reasons: dict[Subject, str] = {entry.shape: entry.reason for entry in missing or ()}
    results = {record.name: record.result for record in records if record.result}
    builds = [build for result in results.values() for build in result.builds]
    names = {build.name for build in builds} or {row.build for row in rows}
    builds_in_rounds = {row.build for row in rows if row.round}
    return Run(
        # When one of the shards that share a shape's kernels failed, the best of the others proves nothing.
        timings={
            series: row for series, row in typical_timings(rows).items() if series.subject not in reasons
        },
        rows=rows,
        missing=None if missing is None else reasons,
        shards=results,
        failed_shards=[record.name for record in records if record.failed],
        label=NightLabel(
            time=min((result.started_at for result in results.values()), default=None),
            build=", ".join(sorted(filter(None, names))),
            labels={name: value for build in builds for name, value in build.labels.items()},
        ),
        took_turns=len(builds_in_rounds) > 1 or any(len(result.builds) > 1 for result in results.values()),
    )


def _with_second_measurements(run: Run, comparison: NightResult) -> Run:
    """A package's timings keep a spike that a second measurement has corrected."""
    timings = dict(run.timings)
    for entry in comparison.verdicts:
        if (
            (entry.recheck or entry.second_ns)
            and entry.ns
            and (timing := timings.get(series := series_of(entry)))
        ):
            timings[series] = replace(timing, ns=entry.ns)
    wholes = (comparison.overall, comparison.span) if comparison.of == run.of else (None, None)
    factors = [
        whole.ns / sum(times) if whole and whole.ns and any(times) else 1
        for whole, times in zip(wholes, zip(*run.commands.values(), strict=True), strict=False)
    ]
    commands = {name: CommandTime(*map(operator.mul, each, factors)) for name, each in run.commands.items()}
    return dataclasses.replace(run, timings=timings, commands=commands)


def _wants_kernels(of: Subjects | None, run: Run, databases: Sequence[str]) -> bool:
    """An application's run is one of kernels even if it recorded none, so that it fails for that."""
    if of:
        return of == "kernels"
    is_application = bool(databases) or any(result.workload == "command" for result in run.shards.values())
    return is_application and not (run.timings or run.missing or run.benchmark)


def _of_kernels(run: Run, kernels: Sequence[KernelTime]) -> Run:
    timings = typical_timings(pooled(kernels))
    if run.timings:  # A benchmark's span is that of its harness, and changes with the split.
        kernels = [replace(row, span_ns=0) for row in kernels]
    commands = {} if run.failed_shards else command_times(kernels)
    return dataclasses.replace(
        run, timings=timings, rows=kernels, commands=commands, missing={}, of="kernels"
    )


def _stored_kernels(folder: Path, databases: Sequence[str]) -> list[KernelTime]:
    """Of a package or a shard result. Its ``databases`` are opened only if it has no file of kernels."""
    if (folder / KERNELS_FILE).exists():
        return read_kernel_file(folder)
    if absent := [name for name in databases if not (folder / name).exists()]:
        raise InputError(
            f"{location_of(folder)} has no {KERNELS_FILE}, "
            f"and its database {absent[0]} is gone or not on a local disk."
        )
    return kernel_times([folder / name for name in databases])


def _check_file(package: Path, name: str, manifest: Manifest) -> None:
    file = package / name
    if name not in manifest.checksums:
        return
    if not file.exists():
        raise InputError(f"{location_of(file)} is gone, though the manifest lists it.")
    if file_checksum(file) != manifest.checksums[name]:
        raise InputError(f"{location_of(file)} is damaged: it differs from the manifest's checksum.")
