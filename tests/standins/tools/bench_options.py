"""What hipblaslt-bench and rocblas-bench take, on the command line and in a --yaml file.

Below ROCm 6.4 they are the clients of October 2024.
"""

import argparse
import json
import re
import sys
from pathlib import Path

from tools import host

_TYPES = ("f16_r", "bf16_r", "f32_r", "f64_r", "i8_r", "i32_r", "f8_r", "bf8_r")
_COMPLEX = ("f32_c", "f64_c")
_NEWER_TYPES = ("f8_fnuz_r", "bf8_fnuz_r", "f6_r", "bf6_r", "f4_r", *_COMPLEX)
_FUNCTIONS = [f"gemm{batch}{ex}" for batch in ("", "_batched", "_strided_batched") for ex in ("", "_ex")]
_COMPUTE = {name: f"c_{name}" for name in ("f32_r", "f64_r", "i32_r", "xf32_r")}
_COMPUTE |= {"f32_f16_r": "c_f32_fast_f16_r", "f32_bf16_r": "c_f32_fast_bf16_r"}
_ALGO_METHODS = ("heuristic", "all", "index")
_OPTION_OF_FIELD = {"M": "m", "N": "n", "K": "k", "function": "f", "norm_check": "verify"}
_OPTION_OF_FIELD |= {"swizzle_a": "swizzleA", "swizzle_b": "swizzleB"}


def _is_old():
    return host.rocm() < (6, 4)


def make_parser(program):
    parser = argparse.ArgumentParser(prog=program, allow_abbrev=False)
    add, is_lt = parser.add_argument, program == "hipblaslt-bench"
    types = (*_TYPES, *(_COMPLEX if not is_lt else () if _is_old() else _NEWER_TYPES))
    add("--yaml")
    for size in "mnk":
        add(f"-{size}", type=int, default=128)
    for matrix in "abcd":
        add(f"--{matrix}_type", choices=types)
        add(f"--ld{matrix}", type=int, default=128)
        add(f"--stride_{matrix}", type=int, default=16384)
    for matrix in "AB":
        add(f"--trans{'' if is_lt else 'pose'}{matrix}", dest=f"trans{matrix}", choices="NTC", default="N")
    for name, default in {"batch_count": 1, "iters": 10, "cold_iters": 2, "solution_index": 0}.items():
        add(f"--{name}", type=int, default=default)
    add("--alpha", type=float, default=1.0)
    add("--beta", type=float, default=0.0)
    add("-r", choices=types, default="f16_r" if is_lt else "f32_r")
    add("-f", choices=["matmul"] if is_lt else _FUNCTIONS)
    add("--compute_type", choices=list(_COMPUTE) if is_lt else types)
    add("--initialization", choices=("rand_int", "trig_float", "hpl"), default="hpl")
    add("--any_stride", action="store_true")
    add("--workspace", type=int)
    (_add_hipblaslt if is_lt else _add_rocblas)(add, types)
    return parser


def _add_hipblaslt(add, types):
    add("--api_method", choices=("c", "mix", "cpp"))
    add("--algo_method", choices=_ALGO_METHODS)
    add("--bias_type", choices=types)
    add("--bias_source", choices="abd")
    add("--activation_arg1", type=float)
    add("--activation_arg2", type=float)
    add("--rotating", type=int, default=0)
    add("--requested_solution", type=int)
    add("-v", "--verify", action="store_true")
    activations = ("none", "relu", "gelu", *(() if _is_old() else ("swish", "clamp")))
    add("--activation_type", choices=activations, default="none")
    switches = ["print_kernel_info", "flush", "use_gpu_timer", "bias_vector", "scaleAlpha_vector"]
    switches += ["gradient", "use_e", "amaxD", *(() if _is_old() else ("swizzleA", "swizzleB"))]
    for name in switches:
        add(f"--{name}", action="store_true")
    if _is_old():
        for name in ("--scaleA", "--scaleB"):
            add(
                name,
                type=lambda text: {"s": 1, "v": 2}.get(text, 0),
                default=0,
                help="s = scalar, v = vector",
            )
    else:
        for matrix in "ABCD":
            add(f"--scale{matrix}", type=int, default=0)


def _add_rocblas(add, _types):
    for name in ("flags", "algo", "math_mode", "flush_memory_size", "flush_batch_count"):
        add(f"--{name}", type=int, default=0)
    add("-v", "--verify", type=int, default=0)
    add("--alphai", type=float)
    add("--betai", type=float)
    for name in ("atomics_allowed", "atomics_not_allowed", "outofplace"):
        add(f"--{name}", action="store_true")


def read_calls(parser, path):
    """Like AMD's script, it drops repeats, passes over unknown fields, and fails whole on a bad value."""
    if "no-yaml" in host.habits("BENCH"):
        sys.exit("ModuleNotFoundError: No module named 'yaml'")
    if re.search(r"\s", path):
        sys.exit("error: unrecognized arguments, as a shell has split the path")
    sys.path.append(host.setting("SITE"))
    import yaml

    entries = yaml.load(Path(path).read_text(), yaml.CSafeLoader)
    distinct = {json.dumps(entry, sort_keys=True): entry for entry in entries}
    return [_as_call(parser, entry) for entry in distinct.values()]


def _as_call(parser, entry):
    fields = {_OPTION_OF_FIELD.get(name, name): value for name, value in entry.items()}
    if parser.prog == "hipblaslt-bench":
        fields["compute_type"] = {code: name for name, code in _COMPUTE.items()}[fields["compute_type"]]
        fields["algo_method"] = _ALGO_METHODS[fields.get("algo_method", 0)]
        fields.pop("api_method", None)
    else:
        fields[fields.pop("atomics_mode", "atomics_allowed")] = True
    call = argparse.Namespace(**{action.dest: action.default for action in parser._actions})
    call.initialization = "rand_int"
    for action in parser._actions:
        if (value := fields.get(action.dest)) is not None:
            if value not in action.choices if action.choices else isinstance(value, str):
                sys.exit(f"TypeError: {value!r} is no value for {action.dest}")
            setattr(call, action.dest, value)
    return call
