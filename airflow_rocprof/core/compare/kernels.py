"""What is said of kernels beside their verdicts: which have gone, and how calls and total time changed."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.timings import Series, series_of
from airflow_rocprof.core.model.verdicts import Comparison, ShapeVerdict

_NO_KERNEL = "No kernel was recorded. That takes a GPU, and a profiler that writes rocpd databases."


def of_kernels(
    comparison: Comparison,
    before: Mapping[Series, Measurement],
    now: Mapping[Series, Measurement],
    failed_shards: Collection[str],
) -> Comparison:
    """Complete a comparison with the kernels that only ``before`` has, and with all calls and total times.

    No plan says which kernels to expect. So a run fails if it did not come to its end, or recorded nothing.
    """
    listed = {entry.shape for entry in comparison.verdicts}
    gone = [_gone(timing, failed_shards) for series, timing in before.items() if series.shape not in listed]
    if failed_shards:
        failure = f"Not every kernel was measured, because {', '.join(sorted(failed_shards))} failed."
    else:
        failure = "" if now else _NO_KERNEL
    verdicts = [_with_totals(entry, before, now) for entry in (*comparison.verdicts, *gone)]
    if failure:  # What a run did not get to is no time saved.
        verdicts = [replace(entry, baseline_total_ns=None) for entry in verdicts]
    return replace(comparison, of="kernels", verdicts=verdicts, failure=failure)


def _gone(timing: Measurement, failed_shards: Collection[str]) -> ShapeVerdict:
    """A program may stop calling a kernel. A named command's result has the command's name."""
    command = timing.shape.launch and timing.shape.launch.command
    is_cut_short = command in failed_shards if command else bool(failed_shards)
    return ShapeVerdict(
        shape=timing.shape,
        verdict="missing" if is_cut_short else "vanished",
        baseline_ns=timing.ns,
        device_model=timing.device_model,
        method=timing.method,
    )


def _with_totals(
    entry: ShapeVerdict, before: Mapping[Series, Measurement], now: Mapping[Series, Measurement]
) -> ShapeVerdict:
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


def _totals(timing: Measurement | None) -> tuple[int | None, int | None]:
    return (timing.call_count, timing.total_ns) if timing else (0, 0)
