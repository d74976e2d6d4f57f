"""Read aiter's CSVs, tuned or untuned. Their rows are linear layers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from airflow_rocprof.core.benchmarks import csv_columns
from airflow_rocprof.core.benchmarks.assumptions import Assumptions
from airflow_rocprof.core.benchmarks.csv_columns import plain_name, switch
from airflow_rocprof.core.benchmarks.features import SCALAR_SCALE
from airflow_rocprof.core.benchmarks.gemm_csv import (
    ABOUT_BLAS_OPERANDS,
    Values,
    as_blas_call,
    as_linear_layer,
    open_table,
    read_rows,
)
from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.model.datatypes import element_bytes
from airflow_rocprof.core.model.shape_fields import known_type
from airflow_rocprof.core.util.csv_table import header_names

_OWN_COLUMNS = {"qdtypew": "weight_type", "scaleab": "scaleAB", "bpreshuffle": "bpreshuffle"}
_TELLTALES = {*_OWN_COLUMNS, "cunum", "libtype", "solidx", "kernelid"}


def is_aiter_header(line: str) -> bool:
    """A list of just M, N and K could be anybody's."""
    names = header_names(line, _meaning, csv_columns.SIZES)
    plain = set(map(plain_name, names))
    if any(_meaning(name, names) in ABOUT_BLAS_OPERANDS for name in names):
        return False
    is_early_form = {"M", "N", "K", "bias"} <= set(names) and bool(plain & {"dtype", "outdtype"})
    return is_early_form or bool(plain & _TELLTALES)


def read_aiter(lines: Iterator[str], path: Path, assumptions: Assumptions) -> GemmList:
    table = open_table(lines, path, _meaning, assumptions)
    calls = read_rows(table, path, assumptions, lambda values: _as_call(values, assumptions))
    return GemmList("csv", calls, table.skipped, origin="aiter")


def _meaning(name: str, header: Sequence[str]) -> str | None:
    return _OWN_COLUMNS.get(plain_name(name)) or csv_columns.meaning(name, header)


def _as_call(values: Values, assumptions: Assumptions) -> Values:
    if "weight_type" in values:
        assumptions.note("Both inputs have the type in q_dtype_w.")
        # Beside it, dtype is the type before quantising, which the result has again.
        result = {"dest_type": values["data_type"]} if "data_type" in values else {}
        values = result | values | {"data_type": values["weight_type"]}
    complete = as_blas_call if assumptions.option("rows") == "blas" else as_linear_layer
    call = complete(values, assumptions)
    if element_bytes(data_type := known_type(call["data_type"])) <= 1:
        if "dest_type" not in call:
            call["dest_type"] = "i32" if data_type == "i8" else "bf16"
            assumptions.note(f"No result type given, so {call['dest_type']} for {call['data_type']}.")
        if "scaleAB" not in call:
            assumptions.note("No scales given, so none.")
    if switch("scaleAB", call.get("scaleAB", False)):
        assumptions.note("scaleAB does not say which scales, so one for each whole input.")
        call |= {"scaleA": SCALAR_SCALE, "scaleB": SCALAR_SCALE}
    # The weights are BLAS's A.
    return call | {"swizzleA": True} if switch("bpreshuffle", call.get("bpreshuffle", False)) else call
