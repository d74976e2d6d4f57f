"""Copy from the timings to the verdicts: each shape's label, and the command that times a slower one."""

import shlex
from collections.abc import Iterable

from airflow_rocprof.core.model.comparisons import AnyComparison, NightResult
from airflow_rocprof.core.model.measurements import Measurement, Timing
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import BenchRun
from airflow_rocprof.core.process.loaded import BENCH_PROGRAMS
from airflow_rocprof.core.runs.run import Run


def describe_shapes(comparison: AnyComparison, before: Iterable[Timing], now: Iterable[Timing]) -> None:
    old, new = (
        {series_of(row): row for row in rows if isinstance(row, Measurement)} for rows in (before, now)
    )
    for entry in comparison.verdicts:
        timing = new.get(series_of(entry)) or old.get(series_of(entry))
        entry.label = timing.label if timing else ""
    for entry in comparison.losers():
        if timing := new.get(series_of(entry)):
            earlier = old.get(series_of(entry))
            entry.run = _bench_run(timing)
            # A night of an earlier release has no command, and is timed as this one was.
            entry.baseline_run = _bench_run(earlier, timing.command) if earlier else None


def describe_night(comparison: NightResult, night: Run, earlier: Iterable[Run]) -> None:
    """The baseline is the last good night of the shape that loses most, or else the night before."""
    losers, nights = comparison.losers(), [each for each in earlier if each.label is not night.label]
    worst = series_of(losers[0]) if losers else None
    good = losers[0].last_good if losers else None
    candidates = [each for each in nights if each.timings and (not worst or worst in each.timings)]
    named = [each for each in candidates if good and each.label.name == good.name]
    before = (named or candidates or [Run(timings={})])[-1]
    describe_shapes(comparison, before.timings.values(), night.timings.values())
    if comparison.reproducible():
        old, new = (next(iter(run.builds()), BuildRecord()) for run in (before, night))
        comparison.slowed_between = old, new


def _bench_run(timing: Measurement, otherwise: str = "") -> BenchRun | None:
    """A CSV may hold anything, and a reproducer runs only AMD's programs."""
    try:
        argv = tuple(shlex.split(timing.command or otherwise))
    except ValueError:
        return None
    return BenchRun(argv, timing.solution, timing.kernel) if argv and argv[0] in BENCH_PROGRAMS else None
