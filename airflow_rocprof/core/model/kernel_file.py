"""``kernels.json``: the times of a run's kernels, so that a history need not open its databases."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from airflow_rocprof.core.model.measurements import Measurement, is_valid_time
from airflow_rocprof.core.model.shapes import KernelLaunch, Shape
from airflow_rocprof.core.util.documents import Document, read_document, write_document

KERNELS_FILE = "kernels.json"
_SHARED_FIELDS = ("ns", "call_count", "total_ns", "device_model", "method", "shard", "build", "round")


class _KernelTime(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    kernel: KernelLaunch
    ns: float
    call_count: int
    total_ns: int
    device_model: str = ""
    method: str = ""
    shard: str = ""
    build: str = ""
    round: int | None = None


class _KernelTimes(Document, kw_only=True):
    format_version: int = 1
    kernels: list[_KernelTime]


def write_kernel_file(timings: Iterable[Measurement], folder: Path) -> None:
    """A run without kernels gets no file."""
    kernels = [
        _KernelTime(kernel=row.shape.launch, **{name: getattr(row, name) for name in _SHARED_FIELDS})
        for row in timings
        if row.shape.launch
    ]
    if kernels:
        write_document(_KernelTimes(kernels=kernels), folder / KERNELS_FILE)


def read_kernel_file(folder: Path) -> list[Measurement]:
    """Empty for a folder without the file."""
    if not (folder / KERNELS_FILE).exists():
        return []
    return [
        Measurement(
            Shape.of_kernel(row.kernel),
            kernel=row.kernel.name,
            **{name: getattr(row, name) for name in _SHARED_FIELDS},
        )
        for row in read_document(_KernelTimes, folder / KERNELS_FILE).kernels
        if is_valid_time(row.ns)
    ]
