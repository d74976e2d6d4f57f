"""Rank a stored run. The command and the operator both call this."""

from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.history.sources import read_source, source_at
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, Manifest
from airflow_rocprof.core.model.measurements import read_measurements
from airflow_rocprof.core.model.timings import Series, series_of
from airflow_rocprof.core.model.tuning import Tuning
from airflow_rocprof.core.ranking.peaks import RankOptions
from airflow_rocprof.core.ranking.rank import Ranking, rank
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store


def rank_run(store: Store, location: Location, options: RankOptions) -> Ranking:
    """Rank a package, a shard result or a CSV of measurements."""
    source = source_at(store, location)
    night, path = read_source(source), source.fetch()
    timings, notes = list(night.timings.values()), []
    if night.missing:
        notes.append(f"Shapes that were not measured, and are left out: {len(night.missing):,}.")
    if night.paired and (tuning := _tuning_in(path)):
        # Its other timings are of searches and of entries that were not kept.
        after = {each.shape: each.after_ns for each in tuning.shapes}
        timings = [replace(timing, ns=after[timing.shape]) for timing in timings if timing.shape in after]
        notes.append("This is a tuning. Each shape has its time with the tuning file.")
    elif night.paired:
        notes.append("This is an A/B. Each shape has the time of the build that ran it faster.")
    if path.is_file():
        counts = _call_counts(path)
        timings = [
            replace(each, call_count=sum(set(counts[series_of(each)])) or each.call_count) for each in timings
        ]
        if several := sum(len(found) > 1 for found in counts.values()):
            notes.append(
                f"Shapes with several rows: {several:,}. "
                "Different call counts add up, and rows with the same count are taken for repeats."
            )
    if not timings:
        raise InputError(f"{location} holds no timing of a shape, so there is nothing to rank.")
    ranking = rank(timings, options)
    ranking.notes.extend(notes)
    return ranking


def _tuning_in(path: Path) -> Tuning | None:
    if not (path / MANIFEST_FILE).exists():
        return None
    comparison = read_document(Manifest, path / MANIFEST_FILE).comparison
    return comparison.tuning if comparison else None


def _call_counts(csv_file: Path) -> defaultdict[Series, list[int]]:
    """A user's CSV may list a shape for each of its callers."""
    counts = defaultdict(list)
    for row in read_measurements(csv_file):
        if row.call_count is not None:
            counts[series_of(row)].append(row.call_count)
    return counts
