"""A shard's one device, which it may give back while it has nothing to measure."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Self

from airflow_rocprof.core.devices.discover import select_devices
from airflow_rocprof.core.devices.lease import Lease, lease
from airflow_rocprof.core.devices.lease_file import expected_back
from airflow_rocprof.core.devices.load import StateRecorder
from airflow_rocprof.core.model.device import Device
from airflow_rocprof.core.model.shard_result import EarlierTry
from airflow_rocprof.core.process.supervise import Observer
from airflow_rocprof.core.profiling.provenance import as_text
from airflow_rocprof.core.profiling.setup import ShardSetup
from airflow_rocprof.core.util.errors import RocprofError


class DeviceHolder:
    """The first lease chooses the device. Every later one is of the same."""

    def __init__(self, setup: ShardSetup, tries: Sequence[EarlierTry], observer: Observer) -> None:
        self._setup, self._observer = setup, observer
        self._failures = Counter(entry.device for entry in tries)
        self._candidates = _candidates(setup)
        self._has_failures = False
        self._leasing, self._returning = ExitStack(), ExitStack()
        self.lease: Lease | None = None
        self.recorder: StateRecorder | None = None
        """None until the first lease."""
        self.wait_seconds = 0.0
        self.lease_seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._returning:
            self.release()

    @property
    def device(self) -> Device:
        """Before the first lease, one of those that it may be."""
        return self._candidates[0]

    def prepare_to_compile(self) -> None:
        """Kernels run on one target only. Where the host has several, see which GPU we get."""
        if len({device.gfx_target for device in self._candidates}) > 1:
            target = self._take(self._setup.request.lease_timeout).device.gfx_target
            self._candidates = [device for device in self._candidates if device.gfx_target == target]
            self.release()

    def hold(self, *, returning: bool = False) -> None:
        """Wait for the device, unless we have it.

        :param returning: We may let go and come back, so others had better take another.
        """
        if self.lease:
            return
        device = self._take(self._setup.request.lease_timeout).device
        if not self.recorder:
            self._candidates = [device]
            self.recorder = StateRecorder(device, self._setup.settings)
            if returning:
                self._returning.enter_context(expected_back(device, self._setup.settings.lease_dir))

    def release(self) -> None:
        self._leasing.close()
        self.lease = None

    def report(self, *, failed: bool) -> None:
        """Tell later holders how the shard went. If another job has the device by now, that one will."""
        if self.recorder and (failed or self._has_failures):
            with suppress(RocprofError):
                (self.lease or self._take(timeout=0)).report(failed=failed)

    def _take(self, timeout: float | None) -> Lease:
        """One failure may be chance, and not worth waiting for another card. A second on the same card is."""
        setup, asked_at = self._setup, time.monotonic()
        self.lease = self._leasing.enter_context(
            lease(
                self._candidates,
                setup.settings,
                job=as_text(setup.name),
                timeout=math.inf if timeout is None else timeout,
                second_choice={*setup.request.avoid_devices, *self._failures},
                last_resort={device for device, count in self._failures.items() if count > 1},
                cancelled=self._observer.cancelled,
            )
        )
        self._has_failures = self.lease.record.failures_in_a_row > 0
        self.wait_seconds += time.monotonic() - asked_at
        self._leasing.callback(self._count_lease, since=time.monotonic())
        return self.lease

    def _count_lease(self, since: float) -> None:
        self.lease_seconds += time.monotonic() - since


def _candidates(setup: ShardSetup) -> list[Device]:
    devices = select_devices(setup.selection, setup.settings)
    model = setup.request.device_model
    if matching := [device for device in devices if not model or device.model == model]:
        return matching
    # Another worker may have one, so this is worth a retry.
    present = ", ".join(sorted({device.model for device in devices}))
    raise RocprofError(f"This host has no device of the model {model}, only {present}.")
