"""What a host must have before a run starts."""

import os
import shutil
from pathlib import Path

from airflow_rocprof.core.devices.discover import count_problems, find_devices
from airflow_rocprof.core.devices.lease import lease_problems
from airflow_rocprof.core.measure.request import ShardSetup
from airflow_rocprof.core.process.loaded import ask_the_loader, fallback, path_problems
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.profilers.base import recorder_name
from airflow_rocprof.core.util.errors import Problem
from airflow_rocprof.core.workloads.base import Workload

# A dispatch's rows in a database, its record in the profiler's spool, and the copy that scrubbing makes.
_BYTES_PER_DISPATCH = 1000
_LEAST_FREE_BYTES = 100 * 10**6


def host_problems(setup: ShardSetup, out: Path | None = None) -> list[Problem]:
    """Everything that would keep this run from working, on this host."""
    folders = [setup.settings.scratch_root, *([out] if out else [])]
    devices, problems = find_devices(setup.selection, setup.settings)
    problems += count_problems(devices, setup.request.gpus)
    problems += lease_problems(devices, Path(setup.settings.lease_dir))
    for tools, workload in zip(setup.builds, setup.workloads, strict=True):
        problems += _build_problems(setup, tools, workload)
    problems += folder_problems(folders) or _size_problems(setup, folders)
    return list(dict.fromkeys(problems))


def _build_problems(setup: ShardSetup, tools: Tools, workload: Workload) -> list[Problem]:
    problems = path_problems(tools)
    problems += workload.check(setup.selection.kind, tools, recorded_by=recorder_name(setup.profiler))
    ask_the_loader(tools, workload.name)
    if not problems and (fell_back := fallback(tools, has_run=False)):
        problems.append(fell_back)
    # The profiler comes last, since it is looked for beside the workload's programs.
    return problems + setup.profiler.check(tools)


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(_nearest_existing(folder)).free


def folder_problems(folders: list[Path]) -> list[Problem]:
    """Whether we can write in these folders, which need not exist yet."""
    problems = []
    for folder in folders:
        existing = _nearest_existing(folder)
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            cause = f"{folder} cannot be written: {existing} is not a folder that this user may change."
            problems.append(Problem(cause, "Choose another folder, or change its permissions."))
        elif (free := free_bytes(folder)) < _LEAST_FREE_BYTES:
            cause = f"The disk of {folder} has only {free / 1e6:.0f} MB free."
            problems.append(Problem(cause, "Make room, or choose a folder on another disk."))
    return problems


def _size_problems(setup: ShardSetup, folders: list[Path]) -> list[Problem]:
    dispatches = setup.profiler.passes * (setup.workload.dispatches(setup.benchmark) or 0)
    needed = dispatches * _BYTES_PER_DISPATCH
    smallest = min(folders, key=free_bytes)
    if needed <= (free := free_bytes(smallest)):
        return []
    cause = (
        f"The profile will not fit on the disk: about {dispatches:,} dispatches need {needed / 1e9:,.1f} GB, "
        f"and {smallest} has {free / 1e9:,.1f} GB free."
    )
    return [Problem(cause, "Choose the profiler `none`, which keeps the timings, or a larger disk.")]


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if os.path.lexists(folder))
