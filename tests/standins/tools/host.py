"""The pretended ROCm host: its release, its GPU, and the switches that tests set."""

import json
import os
import sys
from pathlib import Path

DATA = Path(__file__).resolve().parents[4] / "shared" / "data"


def setting(name, default=""):
    return os.environ.get(f"STANDIN_{name}", default)


def habits(tool):
    return set(setting(tool).split(","))


def as_numbers(version):
    return tuple(int(part) for part in version.split("."))


def rocm():
    return as_numbers(setting("ROCM", "7.1"))


def gpu_is_visible():
    """Each mask renumbers what the one before lets through, so a second mask can leave nothing."""
    first = os.environ.get("ROCR_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7")
    second = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES") or "0"
    slot = second.split(",")[0]
    return bool(first) and slot.isdecimal() and int(slot) < len(first.split(","))


def log_call(tool):
    if path := setting("LOG"):
        call = {"tool": tool, "argv": sys.argv[1:], "env": dict(os.environ), "python": sys.executable}
        with Path(path).open("a") as log:
            log.write(json.dumps(call) + "\n")
