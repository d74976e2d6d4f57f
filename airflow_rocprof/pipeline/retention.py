"""The task that removes a benchmark's old runs and packages."""

import fnmatch
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_rocprof._history import earlier_packages, needed_by_baseline, source_at
from airflow_rocprof._storage import (
    Location,
    Workspace,
    join,
    list_files,
    list_names,
    local_path,
    name_of,
    parent_of,
    remove,
)
from airflow_rocprof._task import task_workspace
from airflow_rocprof.core.documents import read_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.compare.nights import ACCEPTED_SUFFIX
from airflow_rocprof.core.results.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.pipeline.layout import RUN_ENTRIES, RUNS_FOLDER, key_of_package, time_of


class RetentionOperator(BaseOperator):
    """Remove what the pipeline wrote more than ``days`` before this run, and return its locations.

    The packages that the history's baseline needs stay, however old, and those that ``baseline`` names.
    So does all that the pipeline did not write.
    """

    template_fields: Sequence[str] = ("package", "history", "baseline")

    def __init__(
        self,
        *,
        package: str,
        history: str,
        baseline: Location | Sequence[Location],
        days: int,
        window: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.package = package
        self.history = history
        self.baseline = baseline
        self.days = days
        self.window = window

    def execute(self, context: Context) -> list[str]:
        # From this run's own time, so that clearing an old run never removes that run or a later one.
        cutoff = min(context["dag_run"].run_after, datetime.now(UTC)) - timedelta(days=self.days)
        with task_workspace(context) as workspace:
            packages = list(self._old_packages(workspace, cutoff))
            for package in packages:
                remove(package)
                remove(package + ACCEPTED_SUFFIX)
            runs = list(self._old_runs(cutoff))
            for run in runs:
                for entry in RUN_ENTRIES:
                    remove(join(run, entry))
                if not list_names(run):
                    remove(run)
        self.log.info("Removed %d packages and the files of %d runs.", len(packages), len(runs))
        return packages + runs

    def _old_packages(self, workspace: Workspace, cutoff: datetime) -> Iterator[str]:
        needed = needed_by_baseline(workspace, self.history, self.window)
        pinned = set(self._pinned(workspace))
        for package in earlier_packages(self.history, before=self.package):
            is_old = _is_before(key_of_package(name_of(package), name_of(self.history)), cutoff)
            is_needed = package in needed or source_at(workspace, package).location in pinned
            if is_old and not is_needed and not _is_link(package):
                if reason := _reason_to_keep(workspace, package):
                    self.log.warning("Keeping %s: %s", package, reason)
                else:
                    yield package

    def _pinned(self, workspace: Workspace) -> Iterator[str]:
        """What the author's own baseline names, matches or holds, with links resolved."""
        history = source_at(workspace, self.history).location
        for given in [self.baseline] if isinstance(self.baseline, Location) else self.baseline:
            folder = parent_of(given)
            matches = [join(folder, name) for name in fnmatch.filter(list_names(folder), name_of(given))]
            if source_at(workspace, given).location != history:
                for location in (given, *matches, *(join(given, name) for name in list_names(given))):
                    yield source_at(workspace, location).location

    def _old_runs(self, cutoff: datetime) -> Iterator[str]:
        folder = join(self.history, RUNS_FOLDER)
        for key in list_names(folder):
            if _is_before(key, cutoff) and not _is_link(join(folder, key)):
                yield join(folder, key)


def _is_before(key: str, cutoff: datetime) -> bool:
    when = time_of(key)
    return when is not None and when < cutoff


def _is_link(location: str) -> bool:
    path = local_path(location)
    return path is not None and path.is_symlink()


def _reason_to_keep(workspace: Workspace, package: str) -> str | None:
    try:
        manifest = read_document(Manifest, workspace.fetch(join(package, MANIFEST_FILE)))
    except InputError as error:
        return str(error)
    journals = {database + suffix for database in manifest.databases for suffix in ("-wal", "-shm")}
    foreign = set(list_files(package)) - {MANIFEST_FILE, *manifest.checksums, *journals}
    return f"someone added {min(foreign)} to it." if foreign else None
