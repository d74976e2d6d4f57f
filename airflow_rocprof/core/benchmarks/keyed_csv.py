"""Read our own CSVs, whose rows are whole shapes with their ``problem_key``: measurements and shards."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks import csv_columns
from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT, CallTally, GemmList, plain_call
from airflow_rocprof.core.model.problem_key import LAYOUT_NAMES, TYPE_NAMES, format_key, parse_key
from airflow_rocprof.core.model.shape_fields import known_type, shape_of_row, whole_number
from airflow_rocprof.core.model.shapes import GEMM_FIELDS
from airflow_rocprof.core.util.csv_table import RowError, Table, cell_value, header_delimiter
from airflow_rocprof.core.util.errors import InputError

_REQUIRED = GEMM_FIELDS
_SETTING = re.compile(r"\w+=[^\s=\x00-\x1f]*")


def is_keyed_header(line: str) -> bool:
    return header_delimiter(line, _meaning, ("m", "n", "k", "problem_key")) is not None


def read_keyed_csv(lines: Iterator[str], path: Path, assumptions: Assumptions) -> GemmList:
    table, tally = Table(lines, path, _meaning, _REQUIRED, kind="shapes"), CallTally()
    others = table.other_names()
    has_timings = "ns" in table.columns.values()
    with table.naming_the_line():
        if extra := [name for name in others if csv_columns.meaning(name, table.header)]:
            raise RowError(f"{extra[0]} cannot stand beside problem_key, which says all about a call.")
        for cells in table.rows():
            values = {name: cell_value(cell) for name, cell in table.by_meaning(cells).items()}
            if empty := [name for name in _REQUIRED[:-1] if name not in values]:
                raise RowError(f"{empty[0]} is empty.")
            shape = shape_of_row(values | {"data_type": known_type(values["data_type"])}, least=0)
            shape = replace(shape, problem_key=_checked_key(str(values.get("problem_key", ""))))
            count = whole_number(values, CALL_COUNT, 1)
            if str(values.get("method")).startswith("rocblas-bench"):
                assumptions.note(
                    "These were timed in rocBLAS. To do that again, give --workload rocblas-bench."
                )
            if has_timings:
                # Each timing of a shape repeats its count.
                first = tally.add(plain_call(shape, 0), shape)
                first.call_count = max(first.call_count, count)
            else:
                tally.add_shape(shape, count)
    if not tally.calls:
        raise InputError(f"{path}: no row follows the header, so there are no sizes to measure.")
    if has_timings:
        assumptions.note("These are the GEMMs that a run measured, without any that it missed.")
    else:
        assumptions.note_names("These columns are not used", others)
    return GemmList("csv", tally.calls, table.skipped, origin="measurements" if has_timings else "")


def _meaning(name: str, header: Sequence[str]) -> str | None:
    own = {"problemkey": "problem_key", "ns": "ns", "method": "method"}.get(csv_columns.plain_name(name))
    column = csv_columns.meaning(name, header)
    return own or (column if column in (*_REQUIRED, CALL_COUNT) else None)


def _checked_key(key: str) -> str:
    if not all(_SETTING.fullmatch(pair) for pair in key.split(";") if pair):
        raise RowError(f"problem_key must be name=value pairs joined by ';', not {key!r}.")
    settings = parse_key(key)
    for name, value in settings.items():
        if name in TYPE_NAMES:
            settings[name] = known_type(value)
        elif name in LAYOUT_NAMES:
            whole_number({name: cell_value(value)}, name)
    return format_key(settings)
