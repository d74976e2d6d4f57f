"""Files that people take for benchmarks, with what each is and what to give instead."""

import re
from pathlib import Path

from airflow_rocprof.core.util.errors import InputError

FORMATS = (
    "a Tensile config, a hipBLASLt or rocBLAS log, a TunableOp file, a PyTorch trace, "
    "or a CSV with the columns m, n and k"
)
BENCH_OUTPUT = re.compile(r",(?:hipblaslt|rocblas)-Gflops,")
_RECORD_THE_CALLS = "Give a log of the calls instead (HIPBLASLT_LOG_MASK=64 or ROCBLAS_LAYER=4 writes one)"
_NO_SIZES = f"which names kernels but not their sizes. {_RECORD_THE_CALLS}, or a PyTorch trace."

_LOOKALIKES = {
    r"^SQLite format 3\0": f"this is an SQLite database, such as a rocpd file, {_NO_SIZES}",
    r"\0": f"this is not UTF-8 text. Give {FORMATS}.",
    r"Kernel_?Name.*(?:Start_Timestamp|BeginNs|Counter_Name)|Calls\W+TotalDurationNs": (
        f"this is a CSV of rocprofv3, {_NO_SIZES}"
    ),
    r'"rocprofiler-sdk-tool"': f"this is the JSON of rocprofv3, {_NO_SIZES}",
    r"^(?:- \{?\s*)?MinimumRequiredVersion\s*:": (
        "this is a library logic file, which Tensile writes after tuning. "
        "Give the benchmark config, the file with BenchmarkProblems."
    ),
    r"^(?:ProblemType\s*:|- \{?(?:Exact|Range)\s*:)": (
        "this is one of the two files of Tensile's alternate format (--alternate-format). Give one config "
        "with BenchmarkProblems, which has the ProblemType, the ForkParameters and the sizes."
    ),
    r"^(?:(?:Tests|Definitions)\s*:\s*(?:#|$)|include\s*:.*\.yaml)": (
        "this is a test-suite template, which only its library's source tree can expand. "
        f"{_RECORD_THE_CALLS}, or a CSV with the columns m, n and k."
    ),
}


def refuse_lookalike(line: str, path: Path, number: int) -> None:
    for pattern, message in _LOOKALIKES.items():
        if re.search(pattern, line):
            raise InputError(f"{path}, line {number}: {message}")
