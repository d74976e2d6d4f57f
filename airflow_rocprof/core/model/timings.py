"""A subject's time: the one figure that stands for its measurements, wherever it is shown or used."""

from collections.abc import Iterable
from itertools import groupby
from statistics import median
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from airflow_rocprof.core.model.measurements import KernelTime, Timing
from airflow_rocprof.core.model.subjects import Subject
from airflow_rocprof.core.model.verdicts import SubjectVerdict
from airflow_rocprof.core.util.grouping import grouped

T = TypeVar("T", bound=Timing)


class Setup(msgspec.Struct, frozen=True, gc=False):
    """Where and how something was measured."""

    device_model: str
    method: str

    def __str__(self) -> str:
        return f"{self.device_model or 'an unnamed device'} with {self.method or 'an unnamed method'}"


class Series(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """What must be equal for two timings to be compared."""

    subject: Subject
    setup: Setup


def series_of(entry: Timing | SubjectVerdict) -> Series:
    return Series(entry.subject, Setup(entry.device_model, entry.method))


def labels_of(row: T) -> T:
    """All that a timing shares with its repeats."""
    return replace(row, ns=0, round=None)


def repeated_times(rows: Iterable[T]) -> dict[T, tuple[float, ...]]:
    """The times of the rows, by ``labels_of``."""
    # Tuples, because a list per shape keeps the garbage collector busy.
    repeats: dict[T, tuple[float, ...]] = {}
    for labels, run in groupby(rows, key=labels_of):
        repeats[labels] = (*repeats.get(labels, ()), *(row.ns for row in run))
    return repeats


def typical_timings(rows: Iterable[T]) -> dict[Series, T]:
    """The median of each shape's repeats. Of several kernels, or shards, the fastest counts."""
    timings: dict[Series, T] = {}
    for labels, times in repeated_times(rows).items():
        series, ns = series_of(labels), median(times)
        if series not in timings or ns < timings[series].ns:
            timings[series] = replace(labels, ns=ns)
    return timings


def pooled(rows: Iterable[KernelTime]) -> list[KernelTime]:
    """Where shards ran the same kernel, all their calls count."""
    alike = grouped(((series_of(row), row.build, row.round), row) for row in rows)
    kernels = []
    for parts in alike.values():
        calls, total_ns = sum(row.call_count for row in parts), sum(row.total_ns for row in parts)
        main = max(parts, key=lambda row: row.call_count)
        waiting_ns = sum(row.waiting_ns for row in parts)
        ns = (total_ns - waiting_ns) / calls
        kernels.append(replace(main, ns=ns, call_count=calls, total_ns=total_ns, waiting_ns=waiting_ns))
    return kernels


class CommandTime(NamedTuple):
    total_ns: float
    """Of all its kernels."""
    span_ns: float
    """From the start of its first kernel to the end of its last. 0 if that is not known."""


def command_times(rows: Iterable[KernelTime]) -> dict[str, CommandTime]:
    """For each command of an application, by its name."""
    times: dict[str, CommandTime] = {}
    for row in rows:
        total_ns, span_ns = times.get(row.subject.command, (0, 0))
        times[row.subject.command] = CommandTime(total_ns + row.total_ns, max(span_ns, row.span_ns))
    return times
