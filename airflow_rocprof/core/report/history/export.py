"""Write a history's files. The command and the operator both call this."""

import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.report.history.page import render_history
from airflow_rocprof.core.report.history.rows import write_database
from airflow_rocprof.core.report.history.selection import Selection
from airflow_rocprof.core.report.history.trends import Trends, read_trends
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.files import scratch_folder, staged
from airflow_rocprof.core.util.locations import Location, local_path
from airflow_rocprof.core.util.store import Store

_PAGE_SUFFIXES = (".html",)
_DATABASE_SUFFIXES = (".db", ".sqlite")


def export_history(
    store: Store, history: Location, outputs: Sequence[Location], selection: Selection, settings: Settings
) -> tuple[Trends, list[str]]:
    """Read the history once, and write each output as its suffix asks. Also returns their locations."""
    for out in outputs:
        _check_output(out)
    trends = read_trends(store, history, selection)
    written = []
    for out in outputs:
        target = store.draft(out)
        with staged(target) as draft:
            if str(out).lower().endswith(_PAGE_SUFFIXES):
                draft.write_text(render_history(trends), encoding="utf-8")
            else:
                _copy_new_database(trends, draft, settings)
        written.append(store.publish(target, out))
    return trends, written


def _check_output(out: Location) -> None:
    if not str(out).lower().endswith(_PAGE_SUFFIXES + _DATABASE_SUFFIXES):
        raise InputError(f"{out} must end in .html for a page, or in .db for an SQLite file.")
    path = local.resolve() if (local := local_path(out)) else PurePosixPath(str(out))
    if any(folder.suffix == PACKAGE_SUFFIX for folder in path.parents):
        raise InputError(f"Writing {out} would change a package. Choose a file outside it.")


def _copy_new_database(trends: Trends, target: Path, settings: Settings) -> None:
    """SQLite must not write on shared storage, where ``target`` may be."""
    with scratch_folder(settings.scratch_root) as scratch:
        write_database(trends, scratch / "history.db")
        shutil.copyfile(scratch / "history.db", target)
