"""Accept a night, or some of its shapes, as the new normal."""

import glob
import posixpath
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PACKAGE_SUFFIX
from airflow_rocprof.core.model.subjects import Subject, Subjects
from airflow_rocprof.core.runs.layout import AB_FOLDER, TUNE_FOLDER
from airflow_rocprof.core.runs.markers import (
    ACCEPTED_SUFFIX,
    Acceptance,
    AcceptanceRecord,
    marker_of,
    read_marker,
    timings_checksum,
)
from airflow_rocprof.core.runs.run import Run, read_source
from airflow_rocprof.core.runs.sources import RunSource, source_at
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
    :param of: What the texts name, as for ``open_run``.
    """
    with store.exclusive(source_at(store, location).location + ACCEPTED_SUFFIX):
        return _accept(store, source_at(store, location), by, reason, shapes, of)


def _accept(
    store: Store, package: RunSource, by: str, reason: str, shapes: Sequence[str], of: Subjects | None
) -> str:
    night = read_source(package, of)
    if not night.timings:
        raise InputError(f"{package.location} holds no timing that could become the new normal.")
    if night.took_turns:
        raise InputError(f"{package.location} is an A/B. Accept a night of the new build instead.")
    marker, checksum = marker_of(package.fetch()), timings_checksum(package.fetch())
    chosen = {shape for text in shapes for shape in _named_subjects(text, night)}
    if chosen and night.accepted:
        raise InputError(
            f"All of {package.location} is accepted already. "
            f"To accept only some shapes, first remove {package.name}{ACCEPTED_SUFFIX}."
        )
    try:
        earlier = read_marker(marker)
    except InputError as error:
        if chosen:  # What it had accepted would be lost.
            raise InputError(f"{error} Mend or remove it first.") from error
        earlier = None
    decisions = earlier.all_decisions() if earlier and earlier.timings_checksum in ("", checksum) else []
    texts = sorted(subject.coded() for subject in chosen)
    decisions.append(
        AcceptanceRecord(accepted_at=datetime.now(UTC), accepted_by=by, reason=reason, shapes=texts)
    )
    acceptance = Acceptance(
        accepted_at=decisions[-1].accepted_at,
        accepted_by=by,
        reason="; ".join(dict.fromkeys(decision.reason for decision in decisions if decision.reason)),
        subjects=sorted(chosen.union(night.accepted_subjects), key=str) if chosen else None,
        timings_checksum=checksum,
        decisions=decisions,
    )
    write_document(acceptance, marker)
    return store.publish(marker, package.location + ACCEPTED_SUFFIX)


def _named_subjects(text: str, night: Run) -> list[Subject]:
    """A shape's whole text names it alone, though shapes with a ``problem_key`` have the same words."""
    subjects = [series.subject for series in night.timings]
    whole = [subject for subject in subjects if text.strip() in (str(subject), subject.coded())]
    if "\N{HORIZONTAL ELLIPSIS}" in text:  # A table has shortened it.
        parts = text.strip().split("\N{HORIZONTAL ELLIPSIS}")
        whole = [
            subject for subject in subjects if fnmatchcase(str(subject), "*".join(map(glob.escape, parts)))
        ]
    if named := whole or [subject for subject in subjects if subject.is_named_by(text)]:
        return named
    noun = night.of.removesuffix("s")
    raise InputError(
        f"{night.label.name} has no timing of a {noun} {text!r}. Give a {noun} as the verdicts print it, "
        f"such as {min(map(str, subjects), key=len)!r}, or some of its words."
    )


def find_package(store: Store, choice: str, root: Location) -> str:
    """The location of a package inside ``root``, links resolved, from its name, path or location."""
    path = choice.strip().rstrip("/").removesuffix(PACKAGE_SUFFIX) + PACKAGE_SUFFIX
    # NAME-TIME-DIGEST.rpdb lies in the folder NAME. An A/B is found too, so that ``accept`` can say so.
    places = (path, posixpath.join(path.rsplit("-", 2)[0], path))
    for candidate in (
        posixpath.join(kind, place) for kind in ("", AB_FOLDER, TUNE_FOLDER) for place in places
    ):
        if (package := inside(root, candidate)) and store.exists(join(package, MANIFEST_FILE)):
            return package
    raise InputError(f"{choice!r} is not a package under {root}.")
