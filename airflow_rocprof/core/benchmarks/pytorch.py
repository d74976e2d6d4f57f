"""The BLAS call of a PyTorch operator, and TraceLens's table of such operators.

PyTorch's matrices are row-major, so its C = A B is BLAS's C' = B' A': the operands change places.
"""

import ast
import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from airflow_rocprof.core.benchmarks.calls import (
    BLOCK_SCALE,
    SCALAR_SCALE,
    VECTOR_SCALE,
    bias_fields,
    shape_of_call,
)
from airflow_rocprof.core.benchmarks.gemm_csv import GemmTable, plain_name, switch
from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.subjects import known_type, whole_number
from airflow_rocprof.core.util.csv_table import RowError, Schema

INPUT_KEYS = ("Input Dims", "Input type", "Input Strides", "Concrete Inputs")
_PRODUCTS = ("aten::mm", "aten::bmm", "aten::_int_mm", "aten::_scaled_mm")
_SUMS = ("aten::addmm", "aten::addmm_", "aten::baddbmm", "aten::baddbmm_", "aten::_addmm_activation")
GEMM_OPERATORS = frozenset((*_PRODUCTS, *_SUMS))
# The numbers of c10::ScalarType.
_RESULT_TYPES = {"5": "f16", "6": "f32", "15": "bf16", "23": "b8", "24": "f8", "25": "b8n", "26": "f8n"}

_REQUIRED = ("M", "N", "K")
_PARAMS = (*_REQUIRED, "B", "bias", "stride_A", "stride_B", "dtype_A_B", "transpose")
_COLUMNS = {
    **{plain_name(f"param: {name}"): name for name in _PARAMS},
    **{plain_name(f"{key}_first"): key for key in INPUT_KEYS},
    **{plain_name(name): name for name in ("name", "name_count")},
}
TRACELENS_CSV = Schema(lambda name, header: _COLUMNS.get(plain_name(name)), _REQUIRED)


class Input(NamedTuple):
    dims: Sequence[int] = ()
    type: str = ""
    strides: Sequence[int] = ()
    value: str = ""
    """That of a scalar, as text."""


def call_fields(operator: str, recorded: Mapping[str, Any], source: Source) -> dict[str, Any]:
    """The call, as hipBLASLt would log it. ``recorded`` has some of ``INPUT_KEYS``."""
    try:
        return _call_fields(operator, _inputs(recorded), source)
    except (TypeError, ValueError, LookupError, AttributeError):
        raise RowError(f"{operator} does not have the inputs of a matrix product.") from None


def operand_fields(matrix: str, dims: Sequence[int], strides: Sequence[int]) -> dict[str, Any]:
    """How PyTorch hands a tensor to BLAS as ``a`` or ``b``. One that BLAS cannot address is copied."""
    (rows, columns), (row_stride, column_stride) = dims[-2:], strides[-2:]
    is_batched = len(strides) == 3
    by_rows = column_stride == 1 and row_stride >= columns
    by_columns = row_stride == 1 and column_stride >= rows
    # With one row or column, a tensor may be all of these. mm and bmm try them in different orders.
    is_contiguous = (columns == 1 or column_stride == 1) and (rows == 1 or row_stride == columns)
    if (is_contiguous and not is_batched) or not (by_rows or by_columns):
        return {f"trans{matrix.upper()}": "N"}
    is_transposed = not by_rows if is_batched else by_columns
    fields: dict[str, Any] = {f"trans{matrix.upper()}": "NT"[is_transposed]}
    if (columns if is_transposed else rows) > 1:  # Else there is no second line to step to.
        fields[f"ld{matrix}"] = column_stride if is_transposed else row_stride
    return fields | {f"stride_{matrix}": strides[0]} if is_batched else fields


def _column_major_operand(matrix: str, tensor: Input) -> dict[str, Any]:
    """The same for a call in which the operands keep their places."""
    (*_, rows, columns), (batch_stride, row_stride, column_stride) = tensor.dims, tensor.strides
    fields = operand_fields(matrix, (columns, rows), (batch_stride, column_stride, row_stride))
    is_copied = f"stride_{matrix}" not in fields
    return {f"trans{matrix.upper()}": "T"} if is_copied else fields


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


def _call_fields(operator: str, inputs: list[Input], source: Source) -> dict[str, Any]:
    left, right, *rest = inputs[1:] if operator in _SUMS else inputs
    if is_packed(left.type):
        left, right = _unpacked(left, k_axis=1), _unpacked(right, k_axis=0)
    (*batch, m, k), n = left.dims, right.dims[-1]
    fields: dict[str, Any] = {"M": n, "N": m, "K": k, "batch_count": math.prod(batch)}
    fields |= {"a_type": right.type, "b_type": left.type}
    if not (left.strides and right.strides):
        fields["transA"], fields["transB"] = tuple(source.transposes())
    elif batch and n == 1:
        # To bmm a result of one column is column-major already, so nothing changes places.
        fields |= {"M": m, "N": n} | _column_major_operand("a", left) | _column_major_operand("b", right)
    else:
        fields |= operand_fields("a", right.dims, right.strides)
        fields |= operand_fields("b", left.dims, left.strides)
    result = "i32" if operator == "aten::_int_mm" else left.type
    if operator == "aten::_scaled_mm":
        fields |= _scaled(*rest[:3])
        if not rest[4].value:
            source.note("Where _scaled_mm has no recorded out_dtype, the result has its inputs' type.")
        result = _RESULT_TYPES[rest[4].value] if rest[4].value else result
    elif (rest[2] if operator in _SUMS else rest[0]).type == "Scalar" and "activation" not in operator:
        result = _RESULT_TYPES[rest.pop(0).value]  # The overloads with an out_dtype.
    if operator in _SUMS:
        fields |= _sum(operator, inputs[0], rest, source)
    return fields | {"c_type": result, "d_type": result}


def _sum(operator: str, added: Input, scalars: Sequence[Input], source: Source) -> dict[str, Any]:
    if not scalars[0].value:
        source.note("No values of alpha and beta were recorded, so both are 1.")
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


def read_tracelens(source: Source) -> GemmList:
    table = GemmTable(source, TRACELENS_CSV)
    for values, _, label in table.gemm_rows():
        shape = shape_of_call("hipblaslt", _fields(values, source))
        source.tally.add_shape(shape, whole_number(values, "name_count", 1), label)
    params = (name for name in table.unused.values() if name.startswith("param"))
    source.note_names("These columns are not used", params)
    return source.gemm_list("tracelens")


def _fields(row: dict[str, Any], source: Source) -> dict[str, Any]:
    m, n, k = (whole_number(row, name, least=1) for name in _REQUIRED)
    fields: dict[str, Any] = {"M": n, "N": m, "K": k, "batch_count": whole_number(row, "B", 1, least=1)}
    if row.get("name") in GEMM_OPERATORS and all(key in row for key in INPUT_KEYS[:3]):
        # The operator's own inputs also tell its scales, its beta and the type of its result.
        recorded = {key: _sequence(row, key) for key in INPUT_KEYS}
        call = call_fields(row["name"], recorded, source)
        if is_packed(call["a_type"]):
            return call  # The table's K and strides may count pairs.
        if call["M"] != n:
            return call  # A bmm whose operands keep their places.
        fields = call | fields
    else:
        fields |= _types_and_bias(row, source)
    for matrix, column, dims in (("a", "stride_B", (k, n)), ("b", "stride_A", (m, k))):
        if len(strides := _sequence(row, column)) > 1 and all(isinstance(each, int) for each in strides):
            fields |= operand_fields(matrix, dims, strides)
    if len(pair := _sequence(row, "transpose")) == 2:
        for matrix, is_transposed in zip("AB", pair, strict=True):
            if (letter := "NT"[switch("transpose", is_transposed)]) != fields.get(f"trans{matrix}"):
                # The strides are then those of a tensor that was copied for the call.
                fields[f"trans{matrix}"] = letter
                fields[f"ld{matrix.lower()}"] = fields[f"stride_{matrix.lower()}"] = None
    elif "transA" not in fields:
        fields["transA"], fields["transB"] = tuple(source.transposes())
    return fields


def _types_and_bias(row: dict[str, Any], source: Source) -> dict[str, Any]:
    types = _sequence(row, "dtype_A_B") or [source.data_type("f32")]
    left, right = types[0], types[:2][-1]
    fields = {"a_type": right, "b_type": left, "c_type": left}
    if is_packed(left):
        raise RowError(
            "fp4 comes in pairs, and without the operator's inputs K may count either. Give the trace."
        )
    if known_type(left) == "i8":
        source.note("The table has no result type for int8, so int32.")
        fields["c_type"] = "i32"
    elif "Float8" in str(left):
        source.note("The table has no result type or scales for fp8, so bf16 and none.")
        fields["c_type"] = "bf16"
    return fields | bias_fields(fields["c_type"]) if switch("bias", row.get("bias", False)) else fields


def _sequence(row: dict[str, Any], column: str) -> Sequence[Any]:
    """A cell that holds a tuple or a list, as Python prints it."""
    try:
        value = ast.literal_eval(str(row.get(column))) or ()
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = None
    if not isinstance(value, tuple | list):
        raise RowError(f"{column} must be a tuple or a list, not {reprlib.repr(row[column])}.")
    return value
