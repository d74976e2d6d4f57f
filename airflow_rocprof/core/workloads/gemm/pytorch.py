"""The workload ``pytorch``: each product by the operator that a model calls, so that TunableOp applies."""

from typing import Annotated, Any

import msgspec

from airflow_rocprof.core.benchmarks.calls import SCALAR_SCALE, VECTOR_SCALE
from airflow_rocprof.core.benchmarks.reading import Benchmark
from airflow_rocprof.core.model.datatypes import element_bytes, type_code, type_name, usual_compute_type
from airflow_rocprof.core.model.device import Device, DeviceKind
from airflow_rocprof.core.model.problem_key import ShapeDetails
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.process.tools import Tools
from airflow_rocprof.core.util.errors import Problem
from airflow_rocprof.core.workloads.base import UnsupportedShapeError, gpu_problems
from airflow_rocprof.core.workloads.gemm.workload import GemmWorkload, operands_of

# TunableOp's name of each type, and PyTorch's.
_WIDE = {"h": ("Half", "float16"), "b": ("BFloat16", "bfloat16"), "s": ("float", "float32")}
_WIDE |= {"d": ("double", "float64"), "x": ("tf32", "float32")}
_NARROW = {"f8": "e4m3fn", "f8n": "e4m3fnuz", "b8": "e5m2", "b8n": "e5m2fnuz"}
_TYPES = _WIDE | {code: (f"Float8_{name}", f"float8_{name}") for code, name in _NARROW.items()}
_FEATURES = {"bias_vector", "bias_source", "bias_type", "scaleA", "scaleB", "atomics_allowed"}
_SHORTEST_CALL_SECONDS = 4e-6


def tunableop_row(shape: Shape, gfx_target: str = "") -> tuple[str, str]:
    """The operator and the signature by which TunableOp knows a call. Raises ``UnsupportedShapeError``."""
    details = ShapeDetails.of(shape)
    left, right, product, bias = _types(shape, details, gfx_target)
    batch = f"_B_{shape.batch}" if shape.batch > 1 else ""
    layout, (lda, ldb, ldd) = shape.layout, (details.leading[matrix] for matrix in "abd")
    if shape.m == shape.batch == 1 and shape.transpose_a:  # PyTorch takes a single column for untransposed.
        layout, lda = f"N{layout[1]}", 1
    signature = f"{layout.lower()}_{shape.m}_{shape.n}_{shape.k}{batch}_ld_{lda}_{ldb}_{ldd}"
    if left in _NARROW:
        types = "_".join(_TYPES[code][0] for code in (left, right, product))
        signature += f"_rw_{int(_is_rowwise(details))}_bias_{_TYPES[bias][0] if bias else None}"
        return f"ScaledGemmTunableOp_{types}_{layout}", signature
    kind = "GemmStridedBatched" if batch else "GemmAndBias" if bias else "Gemm"
    name = _TYPES["x" if details.compute_type == "x" else left][0]
    return f"{kind}TunableOp_{name}_{layout}", signature


def _is_rowwise(details: ShapeDetails) -> bool:
    return details.features.get("scaleA") == str(VECTOR_SCALE)


def _types(shape: Shape, details: ShapeDetails, gfx_target: str) -> tuple[str, str, str, str]:
    """The codes of PyTorch's first input, its second, the result, and the bias if there is one."""
    features = details.features
    left, right, product = details.b_type, details.a_type, details.dest_type
    bias = type_code(features.get("bias_type", product)) if "bias_vector" in features else ""
    scales = {features.get(name) for name in ("scaleA", "scaleB")}
    is_plain = (details.alpha, details.beta) == ("1", "0")
    if left in _NARROW:
        fits = right in _NARROW and product in ("h", "b", "s") and bias in ("", "h", "b") and is_plain
        fits &= scales in ({None}, {str(SCALAR_SCALE)}, {str(VECTOR_SCALE)})
        fits &= (shape.layout, shape.batch) == ("TN", 1)
    else:
        fits = left in _WIDE and left == right == product and scales == {None}
        fits &= not bias or (bias == left and shape.batch == 1 and is_plain)
    fits &= details.compute_type in (usual_compute_type(left), "x") and details.c_type == product
    if not (fits and features.keys() <= _FEATURES and features.get("bias_source", "d") == "d"):
        kind = f"{type_name(shape.data_type)} {shape.layout}"
        has = f" with {shape.long_part}" if shape.problem_key else ""
        raise UnsupportedShapeError(f"PyTorch's mm, addmm, bmm and _scaled_mm cannot compute {kind}{has}.")
    if gfx_target.startswith("gfx94"):  # These GPUs have only the fnuz kinds of fp8.
        left, right = (f"{code}n" if code in ("f8", "b8") else code for code in (left, right))
    return left, right, product, bias


class PytorchWorkload(GemmWorkload, frozen=True):
    seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 0.05
    """The length of one timing."""
    verify: bool = False
    """Compare every element of the result with a reference."""
    name = "pytorch"

    def check(self, kind: DeviceKind, tools: Tools, *, recorded_by: str) -> list[Problem]:
        return gpu_problems(self.name, kind) or super().check(kind, tools, recorded_by=recorded_by)

    def dispatches(self, benchmark: Benchmark) -> int | None:
        return round(len(benchmark.shapes()) * self.repeats * self.seconds / _SHORTEST_CALL_SECONDS)

    def describe(self, shape: Shape, device: Device) -> dict[str, Any]:
        details = ShapeDetails.of(shape)
        left, right, product, bias = _types(shape, details, device.gfx_target)
        codes = {"left": left, "right": right, "product": product, "addend": product, "bias": bias}
        return operands_of(shape, details, self.name) | {
            "dtypes": {name: _TYPES[code][1] for name, code in codes.items() if code},
            "element_bytes": element_bytes(left),
            "scales": None if left in _WIDE else "rows" if _is_rowwise(details) else "tensor",
            "tf32": "x" in (left, details.compute_type),
            "row": tunableop_row(shape, device.gfx_target),
            "verify": self.verify,
        }
