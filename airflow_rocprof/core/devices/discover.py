"""The devices that this process may use."""

import os
import platform
from pathlib import Path

from airflow_rocprof.core.devices.model import Device, DeviceSelection
from airflow_rocprof.core.errors import SetupError
from airflow_rocprof.core.settings import Settings


def select_devices(selection: DeviceSelection, settings: Settings) -> list[Device]:
    """The chosen devices. Never empty, and never a CPU in place of a GPU."""
    host = platform.node()
    if selection.kind == "cpu":
        model = f"CPU {platform.machine()}"
        cores = sorted(os.sched_getaffinity(0))
        return [Device(kind="cpu", index=core, key=f"cpu{core}", host=host, model=model) for core in cores]
    gpus: list[Device] = []
    nodes = Path(settings.sysroot, "sys/class/kfd/kfd/topology/nodes")
    for file in sorted(nodes.glob("*/properties"), key=lambda path: int(path.parent.name)):
        node = {name: int(value) for name, value in map(str.split, file.read_text().splitlines())}
        if node.get("simd_count"):
            version = node["gfx_target_version"]
            model = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            key = f"{node['domain']:04x}-{node['location_id']:04x}"
            gpus.append(Device(kind="gpu", index=len(gpus), key=key, host=host, model=model))
    chosen = [gpu for gpu in gpus if not selection.indices or gpu.index in selection.indices]
    if len(chosen) < max(1, len(selection.indices)):
        raise SetupError(f"{nodes} lists {len(gpus)} usable AMD GPUs. To try things out, choose 'cpu'.")
    return chosen
