"""Read back through the earlier nights, as far as the baseline needs and no further."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.sources import Source, read_source
from airflow_rocprof.core.model.manifest import PACKAGE_SUFFIX
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.util.errors import InputError


@dataclass(frozen=True)
class History:
    nights: list[Night] = field(default_factory=list)
    """Oldest first."""
    other_setups: list[Setup] = field(default_factory=list)
    """Those of the nights that were passed over as not comparable."""
    notes: list[str] = field(default_factory=list)


class _Window:
    """Takes the nights of one setup, newest first, and knows when they are enough.

    A night that stays out of a shape's baseline does not count for that shape. So the window reaches back
    to before a regression, however long it has lasted.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._nights = 0
        self._judged_nights = 0
        self._good_nights: Counter[Series] = Counter()
        self._wanted: dict[Series, int] = {}
        self._accepted: set[Series] = set()

    def add(self, night: Night, measured: set[Series], absent: set[Series]) -> None:
        self._nights += 1
        self._judged_nights += night.exceptions is not None
        if night.accepted:
            self._accepted |= measured
        held_back = {
            series: entry.nights
            for series, entry in (night.exceptions or {}).items()
            if entry.verdict != "improved" and (series in measured or series in absent)
        }
        for series, nights_before in held_back.items():
            self._wanted[series] = min(self._length, self._good_nights[series] + nights_before)
        self._good_nights.update(measured - held_back.keys())

    @property
    def full(self) -> bool:
        # Only the nights before it can tell whether a night without stored verdicts was a regression.
        anchored = self._judged_nights >= self._length or self._accepted
        if self._nights < self._length or not anchored:
            return False
        return all(
            series in self._accepted or self._good_nights[series] >= wanted
            for series, wanted in self._wanted.items()
        )


def read_history(current: Night, sources: Sequence[Source], window: int) -> History:
    """The nights of ``sources``, which come oldest first, that the verdicts on ``current`` depend on."""
    windows = {setup: _Window(window) for setup in current.setups()}
    shapes = {*(series.shape for series in current.timings), *(current.missing or ())}
    nights: list[Night] = []
    notes = []
    other_setups: dict[Setup, None] = {}
    for source in reversed(sources):
        if all(each.full for each in windows.values()) and (windows or len(nights) >= window):
            break
        try:
            night = read_source(source)
        except InputError as error:
            if len(sources) == 1 and source.by_name and not source.name.endswith(PACKAGE_SUFFIX):
                raise  # The user named the wrong file, and a green first run would hide that.
            notes.append(f"Skipped {source.name}: {error}")
            continue
        if not source.by_name and current.benchmark and night.benchmark not in (None, current.benchmark):
            notes.append(f"Skipped {source.name}: it is of the benchmark {night.benchmark}.")
            continue
        comparable = not windows
        for setup, measured, absent in _by_setup(night):
            if setup not in windows:
                other_setups[setup] = None
                continue
            comparable = True
            if shared := {series for series in measured if series.shape in shapes}:
                windows[setup].add(night, shared, absent)
        if comparable:
            nights.append(night)
    return History(nights[::-1], list(other_setups), notes)


def needed_sources(sources: Sequence[Source], window: int) -> list[Source]:
    """Those that a later run may read, whichever of the history's setups it uses."""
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
        for setup, measured, absent in _by_setup(night):
            if not (each := windows.setdefault(setup, _Window(window))).full:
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
