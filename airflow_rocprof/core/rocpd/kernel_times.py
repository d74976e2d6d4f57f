"""The time of each kernel in some databases, by its name and launch size."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from sqlite3 import Connection
from statistics import median

from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.shapes import KernelLaunch, Shape
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.rocpd.facts import opened
from airflow_rocprof.core.rocpd.layout import Partition

_DISPATCHES = "rocpd_kernel_dispatch"
_COUNTERS = "rocpd_pmc_event"


def kernel_times(databases: Sequence[Path], *, command: str = "") -> list[Measurement]:
    """One timing for each kernel: the median of its calls, which a slow first call does not move."""
    durations: dict[Series, array[int]] = defaultdict(lambda: array("q"))
    for path in databases:
        with opened(path) as (connection, partitions):
            for partition in partitions:
                for series, times in _read(connection, partition, command):
                    durations[series].extend(times)
    return [
        Measurement(
            series.shape,
            float(median(times)),
            kernel=series.shape.launch.name if series.shape.launch else "",
            call_count=len(times),
            total_ns=sum(times),
            device_model=series.setup.device_model,
            method=series.setup.method,
        )
        for series, times in durations.items()
    ]


def _read(
    connection: Connection, partition: Partition, command: str
) -> Iterator[tuple[Series, Iterator[int]]]:
    if _DISPATCHES not in partition.tables:
        return
    # Collecting counters runs the kernels one at a time, so those times are no match for a plain trace's.
    method = "kernel-trace+counters" if _has_counters(connection, partition) else "kernel-trace"
    for name, model, grid, workgroup, times in connection.execute(_query(partition)):
        launch = KernelLaunch(name or "(unknown)", grid, workgroup, command)
        yield Series(Shape.of_kernel(launch), Setup(model or "", method)), map(int, times.split(","))


def _has_counters(connection: Connection, partition: Partition) -> bool:
    if _COUNTERS not in partition.tables:
        return False
    return bool(connection.execute(f"SELECT 1 FROM {partition.table(_COUNTERS)} LIMIT 1").fetchone())


def _query(partition: Partition) -> str:
    grid, workgroup = (", ".join(f"{kind}_size_{axis}" for axis in "xyz") for kind in ("grid", "workgroup"))
    # One text of durations for each kernel is far quicker to fetch than a row for each call.
    return f"""
        SELECT (SELECT display_name FROM {partition.table("rocpd_info_kernel_symbol")} WHERE id = kernel_id),
               (SELECT coalesce(nullif(product_name, ''), name)
                FROM {partition.table("rocpd_info_agent")} WHERE id = agent_id),
               printf('%dx%dx%d', {grid}), printf('%dx%dx%d', {workgroup}),
               group_concat(CAST(end - start AS INTEGER))
        FROM {partition.table(_DISPATCHES)} WHERE end > start
        GROUP BY kernel_id, agent_id, {grid}, {workgroup}
    """
