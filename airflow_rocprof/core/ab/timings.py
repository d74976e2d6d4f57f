"""The timings of two builds, matched by shape and by round."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Self

from airflow_rocprof.core.model.measurements import Timing
from airflow_rocprof.core.model.shard_result import BuildRecord, ShardResult
from airflow_rocprof.core.model.subjects import Subject, Subjects
from airflow_rocprof.core.model.timings import Series, series_of, typical_timings
from airflow_rocprof.core.runs.run import Run, open_run
from airflow_rocprof.core.runs.shards import planned_shards
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.grouping import grouped
from airflow_rocprof.core.util.locations import Location
from airflow_rocprof.core.util.store import Store
from airflow_rocprof.core.util.terminal import count_of

_NAMES_OF_SIDES = (
    ({"a"}, {"b"}),
    ({"old", "before", "base", "baseline", "reference"}, {"new", "after", "head", "candidate"}),
)

ByRound = dict[int, Timing]
BuildTimings = dict[Series, dict[str, ByRound]]
"""One build's time for each series, shard and round."""


@dataclass(frozen=True, kw_only=True)
class AbTimings:
    """All that an A/B measured."""

    a: Sequence[Timing]
    b: Sequence[Timing]
    build_a: BuildRecord = field(default_factory=lambda: BuildRecord(name="A"))
    build_b: BuildRecord = field(default_factory=lambda: BuildRecord(name="B"))
    failed: Mapping[Subject, str] = field(default_factory=dict)
    """The shapes that a build did not measure in some turn, each with the reason."""
    results: Mapping[str, ShardResult] = field(default_factory=dict)
    shards: int = 0
    """How many shards the whole run has. By default those that the timings name."""
    of: Subjects = "shapes"
    failed_shards: Collection[str] = ()
    disturbed: list[str] = field(default_factory=list)
    disturbed_subjects: Collection[Subject] = ()
    unlisted: Sequence[str] = ()

    @classmethod
    def of_run(cls, run: Run, builds: Sequence[BuildRecord], shards: int = 0) -> Self:
        a, b = ([row for row in run.rows if row.build == build.name] for build in builds)
        return cls(
            a=a,
            b=b,
            build_a=builds[0],
            build_b=builds[1],
            failed=_failures(run),
            results=run.shards,
            shards=max(shards, len(run.shards)),
            of=run.of,
            failed_shards=run.failed_shards,
            disturbed=run.disturbances(),
            disturbed_subjects=run.disturbed_subjects(),
            unlisted=run.unlisted,
        )


@dataclass(frozen=True, eq=False)
class Pair:
    """One series in one shard, with both builds."""

    series: Series
    shard: str
    a: ByRound
    b: ByRound

    @cached_property
    def differences(self) -> dict[int, float]:
        """The logarithm of B's time over A's, for each round that has both."""
        return {
            number: math.log(self.b[number].ns / a.ns) for number, a in self.a.items() if number in self.b
        }

    @cached_property
    def baseline_ns(self) -> float:
        return typical_ns(self.a)


def timings_by_round(rows: Iterable[Timing]) -> BuildTimings:
    """All calls of one turn make one time: they share a process, and are no independent evidence."""
    turns = grouped(((row.shard, row.round or 0), row) for row in rows)
    timings: BuildTimings = {}
    for (shard, number), calls in turns.items():
        for series, timing in typical_timings(calls).items():
            timings.setdefault(series, {}).setdefault(shard, {})[number] = timing
    return timings


def pair_up(a: BuildTimings, b: BuildTimings) -> list[Pair]:
    """Runs that were split in different ways have no shard in common. Their fastest are then paired."""
    pairs = []
    for series, of_b in b.items():
        if not (of_a := a.get(series)):
            continue
        if shared := [shard for shard in of_b if shard in of_a]:
            pairs += [Pair(series, shard, of_a[shard], of_b[shard]) for shard in shared]
        else:
            shard = fastest_shard(of_b)
            pairs.append(Pair(series, shard, of_a[fastest_shard(of_a)], of_b[shard]))
    return pairs


def fastest_shard(shards: dict[str, ByRound]) -> str:
    return min(shards, key=lambda shard: typical_ns(shards[shard]))


def typical_ns(rounds: ByRound) -> float:
    return math.exp(median(math.log(timing.ns) for timing in rounds.values()))


def open_ab(
    store: Store, location: Location, plan_dir: Location | None = None, of: Subjects | None = None
) -> AbTimings:
    """From one run that has both builds."""
    run = _open_rounds(store, location, plan_dir, of)
    if not (run.rows or run.shards or run.missing or plan_dir):
        raise InputError(f"{location} has no timings.")
    builds = run.builds() or [BuildRecord(name="A"), BuildRecord(name="B")]
    if len(builds) != 2:
        raise InputError(f"{location} is no A/B: it needs two builds, and has {_listed(builds)}.")
    if run.rows and not run.shards:
        builds = _a_then_b(builds, run.rows, location)
    return AbTimings.of_run(run, builds, planned_shards(store, plan_dir))


def open_two(store: Store, a: Location, b: Location, of: Subjects | None = None) -> AbTimings:
    """From two runs that have one build each."""
    first = _open_rounds(store, a, None, of)
    second, builds = _open_rounds(store, b, None, first.of), []
    for location, run in ((a, first), (b, second)):
        if len(found := run.builds()) > 1:
            raise InputError(
                f"{location} has {_listed(found)}. Give each build its own file, or give one file with "
                "both and no baseline."
            )
        builds.append(found[0] if found and found[0].name else BuildRecord(name=run.label.name))
    if not first.rows:
        raise InputError(f"The baseline {a} has no timings.")
    return AbTimings(
        a=first.rows,
        b=second.rows,
        build_a=builds[0],
        build_b=builds[1],
        failed=_failures(first) | _failures(second),
        of=first.of,
        failed_shards={*first.failed_shards, *second.failed_shards},
        disturbed=first.disturbances() + second.disturbances(),
        disturbed_subjects=first.disturbed_subjects() | second.disturbed_subjects(),
        unlisted=second.unlisted or first.unlisted,
    )


def _open_rounds(store: Store, location: Location, plan_dir: Location | None, of: Subjects | None) -> Run:
    run = open_run(store, location, plan_dir, of)
    if any(row.round is None for row in run.rows):
        raise InputError(
            f"{location} has timings without a round. A paired comparison needs the column `round`, with "
            "the same number for the turns of the two builds that belong together."
        )
    return run


def _a_then_b(builds: list[BuildRecord], rows: Iterable[Timing], location: Location) -> list[BuildRecord]:
    """The two builds of a CSV, by what their names say, or else by their first rows."""
    words = [set(re.findall(r"[a-z0-9]+", build.name.lower())) for build in builds]
    first, second = words[0] - words[1], words[1] - words[0]
    for of_a, of_b in _NAMES_OF_SIDES:
        if first & of_a and second & of_b:
            return builds
        if first & of_b and second & of_a:
            return builds[::-1]
    latest: dict[object, int] = {}
    for row in rows:
        key, number = (row.build, row.shard, row.kernel, series_of(row)), row.round or 0
        if number < latest.get(key, 0):
            raise InputError(
                f"{location} does not say which of its {_listed(builds)} is A, since its rows are not in the "
                "order of their rounds. Name the builds A and B, or give each its own file."
            )
        latest[key] = number
    return builds


def _failures(run: Run) -> dict[Subject, str]:
    """A failure that names no shape, such as a crash after the last timing, ends the rounds of them all."""
    errors = {name: result.error for name, result in run.shards.items() if not result.missing}
    cut_short: dict[Subject, str] = {
        row.subject: errors[row.shard] for row in run.rows if errors.get(row.shard)
    }
    return cut_short | dict(run.missing or {})


def _listed(builds: list[BuildRecord]) -> str:
    names = ", ".join(build.name or "one without a name" for build in builds[:5])
    return f"{count_of(len(builds), 'build')} ({names})"
