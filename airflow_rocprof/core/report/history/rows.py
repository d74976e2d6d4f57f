"""One row for each night and subject: for CSV and JSON, and in an SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC
from pathlib import Path
from typing import Any

import msgspec

from airflow_rocprof.core.model.timings import Series
from airflow_rocprof.core.report.history.trends import Point, TrendNight, Trends
from airflow_rocprof.core.rocpd.sqlite import connect_draft
from airflow_rocprof.core.util.errors import RocprofError
from airflow_rocprof.core.util.printable import printable

_NIGHT = {"night": "TEXT", "date": "TEXT", "build": "TEXT", "labels": "TEXT", "accepted": "INTEGER"}
_SUBJECT = {
    **dict.fromkeys(("subject", "data_type"), "TEXT"),
    **dict.fromkeys(("transpose_a", "transpose_b", "m", "n", "batch", "k"), "INTEGER"),
    **dict.fromkeys(("problem_key", "device_model", "method"), "TEXT"),
    **dict.fromkeys(("kernel", "grid", "workgroup", "command"), "TEXT"),
}
_TIMING = {"call_count": "INTEGER", "ns": "REAL", "verdict": "TEXT", "change": "REAL", "total_ns": "INTEGER"}
COLUMNS = (*_NIGHT, *_SUBJECT, *_TIMING)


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
    cells = {"subject": str(series.shape), **series.shape.columns(), **msgspec.structs.asdict(series.setup)}
    return tuple(map(cells.get, _SUBJECT))


def _timing_cells(point: Point) -> tuple[Any, ...]:
    return point.call_count, point.ns, point.verdict, point.change, point.total_ns


def write_database(trends: Trends, path: Path) -> None:
    """Three tables, so that no text repeats, and the view ``history``, which has the ``COLUMNS``."""
    nights = (
        (place, *(_as_stored(cell) for cell in _night_cells(night)))
        for place, night in enumerate(trends.nights)
    )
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
