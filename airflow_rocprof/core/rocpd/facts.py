"""Small questions about single databases. Each raises InputError for a damaged or foreign file."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from airflow_rocprof.core.model.shard_result import KernelResources
from airflow_rocprof.core.rocpd.layout import Partition
from airflow_rocprof.core.rocpd.sources import read_source
from airflow_rocprof.core.rocpd.sqlite import count_rows
from airflow_rocprof.core.util.errors import InputError

_DISPATCHES = "rocpd_kernel_dispatch"


def check_database(path: Path) -> None:
    """Read every page of the file."""
    with opened(path) as (connection, _):
        (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise InputError(f"{path} is damaged: {finding.splitlines()[-1]}.")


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
        source = read_source(path, Path(scratch))
        with source.connect() as connection:
            yield connection, source.partitions
