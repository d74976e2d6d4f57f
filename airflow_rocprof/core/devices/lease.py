"""The exclusive right to use a device: a file lock that the workload's processes inherit."""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from airflow_rocprof.core.devices.model import Device
from airflow_rocprof.core.errors import RocprofError


@contextmanager
def lease(devices: Sequence[Device], folder: Path, timeout: float) -> Iterator[tuple[Device, int]]:
    """Yield the first free device and the descriptor that holds it."""
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        for device in devices:
            with (folder / f"{device.key}.lock").open("a") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield device, lock.fileno()
                return
        time.sleep(0.2)
    raise RocprofError(f"No device became free within {timeout:g} s.")
