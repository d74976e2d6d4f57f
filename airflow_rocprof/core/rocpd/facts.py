"""What single databases say: whether they are sound, and their kernels' resources and times."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection, OperationalError
from typing import cast

from airflow_rocprof.core.model.measurements import KernelTime
from airflow_rocprof.core.model.shard_result import KernelResources
from airflow_rocprof.core.model.subjects import Kernel
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.rocpd.layout import Partition
from airflow_rocprof.core.rocpd.processes import LAUNCH_SIZES, UNKNOWN, Process
from airflow_rocprof.core.rocpd.sources import open_source
from airflow_rocprof.core.rocpd.sqlite import count_rows
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

_DISPATCHES = "rocpd_kernel_dispatch"
_COUNTERS = "rocpd_pmc_event"
_TIMES = f"""
    SELECT (SELECT display_name FROM {{info_kernel_symbol}} WHERE id = kernel_id),
           (SELECT coalesce(nullif(product_name, ''), name) FROM {{info_agent}} WHERE id = agent_id),
           {LAUNCH_SIZES}, count(*), total(end - start), min(start), max(end)
    FROM {{kernel_dispatch}} WHERE end > start
    GROUP BY kernel_id, agent_id, grid_size_x, grid_size_y, grid_size_z,
             workgroup_size_x, workgroup_size_y, workgroup_size_z"""


def check_database(path: Path) -> None:
    """Read every page of the file."""
    with opened(path) as (connection, _):
        (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise InputError(f"{location_of(path)} is damaged: {finding.splitlines()[-1]}.")


def dispatch_count(path: Path) -> int:
    with opened(path) as (connection, partitions):
        return sum(count_rows(connection, _DISPATCHES + partition.uuid) for partition in partitions)


def kernel_resources(paths: Iterable[Path]) -> dict[str, KernelResources]:
    """The registers and memory of each kernel that ran, by the name that reports show."""
    resources = {}
    for path in paths:
        with opened(path) as (connection, partitions):
            for partition in partitions:
                for name, *figures in connection.execute(_resources_query(partition)):
                    resources[name] = KernelResources(*figures)
    return resources


def _resources_query(partition: Partition) -> str:
    # A dispatch's segments include what the launch adds to the kernel's static needs.
    return f"""
        SELECT display_name, arch_vgpr_count, accum_vgpr_count, sgpr_count,
               coalesce(lds, group_segment_size), coalesce(scratch, private_segment_size)
        FROM (SELECT kernel_id, max(group_segment_size) AS lds, max(private_segment_size) AS scratch
              FROM {partition.table(_DISPATCHES)} GROUP BY kernel_id)
        JOIN {partition.table("rocpd_info_kernel_symbol")} ON id = kernel_id
        WHERE display_name NOT NULL
    """


@contextmanager
def opened(path: Path) -> Iterator[tuple[Connection, tuple[Partition, ...]]]:
    with tempfile.TemporaryDirectory(prefix="rocprof-") as scratch:
        source = open_source(path, Path(scratch))
        with source.connect() as connection:
            try:
                yield connection, source.partitions
            except OperationalError as error:
                if source.version.partition(".")[0] == "3" or not str(error).startswith("no such"):
                    raise
                raise InputError(
                    f"{location_of(path)} has rocpd schema {source.version}, "
                    "and kernels are read only from 3.x."
                ) from error


def kernel_times(databases: Sequence[Path], *, command: str = "") -> list[KernelTime]:
    """One timing for each kernel: the mean of its calls, which also moves if only some of them get slower."""
    from airflow_rocprof.core.rocpd.time_use import AllRanks  # Parsing a DAG must not load NumPy.

    calls, totals, span_ns, job = Counter[Series](), Counter[Series](), 0, AllRanks()
    for path in databases:
        with opened(path) as (connection, partitions):
            for partition in partitions:
                if _DISPATCHES not in partition.tables:
                    continue
                # Collecting counters runs the kernels one at a time, which is no match for a plain trace.
                method = "kernel-trace+counters" if _has_counters(connection, partition) else "kernel-trace"
                process, moments = Process(connection, partition), []
                for name, model, grid, workgroup, count, total, *ends in process.select(_TIMES):
                    key = Series(
                        Kernel(name or UNKNOWN, grid, workgroup, command), Setup(model or "", method)
                    )
                    calls[key] += count
                    totals[key] += round(total)
                    moments += ends
                span_ns = max(span_ns, round(max(moments, default=0) - min(moments, default=0)))
                job.add(process, command, method)
    waiting = job.waiting_ns()
    return [
        KernelTime(
            subject=cast(Kernel, series.subject),
            ns=(totals[series] - waiting[series]) / count,
            call_count=count,
            total_ns=totals[series],
            waiting_ns=waiting[series],
            span_ns=span_ns,
            ranks=() if place else job.ranks(),
            device_model=series.setup.device_model,
            method=series.setup.method,
        )
        for place, (series, count) in enumerate(calls.items())
    ]


def _has_counters(connection: Connection, partition: Partition) -> bool:
    """The driver's events, such as a queue's eviction, are in the same table, and belong to no dispatch."""
    if _COUNTERS not in partition.tables:
        return False
    of_dispatches = f"event_id IN (SELECT event_id FROM {partition.table(_DISPATCHES)})"
    query = f"SELECT 1 FROM {partition.table(_COUNTERS)} WHERE {of_dispatches} LIMIT 1"
    return bool(connection.execute(query).fetchone())
