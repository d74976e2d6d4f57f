"""Build an ``.rpdb`` package."""

import logging
import os
from collections.abc import Callable, Sequence
from datetime import datetime
from glob import has_magic
from pathlib import Path

import msgspec

from airflow_rocprof import __version__
from airflow_rocprof.core.model.build_file import checked_labels
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, REPORT_FILE, Manifest
from airflow_rocprof.core.model.tuning import TUNING_FILE
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.packaging import moving, target
from airflow_rocprof.core.packaging.contents import Contents, gather
from airflow_rocprof.core.packaging.copying import files_of_result, files_to_keep
from airflow_rocprof.core.packaging.databases import add_databases, list_databases
from airflow_rocprof.core.packaging.index import write_index
from airflow_rocprof.core.packaging.inputs import (
    FoundInputs,
    holds_anything,
    sort_inputs,
    without_stale_results,
)
from airflow_rocprof.core.packaging.options import PackageOptions
from airflow_rocprof.core.packaging.shards import salvage_shard
from airflow_rocprof.core.packaging.verify import require_intact, seal
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import STAGING_PREFIX, recover, scratch_folder, staged
from airflow_rocprof.core.util.locking import exclusive

log = logging.getLogger(__name__)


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
    with exclusive(out):
        earlier = _earlier_try(out, options, replace=replace)
        if earlier and earlier.moved and not (inputs := _finish_move(out, earlier, inputs, options)):
            return out, earlier
        replace = replace or bool(earlier)
        target.check_replaceable(out, replace=replace)
        found = sort_inputs(inputs, without=out if earlier else None)
        named = [*map(Path, inputs), *shard_results, *rechecks, *filter(None, [plan_dir])]
        target.check_holds_no_input(out, [*named, *found.databases, *found.packages, *found.shard_results])
        target.check_lies_in_none(out, found.packages)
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
        manifest = read_document(Manifest, out / MANIFEST_FILE)
    except InputError:
        return None
    is_ours = options.origin and manifest.origin == options.origin
    # A move that was killed after its last removal looks like one that ended, so --replace adds to either.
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
        if (tuning := manifest.comparison and manifest.comparison.tuning) and tuning.text:
            (draft / TUNING_FILE).write_text(tuning.text, encoding="utf-8")
        _write_report(draft, out.name, manifest, databases)
        seal(draft, manifest, databases)
    if options.move:
        require_intact(draft, options.settings)


def _write_report(draft: Path, name: str, manifest: Manifest, databases: dict[str, Path]) -> None:
    # Imported here, because parsing a DAG must not load the plotting library.
    from airflow_rocprof.core.report import render_report

    if manifest.index_only:  # Its paths lead from the package's final place, which is not the draft's.
        paths = [os.path.relpath(database.resolve(), draft) for database in databases.values()]
        manifest = msgspec.structs.replace(manifest, databases=paths)
    page = render_report(draft, manifest, name=name)
    (draft / REPORT_FILE).write_text(page, encoding="utf-8", errors="replace")
