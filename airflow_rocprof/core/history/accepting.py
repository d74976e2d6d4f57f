"""Accept a night, or some of its shapes, as the new normal."""

import posixpath
from collections.abc import Sequence
from datetime import UTC, datetime

from airflow_rocprof.core.history.markers import ACCEPTED_SUFFIX, Acceptance, marker_of, timings_checksum
from airflow_rocprof.core.history.naming import names_shape
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.sources import read_source, source_at
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PACKAGE_SUFFIX
from airflow_rocprof.core.model.shapes import Subjects
from airflow_rocprof.core.util.documents import write_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location, inside, join
from airflow_rocprof.core.util.store import Store


def accept(
    store: Store,
    location: Location,
    *,
    by: str = "",
    reason: str = "",
    shapes: Sequence[str] = (),
    of: Subjects | None = None,
) -> str:
    """Write the marker of a package or a CSV, and return its location.

    :param shapes: Accept only the shapes that these texts name, besides those that were accepted before.
    :param of: What the texts name, as for ``read_night``.
    """
    package = source_at(store, location)
    night = read_source(package, of)
    if not night.timings:
        raise InputError(f"{package.location} holds no timing that could become the new normal.")
    if night.paired:
        raise InputError(f"{package.location} is an A/B. Accept a night of the new build instead.")
    marker = marker_of(package.fetch())
    chosen = {shape for text in shapes for shape in _named_shapes(text, night)}
    if chosen and night.accepted:
        raise InputError(
            f"All of {package.location} is accepted already. "
            f"To accept only some shapes, first remove {package.name}{ACCEPTED_SUFFIX}."
        )
    acceptance = Acceptance(
        accepted_at=datetime.now(UTC),
        accepted_by=by,
        reason=reason,
        shapes=sorted(chosen.union(night.accepted_shapes)) if chosen else [],
        timings_checksum=timings_checksum(package.fetch()),
    )
    write_document(acceptance, marker)
    return store.publish(marker, package.location + ACCEPTED_SUFFIX)


def _named_shapes(text: str, night: Night) -> list[str]:
    """A shape's whole text names it alone, though shapes with a ``problem_key`` have the same words."""
    shapes = [str(series.shape) for series in night.timings]
    if text.strip() in shapes:
        return [text.strip()]
    if named := [shape for shape in shapes if names_shape(text, shape)]:
        return named
    noun = night.of.removesuffix("s")
    raise InputError(
        f"{night.label.name} has no timing of a {noun} {text!r}. Give a {noun} as the verdicts print it, "
        f"such as {min(shapes, key=len)!r}, or some of its words."
    )


def find_package(store: Store, choice: str, root: Location) -> str:
    """The location of a package inside ``root``, links resolved, from its name, path or location."""
    path = choice.strip().rstrip("/").removesuffix(PACKAGE_SUFFIX) + PACKAGE_SUFFIX
    # NAME-TIME-DIGEST.rpdb lies in the folder NAME.
    for candidate in (path, posixpath.join(path.rsplit("-", 2)[0], path)):
        if (package := inside(root, candidate)) and store.exists(join(package, MANIFEST_FILE)):
            return package
    raise InputError(f"{choice!r} is not a package under {root}.")
