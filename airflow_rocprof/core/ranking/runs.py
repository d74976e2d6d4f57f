"""Rank a stored run. The command and the operator both call this."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.history.sources import read_source, source_at
from airflow_rocprof.core.model.measurements import Measurement, read_measurements
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.ranking.peaks import RankOptions
from airflow_rocprof.core.ranking.rank import Ranking, rank
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store


def rank_run(store: Store, location: Location, options: RankOptions) -> Ranking:
    """Rank a package, a shard result or a CSV of measurements."""
    source = source_at(store, location)
    night = read_source(source)
    if not night.timings:
        raise InputError(f"{location} holds no timing of a shape, so there is nothing to rank.")
    timings: Iterable[Measurement] = night.timings.values()
    if source.fetch().is_file():
        timings = _with_all_calls(timings, source.fetch())
    ranking = rank(timings, options)
    if night.missing:
        ranking.notes.append(f"Shapes that were not measured, and are left out: {len(night.missing)}.")
    if night.paired:
        ranking.notes.append("This is an A/B. Each shape has the time of the build that ran it faster.")
    return ranking


def _with_all_calls(timings: Iterable[Measurement], csv_file: Path) -> list[Measurement]:
    """A user's CSV may list a shape for each of its callers. Rows with the same count are repeats."""
    counts = defaultdict(set)
    for row in read_measurements(csv_file):
        if row.call_count is not None:
            counts[series_of(row)].add(row.call_count)
    return [
        replace(timing, call_count=sum(found)) if (found := counts[series_of(timing)]) else timing
        for timing in timings
    ]
