"""Read a CSV of ``m``, ``n`` and ``k``, with optional batch, type, transposes and call count."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.call_shapes import layout_of_call
from airflow_rocprof.core.benchmarks.datatypes import type_code
from airflow_rocprof.core.benchmarks.gemm_list import (
    CALL_COUNT,
    Call,
    CallError,
    CallTally,
    GemmList,
    transposed,
    whole_number,
)
from airflow_rocprof.core.benchmarks.limits import NOT_UTF8, STRAY_BYTE
from airflow_rocprof.core.benchmarks.problem_key import MATRICES, format_key, unusual_types
from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.shapes import Shape

BARE_ROW = re.compile(r"\s*\d+\s*([,;\t])\s*\d+\s*\1\s*\d+\s*(?:\1|$)")
_DELIMITERS = ",;\t|"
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
# Spreadsheets and pandas write 4096 as 4096.0. With three zeros, the point may separate thousands.
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,30})(?:\.00?)?")
_EXPONENT_FORM = re.compile(r"[0-9](?:\.[0-9]{1,15})?[eE]\+?[0-9]{1,2}")
_TYPE_CODE = re.compile(r"[a-z0-9_]+")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{3,}")
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum):?", re.IGNORECASE)


def header_delimiter(line: str) -> str | None:
    """The delimiter of a line that names the columns m, n and k. None for any other line."""
    for delimiter in _DELIMITERS:
        if delimiter in line and {"m", "n", "k"} <= set(map(_column, line.split(delimiter))):
            return delimiter
    return None


def read_csv(lines: Iterator[str], path: Path) -> GemmList:
    head = _read_head(lines)
    bare = BARE_ROW.match(head[-1])
    # NumPy writes its header as a comment.
    if bare and len(head) > 1 and header_delimiter(head[-2]):
        start, bare = len(head) - 2, None
    else:
        start = len(head) - 1
    delimiter = bare[1] if bare else header_delimiter(head[start]) or ","
    rows = csv.reader(
        itertools.chain(head[start:], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    tally, skipped = CallTally(), sum(map(_has_content, head[:start]))
    try:
        header = ["m", "n", "k"] if bare else [name.strip().lstrip("# ") for name in next(rows)]
        columns = _find_columns(header)
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells == header or _is_comment(cells, columns):
                continue
            if _TOTAL.fullmatch(cells[0]):
                skipped += 1
            else:
                call = _call(cells, header, columns)
                tally.add(call, (call.shape, *_other_cells(call, header, columns)))
    except (CallError, csv.Error) as error:
        raise InputError(f"{path}, line {start + rows.line_num}: {error}") from None
    if not tally.calls:
        raise InputError(f"{path}: no row follows the header, so there are no sizes to measure.")
    return GemmList("csv", tally.calls, skipped)


def _read_head(lines: Iterator[str]) -> list[str]:
    """The lines up to the header, or up to the first row if there is none."""
    head = []
    for line in lines:
        head.append(line)
        if BARE_ROW.match(line) or (header_delimiter(line) and not line.startswith("#")):
            break
    return head


def _has_content(line: str) -> bool:
    return bool(line.strip(f"{_DELIMITERS} \r\n")) and not line.startswith("#")


def _is_comment(cells: Sequence[str], columns: dict[int, str]) -> bool:
    """A spreadsheet's error is no comment, and neither is a label such as ``#1``."""
    if not cells[0].startswith("#") or _SPREADSHEET_ERROR.fullmatch(cells[0]):
        return False
    return cells[0].startswith("# ") or 0 in columns or len(cells) < len(columns)


def _column(name: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", name.lower()))


def _find_columns(header: Sequence[str]) -> dict[int, str]:
    """The meaning of each column that has one, by position."""
    if STRAY_BYTE in "".join(header):
        raise CallError(NOT_UTF8)
    columns: dict[int, str] = {}
    for position, name in enumerate(header):
        # Beside a_type, d_type is the type of D. Elsewhere it spells dtype.
        column = "dest_type" if name == "d_type" and "a_type" in header else _column(name)
        if column in columns.values() or (name and name in header[:position]):
            raise CallError(f"two columns stand for {column or name}. Rename or remove one.")
        if column:
            columns[position] = column
    return columns


def _call(cells: list[str], header: Sequence[str], columns: dict[int, str]) -> Call:
    if STRAY_BYTE in "".join(cells):
        raise CallError(NOT_UTF8)
    if any(cells[len(header) :]):
        raise CallError(
            f"the row has {len(cells)} cells, but only {','.join(header)} are named. "
            "Name every column in a header, such as m,n,k,batch,type,transpose_a,transpose_b."
        )
    cells = (cells + [""] * len(header))[: len(header)]
    values = {column: _value(cells[position]) for position, column in columns.items() if cells[position]}
    if (both := values.get("transposes")) is not None:
        if not re.fullmatch("[NT]{2}", str(both), re.IGNORECASE):
            raise CallError(f"the transposes must be NN, NT, TN or TT, not {both!r}.")
        values = {"transpose_a": both[0], "transpose_b": both[1]} | values
    shape = Shape(
        _type(values.get("data_type", "s")),
        transposed(values, "transpose_a"),
        transposed(values, "transpose_b"),
        m=whole_number(values, "m", least=1),
        n=whole_number(values, "n", least=1),
        batch=whole_number(values, "batch", 1, least=1),
        k=whole_number(values, "k", least=1),
    )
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


def _type(cell: Any) -> str:
    """A type that is not known may be a newer one, but it is still one word."""
    if not _TYPE_CODE.fullmatch(code := type_code(cell)):
        raise CallError(f"a type must be a name such as s, bf16 or f16_r, not {cell!r}.")
    return code


def _other_cells(call: Call, header: Sequence[str], columns: dict[int, str]) -> Iterator[str]:
    understood = {header[position] for position in columns}
    return (cell for name, cell in call.fields.items() if name not in understood)


def _value(cell: str) -> Any:
    if _EXPONENT_FORM.fullmatch(cell) and float(cell).is_integer():
        return int(float(cell))
    return int(number[1]) if (number := _WHOLE_NUMBER.fullmatch(cell)) else cell
