"""Read the files of PyTorch's TunableOp, tuned or untuned. A row's signature is the BLAS call itself."""

import re
from typing import Any

from airflow_rocprof.core.benchmarks.calls import (
    BLOCK_SCALE,
    SCALAR_SCALE,
    VECTOR_SCALE,
    activation,
    bias_fields,
    shape_of_call,
)
from airflow_rocprof.core.benchmarks.gemm_list import GemmList
from airflow_rocprof.core.benchmarks.log_lines import record_fields
from airflow_rocprof.core.benchmarks.pytorch import is_packed
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.problem_key import MATRICES
from airflow_rocprof.core.util.csv_table import RowError, cell_value

TUNABLEOP_ROW = re.compile(r"""[\s"]*(?:Validator[\s"]*[,;\t|]|\w*Gemm\w*TunableOp_)""")
_CELL_BORDER = re.compile(r"""[\s"]*[,;\t|][\s"]*""")
_OPERATOR = re.compile(
    r"(?P<kind>Gemm|GemmAndBias|GemmStridedBatched|ScaledGemm)TunableOp_(?P<types>\S+)_[NTC]{2}"
)
_TYPE = re.compile(r"Float[48]_e\dm\d[a-z]*(?:_x2)?|[^_]+")
_SIGNATURE = re.compile(
    r"(?P<transA>[ntc])(?P<transB>[ntc])_(?P<M>\d+)_(?P<N>\d+)_(?P<K>\d+)(?:_B_(?P<batch_count>\d+))?"
    r"(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>\w+))?",
    re.IGNORECASE,
)
_SOLUTION = re.compile(r"Gemm_(?:Rocblas|Hipblaslt)_")
_SIZES = ("M", "N", "K", "batch_count", "lda", "ldb", "ldc")
_ONLY_IN_PARAMS = ("compute_type", *(f"stride_{matrix}" for matrix in MATRICES))


def read_tunableop(source: Source) -> GemmList:
    last_row = ""
    for line in source.lines():
        if not TUNABLEOP_ROW.match(line):
            source.skipped_lines += bool(line.strip(',;"\t\n '))
        elif "TunableOp_" in line:
            if not line.endswith("\n") and _is_cut(line, last_row):
                source.note(f"Line {source.line} is cut short, and was passed over.")
                continue
            source.tally.add_shape(shape_of_call("hipblaslt", _fields(line, source)))
            last_row = line
            if _SOLUTION.search(line):
                source.note(
                    "The file's solutions are not used, even with keep_solution: they hold only for the "
                    "libraries of one PyTorch. To time them, deploy the file and use the workload pytorch."
                )
    source.note("TunableOp does not count calls, so each row is one.")
    return source.gemm_list("tunableop")


def _is_cut(line: str, row_before: str) -> bool:
    """Whether a last line lacks a part that the row before it has."""
    parts = [r"_ld_\d+_\d+_\d", r"BLAS_PARAMS.*\}"]
    if "ScaledGemm" in line:
        parts.append(r"_ld_" if "ScaledGemm" not in row_before else r"_bias_(?:None|Half|BFloat16|Float)")
    return any(re.search(part, row_before) and not re.search(part, line) for part in parts)


def _fields(line: str, source: Source) -> dict[str, Any]:
    row, _, record = line.partition("BLAS_PARAMS:")
    cells = [*_CELL_BORDER.split(row.strip().strip('"')), ""]
    operator, signature = _OPERATOR.fullmatch(cells[0]), _SIGNATURE.fullmatch(cells[1])
    if not operator or not signature:
        raise RowError(f"{','.join(cells[:2])!r} is not an operator and a signature that we know.")
    fields: dict[str, Any] = {name: cell_value(signature[name]) for name in _SIZES if signature[name]}
    fields |= {"transA": signature["transA"], "transB": signature["transB"], "ldd": fields.get("ldc")}
    fields |= _types(_TYPE.findall(operator["types"]))
    if operator["kind"] == "GemmAndBias":
        fields |= bias_fields(fields["d_type"])
    elif operator["kind"] == "ScaledGemm":
        scale = VECTOR_SCALE if signature["rowwise"] == "1" else SCALAR_SCALE
        if is_packed(fields["a_type"]):
            scale = BLOCK_SCALE  # PyTorch has no other for fp4.
        fields |= {"scaleA": scale, "scaleB": scale}
        if signature["bias"] not in (None, "None"):
            fields |= bias_fields(signature["bias"])
    # A spreadsheet saves the record's fields as cells.
    if params := record_fields(_CELL_BORDER.sub(", ", record)):
        return fields | _from_params(params[0], is_scaled=operator["kind"] == "ScaledGemm")
    source.note("No BLAS_PARAMS, so alpha is 1, beta is 0, batches are packed and there is no activation.")
    return fields


def _types(names: list[str]) -> dict[str, Any]:
    if names == ["tf32"]:
        return _types(["float"]) | {"compute_type": "xf32_r"}
    if len(names) not in (1, 3):
        raise RowError(f"the operator must name one type or three, not {'_'.join(names)!r}.")
    # Unlike the signature, these are in PyTorch's order, whose first input is BLAS's B.
    second, first, result = names if len(names) == 3 else names * 3
    return {"a_type": first, "b_type": second, "c_type": result, "d_type": result}


def _from_params(params: dict[str, Any], *, is_scaled: bool) -> dict[str, Any]:
    """The record only looks like hipBLASLt's: its scales are types, and a plain GEMM has a bias_type too."""
    fields = {name: params[name] for name in _ONLY_IN_PARAMS if name in params}
    fields["activation_type"] = activation(params.get("activation"))
    for name in params.keys() & {"alpha", "beta"}:
        parts = str(params[name]).strip("()").split(",")
        try:
            fields |= dict(zip((name, f"{name}i"), map(float, parts), strict=False))
        except ValueError:
            raise RowError(f"{name} must be a number, not {params[name]!r}.") from None
    if is_scaled:
        fields |= {name: params[name] for name in ("a_type", "b_type") if name in params}
        if "bias_type" in params:
            fields |= bias_fields(params["bias_type"])
    return fields
