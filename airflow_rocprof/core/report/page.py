"""Gathers what a package holds, and fills in the templates."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from airflow_rocprof.core.model.manifest import Manifest, builds_of
from airflow_rocprof.core.model.measurements import MEASUREMENTS_FILE, Measurement, read_measurements
from airflow_rocprof.core.model.verdicts import Comparison, Verdict
from airflow_rocprof.core.report import context
from airflow_rocprof.core.report.kernels import read_profile
from airflow_rocprof.core.report.table import shape_columns, shape_rows
from airflow_rocprof.core.report.templating import render
from airflow_rocprof.core.report.timeline import build_timeline

_MOST_PLOTS: dict[Verdict, int] = {"regressed": 200, "improved": 30}
_ORIGIN = re.compile(rb'<meta name="rocprof-origin" content="([^"]*)">')


def render_report(package_folder: Path, manifest: Manifest, *, name: str = "") -> str:
    """The page. ``manifest.json`` need not be in the folder yet. Give the package's ``name`` for a draft."""
    results = [record.result for record in manifest.shards if record.result]
    rows = shape_rows(_measurements(package_folder, manifest), manifest)
    profile = read_profile([package_folder / name for name in manifest.databases])
    return render(
        "page.html",
        manifest=manifest,
        package_name=name or package_folder.resolve().name,
        devices=context.device_groups(context.shard_devices(results) or profile.devices),
        measured=len({row.shape for row in rows if row.timing}),
        columns=shape_columns(rows),
        failed=[record for record in manifest.shards if record.failed],
        kernels=profile.kernels,
        profile_problem=profile.problem,
        resources=context.kernel_resources(results),
        versions=context.versions(manifest, results),
        build=context.build_facts(manifest),
        build_names=list(dict.fromkeys(build.name for build in builds_of(manifest.shards) if build.name)),
        settings=context.settings(manifest, results),
        **_changed_shapes(manifest.comparison),
        **_timeline(manifest),
    )


def origin_of(page: bytes) -> str:
    """The ``origin`` of the manifest from which a page was made. Empty if it had none."""
    found = _ORIGIN.search(page)
    return unquote(found[1]) if found else ""


def _measurements(package_folder: Path, manifest: Manifest) -> list[Measurement]:
    path = package_folder / MEASUREMENTS_FILE
    return read_measurements(path) if path.exists() or MEASUREMENTS_FILE in manifest.checksums else []


def _changed_shapes(comparison: Comparison | None) -> dict[str, Any]:
    """For the regressed and the improved shapes, the largest changes, each paired with its plot."""
    changed: dict[str, Any] = {verdict: [] for verdict in _MOST_PLOTS}
    for verdict, most in _MOST_PLOTS.items():
        if comparison and (entries := comparison.ranked(verdict)[:most]):
            from airflow_rocprof.core.report.plots import history_plots

            changed[verdict] = list(zip(entries, history_plots(entries), strict=True))
    return changed


def _timeline(manifest: Manifest) -> dict[str, Any]:
    if not (timeline := build_timeline(manifest.shards)):
        return {"timeline": None}
    from airflow_rocprof.core.report.plots import timeline_plot

    return {"timeline": timeline, "timeline_plot": timeline_plot(timeline)}
