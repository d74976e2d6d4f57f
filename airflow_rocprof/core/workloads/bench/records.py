"""A call as an entry of a ``--yaml`` file, where names and defaults differ from the command line's.

The programs pass over a field that they do not know. So a call with any other option runs alone.
"""

from typing import Any

from airflow_rocprof.core.benchmarks.bench_commands import HIPBLASLT_CHOICES, HIPBLASLT_COMPUTE_TYPES
from airflow_rocprof.core.workloads.bench.program import Options, Program

Record = dict[str, Any]

_SAME_NAME = (
    *("batch_count", "transA", "transB", "alpha", "alphai", "beta", "betai", "HMM"),
    *("a_type", "b_type", "c_type", "d_type", "compute_type", "iters", "cold_iters", "initialization"),
    *("lda", "ldb", "ldc", "ldd", "lde", "stride_a", "stride_b", "stride_c", "stride_d", "stride_e"),
    *("bias_vector", "bias_type", "bias_source", "activation_type", "activation_arg1", "activation_arg2"),
    *("scaleA", "scaleB", "scaleC", "scaleD", "scaleAlpha_vector", "amaxScaleA", "amaxScaleB", "amaxD"),
    *("gradient", "use_e", "aux_type", "c_equal_d", "compute_input_typeA", "compute_input_typeB"),
    *("rotating", "flush", "use_gpu_timer", "print_kernel_info", "skip_slow_solution_ratio"),
    *("api_method", "algo_method", "algo", "solution_index", "batch_mode"),
    *("flags", "math_mode", "outofplace", "flush_memory_size", "flush_batch_count"),
)
_FIELDS = {name: name for name in _SAME_NAME}
_FIELDS |= {"m": "M", "n": "N", "k": "K", "transposeA": "transA", "transposeB": "transB", "f": "function"}
_FIELDS |= {"swizzleA": "swizzle_a", "swizzleB": "swizzle_b", "v": "norm_check"}
_FIELDS |= {"workspace": "user_allocated_workspace", "requested_solution": "requested_solution_num"}
_ATOMICS = ("atomics_allowed", "atomics_not_allowed")
_NO_FIELD = ("r", "any_stride", *_ATOMICS)
_EVERY_SOLUTION = -1


def as_record(options: Options, program: Program) -> Record | None:
    """None for a call that only the command line can express, or refuse."""
    for name, value in options.items():
        if (name not in _FIELDS and name not in _NO_FIELD) or not program.takes(name):
            return None
        if isinstance(value, list):
            return None
    record = {_FIELDS[name]: value for name, value in options.items() if name in _FIELDS}
    # The file's default is small integers, which draw less power and so run at higher clocks.
    record.setdefault("initialization", "hpl")
    if "norm_check" in record:
        record["norm_check"] = 1
    for name in _ATOMICS:
        if name in options:
            record["atomics_mode"] = name
    return record if program.is_rocblas else _for_hipblaslt(record)


def _for_hipblaslt(record: Record) -> Record | None:
    if record["c_type"] != record["d_type"] or any(isinstance(record.get(f"scale{x}"), str) for x in "AB"):
        return None
    for name, words in HIPBLASLT_CHOICES.items():
        if name in record:
            if record[name] not in words:
                return None
            record[name] = words.index(record[name])
    record["compute_type"] = (
        f"c_{HIPBLASLT_COMPUTE_TYPES.get(record['compute_type'], record['compute_type'])}"
    )
    # The rest is what the program itself derives from a command line.
    if api := record.get("api_method"):
        record |= {"use_ext": True, "use_ext_setproblem": api == 2}
    if record.get("algo_method") == 1:
        record["requested_solution_num"] = _EVERY_SOLUTION
    if "norm_check" in record:
        record |= {"allclose_check": 1, "norm_check_assert": False}
    return {"function": "matmul"} | record
