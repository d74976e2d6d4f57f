"""The devices that this process may use."""

import errno
import grp
import os
import platform
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.devices import kfd
from airflow_rocprof.core.model.device import Device, DeviceSelection
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.process.environment import VISIBILITY_VARIABLES
from airflow_rocprof.core.util.errors import Problem, SetupError


def allocated(gpus: Sequence[Device], environment: Mapping[str, str]) -> list[Device]:
    """Apply the runtime's mask, then those of HIP and OpenCL, which count among what it lets through."""
    runtime_mask = environment.get("ROCR_VISIBLE_DEVICES")
    visible = list(gpus) if runtime_mask is None else _pick(gpus, runtime_mask)
    hip_mask = environment.get("HIP_VISIBLE_DEVICES") or environment.get("CUDA_VISIBLE_DEVICES")
    masks = [mask for mask in (hip_mask, environment.get("GPU_DEVICE_ORDINAL")) if mask]
    if "SLURM_JOB_ID" in environment:
        # Slurm may write one allocation into every variable. Applied twice, it would leave nothing.
        masks = [mask for mask in masks if mask != runtime_mask]
    first, *others = [_pick(visible, mask) for mask in masks] or [visible]
    return [gpu for gpu in first if all(gpu in other for other in others)]


def _pick(gpus: Sequence[Device], mask: str) -> list[Device]:
    """A mask ends silently at its first invalid, repeated or ambiguous entry."""
    picked: list[Device] = []
    for entry in mask.split(","):
        matches = _matches(gpus, entry.strip().lower())
        if len(matches) != 1 or matches[0] in picked:
            break
        picked += matches
    return picked


def _matches(gpus: Sequence[Device], entry: str) -> Sequence[Device]:
    if entry.isdecimal():
        return gpus[int(entry) : int(entry) + 1]
    if entry.startswith("gpu-") and entry != "gpu-":
        return [gpu for gpu in gpus if gpu.uuid.lower().startswith(entry)]
    return []


def select_devices(selection: DeviceSelection, settings: Settings) -> list[Device]:
    """The chosen devices. Never empty, and never a CPU in place of a GPU."""
    devices, problems = find_devices(selection, settings)
    if problems:
        raise SetupError.of(problems)
    return devices


def find_devices(selection: DeviceSelection, settings: Settings) -> tuple[list[Device], list[Problem]]:
    """The chosen devices, or else why they cannot be had."""
    if selection.kind == "cpu":
        return _cpu_cores(), []
    if not (gpus := usable_gpus(settings)):
        return [], access_problems(settings) or [_why_no_gpu(Path(settings.sysroot))]
    if absent := [index for index in selection.indices if index >= len(gpus)]:
        fix = f"Choose from 0 to {len(gpus) - 1}, as `devices` lists them."
        return [], [Problem(f"There is no usable GPU {index}.", fix) for index in absent]
    return [gpus[index] for index in selection.indices] or gpus, []


def usable_gpus(settings: Settings) -> list[Device]:
    """The GPUs that we can open, inside our allocation, numbered as a ROCm program would number them."""
    sysroot = Path(settings.sysroot)
    if kfd.open_error(sysroot / "dev/kfd"):
        return []
    return [replace(gpu, index=index) for index, gpu in enumerate(allocated(_open_gpus(sysroot), os.environ))]


def count_problems(devices: Sequence[Device], count: int) -> list[Problem]:
    """Why no job could ever have ``count`` of these devices at once."""
    models = Counter(device.model for device in devices)
    if not devices or max(models.values()) >= count:
        return []
    present = " and ".join(f"{number} {model}" for model, number in models.items())
    cause = f"The command needs {count} devices of one model, and the chosen ones are {present}."
    return [Problem(cause, "Ask for fewer GPUs, or choose more devices.")]


def access_problems(settings: Settings) -> list[Problem]:
    """What is wrong with the driver, or with our permission to use it."""
    sysroot = Path(settings.sysroot)
    driver = sysroot / "dev/kfd"
    problems = []
    if (error := kfd.open_error(driver)) and error.errno != errno.EACCES:
        cause = f"No usable AMD GPU was found: the driver's {driver} does not open ({error.strerror})."
        fix = "Load the amdgpu driver, or give the container --device /dev/kfd."
        problems.append(Problem(cause, fix, suggests_cpu=True))
    # The runtime skips a GPU that a container lacks, but stops at one whose file mode forbids it.
    files = [driver, *(kfd.render_node(gpu, sysroot) for gpu in kfd.listed_gpus(sysroot))]
    forbidden = [file for file in files if (error := kfd.open_error(file)) and error.errno == errno.EACCES]
    if forbidden:
        groups = " and ".join(sorted({_group(file) for file in forbidden}))
        cause = f"This user has no permission to read and write {', '.join(map(str, forbidden))}."
        fix = f"Add the user to the group {groups} and log in again, or give the container --group-add."
        problems.append(Problem(cause, fix))
    return problems


def core_share(device: Device, settings: Settings) -> list[int]:
    """The CPU cores of a job on this device. Jobs on other devices get others, while there are enough."""
    if device.kind == "cpu":
        return [device.index]
    return _share(device.index, len(usable_gpus(settings)))


def compiler_cores(settings: Settings) -> list[int]:
    """The second half of every GPU's share. Compiling starts before a GPU is chosen."""
    gpus = len(usable_gpus(settings))
    shares = [_share(index, gpus) for index in range(gpus)]
    cores = {core for share in shares for core in share[(len(share) + 1) // 2 :]}
    every = sorted(os.sched_getaffinity(0))
    return sorted(cores) or every[len(every) // 2 :]


def client_cores(device: Device, settings: Settings) -> list[int]:
    """The cores of a job that measures while something compiles. A host with one core has no choice."""
    share, compiling = core_share(device, settings), set(compiler_cores(settings))
    others = sorted(os.sched_getaffinity(0) - compiling)
    return [core for core in share if core not in compiling] or others or share


def _share(index: int, gpus: int) -> list[int]:
    cores = sorted(os.sched_getaffinity(0))
    size = max(1, len(cores) // max(1, gpus))
    start = index * size % len(cores)
    return cores[start : start + size]


def _open_gpus(sysroot: Path) -> list[Device]:
    listed = kfd.listed_gpus(sysroot)
    sharers = Counter(gpu.uuid for gpu in listed)
    opened = [gpu for gpu in listed if not kfd.open_error(kfd.render_node(gpu, sysroot))]
    # A UUID that partitions share selects nothing.
    return [
        replace(gpu, selector=gpu.uuid if gpu.uuid and sharers[gpu.uuid] == 1 else str(place))
        for place, gpu in enumerate(opened)
    ]


def _why_no_gpu(sysroot: Path) -> Problem:
    if _open_gpus(sysroot):
        masks = [f"{name}={os.environ[name]!r}" for name in VISIBILITY_VARIABLES if name in os.environ]
        cause = f"every one is hidden by {' with '.join(masks)}"
        fix = "Set only one such variable, to GPUs that exist."
    elif kfd.listed_gpus(sysroot):
        cause = f"no render node in {sysroot / 'dev/dri'} opens"
        fix = "Give the container --device /dev/dri, or request a GPU from the cluster."
    else:
        cause = f"No usable AMD GPU was found: {sysroot / kfd.NODES} lists none."
        return Problem(cause, "Look for amdgpu in the kernel's log.", suggests_cpu=True)
    return Problem(f"No usable AMD GPU was found: {cause}.", fix)


def _group(file: Path) -> str:
    try:
        number = file.stat().st_gid
    except OSError:
        return f"that owns {file.parent}"
    return next((group.gr_name for group in grp.getgrall() if group.gr_gid == number), str(number))


def _cpu_cores() -> list[Device]:
    named = re.search(r"^model name\s*:(.+)$", kfd.read_attribute(Path("/proc/cpuinfo")), re.MULTILINE)
    model = " ".join(["CPU", *(named[1] if named else platform.machine()).split()])
    return [
        Device(kind="cpu", index=core, key=f"cpu{core}", host=platform.node(), model=model)
        for core in sorted(os.sched_getaffinity(0))
    ]
