"""Read the YAML list of Triton's tune_gemm, whose matrices are row-major."""

import re
from pathlib import Path
from typing import Any, TextIO

from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.csv_columns import shape_of_values
from airflow_rocprof.core.benchmarks.gemm_list import CallTally, GemmList
from airflow_rocprof.core.benchmarks.yaml_io import line_of, load_yaml
from airflow_rocprof.core.model.shape_fields import transposed, whole_number
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.csv_table import RowError
from airflow_rocprof.core.util.errors import InputError

TRITON_KEY = re.compile(r"""\browMajor[AB]["']?\s*:""")
_KEYS = ("M", "N", "K", "rowMajorA", "rowMajorB")


def read_triton(file: TextIO, path: Path, assumptions: Assumptions) -> GemmList:
    text = file.read()
    entries = load_yaml(text, path)
    if not isinstance(entries, list):
        raise InputError(f"{path}: tune_gemm's sizes must be a list, with '- ' before each.")
    tally, data_type = CallTally(), assumptions.data_type("f16")
    for index, entry in enumerate(entries):
        try:
            tally.add_shape(_shape(entry, data_type))
        except RowError as error:
            raise InputError(f"{path}, line {line_of(text, [index])}: {error}") from None
    assumptions.note("Triton's sizes are row-major, so m=N and n=M.")
    others = dict.fromkeys(key for entry in entries for key in entry if key not in _KEYS)
    assumptions.note_names("These keys are not used", others)
    return GemmList("csv", tally.calls, 0, origin="triton")


def _shape(entry: Any, data_type: str) -> Shape:
    if not isinstance(entry, dict) or not entry.keys() >= set(_KEYS):
        raise RowError(f"each entry must have {', '.join(_KEYS)}.")
    # T means row-major, which BLAS takes as it is once A and B are exchanged.
    return shape_of_values(
        {
            "data_type": data_type,
            "transpose_a": 1 - transposed(entry, "rowMajorB"),
            "transpose_b": 1 - transposed(entry, "rowMajorA"),
            "m": whole_number(entry, "N", least=1),
            "n": whole_number(entry, "M", least=1),
            "k": whole_number(entry, "K", least=1),
        }
    )
