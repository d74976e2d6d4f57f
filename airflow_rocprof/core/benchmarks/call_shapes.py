"""The ``Shape`` of a call, from the fields of hipBLASLt's and rocBLAS's profile logs."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.features import features_of_call
from airflow_rocprof.core.model.datatypes import code_of_inputs, usual_compute_type
from airflow_rocprof.core.model.problem_key import (
    MATRICES,
    format_key,
    unusual_layout,
    unusual_types,
)
from airflow_rocprof.core.model.shape_fields import known_type, transposed, whole_number
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.csv_table import RowError

ROCBLAS_GEMM = re.compile(
    r"(?:rocblas_)?(?P<type>[hsdcz])?(?P<name>gemm(?P<strided>_strided)?(?P<batched>_batched)?(?P<ex>_ex3?)?)"
    r"(?:_64)?"
)
_TYPE_FIELDS = ("a_type", "b_type", "c_type", "d_type", "compute_type")


def shape_of_call(library: str, fields: Mapping[str, Any]) -> Shape:
    traits = features_of_call(fields)
    batch, default_type = whole_number(fields, "batch_count", 1), "h"
    if library == "rocblas":
        function = ROCBLAS_GEMM.fullmatch(str(fields.get("rocblas_function") or fields["function"]))
        assert function, "The reader lets only GEMMs through."
        default_type = function["type"] or "s"
        if not function["batched"]:
            batch = 1
        elif not function["strided"]:
            traits["StridedBatched"] = 0

    data_type, types = _types(fields, default_type, accumulates=library == "hipblaslt")
    m, n, k = (whole_number(fields, name) for name in "MNK")
    shape = Shape(data_type, transposed(fields, "transA"), transposed(fields, "transB"), m, n, batch, k)
    traits |= conjugates(shape, fields.get("transA"), fields.get("transB"))
    return replace(shape, problem_key=format_key(traits | types | layout_of_call(shape, fields)))


def conjugates(shape: Shape, transpose_a: object, transpose_b: object) -> dict[str, int]:
    """On real matrices, the letter C is only a transpose."""
    letters = {"A": transpose_a, "B": transpose_b} if shape.data_type in ("c", "z") else {}
    return {f"ComplexConjugate{matrix}": 1 for matrix, letter in letters.items() if letter in ("C", "c")}


def layout_of_call(shape: Shape, fields: Mapping[str, Any]) -> dict[str, int]:
    leading = {matrix: whole_number(fields, f"ld{matrix}", 0, least=-1) for matrix in MATRICES}
    strides = {matrix: whole_number(fields, f"stride_{matrix}", -1, least=-1) for matrix in MATRICES}
    return unusual_layout(shape, leading, strides)


def _types(fields: Mapping[str, Any], default: str, *, accumulates: bool) -> tuple[str, dict[str, str]]:
    """The call's type code, and its unusual types. rocBLAS computes in the input's type unless told."""
    for name in _TYPE_FIELDS:
        if not isinstance(fields.get(name, ""), str):
            raise RowError(f"{name} must be one type, such as f16_r, not {fields[name]!r}.")
    a_type = known_type(fields.get("a_type", default))
    b_type = known_type(fields.get("b_type", a_type))
    c_type = known_type(fields.get("c_type", a_type))
    data_type = code_of_inputs(a_type, b_type)
    compute_type = fields.get("compute_type", usual_compute_type(a_type) if accumulates else a_type)
    return data_type, unusual_types(
        data_type,
        a_type=a_type,
        b_type=b_type,
        c_type=c_type,
        dest_type=known_type(fields.get("d_type", c_type)),
        compute_type=known_type(compute_type),
    )
