from collections.abc import Sequence
from typing import Any

from airflow.sdk import Context, PokeReturnValue

from airflow_rocprof.core.devices.discover import select_devices
from airflow_rocprof.core.devices.load import read_status
from airflow_rocprof.core.model.device import DeviceSelection
from airflow_rocprof.core.util.errors import InputError, SetupError
from airflow_rocprof.sensors._explaining import ExplainingSensor
from airflow_rocprof.storage.task import task_workspace
from airflow_rocprof.ui.links import ReportLink


class GpuAvailableSensor(ExplainingSensor):
    """Wait until enough GPUs of this host are neither leased nor busy with foreign work.

    Give it the ``queue`` of the GPU workers. It leases nothing, and returns the numbers of the idle GPUs.
    On a host that has too few GPUs it fails at once.

    :param count: How many must be idle at the same time. (templated)
    :param min_free_memory_gib: How much memory each of them must have free. (templated)
    :param devices: Those to look at: ``auto``, ``cpu``, or GPU numbers such as ``0,2``. (templated)
    :param mode: As for every sensor, but ``reschedule`` by default, which frees the worker between looks.
    """

    template_fields: Sequence[str] = ("count", "min_free_memory_gib", "devices")
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        count: int | str = 1,
        min_free_memory_gib: float | str = 0,
        devices: str = "auto",
        mode: str = "reschedule",
        **kwargs: Any,
    ) -> None:
        super().__init__(mode=mode, **kwargs)
        self.count = count
        self.min_free_memory_gib = min_free_memory_gib
        self.devices = devices

    def poke(self, context: Context) -> PokeReturnValue:
        with task_workspace(context) as workspace:
            count, min_free_bytes = self._numbers()
            devices = select_devices(DeviceSelection.parse(self.devices), workspace.settings)
            if len(devices) < count:
                raise SetupError(f"{count} devices can never be idle: this host offers {len(devices)}.")
            statuses = read_status(devices, workspace.settings)
        idle, obstacles = [], []
        for status in statuses:
            if obstacle := status.obstacle(min_free_bytes):
                obstacles.append(f"{status.device} is {obstacle}.")
                continue
            if min_free_bytes and status.load.memory_free_bytes is None:
                self.log.warning("%s counts as idle, though its free memory is unknown.", status.device)
            idle.append(status.device.index)
        self.note_state(f"{len(idle)} of the {count} devices needed are idle.", *obstacles)
        return PokeReturnValue(len(idle) >= count, idle)

    def _numbers(self) -> tuple[int, float]:
        try:
            count, gib = int(self.count), float(self.min_free_memory_gib)
        except (TypeError, ValueError) as error:
            raise InputError(f"count and min_free_memory_gib must be numbers: {error}.") from error
        if count < 1 or not gib >= 0:
            raise InputError(
                f"count must be 1 or more and min_free_memory_gib 0 or more, not {count} and {gib}."
            )
        return count, gib * 2**30
