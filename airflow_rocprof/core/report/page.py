"""The report: gathers what a package holds, and fills in the templates."""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import AbResult, NightResult, TuningResult
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest, TaskFailure, builds_of, read_manifest
from airflow_rocprof.core.model.measurements import KernelTime, Measurement, Timing
from airflow_rocprof.core.model.shard_result import BuildRecord, KernelResources, ShardResult
from airflow_rocprof.core.model.timings import pooled, typical_timings
from airflow_rocprof.core.ranking.rank import rank
from airflow_rocprof.core.report.sections import (
    ab_section,
    accept_command,
    find_changes,
    roofline_section,
    tuning_section,
)
from airflow_rocprof.core.report.table import columns_of, subject_rows
from airflow_rocprof.core.report.templating import render
from airflow_rocprof.core.report.text import short_names
from airflow_rocprof.core.report.timeline import build_timeline
from airflow_rocprof.core.rocpd.facts import agents_with_kernels, kernel_resources
from airflow_rocprof.core.rocpd.summary import summarize
from airflow_rocprof.core.runs.layout import time_in_name
from airflow_rocprof.core.runs.run import read_package
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import staged
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.store import LOCAL

log = logging.getLogger(__name__)

_TOP_KERNELS = 20
_MISSING_WITH_REASON = 200


class KernelTotals(NamedTuple):
    """A row of ``summarize``."""

    name: str
    calls: int
    total_ns: int
    average_ns: float
    percent: float
    fastest_ns: int
    slowest_ns: int
    deviation_ns: float


def write_report(package: Path, out: Path) -> None:
    """Write the page of a finished package, outside it."""
    if not package.exists():
        raise InputError(f"{package} does not exist.")
    if not (package / MANIFEST_FILE).is_file():
        raise InputError(f"{package} has no {MANIFEST_FILE}. Make a package of it first, with 'package'.")
    manifest = read_manifest(package)
    inputs = [package, *(package / name for name in manifest.databases)]
    if any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"Writing {out} would change the package. Choose a file outside it.")
    if (start := LOCAL.read_start(out, 100)) and not start.lstrip().startswith(b"<"):
        raise InputError(f"{out} exists and is no page, so it is never replaced. Choose another name.")
    page = render_report(package, manifest)
    with staged(out) as draft:
        draft.write_text(page, encoding="utf-8")


def render_report(package_folder: Path, manifest: Manifest, *, name: str = "") -> str:
    """The page. ``manifest.json`` need not be in the folder yet. Give the package's ``name`` for a draft."""
    name = name or package_folder.resolve().name
    results = [record.result for record in manifest.shards if record.result]
    builds = builds_of(manifest.shards)
    # Clearing a run packages it again, but does not measure it again.
    starts = [result.started_at for result in results]
    return render(
        "page.html",
        manifest=manifest,
        package_name=name,
        measured_at=min(starts, key=datetime.timestamp, default=time_in_name(name) or manifest.created_at),
        build_names=list(dict.fromkeys(build.name for build in builds if build.name)),
        build=_distinct(pair for build in builds for pair in _build_facts(build)),
        versions=_distinct(_versions(manifest, results)),
        settings=_distinct(_settings(manifest, results)),
        device_state=_device_state,
        **_failures(manifest, results),
        **_profiles([package_folder / database for database in manifest.databases], results),
        **_subjects(package_folder, manifest),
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


def tasks_by_cause(failures: Iterable[TaskFailure]) -> dict[str, list[str]]:
    return grouped((each.cause or "The cause is in the task's log.", each.task) for each in failures)


def _failures(manifest: Manifest, results: Sequence[ShardResult]) -> dict[str, Any]:
    failed = [record for record in manifest.shards if record.failed]
    shown_with_log = {record.name for record in failed if record.result}
    missing = manifest.missing[:_MISSING_WITH_REASON]
    return {
        "failed": failed,
        "failed_tasks": tasks_by_cause(
            each for each in manifest.failures if each.shard not in shown_with_log
        ),
        "missing": grouped(((entry.shard, entry.reason), entry.shape) for entry in missing),
        "unrecorded": [
            device for each in results for device in each.devices if device.id in each.unrecorded_devices
        ],
    }


def _profiles(databases: Sequence[Path], results: Sequence[ShardResult]) -> dict[str, Any]:
    """The kernels, and the devices on which they ran."""
    kernels, problem = [], ""
    try:
        if databases:
            kernels = [KernelTotals(*row) for row in summarize(databases).rows]
    except InputError as error:
        # A schema that is too new for us, for one, must cost neither the package nor the rest of the page.
        log.warning("The report has no kernels: %s", error)
        problem = str(error)
    if kernels and not results:
        agents = agents_with_kernels(databases)
        devices = Counter((agent.kind.lower(), agent.model) for _, agent in agents)
        resources = list(kernel_resources(databases).items())
    else:
        used = {(each.kind, each.model, each.host, each.key) for result in results for each in result.devices}
        devices = Counter((kind, model) for kind, model, *_ in used)
        resources = [pair for result in results for pair in result.kernels.items()]
    # In a benchmark the gaps are our own, and an A/B's databases do not say which build made them.
    is_one_job = all(result.workload == "command" and len(result.builds) < 2 for result in results)
    return {
        "devices": dict(sorted(devices.items())),
        "kernels": kernels,
        "top_kernels": short_names((kernel.name for kernel in kernels[:_TOP_KERNELS]), width=60),
        "profile_problem": problem,
        "resources": {name: figures for name, figures in resources if figures != KernelResources()},
        "time_section": _time_section(databases) if kernels and is_one_job else None,
    }


def _subjects(package_folder: Path, manifest: Manifest) -> dict[str, Any]:
    comparison = manifest.comparison
    # Without its databases, so that one which we cannot read does not cost the page.
    run = read_package(
        package_folder, replace(manifest, databases=[]), comparison.of if comparison else "shapes"
    )
    timings, repeats = list(run.timings.values()), run.rows
    if isinstance(comparison, AbResult):
        repeats = _rows_of_b(comparison, run.rows)
        of_b = pooled(row for row in repeats if isinstance(row, KernelTime)) or repeats
        timings = [row for row in typical_timings(of_b).values() if row.subject not in (run.missing or ())]
    ranking = rank(timings)
    rows = subject_rows(ranking, manifest, repeats)
    return {
        "noun": run.of.removesuffix("s"),
        "measured": len({row.subject for row in rows if row.timing}),
        "validated": len({row.subject for row in rows if row.is_validated}),
        "columns": columns_of(comparison, rows),
        "roofline": None if isinstance(comparison, AbResult) else roofline_section(ranking),
    }


def _rows_of_b(comparison: AbResult, rows: Sequence[Timing]) -> list[Timing]:
    """In a tuning, B also ran solutions that were rejected. A shape without an entry runs as it does in A."""
    a, b = comparison.paired.a.name, comparison.paired.b.name
    if not isinstance(comparison, TuningResult):
        return [row for row in rows if row.build == b]
    kept = {each.shape: each.solution_after for each in comparison.tuning.shapes if not each.reason}
    return [
        row
        for row in rows
        if isinstance(row, Measurement)
        and ((row.build, row.solution) == (b, kept[row.shape]) if row.shape in kept else row.build == a)
    ]


def _answer(manifest: Manifest, name: str) -> dict[str, Any]:
    match manifest.comparison:
        case TuningResult() as tuning:
            return {"two_builds": tuning_section(tuning, name)}
        case AbResult() as ab:
            return {"two_builds": ab_section(ab, manifest)}
        case NightResult() as night:
            return {"changes": find_changes(night), "accept_command": accept_command(night, name)}
    return {}


def _time_section(databases: Sequence[Path]) -> str | None:
    from airflow_rocprof.core.report.time_use import time_section  # Parsing a DAG must not load NumPy.

    return time_section(databases)


def _timeline(manifest: Manifest) -> dict[str, Any]:
    if not (timeline := build_timeline(manifest.shards)):
        return {"timeline": None}
    from airflow_rocprof.core.report.plots import timeline_plot

    return {"timeline": timeline, "timeline_plot": timeline_plot(timeline)}


def _distinct(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """By name, the distinct values that the shards had."""
    return grouped(dict.fromkeys(pairs).keys())


def _device_state(results: Iterable[ShardResult]) -> dict[str, list[str]]:
    return _distinct(pair for result in results for pair in result.device_state.items())


def _versions(manifest: Manifest, results: Sequence[ShardResult]) -> Iterator[tuple[str, str]]:
    yield "Packaged by", manifest.created_by
    for result in results:
        yield from result.versions.items()


def _build_facts(build: BuildRecord) -> Iterator[tuple[str, str]]:
    yield "Build", str(build)
    if build.launcher:
        yield "Launcher", shlex.join(build.launcher)
    yield from {**(build.inherited or {}), **build.env}.items()
    yield from ((f"Loaded {name}", path) for path, name in build.libraries.items() if "blas" in name)
    yield from build.programs.items()
    yield from ((f"SHA-256 of {name}", digest) for name, digest in build.files.items())


def _settings(manifest: Manifest, results: Sequence[ShardResult]) -> Iterator[tuple[str, str]]:
    if benchmark := manifest.benchmark:
        yield "Benchmark", f"{benchmark.file} ({benchmark.format})"
        yield "Its SHA-256", benchmark.sha256
    if manifest.origin:
        yield "Airflow task", manifest.origin.removesuffix("/-1")
    for result in results:
        yield "Workload", result.workload
        yield "Profiler", result.profiler
        for owner, options in (("Workload", result.workload_options), ("Profiler", result.profiler_options)):
            for name, value in options.items():
                if value not in (None, "", []):
                    shown = " ".join(map(str, value)) if isinstance(value, list) else str(value)
                    yield f"{owner} option {name}", shown
        yield from result.overrides.items()
    for database in manifest.databases:
        yield "Databases", PurePath(database).name
