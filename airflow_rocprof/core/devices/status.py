"""What each device is doing, for the ``devices`` command and the sensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.devices.lease import is_suspect
from airflow_rocprof.core.devices.lease_file import holder_of
from airflow_rocprof.core.devices.load import Gauges, Load
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.settings import Settings


@dataclass(frozen=True)
class DeviceStatus:
    device: Device
    load: Load
    holder: str
    foreign_work: str
    suspect: bool

    def obstacle(self, min_free_bytes: float = 0) -> str:
        """Why a job could not start here now. Empty if it could. A missing reading is no obstacle."""
        if self.holder:
            return f"leased to {self.holder}"
        if self.foreign_work:
            return f"busy with foreign work ({self.foreign_work})"
        if (free := self.load.memory_free_bytes) is not None and free < min_free_bytes:
            return f"short of memory ({free / 2**30:.1f} GiB free)"
        return ""


def read_status(devices: Sequence[Device], settings: Settings) -> list[DeviceStatus]:
    gauges, folder = Gauges(settings), Path(settings.lease_dir)
    statuses = []
    for device in devices:
        holder = holder_of(device, folder)
        load = gauges.load(device) if device.kind == "gpu" else Load(None, None, None)
        foreign_work = "" if holder else gauges.foreign_work(device)
        statuses.append(DeviceStatus(device, load, holder, foreign_work, is_suspect(device, folder)))
    return statuses
