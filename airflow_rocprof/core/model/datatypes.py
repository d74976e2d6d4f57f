"""Tensile's type codes, and what AMD's libraries and people call the same types."""

from typing import NamedTuple


class _DataType(NamedTuple):
    size: float
    library_name: str
    other_names: tuple[str, ...] = ()


# The first nine are in the order of Tensile's enum, whose numbers a config may use.
_TYPES = {
    "s": _DataType(4, "f32_r", ("single", "float", "float32", "fp32", "f32")),
    "d": _DataType(8, "f64_r", ("double", "float64", "fp64", "f64")),
    "c": _DataType(8, "f32_c", ("complexsingle", "complex64", "complex<float>")),
    "z": _DataType(16, "f64_c", ("complexdouble", "complex128", "complex<double>")),
    "h": _DataType(2, "f16_r", ("half", "float16", "fp16", "f16")),
    "4xi8": _DataType(4, "", ("int8x4",)),
    "i": _DataType(4, "i32_r", ("int32", "i32", "int")),
    "b": _DataType(2, "bf16_r", ("bfloat16", "bf16")),
    "i8": _DataType(1, "i8_r", ("int8", "signed char")),
    "x": _DataType(4, "xf32_r", ("xfloat32", "xf32", "tf32")),
    "f8": _DataType(1, "f8_r", ("float8", "fp8", "float8_e4m3fn", "fp8_e4m3", "e4m3")),
    "b8": _DataType(1, "bf8_r", ("bfloat8", "bf8", "float8_e5m2", "fp8_e5m2", "e5m2")),
    "f8n": _DataType(1, "f8_fnuz_r", ("float8_fnuz", "float8_e4m3fnuz", "fp8_fnuz", "f8_fnuz")),
    "b8n": _DataType(1, "bf8_fnuz_r", ("bfloat8_fnuz", "float8_e5m2fnuz", "bf8_fnuz")),
    "f8b8": _DataType(1, "", ("float8bfloat8",)),
    "b8f8": _DataType(1, "", ("bfloat8float8",)),
    "f8b8n": _DataType(1, ""),
    "b8f8n": _DataType(1, ""),
    "f6": _DataType(0.75, "f6_r", ("fp6",)),
    "b6": _DataType(0.75, "bf6_r", ("bf6",)),
    "f4": _DataType(0.5, "f4_r", ("fp4", "float4_e2m1fn_x2")),
}
_CODES = {
    name: code for code, kind in _TYPES.items() for name in (kind.library_name, *kind.other_names) if name
}
_CODES |= {str(number): code for number, code in enumerate(list(_TYPES)[:9])}
_MIXED_INPUTS = {
    "f8b8": ("f8", "b8"),
    "b8f8": ("b8", "f8"),
    "f8b8n": ("f8n", "b8n"),
    "b8f8n": ("b8n", "f8n"),
}


def type_code(name: object) -> str:
    """Tensile's code for any spelling of a type. An unknown one is its own code, in lower case."""
    text = str(name).strip().lower().removeprefix("torch.").removeprefix("c10::").removeprefix("c_")
    return _CODES.get(text, text)


def is_known_type(code: str) -> bool:
    return code in _TYPES


def library_type(code: str) -> str | None:
    """How hipBLASLt and rocBLAS spell a type, such as ``f16_r``. None if they have no such type."""
    return _TYPES[code].library_name or None if code in _TYPES else None


def element_bytes(code: str) -> float:
    return _TYPES[code].size if code in _TYPES else 4


def input_types(code: str) -> tuple[str, str]:
    """The types of A and B."""
    return _MIXED_INPUTS.get(code, (code, code))


def code_of_inputs(a_type: str, b_type: str) -> str:
    """The code that names both inputs where there is one, and otherwise A's."""
    return next((code for code, pair in _MIXED_INPUTS.items() if pair == (a_type, b_type)), a_type)


def usual_dest_type(code: str) -> str:
    return "i" if code in ("i8", "4xi8") else code


def usual_compute_type(code: str) -> str:
    """Narrow types accumulate in 32 bits."""
    if code in ("i8", "4xi8"):
        return "i"
    return "s" if element_bytes(code) < 4 else code
