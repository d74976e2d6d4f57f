"""Read a CSV of ``m``, ``n`` and ``k``, with whatever else it says of each GEMM."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.csv_columns import SIZES, meaning, plain_name, shape_of_values
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT, Call, CallTally, GemmList, plain_call
from airflow_rocprof.core.benchmarks.limits import NOT_UTF8, STRAY_BYTE
from airflow_rocprof.core.model.problem_key import LAYOUT_NAMES
from airflow_rocprof.core.model.shape_fields import whole_number
from airflow_rocprof.core.util.csv_table import Meaning, RowError, Table, cell_value, header_delimiter
from airflow_rocprof.core.util.errors import InputError

Values = dict[str, Any]
"""The cells of a row that are not empty, by their column's meaning."""

ABOUT_BLAS_OPERANDS = (
    *("transposes", "transpose_a", "transpose_b", "b_type", "scaleA", "scaleB"),
    *LAYOUT_NAMES,
)
"""Columns that only a BLAS call has: in a linear layer, A and B would be the other way round."""


def is_csv_header(line: str) -> bool:
    return header_delimiter(line, meaning, SIZES) is not None


def read_csv(lines: Iterator[str], path: Path, assumptions: Assumptions) -> GemmList:
    table = open_table(lines, path, meaning, assumptions)
    complete = as_linear_layer if assumptions.option("rows") == "linear" else as_blas_call
    calls = read_rows(table, path, assumptions, lambda values: complete(values, assumptions))
    return GemmList("csv", calls, table.skipped)


def open_table(lines: Iterator[str], path: Path, meaning: Meaning, assumptions: Assumptions) -> Table:
    return Table(lines, path, meaning, SIZES, kind="GEMMs", bare=lambda width: _header(width, assumptions))


def as_blas_call(values: Values, assumptions: Assumptions) -> Values:
    if "transposes" in values:
        pair = str(values["transposes"])
        if not re.fullmatch("[NTC]{2}", pair, re.IGNORECASE):
            raise RowError(f"the transposes must be NN, NT, TN or TT, not {pair!r}.")
    elif "transpose_a" in values and "transpose_b" in values:
        pair = "NN"
    elif "transpose_a" in values or "transpose_b" in values:
        assumptions.note("Where only one transpose is given, the other is N.")
        pair = "NN"
    else:
        pair = assumptions.transposes()
    data_type = values["data_type"] if "data_type" in values else assumptions.data_type("f32")
    return {"transpose_a": pair[0], "transpose_b": pair[1], "data_type": data_type} | values


def as_linear_layer(values: Values, assumptions: Assumptions) -> Values:
    """X[M,K] times the transpose of W[N,K], both row-major, is this call of column-major BLAS."""
    if named := [name for name in ABOUT_BLAS_OPERANDS if name in values]:
        raise RowError(f"the row has {named[0]}, so it is a BLAS call and no linear layer. Leave out rows.")
    assumptions.note("Rows are linear layers, so each runs as TN with m=N and n=M.")
    sizes = {"m": whole_number(values, "n", least=1), "n": whole_number(values, "m", least=1)}
    return as_blas_call(values | sizes | {"transposes": "TN"}, assumptions)


def read_rows(
    table: Table, path: Path, assumptions: Assumptions, complete: Callable[[Values], Values]
) -> list[Call]:
    """:param complete: Makes a BLAS call of a row, with its type and both transposes."""
    tally = CallTally()
    names = [name or f"column_{position + 1}" for position, name in enumerate(table.header)]
    unknown = [name for position, name in enumerate(names) if position not in table.columns]
    with table.naming_the_line():
        _check_text(names)
        if twice := [name for name in names if names.count(name) > 1]:
            raise RowError(f"two columns stand for {twice[0]}. Rename or remove one.")
        kept = [name for position, name in enumerate(names) if table.columns.get(position) != CALL_COUNT]
        for cells in table.rows():
            _check_text(cells)
            row = dict(zip(names, cells + [""] * len(names), strict=False))
            values = {name: cell_value(cell) for name, cell in table.by_meaning(cells).items()}
            shape = shape_of_values(complete(values))
            call = Call(shape, {name: row[name] for name in kept}, whole_number(values, CALL_COUNT, 1))
            tally.add(call, (shape, *(row[name] for name in unknown)))
    if not (calls := tally.calls):
        raise InputError(f"{path}: no row follows the header, so there are no sizes to measure.")
    if {"bias_type", "bias_vector", "epilogue"} & set(table.columns.values()) == {"bias_type"}:
        assumptions.note("There is a bias_type but no column bias or epilogue, so no row has a bias.")
    assumptions.note_names(
        "These columns are not used", [name for name in unknown if any(call.fields[name] for call in calls)]
    )
    if assumptions.went_beyond_content:
        # A shard is read without options, and has another name, so its rows must say everything.
        return [_spelled_out(call, unknown) for call in calls]
    return calls


def _spelled_out(call: Call, other_columns: Sequence[str]) -> Call:
    plain = plain_call(call.shape, call.call_count)
    # With ns, the shard would be taken for measurements, whose counts do not add up.
    plain.fields |= {name: call.fields[name] for name in other_columns if plain_name(name) != "ns"}
    return plain


def _header(width: int, assumptions: Assumptions) -> Sequence[str]:
    """The names for a file that has none."""
    if given := assumptions.option("columns"):
        names = [name.strip() for name in given.split(",")]
        if len(names) != width or not set(SIZES) <= {meaning(name, names) for name in names}:
            raise RowError(f"columns must name all {width} cells of a row, m, n and k too, not {given!r}.")
        return names
    if width > 4:
        raise RowError(f"the row has {width} cells. Name every column, in a header or with --columns.")
    names = list(SIZES) if width == 3 else ["m", "n", "batch", "k"]
    assumptions.note(f"No header, so the columns are {', '.join(names)}. Set them with --columns.")
    return names


def _check_text(cells: Sequence[str]) -> None:
    if STRAY_BYTE in "".join(cells):
        raise RowError(NOT_UTF8)
