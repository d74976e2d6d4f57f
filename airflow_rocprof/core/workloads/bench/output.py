"""The results among a benchmark program's output: a CSV header line, then a line of values."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from airflow_rocprof.core.model.datatypes import input_types, type_code
from airflow_rocprof.core.model.measurements import Measurement, is_valid_time
from airflow_rocprof.core.model.problem_key import parse_key
from airflow_rocprof.core.model.shapes import Shape

_KERNEL = "--kernel name"
_SOLUTION = "--Solution index"
_VERSION = re.compile(
    r"((?:hipBLASLt|rocBLAS|Tensile)(?: git)? version|(?:rocBLAS|Tensile)-commit-hash): *(\S+)"
)
_SOLUTION_NUMBER = re.compile(r"^\s*\[\d+\]:")
_COMMA = re.compile(r",(?![^()]*\))")  # Not the one inside a complex number.
_CHECKS = ("norm_error", "norm_error_1", "norm_error_2", "atol", "rtol")


def fastest_result(lines: Iterable[str], shape: Shape) -> Measurement | None:
    found = []
    for row in _rows(lines):
        with suppress(ValueError):
            if _describes(row, shape) and _passed(row) and is_valid_time(ns := float(row["us"]) * 1e3):
                found.append(
                    Measurement(shape, round(ns, 3), row.get(_KERNEL, ""), solution=row.get(_SOLUTION, ""))
                )
    return min(found, key=lambda result: result.ns, default=None)


def printed_versions(lines: Iterable[str]) -> dict[str, str]:
    return {found[1].removesuffix(" version"): found[2] for line in lines if (found := _VERSION.match(line))}


def _rows(lines: Iterable[str]) -> Iterator[dict[str, str]]:
    """Each result by its lower-case column names, with the kernel that is named below it."""
    header: list[str] = []
    row: dict[str, str] = {}
    for line in lines:
        cells = [cell.strip() for cell in _COMMA.split(_SOLUTION_NUMBER.sub("", line))]
        if "us" in cells and len(cells) > 1:
            header = [name.lower() for name in cells]
        elif len(cells) == len(header):
            if row:
                yield row
            row = dict(zip(header, cells, strict=True))
        elif row and line.strip().startswith((_KERNEL, _SOLUTION)):
            name, _, value = line.partition(":")
            row[name.strip()] = value.strip()
    if row:
        yield row


def _describes(row: dict[str, str], shape: Shape) -> bool:
    """Whether the columns that this version prints agree with what was asked for."""
    numbers = {"m": shape.m, "n": shape.n, "k": shape.k, "batch_count": shape.batch}
    transposes = {"transa": shape.transpose_a, "transb": shape.transpose_b}
    a_type = parse_key(shape.problem_key).get("a_type", input_types(shape.data_type)[0])
    return (
        all(int(row.get(name, number)) == number for name, number in numbers.items())
        and all((row[name] != "N") == flag for name, flag in transposes.items() if name in row)
        and type_code(row.get("a_type", a_type)) == a_type
    )


def _passed(row: dict[str, str]) -> bool:
    return not any(row.get(name, "").lstrip("-") in ("failed", "nan", "inf") for name in _CHECKS)
