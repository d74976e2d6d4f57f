"""Read aiter's tables of tuned and untuned GEMMs, and its lines in a server's log."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from airflow_rocprof.core.benchmarks import gemm_csv
from airflow_rocprof.core.benchmarks.calls import BLOCK_SCALE, SCALAR_SCALE
from airflow_rocprof.core.benchmarks.gemm_csv import GemmTable, Values, plain_name, switch
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT, GemmList
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.datatypes import element_bytes, type_name
from airflow_rocprof.core.model.subjects import Shape, known_type
from airflow_rocprof.core.util.csv_table import RowError, Schema, cell_value

_OWN_COLUMNS = {"qdtypew": "weight_type", "scaleab": "scaleAB", "bpreshuffle": "bpreshuffle"}
_TELLTALES = {*_OWN_COLUMNS, "cunum", "libtype", "solidx", "kernelid"}
_EARLY_HEADER = ["m", "n", "k", "bias", "dtype", "outdtype"]
# Such as bf16_untuned_batched_gemm.csv. a8w8 means activations and weights of 8 bits.
_FILE_NAME = re.compile(r"(?=.*tuned)(?=.*(?:gemm|bmm)).*?(?<![a-z0-9])(bf16|a\d+w\d+)(?![a-z0-9])")
_TYPES_IN_NAME = {"bf16": "bf16", "a8w8": "int8", "a4w4": "fp4"}
_FP8_IN_NAME = re.compile(r"fp8|blockscale|mxscale|preshuffle")
_MX_IN_NAME = re.compile(r"mxfp|mxscale")

AITER_WORDS = "shape is "
AITER_LINE = re.compile(
    r"\bshape (?:is )?(?:B: ?(?P<batch>\d+), )?M: ?(?P<m>\d+), N: ?(?P<n>\d+), K: ?(?P<k>\d+)"
)
_OUTCOME = re.compile(r"not found tuned|found padded_M|is tuned")
_SETTING = re.compile(r"\b(dtype|otype|q_dtype_w|bias|scaleAB|bpreshuffle) ?[=:] ?'?([\w.]+)")
_TABLE = re.compile(r"[\w.-]{1,255}\.csv")


def _meaning(name: str, header: Sequence[str]) -> str | None:
    return _OWN_COLUMNS.get(plain_name(name)) or gemm_csv.meaning(name, header)


_CSV = Schema(_meaning, gemm_csv.SIZES)


def is_aiter_header(line: str) -> bool:
    """A list of just M, N and K could be anybody's."""
    names = _CSV.names(line)
    plain = set(map(plain_name, names))
    if any(_meaning(name, names) in gemm_csv.ABOUT_BLAS_OPERANDS for name in names):
        return False
    is_early_form = {"M", "N", "K", "bias"} <= set(names) and bool(plain & {"dtype", "outdtype"})
    return is_early_form or bool(plain & _TELLTALES) or [name.lower() for name in names[:6]] == _EARLY_HEADER


def is_named_by_aiter(path: Path, header: str) -> bool:
    """Many of its lists have only M, N and K, and their type in the file's name."""
    names = _CSV.names(header)
    columns = {_meaning(name, names) for name in names}
    return bool(_telling_name(path, columns)) and columns.isdisjoint(gemm_csv.ABOUT_BLAS_OPERANDS)


def read_aiter(source: Source) -> GemmList:
    table = GemmTable(source, _CSV)
    name = _telling_name(source.path, table.columns.values())
    if not is_aiter_header(",".join(table.header)):
        source.note_from_context("The file is named as aiter's lists are. If it is none, give --rows blas.")
    gemm_csv.read_rows(table, lambda values: _as_call(values, name, source))
    return source.gemm_list("aiter")


def _telling_name(path: Path, columns: Iterable[str | None]) -> str:
    """The file's name, if it is one that aiter gives. A shard's name says nothing of its rows."""
    name = path.name.lower()
    return name if _FILE_NAME.match(name) and CALL_COUNT not in columns else ""


def _type_in_name(name: str, source: Source) -> str:
    if given := source.option("data_type"):
        return str(given)
    word = _FILE_NAME.findall(name)[0]
    if word not in _TYPES_IN_NAME:
        raise RowError(f"the file's name says {word}, which is no type that we know. Set one with --type.")
    data_type = "fp8" if word == "a8w8" and _FP8_IN_NAME.search(name) else _TYPES_IN_NAME[word]
    source.note_from_context(
        f"No type given, so {type_name(data_type)}, as aiter means {word} in a file's name. "
        "Set it with --type."
    )
    return data_type


def _scales(call: Values, name: str, source: Source) -> Values:
    data_type = known_type(call["data_type"])
    if data_type == "f4":
        return {}  # It has only one kind.
    if element_bytes(data_type) <= 1 and _MX_IN_NAME.search(name):
        source.note_from_context("These are MX types, so there is a scale for each block of 32.")
        return {"scaleA": BLOCK_SCALE, "scaleB": BLOCK_SCALE}
    if "scaleAB" not in call:
        return {}
    if is_scaled := switch("scaleAB", call["scaleAB"]):
        source.note("scaleAB does not say which scales, so one for each whole input.")
    return dict.fromkeys(("scaleA", "scaleB"), SCALAR_SCALE if is_scaled else 0)


def _as_call(values: Values, name: str, source: Source) -> Values:
    if name and values.keys().isdisjoint(("data_type", "weight_type")):
        values = values | {"data_type": _type_in_name(name, source)}
    if "preshuffle" in name and "bpreshuffle" not in values:
        source.note("There is no column bpreshuffle, so the weights are not shuffled.")
    if "weight_type" in values:
        source.note("Both inputs have the type in q_dtype_w.")
        # Beside it, dtype is the type before quantising, which the result has again.
        result = {"dest_type": values["data_type"]} if "data_type" in values else {}
        values = result | values | {"data_type": values["weight_type"]}
    complete = gemm_csv.as_blas_call if source.option("rows") == "blas" else gemm_csv.as_linear_layer
    call = complete(values, source)
    call = gemm_csv.with_result_and_scales(call | _scales(call, name, source), source)
    # The weights are BLAS's A.
    return call | {"swizzleA": True} if switch("bpreshuffle", call.get("bpreshuffle", False)) else call


def read_aiter_log(source: Source) -> GemmList:
    """A server's log, in which aiter tells of each shape that it looks up in its tables."""
    cut = []
    for raw in source.lines():
        line = raw.replace("\xa0", " ")  # As in a log that was copied from a web page.
        found = list(AITER_LINE.finditer(line))  # Ranks may write into one line.
        source.skipped_lines += not found
        for sizes, following in itertools.zip_longest(found, found[1:]):
            rest = line[sizes.end() : following.start() if following else None]
            if shape := _logged_shape(sizes.groupdict(), rest, source):
                source.tally.add_shape(shape)
            else:
                cut.append(source.line)
    if not source.tally.calls:
        raise source.error("aiter's line is cut short, and no other line is a GEMM.", cut[0])
    for call in source.tally.calls:
        call.call_count = 1
    source.note(
        "aiter does not count calls, so each shape is one. "
        "Without AITER_LOG_TUNED_CONFIG=1 it logs only the shapes that it has not tuned."
    )
    source.note_names("These lines are cut short, and were passed over", cut)
    return source.gemm_list("aiter-log")


def _logged_shape(sizes: dict[str, str], rest: str, source: Source) -> Shape | None:
    """None for a line that is cut short."""
    if not (outcome := _OUTCOME.search(rest)):
        return None
    settings = _SETTING.findall(rest[: outcome.start()])
    values = {name: cell_value(size) for name, size in sizes.items() if size}
    values |= {str(_meaning(name, ())): value for name, value in settings if value != "None"}
    table = next((name.lower() for name in _TABLE.findall(rest) if _FILE_NAME.match(name.lower())), "")
    if "CKGEMM or asmGEMM" in rest:
        table = "a4w4_blockscale_tuned_gemm.csv"  # Only the lookup of fp4 says this in place of its table.
    has_type = table or "data_type" in values or "weight_type" in values
    if not has_type and not source.option("data_type"):
        if not rest.endswith("\n"):
            return None
        raise RowError("aiter's line names no type, and no table that tells it. Set one with --type.")
    return gemm_csv.shape_of_values(_as_call(values, table, source))
