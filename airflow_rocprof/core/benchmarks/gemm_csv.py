"""Read a CSV of ``m``, ``n`` and ``k``, with optional batch, type, transposes and call count."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.call_shapes import layout_of_call
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT, Call, CallTally, GemmList
from airflow_rocprof.core.benchmarks.limits import NOT_UTF8, STRAY_BYTE
from airflow_rocprof.core.model.datatypes import type_code
from airflow_rocprof.core.model.problem_key import MATRICES, format_key, unusual_types
from airflow_rocprof.core.model.shape_fields import shape_of_row, whole_number
from airflow_rocprof.core.util.csv_table import RowError, Table, cell_value, header_delimiter
from airflow_rocprof.core.util.errors import InputError

_TYPE_CODE = re.compile(r"[a-z0-9_]+")
_REQUIRED = ("m", "n", "k")
_SPELLINGS = {
    **{name: (name,) for name in "mnk"},
    "batch": ("batch", "b", "batchcount", "batchsize"),
    "data_type": ("datatype", "type", "dtype", "precision", "atype"),
    "b_type": ("btype",),
    "c_type": ("ctype",),
    "dest_type": ("desttype", "outtype", "outdtype"),
    "compute_type": ("computetype",),
    "transpose_a": ("transposea", "transa", "ta"),
    "transpose_b": ("transposeb", "transb", "tb"),
    "transposes": ("transposes", "transpose", "trans", "layout"),
    CALL_COUNT: ("callcount", "calls", "count"),
    **{f"ld{matrix}": (f"ld{matrix}",) for matrix in MATRICES},
    **{f"stride_{matrix}": (f"stride{matrix}",) for matrix in MATRICES},
}
_OTHER_TYPES = ("b_type", "c_type", "dest_type", "compute_type")
_COLUMNS = {spelling: column for column, spellings in _SPELLINGS.items() for spelling in spellings}


def is_csv_header(line: str) -> bool:
    return header_delimiter(line, _meaning, _REQUIRED) is not None


def read_csv(lines: Iterator[str], path: Path) -> GemmList:
    table, tally = Table(lines, path, _meaning, _REQUIRED, kind="GEMMs", bare=True), CallTally()
    with table.naming_the_line():
        _check_text(table.header)
        if twice := [name for name in table.header if name and table.header.count(name) > 1]:
            raise RowError(f"two columns stand for {twice[0]}. Rename or remove one.")
        for cells in table.rows():
            call = _call(cells, table.header, table.columns)
            tally.add(call, (call.shape, *_other_cells(call, table.header, table.columns)))
    if not tally.calls:
        raise InputError(f"{path}: no row follows the header, so there are no sizes to measure.")
    return GemmList("csv", tally.calls, table.skipped)


def _meaning(name: str, header: Sequence[str]) -> str | None:
    # Beside a_type, d_type is the type of D. Elsewhere it spells dtype.
    if name == "d_type" and "a_type" in header:
        return "dest_type"
    return _COLUMNS.get(re.sub(r"[\W_]", "", name.lower()))


def _check_text(cells: Sequence[str]) -> None:
    if STRAY_BYTE in "".join(cells):
        raise RowError(NOT_UTF8)


def _call(cells: list[str], header: Sequence[str], columns: dict[int, str]) -> Call:
    _check_text(cells)
    cells = (cells + [""] * len(header))[: len(header)]
    values = {column: cell_value(cells[position]) for position, column in columns.items() if cells[position]}
    if (both := values.get("transposes")) is not None:
        if not re.fullmatch("[NT]{2}", str(both), re.IGNORECASE):
            raise RowError(f"the transposes must be NN, NT, TN or TT, not {both!r}.")
        values = {"transpose_a": str(both)[0], "transpose_b": str(both)[1]} | values
    shape = shape_of_row(values | {"data_type": _type(values.get("data_type", "s"))}, least=1)
    types = {name: _type(values[name]) for name in _OTHER_TYPES if name in values}
    shape = replace(
        shape, problem_key=format_key(unusual_types(shape.data_type, **types) | layout_of_call(shape, values))
    )
    fields = {
        name or f"column_{position + 1}": cells[position]
        for position, name in enumerate(header)
        if columns.get(position) != CALL_COUNT
    }
    return Call(shape, fields, whole_number(values, CALL_COUNT, 1))


def _type(name: Any) -> str:
    """A type that is not known may be a newer one, but it is still one word."""
    if not _TYPE_CODE.fullmatch(code := type_code(name)):
        raise RowError(f"a type must be a name such as s, bf16 or f16_r, not {name!r}.")
    return code


def _other_cells(call: Call, header: Sequence[str], columns: dict[int, str]) -> Iterator[str]:
    understood = {header[position] for position in columns}
    return (cell for name, cell in call.fields.items() if name not in understood)
