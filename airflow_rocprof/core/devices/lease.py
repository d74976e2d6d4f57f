"""The exclusive right to use a device, and the choice of the device."""

import logging
import os
import platform
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from airflow_rocprof.core.devices import lease_file
from airflow_rocprof.core.devices.load import Gauges
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.util.errors import Problem, RocprofError, SetupError

log = logging.getLogger(__name__)

_FAILURES_OF_A_SUSPECT = 3
_SUSPECT_SECONDS = 30 * 60
_POLL_SECONDS = 0.1
_LOAD_POLL_SECONDS = 2.0


@dataclass
class Lease:
    device: Device
    descriptor: int
    """The lease lasts until every process that has inherited this has closed it."""
    record: lease_file.LeaseRecord

    def report(self, *, failed: bool) -> None:
        """Tell later holders how the job went. A CPU core is never at fault."""
        if failed and self.device.kind == "gpu":
            self.record.failures_in_a_row += 1
            self.record.last_failure = time.time()
        else:
            self.record.failures_in_a_row = 0


@contextmanager
def lease(
    devices: Sequence[Device],
    settings: Settings,
    *,
    job: str,
    timeout: float,
    second_choice: Collection[str] = (),
    last_resort: Collection[str] = (),
    cancelled: Callable[[], bool] = lambda: False,
) -> Iterator[Lease]:
    """Hold the first free one of ``devices`` for the block, waiting for it if need be.

    :param second_choice: Ids of devices that are taken only if no other is free at the moment.
    :param last_resort: Ids of devices that are taken only if there is no other to wait for.
    """
    search = _Search(devices, second_choice, last_resort, settings)
    deadline = time.monotonic() + timeout
    announced = False
    while not cancelled():
        for device in search.candidates():
            path = lease_file.lock_path(device, search.folder)
            with lease_file.opened(path) as descriptor:
                if lease_file.try_lock(descriptor) and search.confirm(device):
                    with _signed(Lease(device, descriptor, lease_file.read_record(path)), job) as held:
                        yield held
                    return
        if time.monotonic() >= deadline:
            raise RocprofError(f"No device became free within {timeout:g} s. {search.obstacles()}")
        if not announced:
            log.info("Waiting up to %g s for a device. %s", timeout, search.obstacles())
            announced = True
        time.sleep(_POLL_SECONDS)
    raise RocprofError("Stopped while waiting for a device.")


def is_suspect(device: Device, folder: Path) -> bool:
    """Whether it has just failed several jobs in a row."""
    record = lease_file.read_record(lease_file.lock_path(device, folder))
    recent = 0 <= time.time() - record.last_failure < _SUSPECT_SECONDS
    return recent and record.failures_in_a_row >= _FAILURES_OF_A_SUSPECT


def lease_problems(devices: Sequence[Device], folder: Path) -> list[Problem]:
    """Why these devices could not be leased in this folder. With no devices, why none could."""
    try:
        for path in [lease_file.lock_path(device, folder) for device in devices] or [folder / "check.lock"]:
            with lease_file.opened(path):
                pass
    except (OSError, SetupError) as error:
        fix = "Set [rocprof] lease_dir to a folder of mode 1777 that holds nothing but the locks."
        return [Problem(f"The lease folder {folder} cannot be used: {str(error).rstrip('.')}.", fix)]
    return []


class _Search:
    """What one waiting job knows about its devices."""

    def __init__(
        self,
        devices: Sequence[Device],
        second_choice: Collection[str],
        last_resort: Collection[str],
        settings: Settings,
    ) -> None:
        self.folder = Path(settings.lease_dir)
        self._devices = devices
        self._second_choice = second_choice
        self._last_resort = last_resort
        self._settings = settings
        self._forget_loads()

    def candidates(self) -> Iterator[Device]:
        """The devices to try, best first. A broken card is always free, so it must not be among them."""
        if time.monotonic() > self._loads_expire:
            self._forget_loads()
        ranked = sorted(self._devices, key=self._rank)
        trusted = [device for device in ranked if not self._distrusted(device)]
        self._fall_back = False
        yield from (device for device in trusted if device not in self._foreign)
        if all(device in self._foreign or self._distrusted(device) for device in trusted):
            self._fall_back = True
            yield from (device for device in ranked if device not in (*trusted, *self._foreign))

    def confirm(self, device: Device) -> bool:
        """Look again once we have the lock: the last holder may just have failed, and its load is gone."""
        if self._distrusted(device) and not self._fall_back:
            return False
        if work := self._gauges.foreign_work(device):
            self._foreign[device] = work
        return not work

    def obstacles(self) -> str:
        return " ".join(f"{device} is {self._obstacle(device)}." for device in self._devices[:8])

    def _obstacle(self, device: Device) -> str:
        if holder := lease_file.holder_of(device, self.folder):
            return f"leased to {holder}"
        if device in self._foreign:
            return f"busy with foreign work ({self._foreign[device]})"
        return "passed over after failures" if self._distrusted(device) else "just being released"

    def _rank(self, device: Device) -> tuple[bool, bool]:
        """Shards that let go while they compile would otherwise all choose the first card, and stay there."""
        return device.id in self._second_choice, lease_file.is_expected_back(device, self.folder)

    def _distrusted(self, device: Device) -> bool:
        return device.id in self._last_resort or is_suspect(device, self.folder)

    def _forget_loads(self) -> None:
        self._gauges = Gauges(self._settings)
        self._foreign: dict[Device, str] = {}
        self._loads_expire = time.monotonic() + _LOAD_POLL_SECONDS


@contextmanager
def _signed(held: Lease, job: str) -> Iterator[Lease]:
    user = psutil.Process().username()
    held.record.holder = lease_file.Holder(job[:200], user, platform.node(), os.getpid(), datetime.now(UTC))
    lease_file.write_record(held.descriptor, held.record)
    try:
        yield held
    finally:
        held.record.holder = None
        lease_file.write_record(held.descriptor, held.record)
