"""Read the parts of a shape from a user's record or row. Benchmarks and measurements both do it here."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

from airflow_rocprof.core.model.datatypes import is_known_type, type_code
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.csv_table import RowError

MAX_DIMENSION = 2**63 - 1

_TRANSPOSES = dict.fromkeys(("n", "0", "false", "no"), 0) | dict.fromkeys(("t", "c", "1", "true", "yes"), 1)
# hipBLASLt's ways to compute in f32 on inputs that it first narrows.
_FAST_COMPUTE_TYPE = re.compile(r"f32_(?:fast_)?b?f(?:8|16)\w*_r")


def known_type(name: object) -> str:
    """The code of a type that can be timed."""
    if not is_known_type(code := type_code(name)) and not _FAST_COMPUTE_TYPE.fullmatch(code):
        raise RowError(f"a type must be a name such as f32, bf16, f16_r or f8_r, not {reprlib.repr(name)}.")
    return code


def whole_number(fields: Mapping[str, Any], name: str, default: int | None = None, least: int = 0) -> int:
    value = fields.get(name)
    if value is None:
        if default is None:
            raise RowError(f"{name} is missing.")
        return default
    if type(value) is not int or not least <= value <= MAX_DIMENSION:
        raise RowError(f"{name} must be a whole number, {least} or more, not {reprlib.repr(value)}.")
    return value


def transposed(fields: Mapping[str, Any], name: str) -> int:
    value = fields.get(name, "N")
    if (flag := _TRANSPOSES.get(str(value).lower())) is None:
        raise RowError(
            f"{name} must be {'0 or 1' if type(value) is int else 'N or T'}, not {reprlib.repr(value)}."
        )
    return flag


def shape_of_row(values: Mapping[str, Any], *, least: int) -> Shape:
    """From the values of a row's columns, which have the names of the shape's fields. It has no key yet."""
    return Shape(
        type_code(values.get("data_type", "s")),
        transposed(values, "transpose_a"),
        transposed(values, "transpose_b"),
        m=whole_number(values, "m", least=least),
        n=whole_number(values, "n", least=least),
        batch=whole_number(values, "batch", 1, least=least),
        k=whole_number(values, "k", least=least),
    )
