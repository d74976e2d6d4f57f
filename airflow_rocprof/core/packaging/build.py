"""Build an ``.rpdb`` package."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from airflow_rocprof import __version__
from airflow_rocprof.core.model.build_file import checked_labels
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, REPORT_FILE, Manifest
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.packaging import moving, target
from airflow_rocprof.core.packaging.contents import Contents, gather
from airflow_rocprof.core.packaging.copying import files_of_result, files_to_keep
from airflow_rocprof.core.packaging.databases import add_databases, list_databases
from airflow_rocprof.core.packaging.index import write_index
from airflow_rocprof.core.packaging.inputs import FoundInputs, holds_anything, sort_inputs
from airflow_rocprof.core.packaging.shards import salvage_shard
from airflow_rocprof.core.packaging.verify import require_intact, seal
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX, recover, scratch_folder, staged
from airflow_rocprof.core.util.options import option

log = logging.getLogger(__name__)

MOST_DATABASES = 8
"""The most that AMD's reader will take without merging them first."""


@dataclass(frozen=True, kw_only=True)
class PackageOptions:
    move: bool = option(False, "Remove the inputs, which must be local, once the package is verified.")
    index_only: bool = option(
        False, "List the databases where they are, unmerged and unscrubbed. All must be local."
    )
    max_databases: int = option(
        1, f"Merge down to this many databases, from 1 to {MOST_DATABASES}.", "NUMBER"
    )
    scrub: bool = option(True, "Remove the environment variables that are not on the allow-list.")
    labels: Mapping[str, Any] = option(
        dict,
        "Labels for the manifest, besides those of the shards' build.",
        "KEY=TEXT",
        flags=("--label",),
        templated=True,
    )
    settings: Settings = field(default_factory=Settings)
    origin: str = ""
    """Names the task. A package of the same origin is from an earlier try, and gives way."""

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
    comparison: Comparison | None = None,
    replace: bool = False,
    options: PackageOptions | None = None,
    publish: Callable[[Path], object] = lambda package: None,
) -> tuple[Path, Manifest]:
    """Package what ``inputs`` hold with the measurements, results and logs of the shards.

    The databases of ``shard_results`` go in only when there are no ``inputs``, and damage to one of those
    results costs only that shard. ``publish`` gets the finished package before any source is removed.
    """
    options = options or PackageOptions()
    out = Path(target.package_name(str(out), datetime.now()))
    earlier = _earlier_try(out, options)
    if earlier and earlier.moved and not (inputs := _finish_move(out, earlier, inputs, options)):
        return out, earlier
    replace = replace or bool(earlier)
    target.check_replaceable(out, replace=replace)
    found = sort_inputs(inputs, without=out if earlier else None)
    named = [*map(Path, inputs), *shard_results, *rechecks, *filter(None, [plan_dir])]
    target.check_holds_no_input(out, [*named, *found.databases, *found.packages, *found.shard_results])
    target.check_lies_in_none(out, found.packages)
    moved = moving.stamp_files(_files_of(found)) if options.move else {}
    if earlier and earlier.moved:  # Its package has the only copy of what it moved.
        found.packages.insert(0, out)
        found.databases[:0] = [out / name for name in earlier.databases]

    shards = [salvage_shard(folder, databases=not inputs) for folder in shard_results]
    shards += [salvage_shard(folder, databases=False, recheck=True) for folder in rechecks]
    contents = gather(found, shards, plan_dir, options.settings)
    manifest = _describe(contents, comparison, moved, options)
    try:
        with staged(out, replace=replace) as draft:
            _write(draft, out, contents, manifest, options)
    except OSError as error:
        raise RocprofError(f"Cannot write {out}: {error}. The inputs are as they were.") from error
    publish(out)
    moving.remove_sources(moved)
    return out, manifest


def _earlier_try(out: Path, options: PackageOptions) -> Manifest | None:
    """The manifest at ``out``, if this task wrote it, or if it is that of a move that was cut short."""
    recover(out)
    try:
        manifest = read_document(Manifest, out / MANIFEST_FILE)
    except InputError:
        return None
    is_ours = options.origin and manifest.origin == options.origin
    return manifest if is_ours or (options.move and moving.still_there(manifest.moved)) else None


def _finish_move(
    out: Path, earlier: Manifest, inputs: Sequence[str | Path], options: PackageOptions
) -> list[str | Path]:
    """Remove what an earlier try has packaged already, and return the inputs that hold anything else."""
    require_intact(out, options.settings)
    log.info("An earlier try has moved inputs into %s. They stay in it.", out)
    moving.remove_sources(earlier.moved)
    return [given for given in inputs if holds_anything(given, without=out)]


def _files_of(found: FoundInputs) -> list[Path]:
    files = [*found.databases, *found.other_indexes]
    for package in found.packages:
        files += files_to_keep(package).values()
    for result in found.shard_results:
        inventory = filter(Path.is_file, result.glob(f"{STAGING_PREFIX}*"))
        files += [*files_of_result(result).values(), *inventory]
    return files


def _describe(
    contents: Contents, comparison: Comparison | None, moved: dict[str, str], options: PackageOptions
) -> Manifest:
    return Manifest(
        created_at=contents.created_at,
        created_by=f"airflow-rocprof {__version__}",
        origin=options.origin,
        status="complete" if contents.is_complete else "partial",
        benchmark=contents.benchmark,
        labels=contents.labels | checked_labels(options.labels),
        index_only=options.index_only,
        scrubbed=options.scrub and not options.index_only,
        shards=[shard.record for shard in contents.shards],
        missing=[entry for shard in contents.shards for entry in shard.missing],
        comparison=comparison or contents.comparison,
        moved=moved,
    )


def _write(draft: Path, out: Path, contents: Contents, manifest: Manifest, options: PackageOptions) -> None:
    draft.mkdir()
    with scratch_folder(options.settings.scratch_root) as scratch:
        if options.index_only:
            databases = list_databases(contents.databases, out, scratch)
        else:
            keep = options.settings.keep_env if options.scrub else None
            databases = add_databases(
                contents.databases, draft, scratch, limit=options.max_databases, keep=keep
            )
        manifest.databases = list(databases)
        write_index(draft, manifest.databases)
        contents.write(draft)
        _write_report(draft, manifest, databases)
        seal(draft, manifest, databases)
    if options.move:
        require_intact(draft, options.settings)


def _write_report(draft: Path, manifest: Manifest, databases: dict[str, Path]) -> None:
    # Imported here, because parsing a DAG must not load the plotting library.
    from airflow_rocprof.core.report import render_report

    if manifest.index_only:  # Its paths lead from the package's final place, which is not the draft's.
        paths = [os.path.relpath(database.resolve(), draft) for database in databases.values()]
        manifest = msgspec.structs.replace(manifest, databases=paths)
    (draft / REPORT_FILE).write_text(render_report(draft, manifest), encoding="utf-8", errors="replace")
