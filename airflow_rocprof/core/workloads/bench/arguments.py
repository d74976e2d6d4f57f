"""The options that make a benchmark program run one shape. A value of True is a switch."""

from collections.abc import Mapping
from typing import Any

from airflow_rocprof.core.benchmarks.bench_commands import HIPBLASLT_CHOICES, HIPBLASLT_COMPUTE_TYPES
from airflow_rocprof.core.benchmarks.call_shapes import ROCBLAS_GEMM
from airflow_rocprof.core.model.datatypes import library_type, type_code
from airflow_rocprof.core.model.problem_key import MATRICES, ShapeDetails, format_key, is_off
from airflow_rocprof.core.model.shapes import Shape
from airflow_rocprof.core.workloads.base import UnsupportedShapeError

Options = dict[str, Any]

_SAID_BY_SHAPE = ("ComplexConjugateA", "ComplexConjugateB")
_NEVER_FROM_A_FILE = ("yaml", "data")
_HOW_TO_RUN = ("iters", "cold_iters", "initialization")
_HOW_HIPBLASLT_RUNS = (*_HOW_TO_RUN, "rotating", "flush", "use_gpu_timer", "requested_solution")
_SWITCHES = (
    *("flush", "use_gpu_timer", "bias_vector", "scaleAlpha_vector", "gradient", "use_e", "amaxD"),
    *("swizzleA", "swizzleB", "grouped_gemm", "c_equal_d"),
)
_HIPBLASLT_NAMES = {"swizzle_a": "swizzleA", "swizzle_b": "swizzleB"}
_FAST_COMPUTE_TYPES = {logged: typed for typed, logged in HIPBLASLT_COMPUTE_TYPES.items()}
_TENSILE_FEATURES: dict[tuple[str, str], Options] = {
    ("Activation", "1"): {},
    ("ActivationHPA", "1"): {},
    ("ActivationType", "all"): {},
    ("ActivationType", "hipblaslt_all"): {},
    ("UseBias", "1"): {"bias_vector": True},
    ("UseScaleAlphaVec", "1"): {"scaleAlpha_vector": True},
    ("UseScaleAB", "Scalar"): {"scaleA": 1, "scaleB": 1},
    ("UseScaleAB", "Vector"): {"scaleA": 2, "scaleB": 2},
    ("UseScaleCD", "1"): {"scaleC": 1, "scaleD": 1},
}


def hipblaslt_options(shape: Shape, logged: Mapping[str, Any]) -> Options:
    """``logged`` has the call's fields if hipBLASLt logged it, and is empty otherwise."""
    details = ShapeDetails.of(shape)
    options = _common(shape, details, "trans") | _chosen(logged, _HOW_HIPBLASLT_RUNS)
    if logged:
        options |= _logged_features(details, logged)
    else:
        options |= _from_tensile(details.features)
    for name, words in HIPBLASLT_CHOICES.items():
        if name in logged:
            options[name] = dict(enumerate(words)).get(logged[name], logged[name])
    if options.get("algo_method") == "index":
        options["solution_index"] = logged.get("solution_index", -1)
    options = {_HIPBLASLT_NAMES.get(name, name): value for name, value in options.items()}
    return options | {name: True for name in options if name in _SWITCHES} | {"print_kernel_info": True}


def rocblas_options(shape: Shape, logged: Mapping[str, Any]) -> Options:
    """``logged`` has the call's fields if rocBLAS logged it, and is empty otherwise."""
    details = ShapeDetails.of(shape)
    features = {name: value for name, value in details.features.items() if name not in _SAID_BY_SHAPE}
    has_pointers = features.pop("StridedBatched", "1") == "0"
    if named := ROCBLAS_GEMM.fullmatch(str(logged.get("rocblas_function") or logged.get("function"))):
        function = named["name"]
    elif features:
        raise _unsupported("rocblas-bench", features)
    else:
        function = (
            "gemm_batched_ex" if has_pointers else "gemm_strided_batched_ex" if shape.batch > 1 else "gemm_ex"
        )
    options = {"f": function, "r": _spelled(details.a_type)} | _common(shape, details, "transpose")
    if "strided" in function:
        options |= _strides(details)
    return (
        options
        | _chosen(logged, (*_HOW_TO_RUN, "algo", "solution_index"))
        | _logged_features(details, logged)
    )


def as_arguments(options: Options) -> list[str]:
    arguments = []
    for name, value in options.items():
        flag = f"-{name}" if len(name) == 1 else f"--{name}"
        arguments += [flag] if value is True else [flag, str(value)]
    return arguments


def _common(shape: Shape, details: ShapeDetails, transpose_flag: str) -> Options:
    options: Options = {"m": shape.m, "n": shape.n, "k": shape.k, "batch_count": shape.batch}
    for matrix, transposed in (("A", shape.transpose_a), ("B", shape.transpose_b)):
        conjugated = f"ComplexConjugate{matrix}" in details.features
        if conjugated and not transposed:
            raise UnsupportedShapeError(f"No BLAS call conjugates {matrix} without transposing it.")
        options[transpose_flag + matrix] = "C" if conjugated else "NT"[transposed]
    types = (details.a_type, details.b_type, details.c_type, details.dest_type)
    options |= {f"{matrix}_type": _spelled(code) for matrix, code in zip(MATRICES, types, strict=True)}
    options["compute_type"] = _FAST_COMPUTE_TYPES.get(details.compute_type) or _spelled(details.compute_type)
    options |= {f"ld{matrix}": max(1, details.leading[matrix]) for matrix in MATRICES}
    options |= {"alpha": details.alpha, "beta": details.beta}
    if shape.batch > 1:
        options |= _strides(details)
    if "stride_" in shape.problem_key:
        options["any_stride"] = True  # Or the program would raise a short one, such as a broadcast's 0.
    return options


def _strides(details: ShapeDetails) -> Options:
    return {f"stride_{matrix}": stride for matrix, stride in details.strides.items()}


def _spelled(code: str) -> str:
    if name := library_type(code) or (code if code.endswith(("_r", "_c")) else None):
        return name
    raise UnsupportedShapeError(f"AMD's libraries have no name for the type {code!r}.")


def _chosen(logged: Mapping[str, Any], names: tuple[str, ...]) -> Options:
    """The libraries log 0 iterations for a call that was no benchmark."""
    return {name: logged[name] for name in names if not is_off(logged.get(name))}


def _logged_features(details: ShapeDetails, logged: Mapping[str, Any]) -> Options:
    """A log's other fields have their options' names. The program refuses those that it does not know."""
    if files := {name: value for name, value in details.features.items() if name in _NEVER_FROM_A_FILE}:
        raise _unsupported("A list of GEMMs", files)
    return {name: logged[name] for name in details.features if name in logged}


def _from_tensile(features: Mapping[str, str]) -> Options:
    """Of several choices of bias or activation, this takes the first."""
    options: Options = {}
    for name, value in features.items():
        first = value.partition("+")[0]
        if name == "BiasTypeArgs":
            options["bias_type"] = _spelled(type_code(first))
        elif name == "ActivationArgs":
            options["activation_type"] = first
        elif (name, value) in _TENSILE_FEATURES:
            options |= _TENSILE_FEATURES[name, value]
        elif name not in _SAID_BY_SHAPE:
            raise _unsupported("hipblaslt-bench", {name: value})
    return options


def _unsupported(who: str, features: Mapping[str, str]) -> UnsupportedShapeError:
    return UnsupportedShapeError(f"{who} cannot run a problem with {format_key(features)}.")
