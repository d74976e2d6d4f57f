"""A history as rows, as an SQLite file, or as a page."""

import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.model.timings import Series
from airflow_rocprof.core.report.history.page import render_history
from airflow_rocprof.core.report.history.trends import Point, Selection, TrendNight, Trends, read_trends
from airflow_rocprof.core.rocpd.sqlite import connect_draft
from airflow_rocprof.core.util.errors import InputError, RocprofError
from airflow_rocprof.core.util.files import scratch_folder, staged
from airflow_rocprof.core.util.locations import Location, local_path
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.core.util.terminal import printable

_NIGHT = {"night": "TEXT", "date": "TEXT", "build": "TEXT", "labels": "TEXT", "accepted": "INTEGER"}
_SUBJECT = {
    **dict.fromkeys(("subject", "data_type"), "TEXT"),
    **dict.fromkeys(("transpose_a", "transpose_b", "m", "n", "batch", "k"), "INTEGER"),
    **dict.fromkeys(("problem_key", "device_model", "method"), "TEXT"),
    **dict.fromkeys(("kernel", "grid", "workgroup", "command"), "TEXT"),
}
_TIMING = {"call_count": "INTEGER", "ns": "REAL", "verdict": "TEXT", "change": "REAL", "total_ns": "INTEGER"}
COLUMNS = (*_NIGHT, *_SUBJECT, *_TIMING)

NIGHTS_ON_THE_PAGE = 365
"""Of the page that every night writes beside its packages."""
_PAGE_SUFFIXES = (".html",)
_DATABASE_SUFFIXES = (".db", ".sqlite")
_OUR_EXPORT = re.compile(
    rb"SQLite format 3\0.*CREATE VIEW history AS SELECT night, date, "
    rb"|<!doctype html>.*<title>[^<]*: history</title>",
    re.DOTALL,
)
_START_BYTES = 4096
"""SQLite's first page, which holds all of so short a schema."""


def history_rows(trends: Trends) -> Iterator[tuple[Any, ...]]:
    """The values of ``COLUMNS``, oldest night first. The labels are a mapping."""
    subjects = [_subject_cells(series) for series in trends.subjects]
    for night in trends.nights:
        cells = _night_cells(night)
        for point in night.points:
            yield (*cells, *subjects[point.subject], *_timing_cells(point))


def _night_cells(night: TrendNight) -> tuple[Any, ...]:
    label = night.label
    date = f"{label.time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if label.time else None
    return printable(label.name), date, label.build, label.labels, night.accepted


def _subject_cells(series: Series) -> tuple[Any, ...]:
    """A shape has no kernel's columns, and a kernel none of a shape's."""
    cells = {
        "subject": series.subject.coded(),
        **series.subject.columns(),
        **msgspec.structs.asdict(series.setup),
    }
    return tuple(map(cells.get, _SUBJECT))


def _timing_cells(point: Point) -> tuple[Any, ...]:
    return point.call_count, point.ns, point.verdict, point.change, point.total_ns


def _write_database(trends: Trends, path: Path) -> None:
    """Three tables, so that no text repeats, and the view ``history``, which has the ``COLUMNS``."""
    nights = ((place, *map(_as_stored, _night_cells(night))) for place, night in enumerate(trends.nights))
    subjects = ((place, *_subject_cells(series)) for place, series in enumerate(trends.subjects))
    timings = (
        (place, point.subject, *_timing_cells(point))
        for place, night in enumerate(trends.nights)
        for point in night.points
    )
    keys = {"night_id": "INTEGER REFERENCES nights", "subject_id": "INTEGER REFERENCES subjects"}
    try:
        with closing(connect_draft(path)) as database:
            database.execute("BEGIN")
            _add_table(database, "nights", {"night_id": "INTEGER PRIMARY KEY", **_NIGHT}, nights)
            _add_table(database, "subjects", {"subject_id": "INTEGER PRIMARY KEY", **_SUBJECT}, subjects)
            _add_table(database, "timings", keys | _TIMING, timings)
            database.execute("CREATE INDEX timings_by_subject ON timings (subject_id)")
            database.execute(
                f"CREATE VIEW history AS SELECT {', '.join(COLUMNS)} "
                "FROM timings JOIN nights USING (night_id) JOIN subjects USING (subject_id)"
            )
            database.execute("ANALYZE")
            database.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise RocprofError(f"Cannot build the history's database in {path.parent}: {error}.") from error


def _as_stored(cell: Any) -> Any:
    return msgspec.json.encode(cell).decode() if isinstance(cell, dict) else cell


def _add_table(
    database: sqlite3.Connection, name: str, columns: dict[str, str], rows: Iterator[tuple[Any, ...]]
) -> None:
    declared = ", ".join(f"{column} {kind}" for column, kind in columns.items())
    database.execute(f"CREATE TABLE {name} ({declared})")
    database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)


def export_history(
    store: Store, history: Location, outputs: Sequence[Location], selection: Selection, settings: Settings
) -> tuple[Trends, list[str]]:
    """Read the history once, and write each output as its suffix asks. Also returns their locations."""
    for out in outputs:
        _check_output(store, out)
    trends = read_trends(store, history, selection)
    written = []
    for out in outputs:
        target = store.draft(out)
        with staged(target) as draft:
            if str(out).lower().endswith(_PAGE_SUFFIXES):
                draft.write_text(render_history(trends, out), encoding="utf-8")
            else:  # SQLite must not write on shared storage.
                with scratch_folder(settings.scratch_root) as scratch:
                    _write_database(trends, scratch / "history.db")
                    shutil.copyfile(scratch / "history.db", draft)
        written.append(store.publish(target, out))
    return trends, written


def _check_output(store: Store, out: Location) -> None:
    if not str(out).lower().endswith(_PAGE_SUFFIXES + _DATABASE_SUFFIXES):
        raise InputError(f"{out} must end in .html for a page, or in .db for an SQLite file.")
    path = local.resolve() if (local := local_path(out)) else PurePosixPath(str(out))
    if any(folder.suffix == PACKAGE_SUFFIX for folder in path.parents):
        raise InputError(f"Writing {out} would change a package. Choose a file outside it.")
    start = store.read_start(out, _START_BYTES)
    if start and not _OUR_EXPORT.match(start):
        raise InputError(
            f"{out} exists and is no history of ours, so it is never replaced. Choose another name."
        )
