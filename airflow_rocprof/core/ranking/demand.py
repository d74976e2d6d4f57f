"""The least that one call of a shape asks of a device."""

from typing import NamedTuple

from msgspec.structs import replace

from airflow_rocprof.core.model.datatypes import element_bytes
from airflow_rocprof.core.model.problem_key import ShapeDetails, stored_extents
from airflow_rocprof.core.model.shapes import Shape

_COMPLEX_TYPES = ("c", "z")


class Demand(NamedTuple):
    flops: int
    bytes: float
    """With each matrix read or written once."""
    math_type: str
    """The type whose peak applies."""


def demand_of(shape: Shape) -> Demand:
    if shape.launch:  # A trace does not say what a kernel computes.
        return Demand(0, 0, "")
    try:
        details = ShapeDetails.of(shape)
    except ValueError:  # A user's own workload may write any key, which must not cost it the report.
        details = ShapeDetails.of(replace(shape, problem_key=""))
    types = {"a": details.a_type, "b": details.b_type, "d": details.dest_type}
    if details.beta != "0":
        types["c"] = details.c_type
    extents, moved = stored_extents(shape), 0.0
    for matrix, code in types.items():
        rows, columns = extents[matrix]
        copies = shape.batch if details.strides[matrix] else 1  # With a stride of 0, the batch shares one.
        moved += rows * columns * copies * element_bytes(code)
    # A complex multiply-add is four real ones.
    flops = shape.flops * (4 if shape.data_type in _COMPLEX_TYPES else 1)
    wider_input = max(details.a_type, details.b_type, key=element_bytes)
    return Demand(flops, moved, "x" if details.compute_type == "x" else wider_input)
