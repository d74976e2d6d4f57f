"""``devices``: the usable GPUs, and what each is doing."""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from airflow_rocprof.cli._options import add_settings, read_settings
from airflow_rocprof.core.devices.discover import selection_problems, usable_gpus
from airflow_rocprof.core.devices.status import DeviceStatus, read_status
from airflow_rocprof.core.model.device import DeviceSelection

_HEADER = ("GPU", "MODEL", "PCI ADDRESS", "UUID", "MEMORY GiB", "LOAD", "STATE")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    add_settings(parser, "sysroot", "lease_dir", "rocm_path")


def main(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    statuses = read_status(usable_gpus(settings), settings)
    if arguments.json:
        print(json.dumps([_entry(status) for status in statuses], indent=1))
    elif statuses:
        rows = [_HEADER, *map(_row, statuses)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
    for problem in selection_problems(DeviceSelection("gpu"), settings):
        print(problem, file=sys.stderr)
    return 0


def _entry(status: DeviceStatus) -> dict[str, Any]:
    gpu = status.device
    return {
        "index": gpu.index,
        "id": gpu.id,
        "model": gpu.model,
        "gfx_target": gpu.gfx_target,
        "pci_address": gpu.key,
        "uuid": gpu.uuid or None,
        **asdict(status.load),
        "lease_holder": status.holder or None,
        "foreign_work": bool(status.foreign_work),
        "passed_over": status.suspect,
    }


def _row(status: DeviceStatus) -> tuple[str, ...]:
    gpu, load = status.device, status.load
    memory = "/".join(map(_gib, (load.memory_used_bytes, load.memory_total_bytes)))
    busy = "?" if load.busy_percent is None else f"{load.busy_percent}%"
    state = status.obstacle() or ("passed over after failures" if status.suspect else "free")
    return str(gpu.index), gpu.model, gpu.key, gpu.uuid or "none", memory, busy, state


def _gib(size: int | None) -> str:
    return "?" if size is None else f"{size / 2**30:.1f}"
