"""What the columns of a CSV of GEMMs mean, and the shape that a row's cells describe."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.call_shapes import conjugates, layout_of_call
from airflow_rocprof.core.benchmarks.features import activation, bias_fields, features_of_call
from airflow_rocprof.core.benchmarks.gemm_list import CALL_COUNT
from airflow_rocprof.core.model.datatypes import element_bytes, library_type, usual_dest_type
from airflow_rocprof.core.model.problem_key import LAYOUT_NAMES, format_key, is_off, unusual_types
from airflow_rocprof.core.model.shape_fields import known_type, shape_of_row
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.util.csv_table import RowError

SIZES = ("m", "n", "k")
_OTHER_TYPES = ("b_type", "c_type", "dest_type", "compute_type")
_NUMBERS = ("alpha", "beta", "alphai", "betai", "activation_arg0", "activation_arg1", "activation_arg2")
_WHOLE_NUMBERS = ("lde", "stride_e", "bias_stride", "batch_mode", "math_mode")
_SWITCHES = (
    *("bias_vector", "scaleC", "scaleD", "scaleAlpha_vector", "amaxD", "swizzleA", "swizzleB", "gradient"),
    *("use_e", "grouped_gemm", "atomics_allowed"),
)
_NOT_TIMED = ("sparse", "sparsity", "group_size", "groups", "num_groups", "num_experts", "topk")
_OTHER_SPELLINGS = {
    "batch": ("b", "batchcount", "batchsize"),
    "data_type": ("type", "dtype", "precision", "atype", "inputtype", "inputdtype", "intype", "indtype"),
    "dest_type": ("outtype", "outdtype", "outputtype", "outputdtype"),
    "transpose_a": ("transa", "ta"),
    "transpose_b": ("transb", "tb"),
    "transposes": ("transpose", "trans", "layout"),
    CALL_COUNT: ("calls", "count"),
    "bias_vector": ("bias", "hasbias", "usebias"),
    "activation_type": ("activation",),
    "atomics_allowed": ("atomicsmode", "atomics"),
}
_NAMES = (
    *(*SIZES, *LAYOUT_NAMES, *_OTHER_TYPES, *_NUMBERS, *_WHOLE_NUMBERS, *_SWITCHES, *_NOT_TIMED),
    *(*_OTHER_SPELLINGS, "scaleA", "scaleB", "bias_type", "bias_source", "aux_type", "epilogue", "flags"),
)
_TRUTHS = {
    **dict.fromkeys(("1", "true", "yes", "y", "t", "on", "atomics_allowed", "allowed"), True),
    **dict.fromkeys(("0", "false", "no", "n", "f", "off", "none", "atomics_not_allowed"), False),
}


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


_COLUMNS = {plain_name(name): name for name in _NAMES}
_COLUMNS |= {spelling: name for name, spellings in _OTHER_SPELLINGS.items() for spelling in spellings}


def meaning(name: str, header: Sequence[str]) -> str | None:
    # Beside a_type, d_type is the type of D. Elsewhere it spells dtype.
    if name.strip(' "\r\n').lower() == "d_type" and "atype" in map(plain_name, header):
        return "dest_type"
    return _COLUMNS.get(plain_name(name))


def switch(name: str, value: object) -> bool:
    if (truth := _TRUTHS.get(str(value).lower())) is None:
        raise RowError(f"{name} must be True or False, not {value!r}.")
    return truth


def shape_of_values(values: Mapping[str, Any]) -> Shape:
    """From the cells of a row that are not empty, by their meaning. They are those of a BLAS call."""
    shape = shape_of_row({**values, "data_type": known_type(values["data_type"])}, least=1)
    types = {name: known_type(values[name]) for name in _OTHER_TYPES if name in values}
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
        elif name in _NOT_TIMED and not is_off(value):
            raise RowError(f"{name} is {value}, and such a GEMM cannot be timed. Remove the row or column.")
    fields |= _epilogue(str(values.get("epilogue", "")))
    if fields.get("bias_vector"):
        fields |= bias_fields(values.get("bias_type", dest_type))
        if "bias_type" not in values and (dest_type == "i" or element_bytes(dest_type) <= 1):
            del fields["bias_type"]  # No bias has such a type, so the call gets the program's usual one.
        fields["bias_source"] = str(values.get("bias_source", "d")).lower()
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
    words = set(re.findall(r"[^\W_]+", text.lower())) - {"hipblaslt", "epilogue", "default", "none", "ext"}
    fields: dict[str, Any] = {"bias_vector": True} if "bias" in words else {}
    others = sorted(words - {"bias"})
    if others not in ([], ["relu"], ["gelu"], ["swish"], ["sigmoid"]):
        raise RowError(f"the epilogue {text!r} cannot be timed. It may have a bias and one activation.")
    return fields | ({"activation_type": others[0]} if others else {})
