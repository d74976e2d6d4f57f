"""Gathers what a package holds, and fills in the templates."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from airflow_rocprof.core.history.kernels import pooled
from airflow_rocprof.core.history.layout import time_in_name
from airflow_rocprof.core.model.kernel_file import read_kernel_file
from airflow_rocprof.core.model.manifest import Manifest, builds_of
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, Measurement, read_measurements
from airflow_rocprof.core.model.timings import package_timings
from airflow_rocprof.core.ranking.rank import rank
from airflow_rocprof.core.report import context, failures
from airflow_rocprof.core.report.changes import accept_command, find_changes
from airflow_rocprof.core.report.columns import paired_columns, shape_columns
from airflow_rocprof.core.report.kernels import read_profile
from airflow_rocprof.core.report.names import short_names
from airflow_rocprof.core.report.paired import paired_section
from airflow_rocprof.core.report.roofline import roofline_section
from airflow_rocprof.core.report.table import shape_rows
from airflow_rocprof.core.report.templating import render
from airflow_rocprof.core.report.timeline import build_timeline
from airflow_rocprof.core.report.tuning import tuning_section

_TOP_KERNELS = 20
_MISSING_WITH_REASON = 200


def render_report(package_folder: Path, manifest: Manifest, *, name: str = "") -> str:
    """The page. ``manifest.json`` need not be in the folder yet. Give the package's ``name`` for a draft."""
    name = name or package_folder.resolve().name
    results = [record.result for record in manifest.shards if record.result]
    profile = read_profile([package_folder / database for database in manifest.databases])
    return render(
        "page.html",
        manifest=manifest,
        package_name=name,
        measured_at=_measured_at(manifest, name),
        devices=context.device_groups(context.shard_devices(results) or profile.devices),
        failed=[record for record in manifest.shards if record.failed],
        failed_tasks=failures.tasks_by_cause(failures.beyond_shards(manifest)),
        missing=failures.shapes_by_reason(manifest.missing[:_MISSING_WITH_REASON]),
        kernels=profile.kernels,
        top_kernels=short_names((kernel.name for kernel in profile.kernels[:_TOP_KERNELS]), width=60),
        profile_problem=profile.problem,
        resources=context.kernel_resources(results),
        versions=context.versions(manifest, results),
        build=context.build_facts(manifest),
        build_names=list(dict.fromkeys(build.name for build in builds_of(manifest.shards) if build.name)),
        settings=context.settings(manifest, results),
        **_shapes(package_folder, manifest),
        **_answer(manifest, name),
        **_timeline(manifest),
    )


def origin_of(page: bytes) -> str:
    """The ``origin`` of the manifest from which a page was made. Empty if it had none."""
    return _meta(page, b"rocprof-origin")


def failed_tasks_of(page: bytes) -> list[str]:
    """The tasks whose failure a page tells of."""
    return _meta(page, b"rocprof-failed-tasks").split()


def _meta(page: bytes, name: bytes) -> str:
    found = re.search(rb'<meta name="%b" content="([^"]*)">' % name, page)
    return unquote(found[1]) if found else ""


def _measured_at(manifest: Manifest, name: str) -> datetime:
    """Clearing a run packages it again, but does not measure it again."""
    starts = [record.result.started_at for record in manifest.shards if record.result]
    return min(starts, key=datetime.timestamp, default=time_in_name(name) or manifest.created_at)


def _shapes(package_folder: Path, manifest: Manifest) -> dict[str, Any]:
    noun = manifest.comparison.noun if manifest.comparison else "shape"
    if noun == "kernel":
        measurements = pooled(read_kernel_file(package_folder))
    else:
        measurements = _measurements(package_folder, manifest)
    if pairing := manifest.comparison and manifest.comparison.paired:
        measurements = [row for row in measurements if row.build == pairing.b.name]
    ranking = rank(package_timings(measurements, manifest).values())
    rows = shape_rows(ranking, manifest, measurements)
    return {
        "noun": noun,
        "measured": len({row.shape for row in rows if row.timing}),
        "validated": len({row.shape for row in rows if row.timing and row.timing.validated}),
        "columns": paired_columns(rows) if pairing else shape_columns(rows),
        "roofline": None if pairing or noun == "kernel" else roofline_section(ranking),
    }


def _measurements(package_folder: Path, manifest: Manifest) -> list[Measurement]:
    path = package_folder / MEASUREMENTS_FILE
    return read_measurements(path) if path.exists() or MEASUREMENTS_FILE in manifest.checksums else []


def _answer(manifest: Manifest, name: str) -> dict[str, Any]:
    if not (comparison := manifest.comparison):
        return {"paired": None}
    if comparison.tuning:
        return {"paired": tuning_section(comparison.tuning, name)}
    if comparison.paired:
        return {"paired": paired_section(comparison, manifest)}
    return {
        "paired": None,
        "changes": find_changes(comparison),
        "accept_command": accept_command(comparison, name),
    }


def _timeline(manifest: Manifest) -> dict[str, Any]:
    if not (timeline := build_timeline(manifest.shards)):
        return {"timeline": None}
    from airflow_rocprof.core.report.plots import timeline_plot

    return {"timeline": timeline, "timeline_plot": timeline_plot(timeline)}
