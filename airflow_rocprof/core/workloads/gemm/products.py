"""Which shapes the program can really compute, and how it is told of one."""

from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.model.datatypes import element_bytes
from airflow_rocprof.core.model.device import DeviceKind
from airflow_rocprof.core.model.problem_key import TYPE_NAMES, ShapeDetails, format_key, stored_extents
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.workloads.base import UnsupportedShapeError

LIBRARIES = {"cpu": "numpy", "gpu": "torch"}

# NumPy has no BLAS for half precision: it would convert each element to single, a hundred times slower.
_BLAS_TYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
_DTYPES = {"cpu": _BLAS_TYPES, "gpu": _BLAS_TYPES | {"h": "float16", "b": "bfloat16"}}


def describe(shape: Shape, kind: DeviceKind) -> dict[str, Any]:
    """One entry of the program's request."""
    details = ShapeDetails.of(shape)
    _refuse_other_problems(shape, details, kind)
    try:
        alpha, beta = float(details.alpha), float(details.beta)
    except ValueError:
        raise UnsupportedShapeError("gemm takes only real numbers for alpha and beta.") from None
    # BLAS stores columns and both libraries store rows, so the same memory gives D' = B' A'.
    layouts = {
        "left": _layout(shape, details, "b", shape.transpose_b),
        "right": _layout(shape, details, "a", shape.transpose_a),
        "product": _layout(shape, details, "d"),
    }
    return {
        "shape": shape,
        "label": str(shape),
        "dtype": _DTYPES[kind][shape.data_type],
        "element_bytes": element_bytes(shape.data_type),
        "layouts": layouts | ({"addend": _layout(shape, details, "c")} if beta else {}),
        "alpha": alpha,
        "beta": beta,
    }


def _refuse_other_problems(shape: Shape, details: ShapeDetails, kind: DeviceKind) -> None:
    if shape.data_type not in _DTYPES[kind]:
        cause = f"the type {shape.data_type!r} on a {kind.upper()}, only {', '.join(_DTYPES[kind])}"
    elif not details.is_plain:
        cause = f"more than a plain product, and this one has {format_key(details.features)}"
    elif types := _other_types(shape, details):
        cause = f"the type {shape.data_type!r} with {format_key(types)}"
    elif not shape.flops:
        cause = "a product with a dimension of 0"
    elif shape.batch > 1 and details.strides["d"] < details.leading["d"] * shape.n:
        cause = "a batch whose results overlap in memory"
    else:
        return
    raise UnsupportedShapeError(f"gemm cannot compute {cause}.")


def _other_types(shape: Shape, details: ShapeDetails) -> dict[str, str]:
    usual = ShapeDetails.of(replace(shape, problem_key=""))
    return {name: code for name in TYPE_NAMES if (code := getattr(details, name)) != getattr(usual, name)}


def _layout(shape: Shape, details: ShapeDetails, matrix: str, transposed: int = 0) -> list[list[int]]:
    """The extents and the strides, in elements, of a batch of matrices."""
    rows, columns = stored_extents(shape)[matrix]
    stride, leading = details.strides[matrix], details.leading[matrix]
    if transposed:
        return [[shape.batch, rows, columns], [stride, 1, leading]]
    return [[shape.batch, columns, rows], [stride, leading, 1]]
