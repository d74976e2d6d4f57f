"""``NAME.rpdb.accepted``: the marker beside a package that makes its timings the new normal."""

from datetime import UTC, datetime
from pathlib import Path

from airflow_rocprof.core.documents import Document, write_document
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.results.compare.nights import marker_of
from airflow_rocprof.core.results.compare.sources import Source, read_source


class Acceptance(Document, kw_only=True):
    """A record for people. A comparison asks only whether the file is there."""

    format_version: int = 1
    accepted_at: datetime
    accepted_by: str = ""
    reason: str = ""


def accept(package: Source, *, by: str = "", reason: str = "") -> Path:
    """Write the marker of a package or a CSV, and return its local path."""
    if not read_source(package).timings:
        raise InputError(f"{package.location} holds no timing that could become the new normal.")
    marker = marker_of(package.fetch())
    write_document(Acceptance(accepted_at=datetime.now(UTC), accepted_by=by, reason=reason), marker)
    return marker
