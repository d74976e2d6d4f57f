"""Read aiter's CSVs, tuned or untuned. Their rows are linear layers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from airflow_rocprof.core.benchmarks import csv_columns
from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.csv_columns import plain_name, switch
from airflow_rocprof.core.benchmarks.features import BLOCK_SCALE, SCALAR_SCALE
from airflow_rocprof.core.benchmarks.gemm_csv import (
    ABOUT_BLAS_OPERANDS,
    Values,
    as_blas_call,
    as_linear_layer,
    open_table,
    read_rows,
)
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT, GemmList
from airflow_rocprof.core.model.datatypes import element_bytes
from airflow_rocprof.core.model.shape_fields import known_type
from airflow_rocprof.core.util.csv_table import RowError, header_names

_OWN_COLUMNS = {"qdtypew": "weight_type", "scaleab": "scaleAB", "bpreshuffle": "bpreshuffle"}
_TELLTALES = {*_OWN_COLUMNS, "cunum", "libtype", "solidx", "kernelid"}
# Such as bf16_untuned_batched_gemm.csv. a8w8 means activations and weights of 8 bits.
_FILE_NAME = re.compile(r"(?=.*tuned)(?=.*(?:gemm|bmm)).*?(?<![a-z0-9])(bf16|a\d+w\d+)(?![a-z0-9])")
_TYPES_IN_NAME = {"bf16": "bf16", "a8w8": "int8", "a4w4": "fp4"}
_FP8_IN_NAME = re.compile(r"fp8|blockscale|mxscale|preshuffle")
_MX_IN_NAME = re.compile(r"mxfp|mxscale")


def is_aiter_header(line: str) -> bool:
    """A list of just M, N and K could be anybody's."""
    names = header_names(line, _meaning, csv_columns.SIZES)
    plain = set(map(plain_name, names))
    if any(_meaning(name, names) in ABOUT_BLAS_OPERANDS for name in names):
        return False
    is_early_form = {"M", "N", "K", "bias"} <= set(names) and bool(plain & {"dtype", "outdtype"})
    return is_early_form or bool(plain & _TELLTALES)


def is_named_by_aiter(path: Path, header: str) -> bool:
    """Many of its lists have only M, N and K, and their type in the file's name."""
    names = header_names(header, _meaning, csv_columns.SIZES)
    columns = {_meaning(name, names) for name in names}
    return bool(_telling_name(path, columns)) and columns.isdisjoint(ABOUT_BLAS_OPERANDS)


def read_aiter(lines: Iterator[str], path: Path, assumptions: Assumptions) -> GemmList:
    table = open_table(lines, path, _meaning, assumptions)
    name = _telling_name(path, table.columns.values())
    if not is_aiter_header(",".join(table.header)):
        assumptions.from_name("The file is named as aiter's lists are. If it is none, give --rows blas.")
    calls = read_rows(table, path, assumptions, lambda values: _as_call(values, name, assumptions))
    return GemmList("csv", calls, table.skipped, origin="aiter")


def _meaning(name: str, header: Sequence[str]) -> str | None:
    return _OWN_COLUMNS.get(plain_name(name)) or csv_columns.meaning(name, header)


def _telling_name(path: Path, columns: Iterable[str | None]) -> str:
    """Empty unless aiter would choose it. A shard, which counts calls, is named as the user likes."""
    name = path.name.lower()
    return name if _FILE_NAME.match(name) and CALL_COUNT not in columns else ""


def _type_in_name(name: str, assumptions: Assumptions) -> str:
    if given := assumptions.option("data_type"):
        return str(given)
    word = _FILE_NAME.findall(name)[0]
    if word not in _TYPES_IN_NAME:
        raise RowError(f"the file's name says {word}, which is no type that we know. Set one with --type.")
    data_type = "fp8" if word == "a8w8" and _FP8_IN_NAME.search(name) else _TYPES_IN_NAME[word]
    assumptions.from_name(
        f"No type given, so {data_type}, as aiter means {word} in this file's name. Set it with --type."
    )
    return data_type


def _scales(call: Values, name: str, assumptions: Assumptions) -> Values:
    data_type = known_type(call["data_type"])
    is_narrow = element_bytes(data_type) <= 1
    if data_type == "f4" or (is_narrow and _MX_IN_NAME.search(name)):
        say = assumptions.note if data_type == "f4" else assumptions.from_name
        say("These are MX types, so there is a scale for each block of 32.")
        return {"scaleA": BLOCK_SCALE, "scaleB": BLOCK_SCALE}
    if switch("scaleAB", call.get("scaleAB", False)):
        assumptions.note("scaleAB does not say which scales, so one for each whole input.")
        return {"scaleA": SCALAR_SCALE, "scaleB": SCALAR_SCALE}
    if is_narrow and "scaleAB" not in call:
        assumptions.note("No scales given, so none.")
    return {}


def _as_call(values: Values, name: str, assumptions: Assumptions) -> Values:
    if name and values.keys().isdisjoint(("data_type", "weight_type")):
        values = values | {"data_type": _type_in_name(name, assumptions)}
    if "preshuffle" in name and "bpreshuffle" not in values:
        assumptions.note("There is no column bpreshuffle, so the weights are not shuffled.")
    if "weight_type" in values:
        assumptions.note("Both inputs have the type in q_dtype_w.")
        # Beside it, dtype is the type before quantising, which the result has again.
        result = {"dest_type": values["data_type"]} if "data_type" in values else {}
        values = result | values | {"data_type": values["weight_type"]}
    complete = as_blas_call if assumptions.option("rows") == "blas" else as_linear_layer
    call = complete(values, assumptions)
    if element_bytes(data_type := known_type(call["data_type"])) <= 1 and "dest_type" not in call:
        call["dest_type"] = "i32" if data_type == "i8" else "bf16"
        assumptions.note(f"No result type given, so {call['dest_type']} for {call['data_type']}.")
    call |= _scales(call, name, assumptions)
    # The weights are BLAS's A.
    return call | {"swizzleA": True} if switch("bpreshuffle", call.get("bpreshuffle", False)) else call
