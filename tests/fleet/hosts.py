"""A pretended host: folders that no other host sees, and GPUs that exist in its sysroot alone."""

import sys
from pathlib import Path

from tests.fleet.compose import search_path
from tests.standins import BIN

MI210 = {"gfx_target_version": 90010, "device_id": 0x740F, "simd_count": 416}
MI300X = {"gfx_target_version": 90402, "device_id": 0x74A1, "simd_count": 1216}


def host_environment(folder, gpus=()):
    for name in ("airflow", "tmp", "sysroot"):
        (folder / name).mkdir(parents=True)
    for number, model in enumerate(gpus):
        _add_gpu(folder / "sysroot", number, model)
    return {
        "PATH": search_path(Path(sys.executable).parent, *([BIN] if gpus else [])),
        "HOME": str(folder),
        "TMPDIR": str(folder / "tmp"),
        "AIRFLOW_HOME": str(folder / "airflow"),
        "AIRFLOW__ROCPROF__SCRATCH_DIR": str(folder / "scratch"),
        "AIRFLOW__ROCPROF__LEASE_DIR": str(folder / "leases"),
        "AIRFLOW__ROCPROF__SYSROOT": str(folder / "sysroot"),
    }


def _add_gpu(sysroot, number, model):
    minor = 128 + number
    properties = model | {"simd_per_cu": 4, "drm_render_minor": minor, "location_id": (number + 1) << 8}
    node = sysroot / "sys/class/kfd/kfd/topology/nodes" / str(number + 1)
    node.mkdir(parents=True)
    (node / "properties").write_text("".join(f"{name} {value}\n" for name, value in properties.items()))
    (sysroot / "dev/dri").mkdir(parents=True, exist_ok=True)
    (sysroot / "dev/kfd").touch()
    (sysroot / f"dev/dri/renderD{minor}").touch()
