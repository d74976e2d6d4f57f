"""Read the chosen part of a history, and keep of each night only what its rows and its page show."""

import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import NightResult
from airflow_rocprof.core.model.measurements import KernelTime
from airflow_rocprof.core.model.subjects import Kernel, Subject, Subjects
from airflow_rocprof.core.model.timings import Series, series_of
from airflow_rocprof.core.model.verdicts import Criteria, NightLabel, NightVerdict
from airflow_rocprof.core.runs.run import Run, read_source
from airflow_rocprof.core.runs.sources import REQUESTS_AT_ONCE, RunSource, date_of, find_sources, oldest_first
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Location, name_of, parent_of
from airflow_rocprof.core.util.options import COUNT, option
from airflow_rocprof.core.util.store import Store

_NOTES_IN_AN_ERROR = 3
_DAY_IN_NAME = re.compile(r"(?<!\d)20\d\d(-?)\d\d\1\d\d(?!\d)")


class NoNightError(InputError):
    """There are runs, but none that measured anything."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    of: Subjects | None = option(
        None, "By default what each night was judged by, or else its shapes if it has any.", "shapes|kernels"
    )
    shapes: list[str] | str = option(
        list,
        "Only these shapes or kernels. Each is given by some of its whole words, such as ``TN m=4096``.",
        "WORDS",
        flags=("--shape",),
        templated=True,
    )
    since: date | None = option(
        None, "The first day, in UTC, such as ``2026-03-01``.", "DATE", templated=True
    )
    until: date | None = option(None, "The last day.", "DATE", templated=True)
    last: int | None = option(None, "Only the latest so many nights.", COUNT)

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError(f"The first day, {self.since}, is after the last, {self.until}.")
        if self.last is not None and self.last < 1:
            raise InputError(f"The number of nights must be 1 or more, not {self.last}.")

    def has_subject(self, subject: Subject) -> bool:
        texts = [self.shapes] if isinstance(self.shapes, str) else self.shapes
        return not texts or any(map(subject.is_named_by, texts))

    def has_time(self, time: datetime | None) -> bool:
        if time is None:
            return not (self.since or self.until)
        return (self.since or date.min) <= time.astimezone(UTC).date() <= (self.until or date.max)


class Point(msgspec.Struct, gc=False):
    """One subject in one night."""

    subject: int
    """Its place in ``Trends.subjects``."""
    ns: float | None = None
    """None if the night should have measured it, and did not."""
    call_count: int | None = None
    verdict: str | None = None
    change: float | None = None
    first_bad: str = ""
    """For a new regression, the name of the night in which it began."""
    total_ns: int | None = None
    """Of all calls of a kernel."""


@dataclass
class TrendNight:
    label: NightLabel
    accepted: bool
    points: list[Point]
    location: str = ""
    outcome: str = ""
    accepted_subjects: int = 0
    """How many were accepted one by one."""
    unlisted: Sequence[str] = ()
    """What its list of GEMMs leaves out."""


@dataclass(frozen=True)
class Trends:
    name: str
    subjects: list[Series]
    nights: list[TrendNight]
    """Oldest first."""
    notes: list[str] = field(default_factory=list)
    """A sentence each: what was left out, and why."""

    @property
    def of(self) -> Subjects:
        return "kernels" if all(isinstance(series.subject, Kernel) for series in self.subjects) else "shapes"


def read_trends(store: Store, history: Location, selection: Selection) -> Trends:
    """The chosen nights and subjects in a folder of packages or CSVs, or in what a pattern matches."""
    sources = oldest_first(find_sources(store, history))
    if not sources:
        raise InputError(f"{history} holds no package and no CSV of measurements.")
    notes: list[str] = []
    unread = _in_period(sources, selection, notes)
    subjects = _Subjects(selection)
    nights: dict[RunSource, TrendNight] = {}
    unjudged, unmeasured = set(), 0
    # A run that is left out does not count towards ``last``, so earlier ones take its place.
    while unread and (wanted := (selection.last or len(sources)) - len(nights)):
        unread, batch = unread[:-wanted], unread[-wanted:]
        for source, run in _readable(batch, selection.of, notes):
            if not run.timings:
                notes.append(f"Skipped {source.name}: it measured nothing.")
                unmeasured += 1
                continue
            label = replace(run.label, time=_time_of(source))
            nights[source] = night = TrendNight(label, run.accepted, [], source.location)
            night.accepted_subjects = len(run.accepted_subjects)
            night.unlisted = run.unlisted
            if run.comparison:
                night.points = subjects.points_of(run, run.comparison.verdicts)
                night.outcome = "failed" if run.failed_shards else run.comparison.outcome
            else:
                unjudged.add(source)
    for source, run, comparison in _judged_now(unjudged, sources, selection.of):
        nights[source].points = subjects.points_of(run, comparison.verdicts)
        nights[source].outcome = comparison.outcome
    if not subjects.found:
        ending = "" if selection == Selection(of=selection.of) else " that passes the filters"
        kind = NoNightError if unmeasured and not nights else InputError
        raise kind(" ".join([f"{history} holds no timing{ending}.", *notes[:_NOTES_IN_AN_ERROR]]))
    in_order = [nights[source] for source in sources if source in nights]
    return Trends(name_of(parent_of(sources[-1].location)), subjects.found, in_order, notes)


def _in_period(sources: Sequence[RunSource], selection: Selection, notes: list[str]) -> list[RunSource]:
    times = [_time_of(source) for source in sources]
    if None in times and not selection.has_time(None):
        notes.append(f"Nights without a date are left out by a filter on dates: {times.count(None)}.")
    return [source for source, time in zip(sources, times, strict=True) if selection.has_time(time)]


def _time_of(source: RunSource) -> datetime | None:
    """A CSV has a date only if its name holds one."""
    if time := date_of(source):
        return time
    try:
        found = _DAY_IN_NAME.search(source.name)
        return datetime.fromisoformat(found[0]).replace(tzinfo=UTC) if found else None
    except ValueError:
        return None


def _judged_now(
    unjudged: Collection[RunSource], sources: Sequence[RunSource], of: Subjects | None
) -> Iterator[tuple[RunSource, Run, NightResult]]:
    """Judge the nights that have stored no verdicts, against all before them, whatever the filters chose."""
    if not unjudged:
        return
    from airflow_rocprof.core.nightly.judge import replay  # NumPy is too slow for DAG parsing.

    nights = dict(_readable(sources[: max(map(sources.index, unjudged)) + 1], of, notes=[]))
    comparisons = replay(list(nights.values()), Criteria())
    for (source, night), comparison in zip(nights.items(), comparisons, strict=True):
        if source in unjudged:
            yield source, night, comparison


def _readable(
    sources: Sequence[RunSource], of: Subjects | None, notes: list[str]
) -> Iterator[tuple[RunSource, Run]]:
    """One night at a time, since a year of them would fill the memory. Downloads run ahead."""
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        for source, download in [(source, pool.submit(source.fetch)) for source in sources]:
            try:
                download.result()
                night = read_source(source, of)
            except InputError as error:
                notes.append(f"Skipped {source.name}: {error}")
                continue
            if night.took_turns:
                notes.append(f"Skipped {source.name}: it is an A/B, and no night.")
            else:
                yield source, night
    finally:
        pool.shutdown(cancel_futures=True)


class _Subjects:
    """Numbers the chosen subjects as they appear."""

    def __init__(self, selection: Selection) -> None:
        self.found: list[Series] = []
        self._selection = selection
        self._places: dict[Series, int | None] = {}

    def points_of(self, night: Run, verdicts: Sequence[NightVerdict]) -> list[Point]:
        points = {}
        for series, timing in night.timings.items():
            if (place := self._place_of(series)) is not None:
                total_ns = timing.total_ns if isinstance(timing, KernelTime) else None
                points[place] = Point(place, timing.ns, timing.call_count, total_ns=total_ns)
        for entry in verdicts:
            if (place := self._place_of(series_of(entry))) is not None:
                point = points.setdefault(place, Point(place))
                point.verdict, point.change = entry.verdict, entry.change
                if entry.first_bad and not entry.standing:
                    point.first_bad = entry.first_bad.name
        return list(points.values())

    def _place_of(self, series: Series) -> int | None:
        try:
            return self._places[series]
        except KeyError:
            is_chosen = self._selection.has_subject(series.subject)
        self._places[series] = len(self.found) if is_chosen else None
        if is_chosen:
            self.found.append(series)
        return self._places[series]
