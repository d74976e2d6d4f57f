"""hipblaslt-bench and rocblas-bench. A call takes ``m + n + k`` microseconds."""

import argparse
import os
import signal
import sys
from pathlib import Path

from tools import host

_TYPES = ("f16_r", "bf16_r", "f32_r", "f64_r", "f32_c", "f64_c", "i8_r", "i32_r", "f8_r", "bf8_r")
_FUNCTIONS = [f"gemm{batch}{ex}" for batch in ("", "_batched", "_strided_batched") for ex in ("", "_ex")]
_RECORDED = {
    "hipblaslt-bench": "hipblaslt-bench_stdout_mi350x.txt",
    "rocblas-bench": "rocblas-bench_results_gfx90a_gemm.csv",
}


def _parser(program):
    parser = argparse.ArgumentParser(prog=program, allow_abbrev=False)
    add, is_lt = parser.add_argument, program == "hipblaslt-bench"
    for size in "mnk":
        add(f"-{size}", type=int, default=128)
    for matrix in "abcd":
        add(f"--{matrix}_type", choices=_TYPES)
        add(f"--ld{matrix}", type=int, default=128)
        add(f"--stride_{matrix}", type=int, default=16384)
    for matrix in "AB":
        add(f"--trans{'' if is_lt else 'pose'}{matrix}", dest=f"trans{matrix}", choices="NTC", default="N")
    for name in ("batch_count", "iters", "cold_iters", "solution_index"):
        add(f"--{name}", type=int, default=1)
    add("--alpha", type=float)
    add("--beta", type=float)
    add("-r", choices=_TYPES, default="f16_r" if is_lt else "f32_r")
    add("-f", choices=["matmul"] if is_lt else _FUNCTIONS)
    add("--compute_type", choices=("f32_r", "f64_r", "i32_r", "xf32_r", "f32_f16_r") if is_lt else _TYPES)
    add("--initialization", choices=("rand_int", "trig_float", "hpl"))
    add("--any_stride", action="store_true")
    if is_lt:
        add("--api_method", choices=("c", "mix", "cpp"))
        add("--algo_method", choices=("heuristic", "all", "index"))
        add("--activation_type", choices=("none", "relu", "gelu"))
        add("--bias_type", choices=_TYPES)
        add("--bias_source", choices="abd")
        for name in ("rotating", "scaleA", "scaleB", "scaleC", "scaleD"):
            add(f"--{name}", type=int)
        for name in ("print_kernel_info", "flush", "use_gpu_timer", "bias_vector", "scaleAlpha_vector"):
            add(f"--{name}", action="store_true")
    return parser


def _print_hipblaslt(call, us):
    solutions = (
        [("Cijk_slow", 2 * us), ("Cijk_fast", us)] if call.algo_method == "all" else [("Cijk_only", us)]
    )
    for number, (kernel, time) in enumerate(solutions):
        print(f"[{number}]:transA,transB,batch_count,m,n,k,a_type,hipblaslt-Gflops,hipblaslt-GB/s,us")
        print(f"    {call.transA},{call.transB},{call.batch_count},{call.m},{call.n},{call.k},", end="")
        print(f"{call.a_type or call.r},1.0,1.0,{time}")
        if call.print_kernel_info:
            print(f"    --Solution index: {number}\n    --kernel name:    {kernel}")


def _print_rocblas(call, us):
    """It neither raises leading dimensions nor fails on them, and only batched functions use the count."""
    rows = call.m if call.transA == "N" else call.k, call.k if call.transB == "N" else call.n, call.m
    if call.lda < rows[0] or call.ldb < rows[1] or min(call.ldc, call.ldd) < rows[2]:
        print("rocBLAS status error: Expected rocblas_status_success, received rocblas_status_invalid_size")
        return
    batch = call.batch_count if "batched" in call.f else 1
    print("transA,transB,M,N,K,alpha,batch_count,rocblas-Gflops,us,cold_iters,hot_iters")
    print(f"{call.transA},{call.transB},{call.m},{call.n},{call.k},(1: 0),{batch}, 1.0, {us}, 2, 10")


def main():
    program = Path(sys.argv[0]).name
    host.log_call(program)
    call, habits = _parser(program).parse_args(), host.habits("BENCH")
    if not host.gpu_is_visible():
        sys.exit("Query device error: there are 0 devices")
    if "replay" in habits:
        print((host.DATA / "bench-logs" / _RECORDED[program]).read_text())
        return
    print("Query device success: there are 1 devices", flush=True)
    if f"crash-{call.m}" in habits:
        os.kill(os.getpid(), signal.SIGKILL)
    if f"silent-{call.m}" not in habits:
        us = "-nan" if f"nan-{call.m}" in habits else call.m + call.n + call.k
        (_print_hipblaslt if program == "hipblaslt-bench" else _print_rocblas)(call, us)
