"""Sample the leased GPUs during a run: their clocks, what throttles them, and who else uses them."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from airflow_rocprof.core.devices.kfd import users_of
from airflow_rocprof.core.devices.load import AmdSmi, Gauges
from airflow_rocprof.core.model.device import Device, name_devices
from airflow_rocprof.core.model.settings import Settings

_SAMPLE_SECONDS = 0.5
_LINGER_SECONDS = 3.0
"""For so long the driver may still list a process that has ended."""
_AT_THE_LIMIT = 0.98
_VIOLATIONS = {
    "ppt_accumulated": "power",
    "prochot_accumulated": "heat",
    "socket_thermal_accumulated": "heat",
    "vr_thermal_accumulated": "heat",
    "hbm_thermal_accumulated": "heat",
}


@dataclass
class _Throttling:
    moments: int = 0
    """How often the card was looked at, by its firmware or by us."""
    by_cause: Counter[str] = field(default_factory=Counter)
    """At how many of them it was throttled. A cause that cannot be told is absent."""


class StateRecorder:
    """Keeps the state at the highest clock that a run shows, since a GPU idles while kernels compile."""

    def __init__(self, device: Device, settings: Settings) -> None:
        self._device, self._settings, self._gauges = device, settings, Gauges(settings)
        self._state = self._gauges.state(device, ask_smi=True)
        self._counted_before = self._read_counters() if device.kind == "gpu" else None
        self._sampled = _Throttling()
        self._next_sample = 0.0

    def sample(self) -> None:
        """Cheap enough to call all the time: it never starts amd-smi."""
        if self._device.kind == "cpu" or time.monotonic() < self._next_sample:
            return
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS
        now = self._gauges.state(self._device, ask_smi=False)
        if int(now.get("gfx_clock_mhz", 0)) > int(self._state.get("gfx_clock_mhz", 0)):
            self._state |= now
        for cause, readings, limit in (
            ("power", ("power1_input", "power1_average"), "power1_cap"),
            ("heat", ("temp2_input",), "temp2_crit"),
        ):
            reading = max(self._gauges.sensor(self._device, name) for name in readings)
            if reading and (most := self._gauges.sensor(self._device, limit)):
                self._sampled.by_cause[cause] += reading >= _AT_THE_LIMIT * most
        self._sampled.moments += 1

    def finish(self) -> dict[str, str]:
        """The state, and how much of the run was throttled: by the card's counters, or else by samples."""
        seen = self._sampled
        if (before := self._counted_before) and (now := self._read_counters()):
            seen = _Throttling(now.moments - before.moments, now.by_cause)
            seen.by_cause.subtract(before.by_cause)
        if seen.moments <= 0 or not seen.by_cause:
            return self._state
        # In tenths, or no two nights would be alike.
        shares = {cause: round(seen.by_cause[cause] / seen.moments, 1) for cause in ("power", "heat")}
        causes = [f"by {cause} for {share:.0%} of the run" for cause, share in shares.items() if share > 0]
        return self._state | {"throttled": " and ".join(causes) or "no"}

    def _read_counters(self) -> _Throttling | None:
        """Cards keep these from the MI300 on."""
        smi = AmdSmi(self._settings, ["--violation"])
        if not (moments := smi.metric(self._device, "throttle", "accumulation_counter")):
            return None
        counted = _Throttling(moments)
        for name, cause in _VIOLATIONS.items():
            counted.by_cause[cause] += smi.metric(self._device, "throttle", name) or 0
        return counted


def worst_state(recorders: Sequence[StateRecorder]) -> dict[str, str]:
    """A job's slowest GPU sets its pace. That is a throttled one, or else the one with the lowest clock."""
    return min(
        (recorder.finish() for recorder in recorders),
        key=lambda state: (state.get("throttled", "no") == "no", int(state.get("gfx_clock_mhz", 0))),
        default={},
    )


class Intruders:
    """Watches for other processes on our GPUs. Make one just before a workload starts.

    In a container our pids are not the driver's. So a process is another's if it was there before the
    workload, if it outlives it, or if the driver lists more processes than the workload has.
    """

    def __init__(self, devices: Sequence[Device], settings: Settings) -> None:
        self._devices, self._settings = devices, settings
        self._earlier = _users(self._devices, self._settings)
        self._suspects: set[int] = set()
        self._found: set[int] = set()
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS

    def sample(self) -> None:
        """It takes two sightings, because a process that has just ended may still be listed."""
        if time.monotonic() < self._next_sample:
            return
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS
        users = _users(self._devices, self._settings)
        suspects = _strangers(users - self._earlier)
        self._found |= (users & self._earlier) | (suspects & self._suspects)
        self._suspects = suspects

    def finish(self) -> str:
        """Call it when the workload has ended. Empty if it had its GPUs to itself."""
        self._found |= _users(self._devices, self._settings) & self._earlier
        if not self._found:
            self._found = wait_until_unused(self._devices, self._settings, _LINGER_SECONDS)
        if not self._found:
            return ""
        pids = ", ".join(map(str, sorted(self._found)))
        return f"Another process (pid {pids}) used {name_devices(self._devices)} of {self._devices[0].host}."


def wait_until_unused(devices: Sequence[Device], settings: Settings, seconds: float) -> set[int]:
    """Returns the processes that use them still."""
    deadline = time.monotonic() + seconds
    while (users := _users(devices, settings)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return users


def _users(devices: Sequence[Device], settings: Settings) -> set[int]:
    gpus = (device for device in devices if device.kind == "gpu")
    return {pid for gpu in gpus for pid in users_of(gpu, Path(settings.sysroot))}


def _strangers(newcomers: set[int]) -> set[int]:
    if not newcomers:
        return set()
    ours = psutil.Process().children(recursive=True)
    unknown = newcomers - {process.pid for process in ours}
    return unknown if unknown and len(newcomers) > sum(map(_has_opened_the_driver, ours)) else set()


def _has_opened_the_driver(process: psutil.Process) -> bool:
    with suppress(OSError):
        return any(link.resolve().name == "kfd" for link in Path(f"/proc/{process.pid}/fd").iterdir())
    return True  # It has just ended, or hides its files.
