"""Find the earlier nights that a run is held against, and read back only as far as its baseline needs."""

import dataclasses
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from statistics import fmean, median
from typing import NamedTuple

from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.manifest import MANIFEST_FILE, PACKAGE_SUFFIX, Manifest
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.model.verdicts import Criteria
from airflow_rocprof.core.runs.layout import time_in_name
from airflow_rocprof.core.runs.markers import read_marker
from airflow_rocprof.core.runs.run import Run, read_source
from airflow_rocprof.core.runs.sources import (
    RunSource,
    earlier_packages,
    find_sources,
    is_earlier,
    oldest_first,
    source_at,
)
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import Inputs, Location, flatten, join, parent_of
from airflow_rocprof.core.util.store import Store

log = logging.getLogger(__name__)

_SPOTS = 8
_NIGHTS_PER_SPOT = 2
_DEVIATIONS = 3.5
"""In standard deviations. A smaller regression cannot last: soon a night is near the baseline by chance."""

_PACKAGES_TRIED_FOR_TIMINGS = 10


class _Normal(NamedTuple):
    """A series' recent median, and the least change from it that counts. Both are logarithms."""

    level: float
    distance: float

    def is_above(self, times: Sequence[float]) -> bool:
        """Two nights must agree, or one go twice as far. Noise rarely does that to any of many shapes."""
        gains = [(self.level - time) / self.distance for time in times]
        return bool(gains) and (min(gains) > 1 or max(gains) > 2)


def _was_faster_once(
    wanted: Iterable[Series],
    recent: Sequence[Run],
    older: Sequence[RunSource],
    read: Callable[[RunSource], Run | None],
    min_change: float,
) -> bool:
    """Whether a regression may have begun in the ``older`` nights, told from a sample of them.

    A night without stored verdicts is judged against those before it, so a year of them would all be read.
    That changes nothing unless a subject was clearly faster once, and has not been accepted since.
    It is also true if they are too few to save much, or cannot be read.
    """
    if len(older) <= 2 * _SPOTS * _NIGHTS_PER_SPOT:
        return True
    normals = {series: _normal(series, recent, min_change) for series in wanted}
    last = len(older) - _NIGHTS_PER_SPOT
    starts = {round(spot * last / (_SPOTS - 1)) for spot in range(_SPOTS)}
    starts |= {place for place, source in enumerate(older) if source.fetch_marker().exists()}
    for start in sorted(starts, reverse=True):
        nights = [night for source in older[start : start + _NIGHTS_PER_SPOT] if (night := read(source))]
        if not nights or any(normal.is_above(_times(series, nights)) for series, normal in normals.items()):
            return True
        for series in (series for night in nights for series in night.accepted_series()):
            normals.pop(series, None)
        if not normals:
            break
    return False


def _normal(series: Series, recent: Sequence[Run], min_change: float) -> _Normal:
    times = _times(series, recent)
    if 2 * len(times) < len(recent):  # Any older time of it would add to its baseline.
        return _Normal(math.inf, 1)
    level = median(times)
    # Spikes lie on the slow side, so the fast side tells the noise.
    noise = math.sqrt(fmean((time - level) ** 2 for time in times if time <= level))
    return _Normal(level, max(_DEVIATIONS * noise, math.log1p(min_change) - noise))


def _times(series: Series, nights: Sequence[Run]) -> list[float]:
    return [math.log(night.timings[series].ns) for night in nights if series in night.timings]


@dataclass(frozen=True)
class History:
    nights: list[Run] = field(default_factory=list)
    """Oldest first."""
    other_setups: list[Setup] = field(default_factory=list)
    """Those of the nights that were passed over as not comparable."""
    notes: list[str] = field(default_factory=list)
    unreadable: list[InputError] = field(default_factory=list)
    """Why each damaged night was skipped."""
    own: str = ""
    """The location of the run whose history this is."""
    starts_here: bool = False
    """True if there is no earlier night, and that run is going to be the first."""
    is_partial: bool = False
    """True if no night came to its end, and that run is not going to fill their gaps."""


class _Window:
    """Takes the nights of one setup, newest first, and knows when they are enough.

    A night in which a series regressed, or was missing, is no part of its baseline. So the window reaches
    back to before that, unless the night's verdict can stand in for the nights before it.
    """

    def __init__(self, length: int, *, trust_verdicts: bool) -> None:
        self._length = length
        self._trust_verdicts = trust_verdicts
        self._nights = 0
        self._judged_nights = 0
        self.starts_anew = False
        """True once no older night can have begun a regression that still stands."""
        self._good_nights: Counter[Series] = Counter()
        self._wanted: dict[Series, int] = {}
        self._accepted: set[Series] = set()
        self.first_bad: dict[Series, str] = {}
        """For each regression that nobody has accepted so far, the name of the night in which it began."""

    def add(self, night: Run, measured: set[Series], absent: set[Series]) -> None:
        self._nights += 1
        self._judged_nights += night.outliers is not None
        self.starts_anew |= night.accepted
        held_back = {
            series: entry
            for series, entry in (night.outliers or {}).items()
            if entry.verdict != "improved" and (series in measured or series in absent)
        }
        for series, entry in held_back.items():
            if entry.first_bad and series not in self._accepted:
                self.first_bad[series] = entry.first_bad.name
            if not (self._trust_verdicts and (entry.first_bad or entry.verdict == "missing")):
                self._wanted[series] = min(self._length, self._good_nights[series] + entry.nights)
        self._good_nights.update(measured - held_back.keys())
        for series in measured.intersection(night.accepted_series()):
            self._accepted.add(series)
            self.first_bad.pop(series, None)

    @property
    def has_two_windows(self) -> bool:
        """Whether even the oldest night of the window has a whole window before it."""
        return self._nights >= 2 * self._length

    @property
    def full(self) -> bool:
        # Only the nights before it can tell whether a night without stored verdicts was a regression.
        is_anchored = self._judged_nights >= self._length or self.starts_anew
        if self._nights < self._length or not is_anchored:
            return False
        return all(
            series in self._accepted or self._good_nights[series] >= wanted
            for series, wanted in self._wanted.items()
        )


def read_history(current: Run, sources: Sequence[RunSource], criteria: Criteria) -> History:
    """The nights of ``sources``, which come oldest first, that the verdicts on ``current`` depend on."""
    windows = {setup: _Window(criteria.window, trust_verdicts=True) for setup in current.setups()}
    shapes = {*(series.subject for series in current.timings), *(current.missing or ())}
    history = History()
    reach_back_to, is_spot_checked = len(sources), False
    for place in reversed(range(len(sources))):
        unfilled = [each for each in windows.values() if not each.full]
        if unfilled and not is_spot_checked and all(each.has_two_windows for each in unfilled):
            is_spot_checked = True
            if not _older_nights_matter(current, history.nights, sources[: place + 1], criteria):
                for each in unfilled:
                    each.starts_anew = True
        has_enough = all(each.full for each in windows.values())
        if not windows:  # Tonight has no timings, and the history only says what is missing.
            has_enough = len(history.nights) >= criteria.window
        if has_enough and place < reach_back_to:
            first_bad = {series: name for each in windows.values() for series, name in each.first_bad.items()}
            if (accepted := _late_acceptance(sources, place, first_bad)) is None:
                break
            reach_back_to = accepted
        if not (night := _read_or_skip(sources[place], current, history)):
            continue
        for setup, measured, absent in _by_setup(night):
            if setup not in windows:
                if setup not in history.other_setups:
                    history.other_setups.append(setup)
            elif shared := {series for series in measured if series.subject in shapes}:
                windows[setup].add(night, shared, absent)
        if not windows or not windows.keys().isdisjoint(night.setups()):
            history.nights.append(night)
    history.nights.reverse()
    return history


def _older_nights_matter(
    current: Run, newest_first: Sequence[Run], older: Sequence[RunSource], criteria: Criteria
) -> bool:
    accepted = {series for night in newest_first for series in night.accepted_series()}
    return _was_faster_once(
        current.timings.keys() - accepted,
        newest_first[: criteria.window],
        older,
        lambda source: _read_or_skip(source, current, History()),
        criteria.min_change,
    )


def _read_or_skip(source: RunSource, current: Run, history: History) -> Run | None:
    """The night, if it belongs in the history. Otherwise a note says why not."""
    try:
        night = read_source(source, current.of)
    except InputError as error:
        history.unreadable.append(error)
        history.notes.append(f"Skipped {source.name}: {error}")
        return None
    if not source.by_name and current.benchmark and night.benchmark not in (None, current.benchmark):
        history.notes.append(f"Skipped {source.name}: it is of the benchmark {night.benchmark}.")
        return None
    if night.took_turns:
        history.notes.append(f"Skipped {source.name}: it is an A/B of two builds, and no night.")
        return None
    history.notes.extend(night.notes)
    return dataclasses.replace(night, rows=())  # A window of nights would hold much memory with them.


def _late_acceptance(sources: Sequence[RunSource], start: int, first_bad: dict[Series, str]) -> int | None:
    """The place, from ``start`` back, of a night that accepts one of the regressions that we have read of.

    Such a night was accepted after the later ones had been judged. Only markers are read to find it.
    """
    places = {source.name: place for place, source in enumerate(sources)}
    began = {series.subject: places.get(name, 0) for series, name in first_bad.items()}
    for place in range(start, min(began.values(), default=len(sources)) - 1, -1):
        try:
            acceptance = read_marker(sources[place].fetch_marker())
        except InputError:
            continue  # A damaged marker accepts nothing.
        if acceptance and any(first <= place and acceptance.covers(each) for each, first in began.items()):
            return place
    return None


def needed_sources(sources: Sequence[RunSource], window: int) -> list[RunSource]:
    """Those that a later verdict may rest on, whichever of the history's setups it uses."""
    windows: dict[Setup, _Window] = {}
    needed = []
    for source in reversed(sources):
        try:
            night = read_source(source)
        except InputError:
            # The fault may pass, as that of a format too new for this release does.
            if not windows or not all(each.full for each in windows.values()):
                needed.append(source)
            continue
        for setup, measured, absent in () if night.took_turns else _by_setup(night):
            each = windows.setdefault(setup, _Window(window, trust_verdicts=False))
            if not each.full:
                each.add(night, measured, absent)
                needed.append(source)
    return needed


def _by_setup(night: Run) -> Iterator[tuple[Setup, set[Series], set[Series]]]:
    """Each setup of a night, with the series that it measured and those that it was found to miss."""
    measured = defaultdict(set)
    for series in night.timings:
        measured[series.setup].add(series)
    absent = (night.outliers or {}).keys() - night.timings.keys()
    for setup, members in measured.items():
        yield setup, members, {series for series in absent if series.setup == setup}


def fetch_history(
    store: Store,
    baseline: Inputs,
    current: Run,
    criteria: Criteria,
    *,
    own: Location,
    may_be_absent: bool = True,
    may_be_copied: bool = False,
) -> History:
    """The nights in ``baseline`` that a run is held against.

    :param own: The run's package, which need not exist yet. The later packages beside it are left out.
    :param may_be_absent: As for ``find_sources``.
    :param may_be_copied: Whether a later task may copy the run into a ``baseline`` that is still empty.
    """
    if current.took_turns:
        raise InputError(f"{own} is an A/B of two builds, which a history cannot judge. Use --paired.")
    sources, itself = find_sources(store, baseline, may_be_absent=may_be_absent), source_at(store, own)
    named = {source_at(store, given).location for given in flatten(baseline)}
    past = oldest_first(
        [each for each in sources if each.location in named or _is_past(each, itself)], itself
    )
    history = read_history(current, past, criteria)
    is_listed = any(source.location == itself.location for source in sources)
    joins = is_listed or any(_would_find(place, itself) for place in named)
    # A nightly must be able to go on after its only packages were damaged. Its verdicts say so.
    is_own_history = joins and all(source.name.endswith(PACKAGE_SUFFIX) for source in past)
    if past and len(history.unreadable) == len(past) and not is_own_history:
        raise _unreadable_baseline(history.unreadable)
    if is_listed and (accepted := current.accepted_series()):
        # These timings are the normal now, so the same comparison turns green.
        timings = {series: current.timings[series] for series in accepted}
        history.nights.append(dataclasses.replace(current, timings=timings, comparison=None))
    # A strict check does not count on a copy, and a run with earlier packages beside it is not the first.
    awaits_copy = may_be_copied and not (past or criteria.strict)
    folder = parent_of(itself.location)
    may_join = joins or (awaits_copy and not earlier_packages(store, folder, itself.location))
    if named == {itself.location}:
        history.notes.append("The baseline is this run itself. Name an earlier one.")
    elif not (may_join or sources):
        places = ", ".join(sorted(named))
        history.notes.append(
            f"The baseline {places} holds no night, and this run is not stored in it. "
            "Correct its name, or put a first night there."
        )
    return dataclasses.replace(
        history,
        notes=[*current.unlisted, *current.notes, *history.notes],
        own=itself.location,
        # Earlier nights without any timing do not count.
        starts_here=may_join and not (history.nights or history.other_setups or history.notes),
        is_partial={bool(night.failed_shards or night.missing) for night in history.nights} == {True}
        and not joins,
    )


def _would_find(baseline: str, own: RunSource) -> bool:
    """Whether tomorrow's search of a folder, a results root or a pattern is going to find this run."""
    folder = parent_of(own.location)
    return baseline in (folder, parent_of(folder)) or fnmatchcase(own.location, baseline)


def _unreadable_baseline(errors: list[InputError]) -> InputError:
    if len(errors) == 1:
        return errors[0]
    return InputError(f"None of the baseline's {len(errors)} nights can be read. The latest: {errors[0]}")


def _is_past(source: RunSource, own: RunSource) -> bool:
    """Only a run's key can tell that a package is this run's copy, or comes later in its history."""
    if parent_of(source.location) == own.location:
        return False  # One of this run's own shard results.
    if not time_in_name(own.name):
        return True
    is_beside = parent_of(source.location) == parent_of(own.location)
    return is_earlier(source.name, own.name) if is_beside else source.name != own.name


def last_timings(store: Store, history: Location, package: Location, kind: DeviceKind) -> str | None:
    """The last package with timings from this kind of device: a CPU's would misplan a night of GPUs."""
    for earlier in reversed(earlier_packages(store, history, before=package)[-_PACKAGES_TRIED_FOR_TIMINGS:]):
        try:
            manifest = read_document(Manifest, store.fetch(join(earlier, MANIFEST_FILE)))
        except InputError:
            continue  # The comparison warns of damaged packages.
        results = [record.result for record in manifest.shards if record.result]
        if any(result.measured_shapes and result.device.kind == kind for result in results):
            return earlier
    return None
