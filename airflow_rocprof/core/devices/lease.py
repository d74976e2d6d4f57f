"""The exclusive right to use devices, and the choice of the devices.

A job gets all its devices at once, and holds none while it waits, so no two jobs can deadlock. One that waits
for several also queues for them, and jobs that ask later leave them free until it has had its turn.
"""

import logging
import os
import platform
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil

from airflow_rocprof.core.devices import lease_file
from airflow_rocprof.core.devices.load import Gauges
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.util.errors import Problem, RocprofError, SetupError
from airflow_rocprof.core.util.grouping import grouped

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_LOAD_POLL_SECONDS = 2.0
_FOREIGN_WORK_SECONDS = 60.0
"""A card's load lingers after a job. After this long, we stop keeping other cards idle for it."""


class _Lock(NamedTuple):
    device: Device
    descriptor: int
    record: lease_file.LeaseRecord


@dataclass(frozen=True)
class Lease:
    locks: Sequence[_Lock]

    @property
    def devices(self) -> list[Device]:
        return [lock.device for lock in self.locks]

    @property
    def device(self) -> Device:
        """The first one. The others are of the same model."""
        return self.locks[0].device

    @property
    def descriptors(self) -> list[int]:
        """The lease lasts until every process that has inherited these has closed them."""
        return [lock.descriptor for lock in self.locks]

    @property
    def has_failures(self) -> bool:
        return any(lock.record.failures_in_a_row for lock in self.locks)

    def report(self, *, failed: bool) -> None:
        """Tell later holders how the job went. A CPU core is never blamed, nor is one card of several."""
        for device, _, record in self.locks:
            if not failed or device.kind == "cpu":
                record.failures_in_a_row = 0
            elif len(self.locks) == 1:
                record.failures_in_a_row += 1
                record.last_failure = time.time()


@contextmanager
def lease(
    devices: Sequence[Device],
    settings: Settings,
    *,
    job: str,
    timeout: float,
    count: int = 1,
    second_choice: Collection[str] = (),
    last_resort: Collection[str] = (),
    cancelled: Callable[[], bool] = lambda: False,
) -> Iterator[Lease]:
    """Hold the first ``count`` free ones of ``devices`` for the block, all of one model. Wait if need be.

    :param second_choice: Ids of devices that are taken only if no other is free at the moment.
    :param last_resort: Ids of devices that are taken only if there is no other to wait for.
    """
    search = _Search(devices, count, second_choice, last_resort, settings)
    wanted = "a device" if count == 1 else f"{count} devices"
    deadline, announced = time.monotonic() + timeout, False
    with ExitStack() as holding:
        with search.queue:
            while not cancelled():
                if locks := search.try_take(holding):
                    break
                if time.monotonic() >= deadline:
                    what = "No device became free" if count == 1 else f"{wanted} were not free at once"
                    raise RocprofError(f"{what} within {timeout:g} s. {search.obstacles()}")
                search.keep_place()
                if not announced:
                    log.info("Waiting up to %g s for %s. %s", timeout, wanted, search.obstacles())
                    announced = True
                time.sleep(_POLL_SECONDS)
            else:
                raise RocprofError(f"Stopped while waiting for {wanted}.")
        for lock in locks:
            holding.enter_context(_signed(lock, job))
        yield Lease(sorted(locks, key=lambda lock: lock.device.index))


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
        count: int,
        second_choice: Collection[str],
        last_resort: Collection[str],
        settings: Settings,
    ) -> None:
        self._folder = Path(settings.lease_dir)
        self._devices, self._count = devices, count
        self._second_choice, self._last_resort = second_choice, last_resort
        self._settings = settings
        self._asked_at = time.time_ns()
        self._foreign_since: dict[Device, float] = {}
        self._queued_for: set[Device] = set()
        self.queue = ExitStack()
        """Closing it gives up the job's place in every queue."""
        self._forget_loads()

    def try_take(self, holding: ExitStack) -> list[_Lock]:
        """Enough locks, which last as long as ``holding`` does, or none at all."""
        if time.monotonic() > self._loads_expire:
            self._forget_loads()
        groups = self._groups()
        for group in groups:
            with ExitStack() as attempt:
                found = self._try_each(group, groups, attempt)
                locks = list(islice(filter(None, found), self._count))
                if len(locks) == self._count:
                    holding.push(attempt.pop_all())
                    return locks
        return []

    def keep_place(self) -> None:
        """Queue for the devices that may serve this job. A job that needs only one takes its chances."""
        if self._count == 1:
            return
        limit = time.monotonic() - _FOREIGN_WORK_SECONDS
        lost = {device for device, since in self._foreign_since.items() if since < limit}
        groups = [set(group) - lost for group in self._groups()]
        wanted = {device for group in groups if len(group) >= self._count for device in group}
        if wanted != self._queued_for:
            with self.queue.pop_all():
                for device in wanted:
                    self.queue.enter_context(lease_file.queued(device, self._folder, self._asked_at))
            self._queued_for = wanted

    def obstacles(self) -> str:
        found = ((device, self._obstacle(device)) for device in self._devices)
        return " ".join([f"{device} is {obstacle}." for device, obstacle in found if obstacle][:8])

    def _groups(self) -> list[list[Device]]:
        """Devices that can work together, best first."""
        best_first = sorted(self._devices, key=self._rank)
        groups = grouped((device.model if self._count > 1 else "", device) for device in best_first)
        return [group for group in groups.values() if len(group) >= self._count]

    def _try_each(
        self, group: list[Device], groups: list[list[Device]], attempt: ExitStack
    ) -> Iterator[_Lock | None]:
        """A broken card is always free, so it is tried only if there are too few others to wait for."""
        trusted = [device for device in group if not self._distrusted(device)]
        for device in trusted:
            yield self._try_lock(device, attempt, must_be_trusted=True)
        if all(sum(map(self._is_worth_waiting_for, each)) < self._count for each in groups):
            for device in (device for device in group if device not in trusted):
                yield self._try_lock(device, attempt, must_be_trusted=False)

    def _try_lock(self, device: Device, attempt: ExitStack, *, must_be_trusted: bool) -> _Lock | None:
        if device in self._foreign:
            return None
        path = lease_file.lock_path(device, self._folder)
        with ExitStack() as file:
            descriptor = file.enter_context(lease_file.opened(path))
            if self._is_promised(device) or not lease_file.try_lock(descriptor):
                self._foreign_since.pop(device, None)
                return None
            # Look again under the lock: the last holder may just have failed, and its load is gone.
            if (must_be_trusted and self._distrusted(device)) or self._has_foreign_work(device):
                return None
            attempt.push(file.pop_all())
        return _Lock(device, descriptor, lease_file.read_record(path))

    def _has_foreign_work(self, device: Device) -> bool:
        if work := self._gauges.foreign_work(device):
            self._foreign[device] = work
            self._foreign_since.setdefault(device, time.monotonic())
        else:
            self._foreign_since.pop(device, None)
        return bool(work)

    def _obstacle(self, device: Device) -> str:
        if holder := lease_file.holder_of(device, self._folder):
            return f"leased to {holder}"
        if self._is_promised(device):
            return "kept for an earlier job that needs several devices"
        if device in self._foreign:
            return f"busy with foreign work ({self._foreign[device]})"
        if self._distrusted(device):
            return "passed over after failures"
        return "just being released" if self._count == 1 else ""

    def _rank(self, device: Device) -> tuple[bool, bool]:
        """Shards that let go while they compile would otherwise all choose the first card, and stay there."""
        return device.id in self._second_choice, lease_file.is_expected_back(device, self._folder)

    def _is_promised(self, device: Device) -> bool:
        return lease_file.has_earlier_waiter(device, self._folder, self._asked_at)

    def _is_worth_waiting_for(self, device: Device) -> bool:
        return device not in self._foreign and not self._distrusted(device)

    def _distrusted(self, device: Device) -> bool:
        return device.id in self._last_resort or lease_file.is_suspect(device, self._folder)

    def _forget_loads(self) -> None:
        self._gauges = Gauges(self._settings)
        self._foreign: dict[Device, str] = {}
        self._loads_expire = time.monotonic() + _LOAD_POLL_SECONDS


@contextmanager
def _signed(lock: _Lock, job: str) -> Iterator[None]:
    user = psutil.Process().username()
    lock.record.holder = lease_file.Holder(job[:200], user, platform.node(), os.getpid(), datetime.now(UTC))
    lease_file.write_record(lock.descriptor, lock.record)
    try:
        yield
    finally:
        lock.record.holder = None
        lease_file.write_record(lock.descriptor, lock.record)
