"""The ``Shape`` of a call, from the fields of hipBLASLt's and rocBLAS's profile logs."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.model.datatypes import code_of_inputs, type_code, usual_compute_type
from airflow_rocprof.core.model.problem_key import (
    MATRICES,
    format_key,
    is_off,
    unusual_layout,
    unusual_types,
)
from airflow_rocprof.core.model.shape_fields import transposed, whole_number
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.csv_table import RowError

ROCBLAS_GEMM = re.compile(
    r"(?:rocblas_)?(?P<type>[hsdcz])?(?P<name>gemm(?P<strided>_strided)?(?P<batched>_batched)?(?P<ex>_ex3?)?)"
    r"(?:_64)?"
)
_TYPE_FIELDS = ("a_type", "b_type", "c_type", "d_type", "compute_type")
# A shape says these in its own words, or they tell how to run a call and not what it computes.
_NOT_IN_KEY = frozenset(
    (
        *("function", "rocblas_function", "M", "N", "K", "batch_count", "transA", "transB", "alpha"),
        *_TYPE_FIELDS,
        *(f"{prefix}{matrix}" for prefix in ("ld", "stride_") for matrix in MATRICES),
        *("scale_type", "iters", "cold_iters", "rotating", "flush", "initialization", "use_gpu_timer"),
        *("api_method", "algo", "algo_method", "solution_index", "requested_solution", "any_stride"),
        *("requested_solution_num", "skip_slow_solution_ratio", "print_kernel_info", "device", "verify"),
        *("norm_check", "unit_check", "timing", "workspace", "workspace_size", "user_allocated_workspace"),
        *("atomics_mode", "atomics_allowed", "atomics_not_allowed", "name", "category"),
        *("solution_Name", "kernel_name"),
    )
)
# The libraries log these for every call, though they matter only beside their switch.
_SWITCHES = {
    "bias_type": "bias_vector",
    "bias_source": "bias_vector",
    "aux_type": "use_e",
    "lde": "use_e",
    "stride_e": "use_e",
}


def shape_of_call(library: str, fields: Mapping[str, Any]) -> Shape:
    traits = {
        name: value
        for name, value in fields.items()
        if name not in _NOT_IN_KEY and not is_off(value) and not is_off(fields.get(_SWITCHES.get(name, name)))
    }
    if fields.get("alpha", 1) != 1:
        traits["alpha"] = fields["alpha"]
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
    for matrix in "AB":
        if data_type in ("c", "z") and str(fields.get(f"trans{matrix}")).upper() == "C":
            traits[f"ComplexConjugate{matrix}"] = 1
    return replace(shape, problem_key=format_key(traits | types | layout_of_call(shape, fields)))


def layout_of_call(shape: Shape, fields: Mapping[str, Any]) -> dict[str, int]:
    leading = {matrix: whole_number(fields, f"ld{matrix}", 0, least=-1) for matrix in MATRICES}
    strides = {matrix: whole_number(fields, f"stride_{matrix}", -1, least=-1) for matrix in MATRICES}
    return unusual_layout(shape, leading, strides)


def _types(fields: Mapping[str, Any], default: str, *, accumulates: bool) -> tuple[str, dict[str, str]]:
    """The call's type code, and its unusual types. rocBLAS computes in the input's type unless told."""
    for name in _TYPE_FIELDS:
        if not isinstance(fields.get(name, ""), str):
            raise RowError(f"{name} must be one type, such as f16_r, not {fields[name]!r}.")
    a_type = type_code(fields.get("a_type", default))
    b_type = type_code(fields.get("b_type", a_type))
    c_type = type_code(fields.get("c_type", a_type))
    data_type = code_of_inputs(a_type, b_type)
    compute_type = fields.get("compute_type", usual_compute_type(a_type) if accumulates else a_type)
    return data_type, unusual_types(
        data_type,
        a_type=a_type,
        b_type=b_type,
        c_type=c_type,
        dest_type=type_code(fields.get("d_type", c_type)),
        compute_type=type_code(compute_type),
    )
