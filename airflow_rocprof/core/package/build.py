"""Build an ``.rpdb`` package on a local disk."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from glob import has_magic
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
    files_of_result,
    files_to_keep,
    package_name,
    write_index,
)
from airflow_rocprof.core.package.inputs import (
    FoundInputs,
    holds_anything,
    sort_inputs,
    without_stale_results,
)
from airflow_rocprof.core.package.verify import require_intact, seal
from airflow_rocprof.core.report.page import render_report
from airflow_rocprof.core.report.reproducer import reproducer
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX, exclusive, recover, scratch_folder, staged
from airflow_rocprof.core.util.options import LABELS, Form, option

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
        if earlier and earlier.moved and not (inputs := _finish_move(out, earlier, inputs, options)):
            return out, earlier
        replace = replace or bool(earlier)
        check_replaceable(out, replace=replace)
        found = sort_inputs(inputs, without=out if earlier else None)
        named = [*map(Path, inputs), *shard_results, *rechecks, *filter(None, [plan_dir])]
        check_holds_no_input(out, [*named, *found.databases, *found.packages, *found.shard_results])
        check_lies_in_none(out, found.packages)
        if plan_dir:
            found = without_stale_results(found, plan_dir)
        moved = moving.stamp_files(_files_of(found)) if options.move else {}
        taken = earlier.moved if earlier else {}
        if earlier and taken:  # Its package has the only copy of what it moved.
            found.packages.insert(0, out)
            found.databases[:0] = [out / name for name in earlier.databases]

        shards = [salvage_shard(folder, databases=not inputs) for folder in shard_results]
        shards += [salvage_shard(folder, databases=False, recheck=True) for folder in rechecks]
        contents = gather(found, shards, plan_dir, options.settings)
        contents.newer = [path for path in found.databases if moving.was_taken(path, taken)]
        manifest = _describe(contents, comparison, taken | moved, options)
        try:
            with staged(out, replace=replace) as draft:
                _write(draft, out, contents, manifest, options)
        except OSError as error:
            raise RocprofError(f"Cannot write {out}: {error}. The inputs are as they were.") from error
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


def _finish_move(
    out: Path, earlier: Manifest, inputs: Sequence[str | Path], options: PackageOptions
) -> list[str | Path]:
    """Remove what an earlier try has packaged already, and return the inputs that hold anything else."""
    require_intact(out, options.settings)
    log.info("An earlier try has moved inputs into %s. They stay in it.", out)
    moving.remove_sources(earlier.moved)

    def is_mistyped(given: str) -> bool:
        return not (
            os.path.lexists(given) or has_magic(given) or moving.was_taken(Path(given), earlier.moved)
        )

    return [given for given in inputs if holds_anything(given, without=out) or is_mistyped(str(given))]


def _files_of(found: FoundInputs) -> list[Path]:
    files = [*found.databases, *found.other_indexes]
    for package in found.packages:
        files += files_to_keep(package).values()
    for result in found.shard_results:
        inventory = filter(Path.is_file, result.glob(f"{STAGING_PREFIX}*"))
        files += [*files_of_result(result).values(), *inventory]
    return files


def _describe(
    contents: Contents, comparison: AnyComparison | None, moved: dict[str, str], options: PackageOptions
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
        failures=list(options.failures) or contents.failures,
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
                contents.databases,
                draft,
                scratch,
                limit=options.max_databases,
                keep=keep,
                newer=contents.newer,
            )
        manifest.databases = list(databases)
        write_index(draft, manifest.databases)
        contents.write(draft)
        of_kernels = bool(manifest.comparison and manifest.comparison.of == "kernels")
        contents.write_kernels(draft, list(databases.values()), are_judged=of_kernels)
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
