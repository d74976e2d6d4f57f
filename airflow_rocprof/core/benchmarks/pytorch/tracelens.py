"""Read TraceLens's ``GEMM.csv``. Its sizes are PyTorch's, and its transposes already BLAS's."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.call_shapes import shape_of_call
from airflow_rocprof.core.benchmarks.csv_columns import plain_name, switch
from airflow_rocprof.core.benchmarks.features import bias_fields
from airflow_rocprof.core.benchmarks.gemm_list import CallTally, GemmList
from airflow_rocprof.core.benchmarks.pytorch.operators import (
    GEMM_OPERATORS,
    INPUT_KEYS,
    call_fields,
    is_packed,
    operand_fields,
)
from airflow_rocprof.core.model.shape_fields import known_type, whole_number
from airflow_rocprof.core.util.csv_table import RowError, Table, cell_value, header_delimiter
from airflow_rocprof.core.util.errors import InputError

_REQUIRED = ("M", "N", "K")
_PARAMS = (*_REQUIRED, "B", "bias", "stride_A", "stride_B", "dtype_A_B", "transpose")
_COLUMNS = {
    **{plain_name(f"param: {name}"): name for name in _PARAMS},
    **{plain_name(f"{key}_first"): key for key in INPUT_KEYS},
    **{plain_name(name): name for name in ("name", "name_count")},
}


def is_tracelens_header(line: str) -> bool:
    return header_delimiter(line, _meaning, _REQUIRED) is not None


def read_tracelens(lines: Iterator[str], path: Path, assumptions: Assumptions) -> GemmList:
    table, tally = Table(lines, path, _meaning, _REQUIRED, kind="GEMMs"), CallTally()
    with table.naming_the_line():
        for cells in table.rows():
            row = {name: cell_value(cell) for name, cell in table.by_meaning(cells).items()}
            shape = shape_of_call("hipblaslt", _fields(row, assumptions))
            tally.add_shape(shape, whole_number(row, "name_count", 1))
    if not tally.calls:
        raise InputError(f"{path}: no row follows the header, so there are no sizes to measure.")
    params = (name for name in table.header if name.startswith("param") and not _meaning(name, table.header))
    assumptions.note_names("These columns are not used", params)
    return GemmList("csv", tally.calls, table.skipped, origin="tracelens")


def _meaning(name: str, header: Sequence[str]) -> str | None:
    return _COLUMNS.get(plain_name(name))


def _fields(row: dict[str, Any], assumptions: Assumptions) -> dict[str, Any]:
    m, n, k = (whole_number(row, name, least=1) for name in _REQUIRED)
    fields: dict[str, Any] = {"M": n, "N": m, "K": k, "batch_count": whole_number(row, "B", 1, least=1)}
    if row.get("name") in GEMM_OPERATORS and all(key in row for key in INPUT_KEYS[:3]):
        # The operator's own inputs also tell its scales, its beta and the type of its result.
        recorded = {key: _sequence(row, key) for key in INPUT_KEYS}
        call = call_fields(row["name"], recorded, assumptions)
        if is_packed(call["a_type"]):
            return call  # The table's K and strides may count pairs.
        fields = call | fields
    else:
        fields |= _types_and_bias(row, assumptions)
    for matrix, column, dims in (("a", "stride_B", (k, n)), ("b", "stride_A", (m, k))):
        if len(strides := _sequence(row, column)) > 1 and all(isinstance(each, int) for each in strides):
            fields |= operand_fields(matrix, dims, strides)
    if len(pair := _sequence(row, "transpose")) == 2:
        for matrix, is_transposed in zip("AB", pair, strict=True):
            if (letter := "NT"[switch("transpose", is_transposed)]) != fields.get(f"trans{matrix}"):
                # The strides are then those of a tensor that was copied for the call.
                fields |= {
                    f"trans{matrix}": letter,
                    f"ld{matrix.lower()}": None,
                    f"stride_{matrix.lower()}": None,
                }
    elif "transA" not in fields:
        fields["transA"], fields["transB"] = tuple(assumptions.transposes())
    return fields


def _types_and_bias(row: dict[str, Any], assumptions: Assumptions) -> dict[str, Any]:
    types = _sequence(row, "dtype_A_B") or [assumptions.data_type("f32")]
    left, right = types[0], types[:2][-1]
    fields = {"a_type": right, "b_type": left, "c_type": left}
    if is_packed(left):
        raise RowError(
            "fp4 comes in pairs, and without the operator's inputs K may count either. Give the trace."
        )
    if known_type(left) == "i8":
        assumptions.note("The table has no result type for int8, so int32.")
        fields["c_type"] = "i32"
    elif "Float8" in str(left):
        assumptions.note("The table has no result type or scales for fp8, so bf16 and none.")
        fields["c_type"] = "bf16"
    return fields | bias_fields(fields["c_type"]) if switch("bias", row.get("bias", False)) else fields


def _sequence(row: dict[str, Any], column: str) -> Sequence[Any]:
    """A cell that holds a tuple or a list, as Python prints it."""
    try:
        value = ast.literal_eval(str(row.get(column))) or ()
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = None
    if not isinstance(value, tuple | list):
        raise RowError(f"{column} must be a tuple or a list, not {row[column]!r}.")
    return value
