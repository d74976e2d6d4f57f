"""The BLAS call that PyTorch makes for an operator, from the inputs that its profiler records.

PyTorch's matrices are row-major, so its C = A B is BLAS's C' = B' A': the operands change places.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.features import BLOCK_SCALE, SCALAR_SCALE, VECTOR_SCALE, bias_fields
from airflow_rocprof.core.util.csv_table import RowError

INPUT_KEYS = ("Input Dims", "Input type", "Input Strides", "Concrete Inputs")
_PRODUCTS = ("aten::mm", "aten::bmm", "aten::_int_mm", "aten::_scaled_mm")
_SUMS = ("aten::addmm", "aten::addmm_", "aten::baddbmm", "aten::baddbmm_", "aten::_addmm_activation")
GEMM_OPERATORS = frozenset((*_PRODUCTS, *_SUMS))
# The numbers of c10::ScalarType.
_RESULT_TYPES = {"5": "f16", "6": "f32", "15": "bf16", "23": "b8", "24": "f8", "25": "b8n", "26": "f8n"}


class Input(NamedTuple):
    dims: Sequence[int] = ()
    type: str = ""
    strides: Sequence[int] = ()
    value: str = ""
    """That of a scalar, as text."""


def call_fields(operator: str, recorded: Mapping[str, Any], assumptions: Assumptions) -> dict[str, Any]:
    """The call, as hipBLASLt would log it. ``recorded`` has some of ``INPUT_KEYS``."""
    try:
        return _call_fields(operator, _inputs(recorded), assumptions)
    except (TypeError, ValueError, LookupError):
        raise RowError(f"{operator} does not have the inputs of a matrix product.") from None


def operand_fields(matrix: str, dims: Sequence[int], strides: Sequence[int]) -> dict[str, Any]:
    """How PyTorch hands a tensor to BLAS as ``a`` or ``b``. One that BLAS cannot address is copied."""
    (rows, columns), (row_stride, column_stride) = dims[-2:], strides[-2:]
    trans = f"trans{matrix.upper()}"
    is_contiguous = (columns == 1 or column_stride == 1) and (rows == 1 or row_stride == columns)
    if is_contiguous:
        fields: dict[str, Any] = {trans: "N"}
    elif row_stride == 1 and column_stride >= rows:
        fields = {trans: "T", f"ld{matrix}": column_stride}
    elif column_stride == 1 and row_stride >= columns:
        fields = {trans: "N", f"ld{matrix}": row_stride}
    else:
        return {trans: "N"}
    return fields | {f"stride_{matrix}": strides[0]} if len(strides) == 3 else fields


def is_packed(type_name: object) -> bool:
    """Whether an element holds two values of fp4."""
    return str(type_name).endswith("_x2")


def _unpacked(matrix: Input, *, k_axis: int) -> Input:
    """BLAS counts values, which are packed in pairs along K."""
    dims = [size * 2 if axis == k_axis else size for axis, size in enumerate(matrix.dims)]
    strides = [step if axis == k_axis else step * 2 for axis, step in enumerate(matrix.strides)]
    return matrix._replace(dims=dims, strides=strides)


def _inputs(recorded: Mapping[str, Any]) -> list[Input]:
    """With empty ones at the end, for the optional arguments."""
    count = len(recorded["Input Dims"])
    lists = (recorded.get(key) or [""] * count for key in INPUT_KEYS)
    return [*map(Input._make, zip(*lists, strict=True)), *[Input()] * 8]


def _call_fields(operator: str, inputs: list[Input], assumptions: Assumptions) -> dict[str, Any]:
    left, right, *rest = inputs[1:] if operator in _SUMS else inputs
    if is_packed(left.type):
        left, right = _unpacked(left, k_axis=1), _unpacked(right, k_axis=0)
    (*batch, m, k), n = left.dims, right.dims[-1]
    fields: dict[str, Any] = {"M": n, "N": m, "K": k, "batch_count": math.prod(batch)}
    fields |= {"a_type": right.type, "b_type": left.type}
    if left.strides and right.strides:
        fields |= operand_fields("a", right.dims, right.strides) | operand_fields(
            "b", left.dims, left.strides
        )
    else:
        fields["transA"], fields["transB"] = tuple(assumptions.transposes())
    result = "i32" if operator == "aten::_int_mm" else left.type
    if operator == "aten::_scaled_mm":
        fields |= _scaled(*rest[:3])
        if not rest[4].value:
            assumptions.note("Where _scaled_mm has no recorded out_dtype, the result has its inputs' type.")
        result = _RESULT_TYPES[rest[4].value] if rest[4].value else result
    elif (rest[2] if operator in _SUMS else rest[0]).type == "Scalar" and "activation" not in operator:
        result = _RESULT_TYPES[rest.pop(0).value]  # The overloads with an out_dtype.
    if operator in _SUMS:
        fields |= _sum(operator, inputs[0], rest, assumptions)
    return fields | {"c_type": result, "d_type": result}


def _sum(operator: str, added: Input, scalars: Sequence[Input], assumptions: Assumptions) -> dict[str, Any]:
    if not scalars[0].value:
        assumptions.note("No values of alpha and beta were recorded, so both are 1.")
    beta, alpha = (float(scalar.value or 1) for scalar in scalars[:2])
    fields: dict[str, Any] = {"alpha": alpha}
    if len(added.dims) == 1 and beta == 1 and "baddbmm" not in operator:
        fields |= bias_fields(added.type)
    else:
        fields["beta"] = beta
    if operator == "aten::_addmm_activation":
        fields["activation_type"] = "gelu" if scalars[2].value == "True" else "relu"
    return fields


def _scaled(left_scale: Input, right_scale: Input, bias: Input) -> dict[str, Any]:
    fields = {"scaleA": _scale_mode(right_scale), "scaleB": _scale_mode(left_scale)}
    return fields | bias_fields(bias.type) if bias.dims else fields


def _scale_mode(scale: Input) -> int:
    if "e8m0" in scale.type:
        return BLOCK_SCALE
    long_dims = sum(size > 1 for size in scale.dims)
    if scale.type != "float" or long_dims > 1:
        raise RowError(
            f"aten::_scaled_mm has scales of {scale.type} {list(scale.dims)}, which we cannot time."
        )
    return VECTOR_SCALE if long_dims else SCALAR_SCALE
