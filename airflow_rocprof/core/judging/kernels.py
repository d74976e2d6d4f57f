"""What is said of kernels beside their verdicts: which came and went, and how their calls changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import AbResult, NightResult
from airflow_rocprof.core.model.measurements import KernelTime, Timing
from airflow_rocprof.core.model.subjects import Kernel, command_of
from airflow_rocprof.core.model.timings import Series, series_of
from airflow_rocprof.core.model.verdicts import SubjectVerdict

C = TypeVar("C", NightResult, AbResult)
V = TypeVar("V", bound=SubjectVerdict)

_NO_KERNEL = "No kernel was recorded. That takes a GPU, and a profiler that writes rocpd databases."


def replacements(before: Mapping[Series, Timing], now: Mapping[Series, Timing]) -> dict[Series, Series]:
    """For kernels that came, the vanished ones whose places they took.

    A pair is one kernel with another launch size, or else two kernels with as many calls, longest first.
    """
    gone, came = (
        [row for series, row in one.items() if series not in other and isinstance(row, KernelTime)]
        for one, other in ((before, now), (now, before))
    )
    net_loss = sum(row.total_ns for row in came) - sum(row.total_ns for row in gone)
    pairs: dict[KernelTime, KernelTime] = {}
    for old, new in _alike(gone, came, lambda row: row.subject.name):
        # Of many sizes, as with requests of any length, none takes another's place.
        if len(old) == len(new) == 1:
            pairs[new[0]] = old[0]
    paired = {*pairs, *pairs.values()}
    gone, came = ([row for row in rows if row not in paired] for rows in (gone, came))
    for old, new in _alike(gone, came, lambda row: row.call_count):
        if len(old) == len(new):
            pairs.update(zip(new, old, strict=True))
    # A kernel that also does the work of other vanished ones is not held against just one of them.
    return {
        series_of(new): series_of(old)
        for new, old in pairs.items()
        if new.total_ns - old.total_ns <= max(0, 2 * net_loss)
    }


def _alike(
    gone: list[KernelTime], came: list[KernelTime], key: Callable[[KernelTime], Hashable]
) -> Collection[tuple[list[KernelTime], list[KernelTime]]]:
    """Both in groups of one command, one setup and one key, longest first."""
    groups = defaultdict[Hashable, tuple[list[KernelTime], list[KernelTime]]](lambda: ([], []))
    for side, rows in enumerate((gone, came)):
        for row in sorted(rows, key=lambda row: -row.total_ns):
            groups[row.subject.command, series_of(row).setup, key(row)][side].append(row)
    return groups.values()


def replacement_text(old: Series, new: Series) -> str:
    was, now = old.subject, new.subject
    if isinstance(was, Kernel) and isinstance(now, Kernel) and was.name == now.name:
        return f"launched before with grid={was.grid} workgroup={was.workgroup}"
    return f"took the place of {was}"


def of_kernels(
    comparison: C,
    kind: type[SubjectVerdict],
    before: Mapping[Series, Timing],
    now: Mapping[Series, Timing],
    failed_shards: Collection[str],
) -> C:
    """Complete a comparison with the kernels that only ``before`` has, and with all calls and total times.

    No plan says which kernels to expect. So a run fails if it did not come to its end, or recorded nothing.
    """
    listed = {entry.subject for entry in comparison.verdicts}
    gone: list[SubjectVerdict] = [
        _gone(kind, timing, failed_shards)
        for series, timing in before.items()
        if series.subject not in listed
    ]
    if failed_shards:
        failure = f"Not every kernel was measured, because {', '.join(sorted(failed_shards))} failed."
    else:
        failure = "" if now else _NO_KERNEL
    verdicts = [_with_totals(entry, before, now) for entry in (*comparison.verdicts, *gone)]
    if failure:  # What a run did not get to is no time saved.
        verdicts = [replace(entry, baseline_total_ns=None) for entry in verdicts]
    return replace(comparison, of="kernels", verdicts=verdicts, failure=failure)


def _gone(kind: type[V], timing: Timing, failed_shards: Collection[str]) -> V:
    """A program may stop calling a kernel. A named command's result has the command's name."""
    command = command_of(timing.subject)
    is_cut_short = command in failed_shards if command else bool(failed_shards)
    return kind(
        subject=timing.subject,
        verdict="missing" if is_cut_short else "vanished",
        baseline_ns=timing.ns,
        device_model=timing.device_model,
        method=timing.method,
    )


def _with_totals(entry: V, before: Mapping[Series, Timing], now: Mapping[Series, Timing]) -> V:
    """A kernel that a run lacks had no calls in it. Without an earlier run, that is not known."""
    series = series_of(entry)
    calls, total_ns = _totals(now.get(series)) if entry.verdict != "missing" else (None, None)
    calls_before, total_before = _totals(before.get(series)) if before else (None, None)
    return replace(
        entry,
        call_count=calls,
        total_ns=total_ns,
        baseline_call_count=calls_before,
        baseline_total_ns=total_before,
    )


def _totals(timing: Timing | None) -> tuple[int | None, int | None]:
    return (timing.call_count, round(timing.total_ns)) if timing else (0, 0)
