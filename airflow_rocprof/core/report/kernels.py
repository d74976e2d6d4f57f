"""What a package's databases tell: the kernels that took the time, and the devices that ran them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow_rocprof.core.report.context import UsedDevice
from airflow_rocprof.core.rocpd.summary import summarize
from airflow_rocprof.core.util.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kernel:
    name: str
    calls: int
    total_ns: int
    fastest_ns: int
    slowest_ns: int


@dataclass(frozen=True)
class Profile:
    kernels: list[Kernel] = field(default_factory=list)
    """Largest total first."""
    devices: list[UsedDevice] = field(default_factory=list)
    problem: str = ""
    """Why the databases could not be read."""


def read_profile(databases: Sequence[Path]) -> Profile:
    if not databases:
        return Profile()
    try:
        summary = summarize(databases, by="device")
    except InputError as error:
        # A schema that is too new for us, for one, must cost neither the package nor the rest of the page.
        log.warning("The report has no kernels: %s", error)
        return Profile(problem=str(error))
    by_name = defaultdict(list)
    devices = set()
    for row in (dict(zip(summary.columns, cells, strict=True)) for cells in summary.rows):
        by_name[row["Name"]].append(row)
        kind = "cpu" if row["Device"].startswith("CPU") else "gpu"
        devices.add(UsedDevice(kind, row["Model"], row["Hostname"], row["Device"]))
    kernels = [_over_devices(name, rows) for name, rows in by_name.items()]
    return Profile(sorted(kernels, key=lambda kernel: (-kernel.total_ns, kernel.name)), sorted(devices))


def _over_devices(name: str, rows: list[dict[str, Any]]) -> Kernel:
    return Kernel(
        name=name,
        calls=sum(row["Calls"] for row in rows),
        total_ns=sum(row["DURATION (nsec)"] for row in rows),
        fastest_ns=min(row["MIN (nsec)"] for row in rows),
        slowest_ns=max(row["MAX (nsec)"] for row in rows),
    )
