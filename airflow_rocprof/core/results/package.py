"""Build an ``.rpdb`` package, and check one against its manifest."""

import hashlib
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import yaml

from airflow_rocprof import __version__
from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.benchmarks.plan import PLAN_FILE, Plan
from airflow_rocprof.core.documents import read_document, write_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.files import staged
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, Manifest, ShardRecord
from airflow_rocprof.core.results.measurements import MEASUREMENTS_FILE, read_measurements, write_measurements
from airflow_rocprof.core.results.shard_result import RESULT_FILE, MissingShape, ShardResult
from airflow_rocprof.core.results.verdicts import Comparison
from airflow_rocprof.core.rocpd.merge import merge


def build_package(
    inputs: Sequence[str | Path],
    out: Path,
    *,
    shard_results: Sequence[Path] = (),
    plan_dir: Path | None = None,
    rechecks: Sequence[Path] = (),
    comparison: Comparison | None = None,
    replace: bool = False,
) -> tuple[Path, Manifest]:
    """Package the databases in ``inputs`` with the measurements, results and logs of the shards."""
    if out.exists() and not replace:
        raise InputError(f"{out} exists already.")
    plan = read_document(Plan, plan_dir / PLAN_FILE) if plan_dir else None
    with staged(out) as draft:
        draft.mkdir()
        databases = [path.name for path in merge(inputs, draft / "merged.db")] if inputs else []
        index = {"rocpd_package_version": "1.0", "path": ".", "files": databases}
        (draft / "index.yaml").write_text(yaml.safe_dump({"rocprofiler-sdk": {"rocpd": index}}))

        records, rows = {}, []
        for folder in (*shard_results, *rechecks):
            result = read_document(ShardResult, folder / RESULT_FILE)
            records[result.name] = ShardRecord(name=result.name, result=result, recheck=folder in rechecks)
            shutil.copytree(folder, draft / "shards" / result.name, ignore=shutil.ignore_patterns("*.db"))
            if folder not in rechecks:
                rows += read_measurements(folder / MEASUREMENTS_FILE)
        write_measurements(rows, draft / MEASUREMENTS_FILE)

        missing = []
        if plan and plan_dir:
            shutil.copytree(plan_dir, draft / "plan")
            measured = {(row.shard, row.shape) for row in rows}
            for shard in plan.shards:
                record = records.setdefault(shard.name, ShardRecord(name=shard.name))
                record.estimated_seconds = shard.estimated_seconds
                reason = record.result.error if record.result else "The shard left no result."
                planned = read_benchmark(plan_dir / shard.file).shapes()
                missing += [
                    MissingShape(s, shard.name, reason) for s in planned if (shard.name, s) not in measured
                ]

        failed = any(record.failed and not record.recheck for record in records.values())
        manifest = Manifest(
            created_at=datetime.now(UTC),
            created_by=f"airflow-rocprof {__version__}",
            status="partial" if missing or failed else "complete",
            benchmark=plan.benchmark if plan else None,
            databases=databases,
            shards=list(records.values()),
            missing=missing,
            comparison=comparison,
            checksums=_checksums(draft),
        )
        write_document(manifest, draft / MANIFEST_FILE)
    return out, manifest


def verify_package(package: Path) -> list[str]:
    """The names of the files that differ from the manifest."""
    listed = read_document(Manifest, package / MANIFEST_FILE).checksums
    return sorted({name for name, _ in listed.items() ^ _checksums(package).items()})


def _checksums(package: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(package.rglob("*")):
        if path.is_file() and path != package / MANIFEST_FILE:
            with path.open("rb") as file:
                checksums[str(path.relative_to(package))] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums
