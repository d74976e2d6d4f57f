"""The kernels of a stored run, as timings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.model.kernel_file import KERNELS_FILE, read_kernel_file
from airflow_rocprof.core.model.measurements import Measurement
from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.rocpd.kernel_times import kernel_times
from airflow_rocprof.core.util.errors import InputError


def stored_kernels(folder: Path, databases: Sequence[str]) -> list[Measurement]:
    """Of a package or a shard result. Its ``databases`` are opened only if it has no file of kernels."""
    if (folder / KERNELS_FILE).exists():
        return read_kernel_file(folder)
    if absent := [name for name in databases if not (folder / name).exists()]:
        raise InputError(
            f"{folder} has no {KERNELS_FILE}, and its database {absent[0]} is gone or not on a local disk."
        )
    return kernel_times([folder / name for name in databases])


def pooled(rows: Iterable[Measurement]) -> list[Measurement]:
    """Where shards ran the same kernel, all their calls count, with the time of the one that ran it most."""
    alike = defaultdict(list)
    for row in rows:
        alike[series_of(row), row.build, row.round].append(row)
    return [
        replace(
            max(parts, key=lambda row: row.call_count or 0),
            call_count=sum(row.call_count or 0 for row in parts),
            total_ns=sum(row.total_ns or 0 for row in parts),
        )
        for parts in alike.values()
    ]
