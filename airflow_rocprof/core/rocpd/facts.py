"""What single databases say: whether they are sound, and their kernels' resources and times."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import OperationalError
from typing import cast

from airflow_rocprof.core.model.measurements import KernelTime
from airflow_rocprof.core.model.shard_result import KernelResources
from airflow_rocprof.core.model.subjects import Kernel
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.rocpd.processes import LAUNCH_SIZES, UNKNOWN, Agent, Process
from airflow_rocprof.core.rocpd.sources import open_source
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

_TIMES = f"""
    SELECT (SELECT display_name FROM {{info_kernel_symbol}} WHERE id = kernel_id),
           (SELECT coalesce(nullif(product_name, ''), name) FROM {{info_agent}} WHERE id = agent_id),
           {LAUNCH_SIZES}, count(*), total(end - start), min(start), max(end)
    FROM {{kernel_dispatch}} WHERE end > start
    GROUP BY kernel_id, agent_id, grid_size_x, grid_size_y, grid_size_z,
             workgroup_size_x, workgroup_size_y, workgroup_size_z"""
# A dispatch's segments include what the launch adds to the kernel's static needs.
_RESOURCES = """
    SELECT display_name, arch_vgpr_count, accum_vgpr_count, sgpr_count,
           coalesce(lds, group_segment_size), coalesce(scratch, private_segment_size)
    FROM (SELECT kernel_id, max(group_segment_size) AS lds, max(private_segment_size) AS scratch
          FROM {kernel_dispatch} GROUP BY kernel_id)
    JOIN {info_kernel_symbol} ON id = kernel_id WHERE display_name NOT NULL"""
# The driver's events, such as a queue's eviction, are in the counters' table too, and belong to no dispatch.
_A_COUNTER = "SELECT 1 FROM {pmc_event} WHERE event_id IN (SELECT event_id FROM {kernel_dispatch}) LIMIT 1"


@contextmanager
def _processes_in(path: Path) -> Iterator[list[Process]]:
    """Of any schema version, as long as the block's queries fit it."""
    with tempfile.TemporaryDirectory(prefix="rocprof-") as scratch:
        source = open_source(path, Path(scratch))
        with source.connect() as connection:
            try:
                yield [Process(connection, partition) for partition in source.partitions]
            except OperationalError as error:
                if source.partitions[0].has_known_schema or not str(error).startswith("no such"):
                    raise
                raise InputError(
                    f"{location_of(path)} has rocpd schema {source.version}, "
                    "and kernels are read only from 3.x."
                ) from error


def check_database(path: Path) -> None:
    """Read every page of the file."""
    with _processes_in(path) as processes:
        finding = processes[0].text("PRAGMA quick_check(1)")
    if finding != "ok":
        raise InputError(f"{location_of(path)} is damaged: {finding.splitlines()[-1]}.")


def dispatch_count(path: Path) -> int:
    with _processes_in(path) as processes:
        return sum(each.select("SELECT count(*) FROM {kernel_dispatch}").fetchone()[0] for each in processes)


def kernel_resources(paths: Iterable[Path]) -> dict[str, KernelResources]:
    """The registers and memory of each kernel that ran, by the name that reports show."""
    resources: dict[str, KernelResources] = {}
    for path in paths:
        with _processes_in(path) as processes:
            rows = (row for process in processes for row in process.select(_RESOURCES))
            resources |= {name: KernelResources(*figures) for name, *figures in rows}
    return resources


def agents_with_kernels(paths: Iterable[Path]) -> set[tuple[str, Agent]]:
    """Each with its host's name."""
    found = set()
    for path in paths:
        with _processes_in(path) as processes:
            for process in (each for each in processes if each.partition.has_known_schema):
                used = {
                    agent for (agent,) in process.select("SELECT DISTINCT agent_id FROM {kernel_dispatch}")
                }
                found |= {(process.host, process.agents[agent]) for agent in used & process.agents.keys()}
    return found


def kernel_times(databases: Sequence[Path], *, command: str = "") -> list[KernelTime]:
    """One timing for each kernel: the mean of its calls, which also moves if only some of them get slower."""
    from airflow_rocprof.core.rocpd.time_use import AllRanks  # Parsing a DAG must not load NumPy.

    calls, totals, span_ns, job = Counter[Series](), Counter[Series](), 0, AllRanks()
    for path in databases:
        with _processes_in(path) as processes:
            for process in (each for each in processes if each.has("kernel_dispatch")):
                # Collecting counters runs the kernels one at a time, which is no match for a plain trace.
                has_counters = process.has("pmc_event") and process.select(_A_COUNTER).fetchone()
                method = "kernel-trace+counters" if has_counters else "kernel-trace"
                moments = []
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
