"""rocprof-sys-run."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tools import host
from tools.recording import write_database


def _is_on(name, default):
    return os.environ.get(f"ROCPROFSYS_{name}", default).lower() in ("on", "true", "1")


def main():
    host.log_call("rocprof-sys-run")
    words = sys.argv[1:]
    if words == ["--version"]:
        print("rocprof-sys-run v1.2.0 (rev: 0, x86_64-linux-gnu, rocm: v{}.{}.x)".format(*host.rocm()))
        return 0
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-o", "--output", nargs="+", default=["rocprofsys-output"])
    parser.add_argument("-T", "--trace", action="store_true")
    parser.add_argument("--fork", action="store_true")
    split = words.index("--")
    folder, command = Path(parser.parse_args(words[:split]).output[0]), words[split + 1 :]
    app = subprocess.Popen(command, close_fds=False)
    status = app.wait()
    if _is_on("USE_ROCPD", "off") and host.rocm() >= (7, 1):
        folder /= "2025-01-01_00.00" if _is_on("TIME_OUTPUT", "on") else ""
        name = f"rocpd-{app.pid}.db" if _is_on("USE_PID", "on") else "rocpd.db"
        kernels = "kernel_dispatch" in os.environ.get("ROCPROFSYS_ROCM_DOMAINS", "kernel_dispatch")
        database = Path(os.environ.get("ROCPROFSYS_DATABASE_DIR", folder), name)
        write_database(database, command, kernels=kernels and host.gpu_is_visible())
    return status
