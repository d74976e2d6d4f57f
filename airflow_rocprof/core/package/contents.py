"""All that a package will hold, read from wherever it lies now."""

import itertools
import logging
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.model.manifest import (
    MANIFEST_FILE,
    PLAN_FOLDER,
    REPORT_FILE,
    REPRODUCER_FILE,
    Manifest,
    ShardRecord,
    builds_of,
    read_manifest,
)
from airflow_rocprof.core.model.measurements import (
    KERNELS_FILE,
    MEASUREMENTS_FILE,
    Measurement,
    read_kernel_file,
    read_measurements,
    write_kernel_file,
    write_measurements,
)
from airflow_rocprof.core.model.plan import PLAN_FILE
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.shard_result import RESULT_FILE, MissingShape, ShardResult
from airflow_rocprof.core.package import tensile
from airflow_rocprof.core.package.files import copy_files, files_of_result, files_to_keep
from airflow_rocprof.core.package.inputs import FoundInputs
from airflow_rocprof.core.package.verify import require_intact
from airflow_rocprof.core.rocpd.facts import check_database, kernel_times
from airflow_rocprof.core.rocpd.inputs import INDEX_FILE
from airflow_rocprof.core.runs.shards import StoredPlan
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.locations import location_of

log = logging.getLogger(__name__)

_EARLIER_FOLDER = "earlier"
_WRITTEN_ANEW = (INDEX_FILE, MANIFEST_FILE, MEASUREMENTS_FILE, KERNELS_FILE, REPORT_FILE, REPRODUCER_FILE)


@dataclass
class ShardContents:
    record: ShardRecord
    files: dict[str, Path] = field(default_factory=dict)
    """What to copy, by its path in the shard's folder."""
    databases: list[Path] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    missing: list[MissingShape] = field(default_factory=list)


def _read_shard(folder: Path, *, recheck: bool = False) -> ShardContents:
    result = read_document(ShardResult, folder / RESULT_FILE)
    record = ShardRecord(name=result.name, result=result, recheck=recheck)
    shard = _with_files(record, folder, result.missing)
    shard.databases = [folder / name for name in result.databases]
    return shard


def salvage_shard(folder: Path, *, databases: bool, recheck: bool = False) -> ShardContents:
    """Read a result. Damage costs only this shard, which then counts as failed."""
    try:
        shard = _read_shard(folder, recheck=recheck)
    except InputError as error:
        log.warning("Shard %s counts as failed: %s", folder.name, error)
        return ShardContents(ShardRecord(name=folder.name, recheck=recheck), files_of_result(folder))
    shard.databases = [path for path in shard.databases if databases and _is_sound(path, shard.record)]
    return shard


def _is_sound(database: Path, record: ShardRecord) -> bool:
    try:
        check_database(database)
    except InputError as error:
        log.warning("Shard %s counts as failed: %s", record.name, error)
        record.result = record.result and replace(record.result, status="failed", error=str(error))
        return False
    return True


def _shards_of_package(package: Path, manifest: Manifest) -> list[ShardContents]:
    shards = []
    for record in manifest.shards:
        missing = [entry for entry in manifest.missing if entry.shard == record.name]
        shard = _with_files(replace(record), package / record.folder, missing)
        if not record.recheck:
            shard.files |= tensile.gathered_from(package, record.name)
        shards.append(shard)
    return shards


def _with_files(record: ShardRecord, folder: Path, missing: list[MissingShape]) -> ShardContents:
    if record.name in ("", ".", "..") or "/" in record.name:
        raise InputError(f"{location_of(folder)}: {record.name!r} cannot be a shard's name.")
    if record.recheck or not record.result:
        return ShardContents(record, files_of_result(folder), missing=[] if record.recheck else missing)
    measurements = read_measurements(folder / MEASUREMENTS_FILE)
    return ShardContents(record, files_of_result(folder), measurements=measurements, missing=missing)


def _unused_name(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}~{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _distinct_shards(shards: Iterable[ShardContents]) -> list[ShardContents]:
    """Each result once, under a name of its own."""
    by_folder: dict[str, ShardContents] = {}
    seen = set()
    for shard in shards:
        record, result = shard.record, shard.record.result
        identity = (result.name, result.started_at, result.device.id) if result else record.name
        if (identity, record.recheck) in seen:
            log.info("Shard %s was given twice, and counts once.", record.name)
            continue
        seen.add((identity, record.recheck))
        record.name = _unused_name(record.folder, by_folder).partition("/")[2]
        shard.measurements = [replace(row, shard=record.name) for row in shard.measurements]
        shard.missing = [replace(entry, shard=record.name) for entry in shard.missing]
        by_folder[record.folder] = shard
    return list(by_folder.values())


def _apply_plan(shards: Sequence[ShardContents], plan: StoredPlan, plan_dir: Path) -> list[ShardContents]:
    """The planned shards in their order, each with the shapes that it did not measure, then the others."""
    others = {shard.record.folder: shard for shard in shards}
    planned = []
    for entry in plan.shards.values():
        absent = ShardContents(ShardRecord(name=entry.name))
        shard = others.pop(absent.record.folder, absent)
        if shard.record.result and plan.is_stale(shard.record.result):
            raise InputError(
                f"An input holds a result of another split's shard {entry.name}, "
                f"not of {location_of(plan_dir)}'s. Give the plan that it was made from, or none."
            )
        shard.record.estimated_seconds = entry.estimated_seconds
        shard.missing = plan.missing_from(shard.record, shard.measurements, shard.missing)
        planned.append(shard)
    return [*planned, *others.values()]


@dataclass
class Contents:
    manifest: Manifest
    databases: list[Path]
    shards: list[ShardContents]
    files: dict[str, Path] = field(default_factory=dict)
    """What to copy besides the shards' files, by its path in the package."""

    def write(self, package: Path) -> None:
        """Write all but the databases."""
        copy_files(self.files, package)
        for shard in self.shards:
            copy_files({_place(shard, name): file for name, file in shard.files.items()}, package)
        rows = (row for shard in self.shards for row in shard.measurements)
        write_measurements(rows, package / MEASUREMENTS_FILE)
        if (package / tensile.DATA_FOLDER).is_dir() and not (package / tensile.LOGIC_CONFIG).exists():
            tensile.write_logic_config(package)

    def write_kernels(self, package: Path, databases: Sequence[Path]) -> None:
        """A shard's own file also knows each kernel's command, build and round, which no database does.

        A sweep has far more kernels than shapes, so databases are read only if the kernels were judged.
        """
        first = [shard for shard in self.shards if not shard.record.recheck]
        are_judged = self.manifest.comparison and self.manifest.comparison.of == "kernels"
        with_file = [shard for shard in first if KERNELS_FILE in shard.files]
        try:
            if with_file and all(KERNELS_FILE in shard.files or shard.record.failed for shard in first):
                kernels = [
                    replace(row, shard=shard.record.name)
                    for shard in with_file
                    for row in read_kernel_file(shard.files[KERNELS_FILE].parent)
                ]
            else:
                kernels = kernel_times(databases) if are_judged else []
        except InputError as error:  # A schema that is too new for us must not cost the package.
            log.warning("The package has no %s: %s", KERNELS_FILE, error)
            return
        write_kernel_file(kernels, package)


def gather(
    manifest: Manifest,
    found: FoundInputs,
    further: Sequence[ShardContents],
    plan_dir: Path | None,
    settings: Settings,
) -> Contents:
    """The contents of a package of the inputs, of ``further`` shards and of the plan.

    What they say is added to ``manifest``, whose own labels, verdicts and failures come first.
    """
    for package in found.packages:
        require_intact(package, settings)
    manifests = {package: read_manifest(package) for package in found.packages}
    shards = [*map(_read_shard, found.shard_results), *further]
    inherited = [shard for entry in manifests.items() for shard in _shards_of_package(*entry)]
    databases = [*found.databases, *(database for shard in further for database in shard.databases)]
    contents = Contents(manifest, databases, _distinct_shards([*shards, *inherited]))
    taken = {file for shard in inherited for file in shard.files.values()}
    _inherit(contents, manifests, taken, alone=not shards and not plan_dir)
    if plan_dir:
        _add_plan(contents, plan_dir)
    if not contents.databases and not contents.shards:
        raise InputError("There is nothing to package: no database, no shard result and no plan.")
    manifest.shards = [shard.record for shard in contents.shards]
    manifest.missing = [entry for shard in contents.shards for entry in shard.missing]
    if manifest.missing or any(record.failed and not record.recheck for record in manifest.shards):
        manifest.status = "partial"
    # Where the shards' builds differ in a label, it has all their values.
    labels = grouped(pair for build in builds_of(manifest.shards) for pair in build.labels.items())
    joined = {name: ", ".join(dict.fromkeys(values)) for name, values in labels.items()}
    manifest.labels = joined | manifest.labels
    return contents


def _inherit(contents: Contents, manifests: dict[Path, Manifest], taken: set[Path], *, alone: bool) -> None:
    """Take over the rest of earlier packages. There is room for one plan and one set of verdicts, so unless
    one package is ``alone`` in having measurements, each gets a folder."""
    new = contents.manifest
    measured = {package: manifest for package, manifest in manifests.items() if manifest.shards}
    files = {package: _other_files(package, taken) for package in manifests}
    if alone and len(measured or manifests) == 1:
        ((package, old),) = (measured or manifests).items()
        contents.files, new.labels = files.pop(package), old.labels | new.labels
        if measured:
            new.created_at = old.created_at
            new.comparison, new.failures = new.comparison or old.comparison, new.failures or old.failures
    for package, its_files in files.items():
        _set_aside(package, its_files, contents)
    benchmarks = [manifest.benchmark for manifest in measured.values()]
    if benchmarks and benchmarks.count(benchmarks[0]) == len(benchmarks):
        new.benchmark = benchmarks[0]


def _other_files(package: Path, taken: set[Path]) -> dict[str, Path]:
    """The files of an earlier package that we neither write anew nor take with its shards."""
    files = files_to_keep(package)
    return {name: file for name, file in files.items() if file not in taken and name not in _WRITTEN_ANEW}


def _set_aside(package: Path, files: dict[str, Path], contents: Contents) -> None:
    taken = {"/".join(name.split("/")[:2]) for name in contents.files}
    folder = _unused_name(f"{_EARLIER_FOLDER}/{package.resolve().stem}", taken)
    contents.files |= {f"{folder}/{name}": file for name, file in files.items()}
    contents.files[f"{folder}/{MANIFEST_FILE}"] = package / MANIFEST_FILE


def _add_plan(contents: Contents, plan_dir: Path) -> None:
    plan = StoredPlan(plan_dir)
    contents.manifest.benchmark = plan.benchmark
    contents.shards = _apply_plan(contents.shards, plan, plan_dir)
    for name in (PLAN_FILE, *(shard.file for shard in plan.shards.values())):
        contents.files[f"{PLAN_FOLDER}/{Path(name).name}"] = plan_dir / name


def _place(shard: ShardContents, name: str) -> str:
    gathered = not shard.record.recheck and tensile.gathered_name(shard.record.name, name, shard.files)
    return gathered or f"{shard.record.folder}/{name}"
