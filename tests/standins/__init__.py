"""Stand-ins for AMD's tools. README.md lists their habits."""

import os
import sys
import sysconfig
from pathlib import Path

BIN = Path(__file__).resolve().with_name("bin")


def standin_env(**habits):
    """Variables that put the stand-ins on PATH. ``rocm="6.4"`` becomes ``STANDIN_ROCM=6.4``, and so on."""
    habits = {"site": sysconfig.get_path("platlib")} | habits
    variables = {f"STANDIN_{name.upper()}": str(value) for name, value in habits.items()}
    return variables | {
        # python3 by a version manager's shim takes longer to start than a stand-in takes to run.
        "PATH": f"{BIN}:{os.defpath}:{os.environ['PATH']}:{sys.base_prefix}/bin",
        "AIRFLOW__ROCPROF__PASS_ENV": "STANDIN_*",
        "AIRFLOW__ROCPROF__TENSILE_PATH": str(BIN / "Tensile"),
        "AIRFLOW__ROCPROF__TENSILE_CLIENT": str(BIN / "tensile_client"),
    }
