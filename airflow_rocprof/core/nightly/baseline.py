"""Each series' normal time, built up night by night, and when a regression began.

Times are logarithms, and NaN is no time.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from statistics import median_low

import msgspec
import numpy as np

from airflow_rocprof.core.judging.causes import what_changed, what_stayed
from airflow_rocprof.core.judging.kernels import replacement_text, replacements
from airflow_rocprof.core.judging.noise import Flags, Floats, Indices, log_normal_prior
from airflow_rocprof.core.model.comparisons import NightResult
from airflow_rocprof.core.model.subjects import Subjects
from airflow_rocprof.core.model.timings import CommandTime, Series, series_of
from airflow_rocprof.core.model.verdicts import Criteria, NightLabel, NightVerdict, WholeVerdict
from airflow_rocprof.core.nightly.rules import Findings, Past, Rules
from airflow_rocprof.core.nightly.whole import (
    Reading,
    Whole,
    reading_of_shapes,
    readings_of_commands,
    shares_of,
)
from airflow_rocprof.core.runs.run import Run

_PRIORS = {"shapes": log_normal_prior(0.009, 0.6), "kernels": log_normal_prior(0.035, 0.5)}
"""The noise where nothing is known. A benchmark times its shapes with more care than an application."""
_SMALLEST_PEER_GROUP = 64
_MOST_PEER_GROUPS = 4


class Onset(msgspec.Struct, frozen=True):
    """The fields of a verdict that pass from one regressed night to the next."""

    last_good: NightLabel | None
    first_bad: NightLabel
    slow_nights: int
    causes: tuple[str, ...] = ()
    unchanged: tuple[str, ...] = ()
    worsened_in: NightLabel | None = None

    def store_in(self, entry: NightVerdict) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            setattr(entry, name, value)


def find_onset(series: Series, night: Run, earlier: Iterable[Run], normal_ns: float) -> Onset:
    """Go back from a regressed night for as long as the times are nearer to the slow ones than to normal.

    :param earlier: The nights before it that measured the series, newest first.
    """
    slow_times = [night.timings[series].ns]
    first_bad = night
    for before in earlier:
        halfway = math.sqrt(normal_ns * median_low(slow_times))
        if before.timings[series].ns <= halfway:
            causes = tuple(what_changed(series, before, first_bad))
            unchanged = () if causes else tuple(what_stayed(series, before, first_bad))
            return Onset(before.label, first_bad.label, len(slow_times), causes, unchanged)
        slow_times.append(before.timings[series].ns)
        first_bad = before
    return Onset(None, first_bad.label, len(slow_times))


class Baseline:
    """Has one row per series, and the wholes. Takes the nights oldest first."""

    def __init__(self, series: Sequence[Series], of: Subjects, criteria: Criteria) -> None:
        self.rows = {each: row for row, each in enumerate(series)}
        self.onsets: dict[Series, Onset] = {}
        """Of the series whose last night regressed."""
        self.replaced: dict[Series, Series] = {}
        """For each new kernel of the night that is being judged, the one whose place it took."""
        self._series, self._of, self._criteria = series, of, criteria
        numbers = {setup: number for number, setup in enumerate(dict.fromkeys(s.setup for s in series))}
        self._setups = np.array([numbers[each.setup] for each in series])
        self._past = Past(len(series), criteria.window, _PRIORS[of])
        self._nights: list[Run] = []
        self._last_normal = np.full(len(series), -1)
        self._calls = np.full(len(series), np.nan)
        self._last_times = np.full(len(series), np.nan)
        self._begun: Run | None = None
        self._start_wholes()

    def _start_wholes(self) -> None:
        self._wholes = Whole(self._of, self._criteria), Whole("span", self._criteria)
        self._last_commands: dict[str, CommandTime] = {}

    def begin(self, night: Run) -> Floats:
        """Get ready to judge or add the next night, and return its times."""
        timings = list(map(night.timings.get, self.rows))
        times = np.log([timing.ns if timing else np.nan for timing in timings])
        if night is self._begun:
            return times
        self._begun, measured = night, np.isfinite(times)
        self._calls[measured] = np.array([timing.call_count for timing in timings if timing], dtype=float)
        last = next((each for each in reversed(self._nights) if each.commands), None)
        was_measured = np.isfinite(self._last_times)
        if measured.any() and set(self._setups[measured]).isdisjoint(self._setups[was_measured]):
            self._start_wholes()
        if last and night.commands:  # A command is not held against its time in another setup.
            known = {name for name, _ in last.command_setups}
            for name in known & {name for name, _ in night.command_setups - last.command_setups}:
                self._last_commands.pop(name, None)
        found = replacements(last.timings, night.timings) if last and night.commands else {}
        self.replaced = {new: old for new, old in found.items() if not self.recent_ns(new).size}
        for new, old in self.replaced.items():
            # The two are compared by the time of all their calls.
            shift = math.log(self._calls[self.rows[old]] / self._calls[self.rows[new]])
            self._past.inherit(self.rows[new], self.rows[old], shift)
        return times

    def recent_ns(self, series: Series) -> Floats:
        recent: Floats = self._past.times[self.rows[series]]
        return np.exp(recent[np.isfinite(recent)])

    def last_normal_night(self, series: Series) -> Run | None:
        number = self._last_normal[self.rows[series]]
        return self._nights[number] if number >= 0 else None

    def nights_of(self, series: Series) -> Iterator[Run]:
        """Those that measured it, newest first."""
        return (night for night in reversed(self._nights) if series in night.timings)

    def onset_of(self, series: Series, night: Run, normal_ns: float) -> Onset:
        """When a series began to be slow, given that it has regressed in the next night, ``night``."""
        if standing := self.onsets.get(series):
            return msgspec.structs.replace(standing, slow_nights=standing.slow_nights + 1)
        if old := self.replaced.get(series):
            return Onset(next(self.nights_of(old)).label, night.label, 1, (replacement_text(old, series),))
        return find_onset(series, night, self.nights_of(series), normal_ns)

    def rules(self, tonight: Floats) -> Rules:
        """It holds until the next night is added."""
        return Rules(self._past, tonight, self._peers(), self._criteria.min_change)

    def judge_wholes(
        self,
        times: Floats,
        commands: Mapping[str, CommandTime],
        rules: Rules,
        *,
        measured_twice: bool = False,
    ) -> list[WholeVerdict | None]:
        """The verdicts on the overall time and on the span."""
        readings = self._readings(times, commands, rules.level, np.zeros(len(times), dtype=bool))
        floor = self._floor(times, rules)
        return [
            reading and whole.judge(reading, floor, measured_twice=measured_twice)
            for whole, reading in zip(self._wholes, readings, strict=True)
        ]

    def _floor(self, times: Floats, rules: Rules) -> float:
        """How far the whole moves if its subjects each come near their limits, independently."""
        shares = shares_of(np.where(np.isfinite(times), rules.level, np.nan), self._calls)
        return float(np.linalg.norm(shares * rules.limit))

    def _readings(
        self, times: Floats, commands: Mapping[str, CommandTime], level: Floats, accepted: Flags
    ) -> tuple[Reading | None, Reading | None]:
        if self._of == "kernels":
            forgiven_ns = np.nansum(((np.exp(times) - np.exp(level)) * self._calls)[accepted])
            return readings_of_commands(self._last_commands, commands, float(forgiven_ns))
        if not np.isfinite(times).any():
            return None, None
        return reading_of_shapes(self._last_times, times, level, self._calls, accepted), None

    def add(self, night: Run, rules: Rules | None = None) -> None:
        """``rules`` saves making it again, if the night has just been judged by it."""
        night = night.without_spoiled_times()
        times = self.begin(night)
        measured = np.isfinite(times)
        accepted = np.zeros_like(measured)
        accepted[[self.rows[series] for series in night.accepted_series()]] = True
        get_rules = cache(lambda: rules or self.rules(times))
        stored = night.comparison if isinstance(night.comparison, NightResult) else None
        found = self._recall(stored, times, get_rules) if stored else get_rules().judge(times)

        level = np.where(np.isnan(found.level), self._past.level(), found.level)
        readings = self._readings(times, night.commands, level, accepted)
        # The stored whole of a disturbed night is of times that are now left out.
        verdicts = (stored.overall, stored.span) if stored and not stored.disturbed else (None, None)
        for whole, reading, verdict in zip(self._wholes, readings, verdicts, strict=True):
            if reading:
                whole.add(reading, lambda: self._floor(times, get_rules()), verdict, accepted=night.accepted)
        self._last_commands |= night.commands
        if measured.any():
            self._last_times = times

        slower = found.slower & ~accepted
        self._track_onsets(night, measured, slower, found.level)
        self._past.add(times, found, accepted)
        self._last_normal[measured & (accepted | ~(found.slower | found.faster))] = len(self._nights)
        self._nights.append(night)

    def _recall(self, stored: NightResult, times: Floats, get_rules: Callable[[], Rules]) -> Findings:
        """What a night's stored verdicts found, unless an earlier night was accepted after it was judged."""
        level, drift = np.full((2, len(times)), np.nan)
        nights = np.zeros(len(times), dtype=np.intp)
        slower, faster = np.zeros((2, len(times)), dtype=bool)
        for entry in stored.verdicts:
            if entry.baseline_ns and (row := self.rows.get(series_of(entry))) is not None:
                level[row], nights[row] = math.log(entry.baseline_ns), entry.nights
                drift[row] = math.nan if entry.drift is None else entry.drift
                slower[row], faster[row] = entry.verdict == "regressed", entry.verdict == "improved"
        slower &= np.expm1(times - level) >= self._criteria.min_change
        found = Findings(level, times - np.log1p(drift), nights, slower, faster)
        outdated = self._past.recall(times, found, self._criteria.min_change)
        if outdated.any():
            anew = get_rules().judge(times)
            found.slower[outdated], found.level[outdated] = anew.slower[outdated], anew.level[outdated]
        return found

    def _track_onsets(self, night: Run, measured: Flags, slower: Flags, level: Floats) -> None:
        for row in np.flatnonzero(measured & ~slower & np.isfinite(self._past.held)).tolist():
            self.onsets.pop(self._series[row], None)
        for row in np.flatnonzero(slower).tolist():
            series = self._series[row]
            entry = (night.outliers or {}).get(series)
            # A stored onset may date from before an acceptance. Then it is found anew.
            if entry and entry.first_bad and not self._past.was_accepted[row]:
                self.onsets[series] = msgspec.convert(entry, Onset, from_attributes=True)
            else:
                self.onsets[series] = self.onset_of(series, night, math.exp(level[row]))

    def _peers(self) -> Iterator[Indices]:
        """Series of one setup that take about as long: short kernels are the noisier ones."""
        level = self._past.level()
        for setup in np.unique(self._setups):
            rows = np.flatnonzero((self._setups == setup) & np.isfinite(level))
            groups = min(max(len(rows) // _SMALLEST_PEER_GROUP, 1), _MOST_PEER_GROUPS)
            yield from np.array_split(rows[np.argsort(level[rows])], groups)
