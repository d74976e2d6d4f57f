"""Read back through the earlier nights, as far as the baseline needs and no further."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from airflow_rocprof.core.history.markers import read_marker
from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.sources import Source, read_source
from airflow_rocprof.core.history.spot_check import was_faster_once
from airflow_rocprof.core.model.criteria import Criteria
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.util.errors import InputError


@dataclass(frozen=True)
class History:
    nights: list[Night] = field(default_factory=list)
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

    def add(self, night: Night, measured: set[Series], absent: set[Series]) -> None:
        self._nights += 1
        self._judged_nights += night.exceptions is not None
        self.starts_anew |= night.accepted
        held_back = {
            series: entry
            for series, entry in (night.exceptions or {}).items()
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
    def has_run_up(self) -> bool:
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


def read_history(current: Night, sources: Sequence[Source], criteria: Criteria) -> History:
    """The nights of ``sources``, which come oldest first, that the verdicts on ``current`` depend on."""
    windows = {setup: _Window(criteria.window, trust_verdicts=True) for setup in current.setups()}
    shapes = {*(series.shape for series in current.timings), *(current.missing or ())}
    history = History()
    reach_back_to, is_spot_checked = len(sources), False
    for place in reversed(range(len(sources))):
        unfilled = [each for each in windows.values() if not each.full]
        if unfilled and not is_spot_checked and all(each.has_run_up for each in unfilled):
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
            elif shared := {series for series in measured if series.shape in shapes}:
                windows[setup].add(night, shared, absent)
        if not windows or not windows.keys().isdisjoint(night.setups()):
            history.nights.append(night)
    history.nights.reverse()
    return history


def _older_nights_matter(
    current: Night, newest_first: Sequence[Night], older: Sequence[Source], criteria: Criteria
) -> bool:
    accepted = {series for night in newest_first for series in night.accepted_series()}
    return was_faster_once(
        current.timings.keys() - accepted,
        newest_first[: criteria.window],
        older,
        lambda source: _read_or_skip(source, current, History()),
        criteria.min_change,
    )


def _read_or_skip(source: Source, current: Night, history: History) -> Night | None:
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
    if night.paired:
        history.notes.append(f"Skipped {source.name}: it is an A/B of two builds, and no night.")
        return None
    history.notes.extend(night.notes)
    return night


def _late_acceptance(sources: Sequence[Source], start: int, first_bad: dict[Series, str]) -> int | None:
    """The place, from ``start`` back, of a night that accepts one of the regressions that we have read of.

    Such a night was accepted after the later ones had been judged. Only markers are read to find it.
    """
    places = {source.name: place for place, source in enumerate(sources)}
    began = {str(series.shape): places.get(name, 0) for series, name in first_bad.items()}
    for place in range(start, min(began.values(), default=len(sources)) - 1, -1):
        try:
            acceptance = read_marker(sources[place].fetch_marker())
        except InputError:
            continue  # A damaged marker accepts nothing.
        if not acceptance:
            continue
        slow_then = {shape for shape, first_place in began.items() if first_place <= place}
        if slow_then.intersection(acceptance.shapes or slow_then):
            return place
    return None


def needed_sources(sources: Sequence[Source], window: int) -> list[Source]:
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
        for setup, measured, absent in () if night.paired else _by_setup(night):
            each = windows.setdefault(setup, _Window(window, trust_verdicts=False))
            if not each.full:
                each.add(night, measured, absent)
                needed.append(source)
    return needed


def _by_setup(night: Night) -> Iterator[tuple[Setup, set[Series], set[Series]]]:
    """Each setup of a night, with the series that it measured and those that it was found to miss."""
    measured = defaultdict(set)
    for series in night.timings:
        measured[series.setup].add(series)
    absent = (night.exceptions or {}).keys() - night.timings.keys()
    for setup, members in measured.items():
        yield setup, members, {series for series in absent if series.setup == setup}
