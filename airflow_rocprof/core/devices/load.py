"""What a GPU is doing now, from sysfs or else from ``amd-smi``. Nothing is ever set."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_rocprof.core.devices.kfd import card_folder, drm_folder, read_attribute
from airflow_rocprof.core.devices.lease_file import card_is_leased, holder_of, is_suspect
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.run import capture
from airflow_rocprof.core.process.tools import Tools

log = logging.getLogger(__name__)

_TIME_LIMIT = 20
_USUAL_SECTIONS = ("--usage", "--mem-usage", "--clock")
_UNKNOWN = 65535
"""What the driver, and amd-smi before ROCm 10.1, give for a clock that they cannot read."""

# A desktop stays below both limits. An idle model server passes the one on memory.
_IDLE_PERCENT = 10
_IDLE_MEMORY_SHARE = 0.5
_MIB = 2**20
_MODES = {
    "compute_partition": "current_compute_partition",
    "memory_partition": "current_memory_partition",
    "performance_level": "power_dpm_force_performance_level",
}
_CLOCKS = {
    "gfx_clock_mhz": ("freq1_input", "pp_dpm_sclk", "gfx_0"),
    "memory_clock_mhz": ("freq2_input", "pp_dpm_mclk", "mem_0"),
}


class AmdSmi:
    """One moment's readings. The tool is slow, so it runs at the first question and not again."""

    def __init__(self, settings: Settings, sections: Sequence[str] = _USUAL_SECTIONS) -> None:
        self._sections, tools = sections, Tools.of(settings)
        self._environment, self._program = tools.environment, tools.find("amd-smi")

    def metric(self, gpu: Device, *path: str) -> int | None:
        """The number at ``path`` in the GPU's metrics, in amd-smi's unit."""
        value: Any = self._metrics.get(self._number(gpu))
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, dict):
            value = value.get("value")
        return int(value) if isinstance(value, int | float) else None

    def _number(self, gpu: Device) -> int | None:
        """amd-smi numbers the GPUs in an order of its own. Before ROCm 6.3 it does not name their nodes."""
        for number, entry in self._listed.items():
            node = entry.get("node_id")
            if node == gpu.node if isinstance(node, int) else entry.get("bdf") == gpu.key:
                return number
        return None

    @cached_property
    def _listed(self) -> dict[int | None, dict[str, Any]]:
        return self._ask("list")

    @cached_property
    def _metrics(self) -> dict[int | None, dict[str, Any]]:
        return self._ask("metric", *self._sections)

    def _ask(self, *arguments: str) -> dict[int | None, dict[str, Any]]:
        if not self._program:
            return {}
        try:
            said = capture([self._program, *arguments, "--json"], env=self._environment, timeout=_TIME_LIMIT)
            if said.status:
                raise ValueError(said.summary)
            output = said.stdout
            # Warnings may come first, some of them in square brackets.
            start = re.search(r"^\s*?(\[\s*[{\]]|\{)", output, re.MULTILINE)
            answer, _ = json.JSONDecoder().raw_decode(output, start.start(1) if start else 0)
            entries = answer["gpu_data"] if isinstance(answer, dict) else answer
            return {entry["gpu"]: entry for entry in entries}
        except (ValueError, LookupError, TypeError) as error:
            log.warning("Going on without `amd-smi %s`, which gave no readings: %s", arguments[0], error)
            return {}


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
        state["power_cap_w"] = str(self.sensor(device, "power1_cap") // 10**6 or "")
        for name, (sensor, levels, clock) in _CLOCKS.items():
            # The file lists the levels, with a star after the present one.
            level = re.search(r"(\d+)\s*mhz\s*\*", read_attribute(folder / levels), re.IGNORECASE)
            mhz = self.sensor(device, sensor) // 10**6 or (level and int(level[1]))
            if ask_smi and not mhz:
                mhz = self._smi.metric(device, "clock", clock, "clk")
            state[name] = str(mhz) if mhz and mhz != _UNKNOWN else ""
        return {name: value for name, value in state.items() if value}

    def sensor(self, gpu: Device, name: str) -> int:
        """A reading of the card's hwmon, in Hz, microwatts or thousandths of a degree. 0 if it has none."""
        texts = map(read_attribute, card_folder(gpu, self._sysroot).glob(f"hwmon/hwmon*/{name}"))
        return next((int(text) for text in texts if text.isdecimal()), 0)

    def _number(self, gpu: Device, file: str, metric: tuple[str, str], unit: int) -> int | None:
        if (text := read_attribute(drm_folder(gpu, self._sysroot) / file)).isdecimal():
            return int(text)
        value = self._smi.metric(gpu, *metric)
        return None if value is None else value * unit


@dataclass(frozen=True)
class DeviceStatus:
    """For the ``devices`` command and the sensor."""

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
