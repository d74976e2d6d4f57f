"""Build an ``.rpdb`` package on a local disk."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from airflow_rocprof import __version__
from airflow_rocprof.core.model.build import checked_labels
from airflow_rocprof.core.model.comparisons import AnyComparison, TuningResult
from airflow_rocprof.core.model.manifest import (
    REPORT_FILE,
    REPRODUCER_FILE,
    Manifest,
    TaskFailure,
    read_manifest,
)
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.package import moving
from airflow_rocprof.core.package.contents import Contents, gather, salvage_shard
from airflow_rocprof.core.package.databases import add_databases, list_databases
from airflow_rocprof.core.package.files import (
    check_holds_no_input,
    check_lies_in_none,
    check_replaceable,
    package_name,
    write_index,
)
from airflow_rocprof.core.package.inputs import sort_inputs, without_stale_results
from airflow_rocprof.core.package.verify import require_intact, seal
from airflow_rocprof.core.report.page import render_report
from airflow_rocprof.core.report.reproducer import reproducer
from airflow_rocprof.core.rocpd.sources import read_sources
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import exclusive, recover, scratch_folder, staged
from airflow_rocprof.core.util.locations import location_of
from airflow_rocprof.core.util.options import LABELS, Form, option

MOST_DATABASES = 8
"""The most that AMD's reader will take without merging them first."""


@dataclass(frozen=True, kw_only=True)
class PackageOptions:
    move: bool = option(False, "Remove the inputs, which must be local, once the package is verified.")
    index_only: bool = option(
        False, "List the databases where they are, unmerged and unscrubbed. All must be local."
    )
    max_databases: int = option(
        1, f"Merge down to this many databases, from 1 to {MOST_DATABASES}.", Form("NUMBER", int)
    )
    scrub: bool = option(True, "Remove the environment variables that are not on the allow-list.")
    labels: Mapping[str, Any] = option(
        dict,
        "Labels for the manifest, besides those of the shards' build.",
        LABELS,
        flags=("--label",),
        templated=True,
    )
    settings: Settings = field(default_factory=Settings)
    origin: str = ""
    """Names the task. A package of the same origin is from an earlier try, and gives way."""
    failures: Sequence[TaskFailure] = ()
    """The tasks before this one that failed."""

    def __post_init__(self) -> None:
        if not 1 <= self.max_databases <= MOST_DATABASES:
            raise InputError(
                f"The limit on databases must be from 1 to {MOST_DATABASES}, not {self.max_databases}."
            )
        if self.move and self.index_only:
            raise InputError(
                "An index-only package leaves its databases where they are, so it cannot move them."
            )


def build_package(
    inputs: Sequence[str | Path],
    out: Path,
    *,
    shard_results: Sequence[Path] = (),
    plan_dir: Path | None = None,
    rechecks: Sequence[Path] = (),
    comparison: AnyComparison | None = None,
    replace: bool = False,
    options: PackageOptions | None = None,
    publish: Callable[[Path], object] = lambda package: None,
) -> tuple[Path, Manifest]:
    """Package what ``inputs`` hold with the measurements, results and logs of the shards.

    The databases of ``shard_results`` go in only when there are no ``inputs``, and damage to one of those
    results costs only that shard. ``publish`` gets the finished package before any source is removed.
    """
    options = options or PackageOptions()
    out = Path(package_name(str(out), datetime.now()))
    with exclusive(out):
        earlier = _earlier_try(out, options, replace=replace)
        taken = earlier.moved if earlier else {}
        if earlier and taken and not (inputs := moving.finish(out, taken, inputs, options.settings)):
            return out, earlier
        replace = replace or bool(earlier)
        check_replaceable(out, replace=replace)
        found = sort_inputs(inputs, without=out if earlier else None)
        named = [*map(Path, inputs), *shard_results, *rechecks, *filter(None, [plan_dir])]
        check_holds_no_input(out, [*named, *found.databases, *found.packages, *found.shard_results])
        check_lies_in_none(out, found.packages)
        if plan_dir:
            found = without_stale_results(found, plan_dir)
        moved = moving.stamp_inputs(found) if options.move else {}
        if earlier and taken:  # Its package has the only copy of what it moved.
            found.packages.insert(0, out)
            found.databases[:0] = [out / name for name in earlier.databases]

        shards = [salvage_shard(folder, databases=not inputs) for folder in shard_results]
        shards += [salvage_shard(folder, databases=False, recheck=True) for folder in rechecks]
        manifest = _new_manifest(comparison, taken | moved, options)
        contents = gather(manifest, found, shards, plan_dir, options.settings)
        # An earlier move took a copy of these, and left them to their writers.
        newer = [path for path in found.databases if moving.was_taken(path, taken)]
        try:
            with staged(out, replace=replace) as draft:
                _write(draft, out, contents, newer, options)
        except OSError as error:
            raise RocprofError(
                f"Cannot write {location_of(out)}: {error}. The inputs are as they were."
            ) from error
        publish(out)
        moving.remove_sources(moved)
    return out, manifest


def _earlier_try(out: Path, options: PackageOptions, *, replace: bool) -> Manifest | None:
    """The manifest at ``out``, if this task wrote it, or if this move goes on where that one ended."""
    recover(out)
    try:
        manifest = read_manifest(out)
    except InputError:
        return None
    is_ours = options.origin and manifest.origin == options.origin
    # A finished move cannot be told from one killed at its very end, so --replace adds to both.
    goes_on = options.move and manifest.moved and (replace or moving.still_there(manifest.moved))
    return manifest if is_ours or goes_on else None


def _new_manifest(
    comparison: AnyComparison | None, moved: dict[str, str], options: PackageOptions
) -> Manifest:
    return Manifest(
        created_at=datetime.now(UTC),
        created_by=f"airflow-rocprof {__version__}",
        origin=options.origin,
        status="complete",
        labels=checked_labels(options.labels),
        index_only=options.index_only,
        scrubbed=options.scrub and not options.index_only,
        comparison=comparison,
        failures=list(options.failures),
        moved=moved,
    )


def _write(draft: Path, out: Path, contents: Contents, newer: list[Path], options: PackageOptions) -> None:
    manifest = contents.manifest
    draft.mkdir()
    with scratch_folder(options.settings.scratch_root) as scratch:
        if options.index_only:
            databases = list_databases(contents.databases, out, scratch)
        else:
            sources = read_sources(contents.databases, scratch, newer)
            keep = options.settings.keep_env if options.scrub else None
            databases = add_databases(sources, draft, scratch, limit=options.max_databases, keep=keep)
        manifest.databases = list(databases)
        write_index(draft, manifest.databases)
        contents.write(draft)
        contents.write_kernels(draft, list(databases.values()))
        if isinstance(manifest.comparison, TuningResult) and (text := manifest.comparison.tuning.text):
            (draft / manifest.comparison.tuning.file).write_text(text, encoding="utf-8")
        if manifest.comparison and (script := reproducer(manifest.comparison)):
            (draft / REPRODUCER_FILE).write_text(script, encoding="utf-8", errors="replace")
            (draft / REPRODUCER_FILE).chmod(0o755)
        _write_report(draft, out.name, manifest, databases)
        seal(draft, manifest, databases)
    if options.move:
        require_intact(draft, options.settings)


def _write_report(draft: Path, name: str, manifest: Manifest, databases: dict[str, Path]) -> None:
    if manifest.index_only:  # Its paths lead from the package's final place, which is not the draft's.
        paths = [os.path.relpath(database.resolve(), draft) for database in databases.values()]
        manifest = msgspec.structs.replace(manifest, databases=paths)
    page = render_report(draft, manifest, name=name)
    (draft / REPORT_FILE).write_text(page, encoding="utf-8", errors="replace")
