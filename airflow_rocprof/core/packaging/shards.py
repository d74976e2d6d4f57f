"""The shards of a package: their results, their measurements, and what the plan still misses."""

import itertools
import logging
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.manifest import Manifest, ShardRecord
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, Measurement, read_measurements
from airflow_rocprof.core.model.plan import Plan
from airflow_rocprof.core.model.shard_result import RESULT_FILE, MissingShape, ShardResult
from airflow_rocprof.core.packaging import tensile
from airflow_rocprof.core.packaging.copying import files_of_result
from airflow_rocprof.core.profiling.stored_results import PlannedResults
from airflow_rocprof.core.rocpd.facts import check_database
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError

log = logging.getLogger(__name__)


@dataclass
class Shard:
    record: ShardRecord
    files: dict[str, Path] = field(default_factory=dict)
    """What to copy, by its path in the shard's folder."""
    databases: list[Path] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    missing: list[MissingShape] = field(default_factory=list)


def read_shard(folder: Path, *, recheck: bool = False) -> Shard:
    result = read_document(ShardResult, folder / RESULT_FILE)
    record = ShardRecord(name=result.name, result=result, recheck=recheck)
    shard = _with_files(record, folder, result.missing)
    shard.databases = [folder / name for name in result.databases]
    return shard


def salvage_shard(folder: Path, *, databases: bool, recheck: bool = False) -> Shard:
    """Like ``read_shard``, but damage costs only this shard, which then counts as failed."""
    try:
        shard = read_shard(folder, recheck=recheck)
    except InputError as error:
        log.warning("Shard %s counts as failed: %s", folder.name, error)
        return Shard(ShardRecord(name=folder.name, recheck=recheck), files_of_result(folder))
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


def shards_of_package(package: Path, manifest: Manifest) -> list[Shard]:
    shards = []
    for record in manifest.shards:
        missing = [entry for entry in manifest.missing if entry.shard == record.name]
        shard = _with_files(replace(record), package / record.folder, missing)
        if not record.recheck:
            shard.files |= tensile.gathered_from(package, record.name)
        shards.append(shard)
    return shards


def _with_files(record: ShardRecord, folder: Path, missing: list[MissingShape]) -> Shard:
    if record.name in ("", ".", "..") or "/" in record.name:
        raise InputError(f"{folder}: {record.name!r} cannot be a shard's name.")
    if record.recheck or not record.result:
        return Shard(record, files_of_result(folder), missing=[] if record.recheck else missing)
    measurements = read_measurements(folder / MEASUREMENTS_FILE)
    return Shard(record, files_of_result(folder), measurements=measurements, missing=missing)


def unused_name(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}~{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def roster(shards: Iterable[Shard]) -> list[Shard]:
    """Each result once, under a name of its own."""
    by_folder: dict[str, Shard] = {}
    seen = set()
    for shard in shards:
        record, result = shard.record, shard.record.result
        identity = (result.name, result.started_at, result.device.id) if result else record.name
        if (identity, record.recheck) in seen:
            log.info("Shard %s was given twice, and counts once.", record.name)
            continue
        seen.add((identity, record.recheck))
        record.name = unused_name(record.folder, by_folder).partition("/")[2]
        shard.measurements = [replace(row, shard=record.name) for row in shard.measurements]
        shard.missing = [replace(entry, shard=record.name) for entry in shard.missing]
        by_folder[record.folder] = shard
    return list(by_folder.values())


def apply_plan(shards: Sequence[Shard], plan: Plan, plan_dir: Path) -> list[Shard]:
    """The planned shards in their order, each with the shapes that it did not measure, then the others."""
    others = {shard.record.folder: shard for shard in shards}
    planned, results = [], PlannedResults(plan_dir)
    for entry in plan.shards:
        absent = Shard(ShardRecord(name=entry.name))
        shard = others.pop(absent.record.folder, absent)
        if shard.record.result and results.is_stale(shard.record.result):
            raise InputError(
                f"An input holds a result of another split's shard {entry.name}, not of {plan_dir}'s. "
                "Give the plan that it was made from, or none."
            )
        shard.record.estimated_seconds = entry.estimated_seconds
        measured = {row.shape for row in shard.measurements}
        reasons = {missing.shape: missing.reason for missing in shard.missing}
        default_reason = shard.record.error or "The shard's result has no timing of it."
        shard.missing = [
            MissingShape(shape, entry.name, reasons.get(shape, default_reason))
            for shape in read_benchmark(plan_dir / entry.file).shapes()
            if shape not in measured or shape in reasons  # It may fail in a later round.
        ]
        planned.append(shard)
    return [*planned, *others.values()]
