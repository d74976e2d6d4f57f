"""Stand-ins for AMD's tools. README.md lists their habits."""

import os
from pathlib import Path

BIN = Path(__file__).resolve().with_name("bin")


def standin_env(**habits):
    """Variables that put the stand-ins on PATH. ``rocm="6.4"`` becomes ``STANDIN_ROCM=6.4``, and so on."""
    variables = {f"STANDIN_{name.upper()}": str(value) for name, value in habits.items()}
    return variables | {"PATH": f"{BIN}:{os.environ['PATH']}", "AIRFLOW__ROCPROF__PASS_ENV": "STANDIN_*"}
