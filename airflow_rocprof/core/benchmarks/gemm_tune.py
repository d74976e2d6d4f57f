"""Read the CSV that rocblas-gemm-tune writes, as the calls of rocBLAS that it was given."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from airflow_rocprof.core.benchmarks import csv_columns
from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.call_shapes import shape_of_call
from airflow_rocprof.core.benchmarks.gemm_list import Call, CallTally, GemmList
from airflow_rocprof.core.model.datatypes import library_type
from airflow_rocprof.core.model.shape_fields import known_type, whole_number
from airflow_rocprof.core.util.csv_table import RowError, Table, cell_value, header_delimiter
from airflow_rocprof.core.util.errors import InputError

_TYPES = {"input_type": "ab", "output_type": "cd", "compute_type": ("compute",)}
_REQUIRED = ("transA", "transB", "M", "N", "K", *_TYPES, "solution_index")
_OPTIONAL = ("batch_count", "alpha", "beta", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c")
_COLUMNS = {csv_columns.plain_name(name): name for name in (*_REQUIRED, *_OPTIONAL)}


def is_gemm_tune_header(line: str) -> bool:
    return header_delimiter(line, _meaning, _REQUIRED) is not None


def read_gemm_tune(lines: Iterator[str], path: Path, assumptions: Assumptions) -> GemmList:
    tally, skipped = CallTally(), 0
    for start, section in _sections(list(lines)):
        table = Table(section, path, _meaning, _REQUIRED, kind="GEMMs", lines_before=start)
        with table.naming_the_line():
            for cells in table.rows():
                fields = _log_fields(table.by_meaning(cells))
                call = Call(shape_of_call("rocblas", fields), fields, 1)
                tally.add(call, call.identity)
        skipped += table.skipped
        assumptions.note_names("These columns are not used", table.other_names())
    if not tally.calls:
        raise InputError(f"{path}: no row follows the header, so there are no sizes to measure.")
    return GemmList("rocblas", tally.calls, skipped, origin="rocblas-gemm-tune")


def _meaning(name: str, header: Sequence[str]) -> str | None:
    return _COLUMNS.get(csv_columns.plain_name(name))


def _sections(lines: list[str]) -> Iterator[tuple[int, Iterator[str]]]:
    """Each header with its rows, and how many lines precede it. Strided GEMMs come under a second one."""
    starts = [number for number, line in enumerate(lines) if is_gemm_tune_header(line)]
    for start, end in itertools.pairwise([*starts, len(lines)]):
        yield start, iter(lines[start:end])


def _log_fields(cells: dict[str, str]) -> dict[str, Any]:
    if empty := [name for name in _REQUIRED[:-1] if name not in cells]:
        raise RowError(f"{empty[0]} is missing.")
    fields: dict[str, Any] = {name: cell_value(cell) for name, cell in cells.items() if name not in _TYPES}
    fields |= {
        name: csv_columns.finite_number(name, cells[name]) for name in ("alpha", "beta") if name in cells
    }
    fields |= {name: cells[name].upper() for name in ("transA", "transB")}
    for column, owners in _TYPES.items():
        fields |= {f"{owner}_type": library_type(known_type(cells[column])) for owner in owners}
    fields |= {name[:-1] + "d": fields[name] for name in ("ldc", "stride_c") if name in fields}
    is_batched = whole_number(fields, "batch_count", 1) > 1
    return {"rocblas_function": f"rocblas_gemm{'_strided_batched' * is_batched}_ex", **fields}
