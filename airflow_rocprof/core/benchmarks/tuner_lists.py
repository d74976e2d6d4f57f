"""Read the lists that tuners keep: those of Transformer Engine, hipBLASLt, rocBLAS and Triton."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from typing import Any

from airflow_rocprof.core.benchmarks import gemm_csv
from airflow_rocprof.core.benchmarks.calls import BLOCK_SCALE, SCALAR_SCALE, VECTOR_SCALE, shape_of_call
from airflow_rocprof.core.benchmarks.gemm_csv import (
    GemmTable,
    Values,
    as_blas_call,
    plain_name,
    shape_of_values,
)
from airflow_rocprof.core.benchmarks.gemm_list import Call, GemmList
from airflow_rocprof.core.benchmarks.limits import read_whole
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.benchmarks.yaml_io import line_of, load_yaml
from airflow_rocprof.core.model.datatypes import element_bytes, library_type
from airflow_rocprof.core.model.subjects import Shape, known_type, transposed, whole_number
from airflow_rocprof.core.util.csv_table import RowError, Schema, cell_value

_TE_COLUMNS = {"devcap": "dev_cap", "scalemode": "scale_mode", "fp8scale": "scale_mode"}
_TE_TYPES = {"float8e4m3": "f8", "float8e5m2": "b8"}
_TE_FNUZ_DEVICE = 904
"""gfx94x, whose fp8 types are the fnuz ones. The file has the same names for both kinds."""
# The numbers of hipblasLtMatmulMatrixScale_t.
_TE_SCALES = {0: SCALAR_SCALE, 2: BLOCK_SCALE, 3: VECTOR_SCALE}

_TUNING_START = re.compile(r"""[\s"]*(?:transA|[NTC])[ "]*([,;\t|])""")
TUNING_LINE = re.compile(
    _TUNING_START.pattern + r"""(?:.*solution_index\W+gcnArchName|.*\d[ "]*\1[ "]*gfx\d)"""
)
# Those of the releases that write no header.
_TUNING_COLUMNS = (
    *("transA", "transB", "grouped_gemm", "batch_count", "m", "n", "k", "alpha", "lda", "stride_a", "beta"),
    *("ldb", "stride_b", "ldc", "stride_c", "ldd", "stride_d", "a_type", "b_type", "c_type", "d_type"),
    *("compute_type", "scaleA", "scaleB", "scaleC", "scaleD", "amaxD", "activation_type", "bias_vector"),
    *("bias_type", "rotating_buffer", "Gflops", "GB/s", "us", "solution_index", "gcnArchName", "CUs"),
)

_GEMM_TUNE_TYPES = {"input_type": "ab", "output_type": "cd", "compute_type": ("compute",)}
_GEMM_TUNE_CALL = ("transA", "transB", "M", "N", "K", *_GEMM_TUNE_TYPES)
_GEMM_TUNE_REQUIRED = (*_GEMM_TUNE_CALL, "solution_index")
_GEMM_TUNE_OPTIONAL = (
    "batch_count",
    "alpha",
    "beta",
    "lda",
    "ldb",
    "ldc",
    "stride_a",
    "stride_b",
    "stride_c",
)
_GEMM_TUNE_COLUMNS = {plain_name(name): name for name in (*_GEMM_TUNE_REQUIRED, *_GEMM_TUNE_OPTIONAL)}
GEMM_TUNE_CSV = Schema(lambda name, header: _GEMM_TUNE_COLUMNS.get(plain_name(name)), _GEMM_TUNE_REQUIRED)

TRITON_KEY = re.compile(r"""\browMajor[AB]["']?\s*:""")
_TRITON_KEYS = ("M", "N", "K", "rowMajorA", "rowMajorB")


def _te_meaning(name: str, header: Sequence[str]) -> str | None:
    return _TE_COLUMNS.get(plain_name(name)) or gemm_csv.meaning(name, header)


TRANSFORMER_ENGINE_CSV = Schema(_te_meaning, (*gemm_csv.SIZES, "dev_cap", "epilogue"))


def read_transformer_engine(source: Source) -> GemmList:
    """The file that ``TE_HIPBLASLT_ALGO_SAVE`` names."""
    source.note("Transformer Engine saves neither call counts nor beta, so each row is one call with beta 0.")
    table = GemmTable(source, TRANSFORMER_ENGINE_CSV)
    gemm_csv.read_rows(table, lambda values: _te_call(as_blas_call(values, source)))
    return source.gemm_list("transformer-engine")


def _te_call(values: Values) -> Values:
    suffix = "n" if whole_number(values, "dev_cap") == _TE_FNUZ_DEVICE else ""
    call = values | {name: _TE_TYPES[cell] + suffix for name, cell in values.items() if cell in _TE_TYPES}
    if "ldd" in call:
        call["ldc"] = call["ldd"]  # C is D.
    if element_bytes(known_type(call["data_type"])) <= 1:
        if (mode := call.get("scale_mode", 0)) not in _TE_SCALES:
            raise RowError(f"scale_mode is {mode}, and such scales cannot be timed. Remove the row.")
        call |= dict.fromkeys(("scaleA", "scaleB"), _TE_SCALES[mode])
        if element_bytes(known_type(call.get("dest_type", "f32"))) <= 1:
            call |= {"scaleD": True, "amaxD": True}
    return call


def read_tuning_file(source: Source) -> GemmList:
    """hipBLASLt's. Each entry has a header of its own, or none."""
    header = list(_TUNING_COLUMNS)
    for line in source.lines():
        if not (start := _TUNING_START.match(line)):
            text = line.strip(' ,;"\t\n')
            source.skipped_lines += bool(text) and not text.startswith(("Git Version", "#"))
            continue
        row = next(csv.reader([line.strip().rstrip(start[1])], delimiter=start[1], skipinitialspace=True))
        cells = [cell.strip() for cell in row]
        if cells[0] == "transA":
            header = cells
        elif len(cells) != len(header):
            raise RowError(f"the entry has {len(cells)} cells, and not {len(header)}. Mend or remove it.")
        else:
            named = zip((gemm_csv.meaning(name, header) for name in header), cells, strict=True)
            values = {name: cell_value(cell) for name, cell in named if name and cell}
            source.tally.add_shape(shape_of_values(as_blas_call(values, source)))
    source.note("A tuning file does not count calls, so each entry is one. Its solutions are not used.")
    return source.gemm_list("hipblaslt-tuning")


def read_gemm_tune(source: Source) -> GemmList:
    """rocblas-gemm-tune's CSV. Strided GEMMs come under a second header."""
    lines = list(io.StringIO(read_whole(source.text, source.path)))
    headers = [number for number, line in enumerate(lines) if GEMM_TUNE_CSV.is_header(line)]
    for start, end in itertools.pairwise([*headers, len(lines)]):
        table = GemmTable(source, GEMM_TUNE_CSV, iter(lines[start:end]), start)
        for values, _, label in table.gemm_rows():
            fields = _gemm_tune_fields(values)
            call = Call(shape_of_call("rocblas", fields), fields, 1, label)
            source.tally.add(call, call.identity)
        table.note_unused()
    return source.gemm_list("rocblas-gemm-tune", shard_format="rocblas")


def _gemm_tune_fields(values: Values) -> dict[str, Any]:
    """The call, as rocBLAS would log it."""
    if empty := [name for name in _GEMM_TUNE_CALL if name not in values]:
        raise RowError(f"{empty[0]} is missing.")
    fields = {name: value for name, value in values.items() if name not in _GEMM_TUNE_TYPES}
    fields |= {
        name: gemm_csv.finite_number(name, values[name]) for name in ("alpha", "beta") if name in values
    }
    fields |= {name: str(values[name]).upper() for name in ("transA", "transB")}
    for column, owners in _GEMM_TUNE_TYPES.items():
        fields |= {f"{owner}_type": library_type(known_type(values[column])) for owner in owners}
    fields |= {name[:-1] + "d": fields[name] for name in ("ldc", "stride_c") if name in fields}
    is_batched = whole_number(fields, "batch_count", 1) > 1
    return {"rocblas_function": f"rocblas_gemm{'_strided_batched' * is_batched}_ex", **fields}


def read_triton(source: Source) -> GemmList:
    text = read_whole(source.text, source.path)
    entries = load_yaml(text, source.path)
    if not isinstance(entries, list):
        raise RowError("tune_gemm's sizes must be a list, with '- ' before each.")
    data_type = source.data_type("f16")
    for index, entry in enumerate(entries):
        try:
            shape = _triton_shape(entry, data_type)
            for key in entry.keys() - _TRITON_KEYS:
                gemm_csv.check_unused(str(key), str(entry[key]), shape)
            source.tally.add_shape(shape)
        except RowError as error:
            raise source.error(error, line_of(text, [index])) from None
    source.note("Triton's sizes are row-major, so m=N and n=M.")
    others = dict.fromkeys(key for entry in entries for key in entry if key not in _TRITON_KEYS)
    source.note_names("These keys are not used", others)
    return source.gemm_list("triton")


def _triton_shape(entry: Any, data_type: str) -> Shape:
    if not isinstance(entry, dict) or not entry.keys() >= set(_TRITON_KEYS):
        raise RowError(f"each entry must have {', '.join(_TRITON_KEYS)}.")
    # T means row-major, which BLAS takes as it is once A and B are exchanged.
    return shape_of_values(
        {
            "data_type": data_type,
            "transpose_a": 1 - transposed(entry, "rowMajorB"),
            "transpose_b": 1 - transposed(entry, "rowMajorA"),
            "m": whole_number(entry, "N", least=1),
            "n": whole_number(entry, "M", least=1),
            "k": whole_number(entry, "K", least=1),
        }
    )
