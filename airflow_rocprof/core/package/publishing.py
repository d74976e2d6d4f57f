"""Package a run whose files may lie in an object store, where nothing can be swapped in one step."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from airflow_rocprof.core.model.build import checked_labels
from airflow_rocprof.core.model.comparisons import AnyComparison, Comparison, NightResult
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.package.build import PackageOptions, build_package
from airflow_rocprof.core.package.files import check_holds_no_input
from airflow_rocprof.core.package.verify import verify_package
from airflow_rocprof.core.rocpd.inputs import INDEX_FILE
from airflow_rocprof.core.runs.shards import fetch_results
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.locations import Location, join, local_path
from airflow_rocprof.core.util.store import Store

# Stands beside a package during its upload, so that a retry knows the pieces for ours.
_UPLOAD_MARK = ".uploading"


@dataclass(frozen=True, kw_only=True)
class RunFiles:
    """Where the parts of a package lie. ``PackageOperator`` describes each."""

    inputs: list[Location]
    results_dir: Location | None = None
    plan_dir: Location | None = None
    rechecks_dir: Location | None = None
    verdicts: Location | None = None

    @property
    def locations(self) -> list[Location]:
        others = (self.results_dir, self.plan_dir, self.rechecks_dir, self.verdicts)
        return [*self.inputs, *filter(None, others)]


def package_run(store: Store, run: RunFiles, out: str, *, replace: bool, options: PackageOptions) -> Manifest:
    _check_local(run, out, options)
    # On a disk, build_package takes the lock.
    with nullcontext() if local_path(out) else store.exclusive(out):
        check_holds_no_input(store.place(out), map(store.place, run.locations))
        results, rechecks = [], []
        if run.results_dir:
            results = fetch_results(store, run.results_dir, run.plan_dir, databases=not run.inputs)
        if run.rechecks_dir:
            rechecks = fetch_results(store, run.rechecks_dir, None, databases=False)
        _, manifest = build_package(
            store.fetch_inputs(run.inputs),
            _fetch_target(store, out, whole=options.move),
            shard_results=results,
            plan_dir=store.fetch(run.plan_dir) if run.plan_dir else None,
            rechecks=rechecks,
            comparison=_read_verdicts(store.fetch(run.verdicts), options) if run.verdicts else None,
            replace=replace,
            options=options,
            publish=lambda package: _upload(store, package, out, options),
        )
        if not local_path(out):
            store.remove(out + _UPLOAD_MARK)
    return manifest


def _read_verdicts(file: Path, options: PackageOptions) -> AnyComparison:
    """A night is judged before it is packaged, so its verdicts lack the labels that only the package gets."""
    comparison: AnyComparison = read_document(Comparison, file)
    labels = checked_labels(options.labels)
    for entry in comparison.verdicts if isinstance(comparison, NightResult) else ():
        if (night := entry.first_bad) and entry.slow_nights <= 1:
            before = entry.last_good.labels if entry.last_good else {}
            added = [name for name in labels if name in before and name not in night.labels]
            entry.causes += tuple(
                f"{name} {before[name]} -> {labels[name]}" for name in added if before[name] != labels[name]
            )
            entry.first_bad = structs.replace(night, labels=night.labels | labels)
        elif (night := entry.worsened_in) and not entry.standing:
            entry.worsened_in = structs.replace(night, labels=night.labels | labels)
    return comparison


def _check_local(run: RunFiles, out: str, options: PackageOptions) -> None:
    needed = run.inputs if options.move else []
    if options.index_only:
        needed = [out, *(run.inputs or filter(None, [run.results_dir]))]
    for location in needed:
        if not local_path(location):
            name = "move" if options.move else "index_only"
            raise InputError(f"{name} needs local paths, and {location} is in an object store.")


def _fetch_target(store: Store, out: str, *, whole: bool) -> Path:
    """The package's local place, with enough of what is at ``out`` to judge whether that may be replaced."""
    place = store.place(out)
    if local_path(out) or place.exists():  # An input has brought it.
        return place
    names = store.list_names(out)
    if MANIFEST_FILE not in names and store.exists(out + _UPLOAD_MARK):
        return place
    place.parent.mkdir(parents=True, exist_ok=True)
    if MANIFEST_FILE in names or INDEX_FILE in names:
        store.fetch(out, only=lambda name: whole or name in (MANIFEST_FILE, INDEX_FILE)).rename(place)
    elif names:
        place.mkdir()
        for name in names:
            (place / name).touch()
    return place


def _upload(store: Store, package: Path, out: str, options: PackageOptions) -> None:
    if local_path(out):
        return
    mark = store.draft(out + _UPLOAD_MARK)
    mark.touch()
    store.publish(mark, out + _UPLOAD_MARK)
    store.publish(package, out)
    if options.move and (findings := verify_package(store.fetch(out), options.settings)):
        store.remove(join(out, MANIFEST_FILE))
        raise RocprofError(f"{out} did not arrive intact ({', '.join(map(str, findings))}).")
