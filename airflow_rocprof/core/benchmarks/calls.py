"""The ``Shape`` of a logged call, with one spelling for what it does beyond the plain product."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.model.datatypes import code_of_inputs, library_type, usual_compute_type
from airflow_rocprof.core.model.problem_key import (
    LAYOUT_NAMES,
    MATRICES,
    format_key,
    is_off,
    unusual_layout,
    unusual_types,
)
from airflow_rocprof.core.model.subjects import Shape, known_type, transposed, whole_number
from airflow_rocprof.core.util.csv_table import RowError

ACTIVATIONS = (
    *("none", "relu", "gelu", "swish", "silu", "clamp", "sigmoid", "tanh", "abs", "exp"),
    *("leakyrelu", "clippedrelu", "geluscaling", "dgelu", "drelu"),
)
SCALAR_SCALE, VECTOR_SCALE, BLOCK_SCALE = 1, 2, 3

# These go into the shape in another form, or they tell how to run a call and not what it computes.
_NOT_FEATURES = frozenset(
    (
        *("function", "rocblas_function", "M", "N", "K", "batch_count", "transA", "transB", "alpha"),
        *("a_type", "b_type", "c_type", "d_type", "compute_type", "atomics_mode", "atomics_not_allowed"),
        *LAYOUT_NAMES,
        *("scale_type", "iters", "cold_iters", "rotating", "flush", "initialization", "use_gpu_timer"),
        *("api_method", "algo", "algo_method", "solution_index", "requested_solution", "any_stride"),
        *("requested_solution_num", "skip_slow_solution_ratio", "print_kernel_info", "device", "verify"),
        *("norm_check", "unit_check", "timing", "workspace", "workspace_size", "user_allocated_workspace"),
        *("flush_memory_size", "flush_batch_count", "name", "category", "solution_Name", "kernel_name"),
        *("api", "fortran"),
    )
)
# The libraries log these for every call, though they matter only beside their switch.
_SWITCHES = {
    **dict.fromkeys(("bias_type", "bias_source"), "bias_vector"),
    **dict.fromkeys(("aux_type", "lde", "stride_e"), "use_e"),
}
_SCALES = {"s": SCALAR_SCALE, "scalar": SCALAR_SCALE, "v": VECTOR_SCALE, "vector": VECTOR_SCALE}
_ROCBLAS_FLAGS = {
    "pack_int8x4": 1,
    "use_cu_efficiency": 2,
    "fp16_alt_impl": 4,
    "check_solution_index": 8,
    "fp16_alt_impl_rnz": 16,
    "fp16_alt_impl_round": 16,
    "stochastic_rounding": 32,
}

ROCBLAS_GEMM = re.compile(
    r"(?:rocblas_)?(?P<type>[hsdcz])?(?P<name>gemm(?P<strided>_strided)?(?P<batched>_batched)?(?P<ex>_ex3?)?)"
    r"(?:_64)?"
)
_ATOMICS = frozenset(("atomics_mode", "atomics_allowed", "atomics_not_allowed"))
_TYPE_FIELDS = ("a_type", "b_type", "c_type", "d_type", "compute_type")


class UnknownNameError(RowError):
    """A call is well formed, but has a type or a flag that we do not know, as a newer library's may."""


def is_silent_on_atomics(fields: Mapping[str, Any]) -> bool:
    """rocBLAS's command lines name the mode only where it is not the default, which changed in ROCm 7."""
    return "rocblas_function" in fields and _ATOMICS.isdisjoint(fields)


def features_of_call(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a call's fields, named as in the libraries' logs, that are switched on."""
    if "activation_arg0" in fields:
        # The library counts these from 0, and its bench program from 1.
        first, second = fields["activation_arg0"], fields.get("activation_arg1")
        fields = {**fields, "activation_arg0": None, "activation_arg1": first, "activation_arg2": second}
    features = {
        name: value
        for name, value in fields.items()
        if name not in _NOT_FEATURES
        and not is_off(value)
        and not is_off(fields.get(_SWITCHES.get(name, name)))
    }
    if fields.get("alpha", 1) != 1:
        features["alpha"] = fields["alpha"]
    if str(fields.get("atomics_mode")).lower().endswith(("atomics_allowed", "1")):
        features["atomics_allowed"] = 1
    if flags := _flags_number(features.pop("flags", 0)):
        features["flags"] = flags
    for name in features.keys() & {"scaleA", "scaleB"}:
        features[name] = _SCALES.get(str(features[name]).lower(), features[name])
    return features


def bias_fields(type_name: object) -> dict[str, Any]:
    """A bias, as hipBLASLt logs it."""
    code = known_type(type_name)
    return {"bias_vector": True, "bias_source": "d", "bias_type": library_type(code) or code}


def activation(name: object) -> str:
    if (word := str(name).lower()) not in ACTIVATIONS:
        raise RowError(f"the activation must be one such as none, relu or gelu, not {name!r}.")
    return word


def _flags_number(flags: Any) -> int:
    """rocBLAS's records name the flags that its commands give as a number."""
    if isinstance(flags, int):
        return flags
    names = {name.strip().removeprefix("rocblas_gemm_flags_") for name in str(flags).split("|")} - {"none"}
    if not names <= _ROCBLAS_FLAGS.keys():
        raise UnknownNameError(
            f"flags must be a number or one of {', '.join(_ROCBLAS_FLAGS)}, not {flags!r}."
        )
    return sum(_ROCBLAS_FLAGS[name] for name in names)


def shape_of_call(library: str, fields: Mapping[str, Any]) -> Shape:
    traits = features_of_call(fields)
    batch, default_type = whole_number(fields, "batch_count", 1), "h"
    if library == "rocblas":
        function = ROCBLAS_GEMM.fullmatch(str(fields.get("rocblas_function") or fields["function"]))
        assert function, "The reader lets only GEMMs through."
        default_type = function["type"] or "s"
        if not function["batched"]:
            batch = 1
        elif not function["strided"]:
            traits["StridedBatched"] = 0

    data_type, types = _types(fields, default_type, accumulates=library == "hipblaslt")
    m, n, k = (whole_number(fields, name) for name in "MNK")
    shape = Shape(data_type, transposed(fields, "transA"), transposed(fields, "transB"), m, n, batch, k)
    _drop_packed_aux(traits, shape)
    traits |= conjugates(shape, fields.get("transA"), fields.get("transB"))
    return replace(shape, problem_key=format_key(traits | types | layout_of_call(shape, fields)))


def _drop_packed_aux(traits: dict[str, Any], shape: Shape) -> None:
    """As for the other matrices, a key names the layout of E only where that is not packed."""
    leading = max(shape.m, whole_number(traits, "lde", 0, least=-1))
    if leading == shape.m:
        traits.pop("lde", None)
    if shape.batch == 1 or traits.get("stride_e") == leading * shape.n:
        traits.pop("stride_e", None)


def conjugates(shape: Shape, transpose_a: object, transpose_b: object) -> dict[str, int]:
    """On real matrices, the letter C is only a transpose."""
    letters = {"A": transpose_a, "B": transpose_b} if shape.data_type in ("c", "z") else {}
    return {f"ComplexConjugate{matrix}": 1 for matrix, letter in letters.items() if letter in ("C", "c")}


def layout_of_call(shape: Shape, fields: Mapping[str, Any]) -> dict[str, int]:
    leading = {matrix: whole_number(fields, f"ld{matrix}", 0, least=-1) for matrix in MATRICES}
    strides = {matrix: whole_number(fields, f"stride_{matrix}", -1, least=-1) for matrix in MATRICES}
    return unusual_layout(shape, leading, strides)


def _types(fields: Mapping[str, Any], default: str, *, accumulates: bool) -> tuple[str, dict[str, str]]:
    """The call's type code, and its unusual types. rocBLAS computes in the input's type unless told."""
    for name in _TYPE_FIELDS:
        if not isinstance(fields.get(name, ""), str):
            raise RowError(f"{name} must be one type, such as f16_r, not {fields[name]!r}.")
        try:
            known_type(fields.get(name, default))
        except RowError as error:
            raise UnknownNameError(str(error)) from None
    a_type = known_type(fields.get("a_type", default))
    b_type = known_type(fields.get("b_type", a_type))
    c_type = known_type(fields.get("c_type", a_type))
    data_type = code_of_inputs(a_type, b_type)
    compute_type = fields.get("compute_type", usual_compute_type(a_type) if accumulates else a_type)
    return data_type, unusual_types(
        data_type,
        a_type=a_type,
        b_type=b_type,
        c_type=c_type,
        dest_type=known_type(fields.get("d_type", c_type)),
        compute_type=known_type(compute_type),
    )
