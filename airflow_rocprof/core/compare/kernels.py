"""What is said of kernels beside their verdicts: which have gone, and how calls and total time changed."""

from collections.abc import Mapping

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.timings import Series, series_of
from airflow_rocprof.core.model.verdicts import ShapeVerdict


def with_totals(
    verdicts: list[ShapeVerdict],
    before: Mapping[Series, Measurement],
    now: Mapping[Series, Measurement],
    *,
    run_failed: bool,
) -> list[ShapeVerdict]:
    """Fill in each kernel's calls and total time, and add those that only ``before`` has.

    A program may stop calling a kernel. That is a fault only if the run did not come to its end.
    """
    listed = {entry.shape for entry in verdicts}
    gone = [
        ShapeVerdict(
            shape=series.shape,
            verdict="missing" if run_failed else "vanished",
            baseline_ns=timing.ns,
            device_model=timing.device_model,
            method=timing.method,
        )
        for series, timing in before.items()
        if series.shape not in listed
    ]
    for entry in (*verdicts, *gone):
        if timing := now.get(series_of(entry)):
            entry.call_count, entry.total_ns = timing.call_count, timing.total_ns
        if timing := before.get(series_of(entry)):
            entry.baseline_call_count, entry.baseline_total_ns = timing.call_count, timing.total_ns
    return [*verdicts, *gone]
