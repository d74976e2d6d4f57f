"""``NAME.rpdb.accepted``: the marker beside a package that makes its timings the new normal."""

import posixpath
from datetime import UTC, datetime

from airflow_rocprof.core.history.nights import ACCEPTED_SUFFIX, marker_of
from airflow_rocprof.core.history.sources import read_source, source_at
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PACKAGE_SUFFIX
from airflow_rocprof.core.util.documents import Document, write_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location, inside, join
from airflow_rocprof.core.util.store import Store


class Acceptance(Document, kw_only=True):
    """A record for people. A comparison asks only whether the file is there."""

    format_version: int = 1
    accepted_at: datetime
    accepted_by: str = ""
    reason: str = ""


def accept(store: Store, location: Location, *, by: str = "", reason: str = "") -> str:
    """Write the marker of a package or a CSV, and return its location."""
    package = source_at(store, location)
    if not read_source(package).timings:
        raise InputError(f"{package.location} holds no timing that could become the new normal.")
    marker = marker_of(package.fetch())
    write_document(Acceptance(accepted_at=datetime.now(UTC), accepted_by=by, reason=reason), marker)
    return store.publish(marker, package.location + ACCEPTED_SUFFIX)


def find_package(store: Store, choice: str, root: Location) -> str:
    """The location of a package inside ``root``, links resolved, from its name, path or location."""
    path = choice.strip().rstrip("/").removesuffix(PACKAGE_SUFFIX) + PACKAGE_SUFFIX
    # NAME-TIME-DIGEST.rpdb lies in the folder NAME.
    for candidate in (path, posixpath.join(path.rsplit("-", 2)[0], path)):
        if (package := inside(root, candidate)) and store.exists(join(package, MANIFEST_FILE)):
            return package
    raise InputError(f"{choice!r} is not a package under {root}.")
