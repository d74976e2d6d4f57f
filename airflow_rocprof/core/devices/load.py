"""What a GPU is doing now. All of it is only read: clocks and partition modes are the administrator's."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from airflow_rocprof.core.devices.amd_smi import AmdSmi
from airflow_rocprof.core.devices.kfd import card_folder, drm_folder, read_attribute
from airflow_rocprof.core.devices.lease_file import card_is_leased
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.settings import Settings

# A desktop stays below both. A model server that waits for requests stays below the first only.
_IDLE_PERCENT = 10
_IDLE_MEMORY_SHARE = 0.5
_SAMPLE_SECONDS = 5.0
_MIB = 2**20
_MODES = {
    "compute_partition": "current_compute_partition",
    "memory_partition": "current_memory_partition",
    "performance_level": "power_dpm_force_performance_level",
}
_CLOCKS = {"gfx_clock_mhz": ("pp_dpm_sclk", "gfx_0"), "memory_clock_mhz": ("pp_dpm_mclk", "mem_0")}


@dataclass(frozen=True)
class Load:
    """None stands for a reading that neither sysfs nor amd-smi has."""

    busy_percent: int | None
    memory_used_bytes: int | None
    memory_total_bytes: int | None

    @property
    def memory_free_bytes(self) -> int | None:
        if self.memory_total_bytes is None or self.memory_used_bytes is None:
            return None
        return self.memory_total_bytes - self.memory_used_bytes


class Gauges:
    """Reads sysfs, and asks amd-smi for the rest. Make a new one for a later moment."""

    def __init__(self, settings: Settings) -> None:
        self._sysroot = Path(settings.sysroot)
        self._lease_dir = Path(settings.lease_dir)
        self._smi = AmdSmi(settings)

    def load(self, gpu: Device) -> Load:
        return Load(
            self._number(gpu, "gpu_busy_percent", ("usage", "gfx_activity"), 1),
            self._number(gpu, "mem_info_vram_used", ("mem_usage", "used_vram"), _MIB),
            self._number(gpu, "mem_info_vram_total", ("mem_usage", "total_vram"), _MIB),
        )

    def foreign_work(self, device: Device) -> str:
        """The sign that somebody uses a device without a lease. Empty if there is none."""
        # The readings are those of the whole card, so a lease on another partition explains them.
        if device.kind == "cpu" or card_is_leased(device, self._lease_dir):
            return ""
        load = self.load(device)
        if (load.busy_percent or 0) > _IDLE_PERCENT:
            return f"{load.busy_percent}% load"
        used, total = load.memory_used_bytes, load.memory_total_bytes
        if used and total and used > total * _IDLE_MEMORY_SHARE:
            return f"{used / total:.0%} of its memory in use"
        return ""

    def state(self, device: Device, *, ask_smi: bool) -> dict[str, str]:
        """The clocks and modes that are known."""
        if device.kind == "cpu":
            return {}
        folder = card_folder(device, self._sysroot)
        state = {name: read_attribute(folder / file) for name, file in _MODES.items()}
        for name, (file, clock) in _CLOCKS.items():
            # The file lists the levels, with a star after the present one.
            if level := re.search(r"(\d+)\s*mhz\s*\*", read_attribute(folder / file), re.IGNORECASE):
                state[name] = level[1]
            elif ask_smi:
                state[name] = str(self._smi.metric(device, "clock", clock, "clk") or "")
        return {name: value for name, value in state.items() if value}

    def _number(self, gpu: Device, file: str, metric: tuple[str, str], unit: int) -> int | None:
        if (text := read_attribute(drm_folder(gpu, self._sysroot) / file)).isdecimal():
            return int(text)
        value = self._smi.metric(gpu, *metric)
        return None if value is None else value * unit


class StateRecorder:
    """Keeps the state at the highest clock that a run shows, since a GPU idles while kernels compile."""

    def __init__(self, device: Device, settings: Settings) -> None:
        self._device = device
        self._gauges = Gauges(settings)
        self.state = self._gauges.state(device, ask_smi=True)
        self._next_sample = time.monotonic() + 1

    def sample(self) -> None:
        """Cheap enough to call all the time: it never starts amd-smi."""
        if time.monotonic() < self._next_sample:
            return
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS
        now = self._gauges.state(self._device, ask_smi=False)
        if int(now.get("gfx_clock_mhz", 0)) > int(self.state.get("gfx_clock_mhz", 0)):
            self.state |= now
