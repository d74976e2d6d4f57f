"""Read a CSV of ``m``, ``n`` and ``k``: a user's own, or our measurements and shards."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.calls import (
    BLOCK_SCALE,
    SCALAR_SCALE,
    VECTOR_SCALE,
    activation,
    bias_fields,
    conjugates,
    features_of_call,
    layout_of_call,
)
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT, LABEL, Call, GemmList, plain_call
from airflow_rocprof.core.benchmarks.limits import NOT_UTF8, STRAY_BYTE
from airflow_rocprof.core.benchmarks.source import Source
from airflow_rocprof.core.model.datatypes import (
    code_of_inputs,
    element_bytes,
    library_type,
    type_code,
    type_name,
    usual_dest_type,
)
from airflow_rocprof.core.model.problem_key import (
    LAYOUT_NAMES,
    TYPE_NAMES,
    ShapeDetails,
    format_key,
    parse_key,
    unusual_types,
)
from airflow_rocprof.core.model.subjects import Shape, known_type, shape_of_row, whole_number
from airflow_rocprof.core.util.csv_table import RowError, Schema, Table, cell_value, is_escaped_formula

SIZES = ("m", "n", "k")
_OTHER_TYPES = ("b_type", "c_type", "dest_type", "compute_type")
_NUMBERS = ("alpha", "beta", "alphai", "betai", "activation_arg0", "activation_arg1", "activation_arg2")
_WHOLE_NUMBERS = ("lde", "stride_e", "bias_stride", "batch_mode", "math_mode")
_SWITCHES = (
    *("bias_vector", "scaleC", "scaleD", "scaleAlpha_vector", "amaxD", "swizzleA", "swizzleB", "gradient"),
    *("use_e", "grouped_gemm", "atomics_allowed"),
)
_TYPE_WORDS = ("type", "dtype", "datatype", "precision")


def _type_spellings(*owners: str) -> tuple[str, ...]:
    """Such as ``a_type``, ``type_a`` and ``a_dtype``."""
    return tuple(name for owner in owners for word in _TYPE_WORDS for name in (owner + word, word + owner))


_OTHER_SPELLINGS = {
    "batch": ("b", "batchcount", "batchsize"),
    "data_type": _type_spellings("", "a", "ab", "in", "input"),
    "b_type": _type_spellings("b"),
    "c_type": _type_spellings("c"),
    "dest_type": ("otype", "typed", "dtyped", "ddtype", *_type_spellings("out", "output", "result", "dest")),
    "compute_type": ("comp", *_type_spellings("compute", "comp", "acc", "accum", "accumulator")),
    "bias_type": _type_spellings("bias"),
    "transpose_a": ("transa", "ta"),
    "transpose_b": ("transb", "tb"),
    "transposes": ("transpose", "trans", "layout"),
    CALL_COUNT: ("calls", "count"),
    "bias_vector": ("bias", "hasbias", "usebias", "withbias", "addbias"),
    "activation_type": ("activation", "act", "actfn", "activationfn", "activationfunction"),
    "epilogue": ("epi", "epilog", "epiloguetype"),
    "scaling": ("granularity", "scalegranularity", "scalingmode", "scalingtype", "scalemode"),
    "atomics_allowed": ("atomicsmode", "atomics"),
}
_NAMES = (
    *(*SIZES, *LAYOUT_NAMES, *_NUMBERS, *_WHOLE_NUMBERS, *_SWITCHES, *_OTHER_SPELLINGS),
    *("scaleA", "scaleB", "bias_source", "aux_type", "flags"),
)
_SCALINGS = {
    **dict.fromkeys(("tensorwise", "tensor", "pertensor", "scalar"), SCALAR_SCALE),
    **dict.fromkeys(("rowwise", "row", "perrow", "pertoken", "ptpc", "vector"), VECTOR_SCALE),
    **dict.fromkeys(("mx", "mxblockwise", "mxfp8", "mxfp4", "per1x32"), BLOCK_SCALE),
}
_EPILOGUE_PARTS: dict[str, dict[str, Any]] = {
    **{word: {} for word in ("hipblaslt", "cublaslt", "epilogue", "default", "none", "ext")},
    **{word: {"activation_type": word} for word in ("relu", "gelu", "swish", "silu", "sigmoid")},
    "bias": {"bias_vector": True},
    "aux": {"use_e": True},
    "dgelu": {"activation_type": "gelu", "gradient": True, "use_e": True},
    "bgrada": {"bias_vector": True, "gradient": True, "bias_source": "a"},
    "bgradb": {"bias_vector": True, "gradient": True, "bias_source": "b"},
    "bgrad": {"bias_vector": True, "gradient": True},
}
_EPILOGUE_PART = re.compile("|".join(_EPILOGUE_PARTS))

# These tell, from its plain name or its cell, that a column which we do not read changes the call.
_MEASURED = re.compile(r"bytes|time|[mu]s$|flops")
_KINDS_OF_UNUSED = {
    "harmless": re.compile(r"^scale(?:d?type)?$"),
    "type": re.compile(r"dtype|datatype|precision|^(?:w|weights?)type$"),
    "count": re.compile(r"expert|topk|^(?:e|g|(?:n|num)?groups|groupcount)$"),
    "feature": re.compile(
        r"epilog|bias|activation|[rg]elu|silu|swiglu|residual|postop|fus(?:ed|ion)|spars|moe"
        r"|^(?:is)?grouped|^groupsize$|^quant"
    ),
    "description": re.compile(r"^(?!.*type).*(?:name|model|case|tag|note|comment|descr)"),
}
_TYPE_IN_CELL = re.compile(
    r"(?:torch\.|c10::)?(?:(?:mx|nv)?(?:b?fp?|b?float|u?int|i|[tx]f)(?:4|6|8|16|32|64)(?:_?e\d\w*|_fnuz|_[rc])*"
    r"|half|float|double|e\dm\d\w*|w\d+a\d+|a\d+w\d+)",
    re.IGNORECASE,
)
_FEATURE_IN_CELL = re.compile(r"grouped(?:_?(?:gemm|mm))?|(?:fused_?)?moe", re.IGNORECASE)
_TRUTHS = {
    **dict.fromkeys(("1", "true", "yes", "y", "t", "on", "atomics_allowed", "allowed"), True),
    **dict.fromkeys(("0", "false", "no", "n", "f", "off", "none", "atomics_not_allowed"), False),
}

Values = dict[str, Any]
"""The cells of a row that are not empty, by their column's meaning."""

ABOUT_BLAS_OPERANDS = (
    *("transposes", "transpose_a", "transpose_b", "b_type", "scaleA", "scaleB"),
    *LAYOUT_NAMES,
)
"""Columns that only a BLAS call has: in a linear layer, A and B would be the other way round."""

_SHAPE_COLUMNS = Shape.__struct_fields__
_SETTING = re.compile(r"\w+=[^\s=\x00-\x1f]*")


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


_COLUMNS = {plain_name(name): name for name in _NAMES}
_COLUMNS |= {spelling: name for name, spellings in _OTHER_SPELLINGS.items() for spelling in spellings}


def meaning(name: str, header: Sequence[str]) -> str | None:
    # In a header with a_type, d_type is the type of D. In any other it means dtype.
    if name.strip(' "\r\n').lower() == "d_type" and "atype" in map(plain_name, header):
        return "dest_type"
    return _COLUMNS.get(plain_name(name))


def switch(name: str, value: object) -> bool:
    if (truth := _TRUTHS.get(str(value).lower())) is None:
        raise RowError(f"{name} must be True or False, not {value!r}.")
    return truth


def shape_of_values(values: Mapping[str, Any]) -> Shape:
    """From the cells of a row that are not empty, by their meaning. They are those of a BLAS call."""
    a_type = known_type(values["data_type"])
    types = {name: known_type(values[name]) for name in _OTHER_TYPES if name in values}
    data_type = code_of_inputs(a_type, types.get("b_type", a_type))
    shape = shape_of_row({**values, "data_type": data_type}, least=1)
    settings = features_of_call(_log_fields(values, types.get("dest_type", usual_dest_type(shape.data_type))))
    settings |= conjugates(shape, values.get("transpose_a"), values.get("transpose_b"))
    settings |= unusual_types(shape.data_type, **types) | layout_of_call(shape, values)
    return replace(shape, problem_key=format_key(settings))


def _log_fields(values: Mapping[str, Any], dest_type: str) -> dict[str, Any]:
    """The row's features, as hipBLASLt would log them."""
    fields: dict[str, Any] = {}
    for name, value in values.items():
        if name in _NUMBERS or name in _WHOLE_NUMBERS:
            fields[name] = finite_number(name, value)
        elif name in _SWITCHES:
            fields[name] = switch(name, value)
        elif name in ("scaleA", "scaleB"):
            fields[name] = _scale(name, value)
        elif name == "activation_type":
            fields[name] = activation(value or "none")
        elif name == "flags":
            fields[name] = value
    fields |= _epilogue(str(values.get("epilogue", "")))
    if fields.get("bias_vector"):
        source = fields.get("bias_source", "d")
        fields |= bias_fields(values.get("bias_type", dest_type))
        if "bias_type" not in values and (dest_type == "i" or element_bytes(dest_type) <= 1):
            del fields["bias_type"]  # No bias has such a type, so the call gets the program's usual one.
        fields["bias_source"] = str(values.get("bias_source", source)).lower()
    if fields.get("use_e") and "aux_type" in values:
        fields["aux_type"] = library_type(known_type(values["aux_type"]))
    return fields


def finite_number(name: str, value: int | str) -> float:
    try:
        if math.isfinite(number := float(str(value).replace(",", "."))):
            return number
    except ValueError:
        pass
    raise RowError(f"{name} must be a number, not {value!r}.")


def _scale(name: str, value: int | str) -> int | str:
    if isinstance(value, int) or value.lower() in ("s", "v", "scalar", "vector"):
        return value
    if value.lower() not in _TRUTHS:
        raise RowError(f"{name} must be 0 (none), 1 (scalar), 2 (vector) or a block mode, not {value!r}.")
    return int(switch(name, value))


def _epilogue(text: str) -> dict[str, Any]:
    """Such as ``bias``, ``relu`` or ``EPILOGUE_GELU_BIAS``."""
    parts = _EPILOGUE_PART.findall(plain := plain_name(text))
    fields = [field for part in parts for field in _EPILOGUE_PARTS[part].items()]
    if plain not in ("".join(parts), "0", "false") or len(dict(fields)) < len(set(fields)):
        raise RowError(
            f"the epilogue {text!r} cannot be timed. It must be one of hipBLASLt's, such as gelu_bias."
        )
    return dict(fields)


def as_blas_call(values: Values, source: Source) -> Values:
    if "transposes" in values:
        pair = str(values["transposes"])
        if not re.fullmatch("[NTC]{2}", pair, re.IGNORECASE):
            raise RowError(f"the transposes must be NN, NT, TN or TT, not {pair!r}.")
    elif "transpose_a" in values and "transpose_b" in values:
        pair = "NN"
    elif "transpose_a" in values or "transpose_b" in values:
        source.note("Where only one transpose is given, the other is N.")
        pair = "NN"
    else:
        pair = source.transposes()
    data_type = values["data_type"] if "data_type" in values else source.data_type("f32")
    return {"transpose_a": pair[0], "transpose_b": pair[1], "data_type": data_type} | values


def as_linear_layer(values: Values, source: Source) -> Values:
    """X[M,K] times the transpose of W[N,K], both row-major, is this call of column-major BLAS."""
    if named := [name for name in ABOUT_BLAS_OPERANDS if name in values]:
        raise RowError(f"the row has {named[0]}, so it is a BLAS call and no linear layer. Leave out rows.")
    source.note("Rows are linear layers, so each runs as TN with m=N and n=M.")
    sizes = {"m": whole_number(values, "n", least=1), "n": whole_number(values, "m", least=1)}
    return as_blas_call(values | sizes | {"transposes": "TN"}, source)


def with_result_and_scales(call: Values, source: Source) -> Values:
    """Inputs of 8 bits or fewer seldom have a result of their own type, and often have scales."""
    if "c_type" in call:
        call = {"dest_type": call["c_type"]} | call
    if element_bytes(data_type := known_type(call["data_type"])) > 1:
        return call
    if "dest_type" not in call:
        call = call | {"dest_type": (result := "i32" if data_type == "i8" else "bf16")}
        source.note(
            f"No result type given, so {result} for {type_name(data_type)}. A column out_dtype sets it."
        )
    if "scaleA" in call or "scaleB" in call:
        return call
    if "scaling" in call:
        scaling = str(call["scaling"])
        if not (scale := _SCALINGS.get(plain_name(scaling), 0)) and scaling.lower() != "none":
            raise RowError(
                f"the scaling {scaling!r} cannot be timed. It may be tensorwise, rowwise, mx or none."
            )
    elif data_type == "f4":
        source.note("These are MX types, so there is a scale for each block of 32.")
        scale = BLOCK_SCALE
    else:
        source.note("No scales given, so none. A column scaling sets them: tensorwise, rowwise or mx.")
        scale = 0
    return call | {"scaleA": scale, "scaleB": scale}


def check_unused(name: str, cell: str, shape: Shape) -> None:
    """Refuse a cell that is not read, though it says that the call is another than ``shape``."""
    kind, value = _kind_of_unused(name), cell_value(cell)
    if kind in ("harmless", "description") or cell in ("", "-") or not _TRUTHS.get(str(value).lower(), True):
        return
    if _MEASURED.search(plain_name(name)) and re.fullmatch(r"(?i)[-+.]?\d.*|nan?|n/a|inf", cell):
        return  # Such as bias_ms, but not runtime_dtype.
    if plain_name(name).endswith(("type", "kind")) and _FEATURE_IN_CELL.fullmatch(cell):
        kind = "feature"
    if kind == "type" or _TYPE_IN_CELL.fullmatch(cell):
        details = ShapeDetails.of(shape)
        if {type_code(cell)} != {details.a_type, details.b_type, details.dest_type}:
            raise RowError(
                f"{name} is {cell}, and it is not clear what has that type. "
                "Name the column type, a_type, b_type, out_dtype or compute_type, or remove it."
            )
    elif kind == "feature" or (kind == "count" and value != 1):
        raise RowError(f"{name} is {cell}, and such a GEMM cannot be timed. Remove the row or column.")


@functools.lru_cache(maxsize=1024)
def _kind_of_unused(name: str) -> str:
    return next((kind for kind, words in _KINDS_OF_UNUSED.items() if words.search(plain_name(name))), "")


class Row(NamedTuple):
    values: Values
    cells: list[str]
    """As many as the header has names."""
    label: str


class GemmTable(Table):
    """A CSV of GEMMs in any format. Its column ``label``, or else ``layer``, names them."""

    def __init__(
        self, source: Source, schema: Schema, part: Iterator[str] | None = None, start: int = 0
    ) -> None:
        """:param part: The table's lines, if it is only a part of the file, after ``start`` others."""
        super().__init__(
            part or source.text, source.path, schema, lambda width: _header(width, source), start
        )
        self.source = source
        source.line = self.line
        self.names = [name or f"column_{place + 1}" for place, name in enumerate(self.header)]
        plain = list(map(plain_name, self.names))
        self.label_place = next((plain.index(name) for name in (LABEL, "layer") if name in plain), None)
        used = {*self.columns, self.label_place}
        self.unused = {place: name for place, name in enumerate(self.names) if place not in used}
        self._filled: set[int] = set()

    def gemm_rows(self) -> Iterator[Row]:
        with self.naming_the_line():
            for cells in self.rows():
                self.source.line = self.line
                cells = (cells + [""] * len(self.names))[: len(self.names)]
                self._filled.update(place for place in self.unused if cells[place])
                label = "" if self.label_place is None else cells[self.label_place]
                _check_text([label])
                values = {
                    name: cell_value(cells[place]) for place, name in self.columns.items() if cells[place]
                }
                yield Row(values, cells, label[1:] if is_escaped_formula(label) else label)
        self.source.line = 0
        self.source.skipped_lines += self.skipped

    def check_unused(self, row: Row, shape: Shape) -> None:
        for place, name in self.unused.items():
            check_unused(name, row.cells[place], shape)

    def note_unused(self) -> None:
        self.source.note_names("These columns are not used", map(self.unused.get, sorted(self._filled)))


PLAIN_CSV = Schema(meaning, SIZES)


def read_csv(source: Source) -> GemmList:
    table = GemmTable(source, PLAIN_CSV)
    complete = as_linear_layer if source.option("rows") == "linear" else as_blas_call
    read_rows(table, lambda values: with_result_and_scales(complete(values, source), source))
    return source.gemm_list()


def read_rows(table: GemmTable, complete: Callable[[Values], Values]) -> None:
    """Count each row as a call that keeps its cells, so that a shard has the columns of its CSV.

    :param complete: Makes a BLAS call of a row, with its type and both transposes.
    """
    source, names = table.source, table.names
    _check_text(names)
    if twice := [name for name in names if names.count(name) > 1]:
        raise RowError(f"two columns stand for {twice[0]}. Rename or remove one.")
    kept = [p for p in range(len(names)) if table.columns.get(p) != CALL_COUNT and p != table.label_place]
    for row in table.gemm_rows():
        _check_text(row.cells)
        values = {name: value for name, value in row.values.items() if value != "-"}
        shape = shape_of_values(complete(values))
        table.check_unused(row, shape)
        fields = {names[place]: row.cells[place] for place in kept}
        call = Call(shape, fields, whole_number(values, CALL_COUNT, 1), row.label)
        source.tally.add(call, (shape, *(row.cells[place] for place in table.unused)))
    if {"bias_type", "bias_vector", "epilogue"} & set(table.columns.values()) == {"bias_type"}:
        source.note("There is a bias_type but no column bias or epilogue, so no row has a bias.")
    table.note_unused()
    if source.needs_context:
        # A shard is read without options, and has another name, so its rows must say everything.
        # With ns, it would be taken for measurements, whose counts do not add up.
        others = [name for name in table.unused.values() if plain_name(name) != "ns"]
        for call in source.tally.calls:
            call.fields = call.shape.columns() | {name: call.fields[name] for name in others}


def _header(width: int, source: Source) -> Sequence[str]:
    """The names for a file that has none."""
    if given := source.option("columns"):
        names = [name.strip() for name in given.split(",")]
        if len(names) != width or not set(SIZES) <= {meaning(name, names) for name in names}:
            raise RowError(f"columns must name all {width} cells of a row, m, n and k too, not {given!r}.")
        return names
    if width > 4:
        raise RowError(f"the row has {width} cells. Name every column, in a header or with --columns.")
    names = list(SIZES) if width == 3 else ["m", "n", "batch", "k"]
    source.note(f"No header, so the columns are {', '.join(names)}. Set them with --columns.")
    return names


def _check_text(cells: Sequence[str]) -> None:
    if STRAY_BYTE in "".join(cells):
        raise RowError(NOT_UTF8)


def _keyed_meaning(name: str, header: Sequence[str]) -> str | None:
    own = {"problemkey": "problem_key", "ns": "ns", "method": "method"}.get(plain_name(name))
    column = meaning(name, header)
    return own or (column if column in (*_SHAPE_COLUMNS, CALL_COUNT) else None)


KEYED_CSV = Schema(_keyed_meaning, (*SIZES, "problem_key"))
"""Our own measurements and shards, whose columns are the fields of a shape."""


def read_keyed_csv(source: Source) -> GemmList:
    table = GemmTable(source, Schema(_keyed_meaning, _SHAPE_COLUMNS, "shapes"))
    if extra := [name for name in table.unused.values() if meaning(name, table.header)]:
        raise RowError(f"{extra[0]} cannot stand beside problem_key, which says all about a call.")
    if "ns" in table.columns.values():
        return _read_measured(source, table)
    for row in table.gemm_rows():
        shape = _keyed_shape(row.values, source)
        table.check_unused(row, shape)
        source.tally.add_shape(shape, whole_number(row.values, CALL_COUNT, 1), row.label)
    table.note_unused()
    return source.gemm_list()


def _read_measured(source: Source, table: GemmTable) -> GemmList:
    for values, _, label in table.gemm_rows():
        shape = _keyed_shape(values, source)
        # Each timing of a shape repeats its count.
        call = source.tally.add(plain_call(shape, 0, label), shape)
        call.call_count = max(call.call_count, whole_number(values, CALL_COUNT, 1))
    source.note("These are the GEMMs that a run measured, without any that it missed.")
    return source.gemm_list("measurements")


def _keyed_shape(values: Values, source: Source) -> Shape:
    if empty := [name for name in _SHAPE_COLUMNS[:-1] if name not in values]:
        raise RowError(f"{empty[0]} is empty.")
    if str(values.get("method")).startswith("rocblas-bench"):
        source.note("These were timed in rocBLAS. To do that again, give --workload rocblas-bench.")
    shape = shape_of_row(values | {"data_type": known_type(values["data_type"])}, least=0)
    return replace(shape, problem_key=_checked_key(str(values.get("problem_key", ""))))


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
