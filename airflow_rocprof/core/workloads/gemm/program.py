"""Times each product of a request, and appends one JSON line per product to a file.

A script. It may run under the user's interpreter, so it needs only Python 3.8, and NumPy or PyTorch.
"""

from __future__ import annotations

import json
import math
import operator
import os
import random
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_SPOT_CHECKS = 8
_MEMORY_SHARE = 0.8
# The error allowed in a spot check, relative to the typical size of an element.
_TOLERANCE = {"bfloat16": 0.1, "float16": 0.02, "float32": 2e-3, "complex64": 2e-3}
_DOUBLE_TOLERANCE = 1e-9
_ROTATING_BYTES = 512 * 2**20  # Twice the last cache of an MI300X.
_MOST_COPIES = 64
_LEAST_CALLS_IN_A_GRAPH = 8


class NotMeasuredError(Exception):
    pass


def _now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Operands(NamedTuple):
    """For ``product = alpha * left @ right + beta * addend``."""

    left: Any
    right: Any
    addend: Any
    product: Any
    alpha: float
    beta: float


class Cpu:
    def __init__(self) -> None:
        import numpy

        self.numpy: Any = numpy
        self.versions = {"numpy": numpy.__version__}
        self.generator = numpy.random.default_rng(0)

    def free_bytes(self) -> int:
        kib = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
        free = int(kib) * 1024
        for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # No such cgroup, or "max".
                free = min(free, int(Path(limit).read_text()))
        return free

    def random(self, size: list[int], strides: list[int], dtype: str) -> Any:
        memory = self.numpy.empty(_span(size, strides), dtype)
        parts = memory.view(memory.real.dtype)
        self.generator.random(dtype=parts.dtype, out=parts)
        parts -= 0.5
        return self.numpy.ndarray(size, dtype, memory, strides=[step * memory.itemsize for step in strides])

    def time(self, operands: Operands) -> tuple[int, int]:
        left, right, addend, product, alpha, beta = operands
        start = _now()
        self.numpy.matmul(left, right, out=product)
        if alpha != 1:
            product *= alpha
        if beta:
            product += addend if beta == 1 else beta * addend
        return start, _now() - start


class Gpu:
    def __init__(self) -> None:
        import torch

        if not torch.cuda.is_available():
            sys.exit(f"PyTorch {torch.__version__} under {sys.executable} sees no GPU.")
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.manual_seed(0)
        self.torch: Any = torch
        self.versions = {"torch": str(torch.__version__)}

    def free_bytes(self) -> int:
        self.torch.cuda.empty_cache()
        return int(self.torch.cuda.mem_get_info()[0])

    def random(self, size: list[int], strides: list[int], dtype: str) -> Any:
        memory = self.torch.empty(_span(size, strides), dtype=getattr(self.torch, dtype), device="cuda")
        return memory.uniform_(-0.5, 0.5).as_strided(size, strides)

    def time(self, operands: Operands) -> tuple[int, int]:
        left, right, addend, product, alpha, beta = operands
        if (alpha, beta) == (1, 0):
            return self.time_of(lambda: self.torch.bmm(left, right, out=product))
        addend = addend if beta else product
        return self.time_of(
            lambda: self.torch.baddbmm(addend, left, right, alpha=alpha, beta=beta, out=product)
        )

    def time_of(self, work: Callable[[], object], times: int = 1) -> tuple[int, int]:
        before, after = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.torch.cuda.synchronize()
        start = _now()
        before.record()
        for _ in range(times):
            work()
        after.record()
        after.synchronize()
        return start, round(before.elapsed_time(after) * 1e6)


def _span(size: list[int], strides: list[int]) -> int:
    return 1 + sum((size[axis] - 1) * strides[axis] for axis in range(len(size)))


def _operands(device: Cpu | Gpu, gemm: dict[str, Any]) -> Operands:
    layouts = gemm["layouts"]
    # The addend counts twice, for its scaled copy.
    elements = sum(_span(*layout) * (1 + (name == "addend")) for name, layout in layouts.items())
    needed, free = elements * gemm["element_bytes"], device.free_bytes()
    if needed > _MEMORY_SHARE * free:
        gib = f"{needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are free"
        raise NotMeasuredError(f"It would not fit in memory: its matrices need {gib}.")
    matrices = {
        name: device.random(size, strides, gemm["dtype"]) for name, (size, strides) in layouts.items()
    }
    return Operands(**{"addend": None, **matrices}, alpha=gemm["alpha"], beta=gemm["beta"])


def _spot_check(operands: Operands, tolerance: float) -> None:
    """Work out the first element, the last and a few more in Python's own numbers."""
    left, right, addend, product, alpha, beta = operands
    chance = random.Random(0)
    spots = {(0, 0, 0), tuple(extent - 1 for extent in product.shape)}
    spots |= {tuple(map(chance.randrange, product.shape)) for _ in range(_SPOT_CHECKS - 2)}
    for batch, row, column in spots:
        pairs = map(operator.mul, left[batch, row, :].tolist(), right[batch, :, column].tolist())
        terms = [alpha * term for term in pairs] + (
            [beta * addend[batch, row, column].item()] if beta else []
        )
        found, expected = product[batch, row, column].item(), sum(terms)
        typical = max(math.sqrt(sum(abs(term) ** 2 for term in terms)), 0.01)
        if not abs(found - expected) <= tolerance * typical:
            raise NotMeasuredError(f"The product failed its spot check: {found:.6g} for {expected:.6g}.")


def measure(device: Cpu | Gpu, gemm: dict[str, Any], repeats: int, seconds: float) -> dict[str, Any]:
    """A timing is its start and its length, in nanoseconds."""
    operands = _operands(device, gemm)
    device.time(operands)  # The warm-up.
    deadline = time.monotonic() + seconds
    timings = [device.time(operands)]
    while len(timings) < repeats and time.monotonic() + timings[-1][1] / 1e9 < deadline:
        timings.append(device.time(operands))
    _spot_check(operands, _TOLERANCE.get(gemm["dtype"], _DOUBLE_TOLERANCE))
    return {"timings": timings, "validated": True}


class Call:
    """A product with its matrices, made by the operator that a model would call."""

    def __init__(
        self, torch: Any, gemm: dict[str, Any], *, exact: bool = False, device: str = "cuda"
    ) -> None:
        """``exact`` takes whole numbers, and scales that are powers of two, so that no sum is rounded."""
        self.torch, self.gemm, self.matrices = torch, gemm, {}
        layouts = dict(gemm["layouts"])
        batch, rows, columns = layouts["product"][0]
        self.typical_sum = round(math.sqrt(layouts["left"][0][-1]))
        if "bias" in gemm["dtypes"]:
            layouts["bias"] = [1, columns], [columns, 1]
        for name, (size, strides) in layouts.items():
            memory = torch.empty(_span(size, strides), dtype=torch.float32, device=device).uniform_(-1, 1)
            if exact:  # What is added to a sum is as large as that, or its absence would pass for rounding.
                memory = memory.round() * (self.typical_sum if name in ("bias", "addend") else 1)
            memory = memory.to(getattr(torch, gemm["dtypes"][name]))
            first = int(batch == 1)
            self.matrices[name] = memory.as_strided(size[first:], strides[first:])
        kinds: dict[str, list[tuple[int, ...]]] = {"tensor": [(), ()], "rows": [(rows, 1), (1, columns)]}
        sizes = kinds.get(gemm["scales"], [])
        # Each is 1/4 or 1/2, so that one which a kernel leaves out or misplaces shows in the result.
        scales = (torch.empty(size, dtype=torch.float32, device=device).uniform_(-2, -1) for size in sizes)
        self.scales = [2 ** exponents.round() for exponents in scales]
        torch.backends.cuda.matmul.allow_tf32 = gemm["tf32"]

    def __call__(self) -> None:
        torch, alpha, beta = self.torch, self.gemm["alpha"], self.gemm["beta"]
        left, right, product = (self.matrices[name] for name in ("left", "right", "product"))
        bias, addend = self.matrices.get("bias"), self.matrices.get("addend", product)
        if self.scales:
            torch._scaled_mm(left, right, *self.scales, bias=bias, out_dtype=product.dtype, out=product)
        elif bias is not None:
            torch.addmm(bias, left, right, out=product)
        elif (alpha, beta) == (1, 0):
            (torch.mm if left.ndim == 2 else torch.bmm)(left, right, out=product)
        else:
            multiply = torch.addmm if left.ndim == 2 else torch.baddbmm
            multiply(addend, left, right, alpha=alpha, beta=beta, out=product)

    def verify(self) -> None:
        """Compare every element. The reference has another type, and so does not run the same solution."""
        torch, product = self.torch, self.matrices["product"]
        product.fill_(math.nan)  # What a kernel leaves unwritten then stands out.
        self()
        wide = torch.float64 if product.dtype == torch.float32 else torch.float32
        given = {name: matrix.to(wide) for name, matrix in self.matrices.items()}
        factor = math.prod(self.scales, start=self.gemm["alpha"])
        expected = factor * (given["left"] @ given["right"])
        expected += self.gemm["beta"] * given.get("addend", 0) + given.get("bias", 0)
        # A kernel may round its partial sums, which are as large as a typical element.
        typical = abs(factor) * self.typical_sum
        limit = 2 * max(torch.finfo(product.dtype).eps, 1e-6) * (abs(expected) + typical)
        if wrong := int((~(abs(given["product"] - expected) <= limit)).sum()):
            raise NotMeasuredError(f"The result is wrong in {wrong:,} of its elements.")


def measure_call(gpu: Gpu, gemm: dict[str, Any], repeats: int, seconds: float) -> dict[str, Any]:
    """Replays a graph, as servers do. Python is slower to launch a small product than a GPU to run it."""
    torch = gpu.torch
    if gemm["verify"]:
        Call(torch, gemm, exact=True).verify()
    size = sum(_span(*layout) for layout in gemm["layouts"].values()) * gemm["element_bytes"]
    calls = [Call(torch, gemm) for _ in range(min(_MOST_COPIES, math.ceil(_ROTATING_BYTES / size)))]
    calls *= math.ceil(_LEAST_CALLS_IN_A_GRAPH / len(calls))
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):  # The libraries cannot set up a stream while it is captured.
        gpu.time_of(calls[0])  # If TunableOp is tuning, it searches now.
    with torch.cuda.graph(graph, stream=stream):
        for call in calls:
            call()
    replays = math.ceil(seconds * 1e9 / max(gpu.time_of(graph.replay)[1], 1))
    timings = [gpu.time_of(graph.replay, replays) for _ in range(repeats)]
    results = torch.cuda.tunable.get_results() if torch.cuda.tunable.is_enabled() else ()
    return {
        "timings": [(start, round(ns / replays / len(calls))) for start, ns in timings],
        "solution": next((row[2] for row in results if list(row[:2]) == gemm["row"]), "Default"),
        "validated": gemm["verify"],
    }


def main(request_file: str, timings_file: str) -> None:
    request = json.loads(Path(request_file).read_text())
    device = Gpu() if request["kind"] == "gpu" else Cpu()
    with Path(timings_file).open("w", buffering=1) as results:
        print(json.dumps({"pid": os.getpid(), "versions": device.versions}), file=results)
        for gemm in request["gemms"]:
            entry = {"shape": gemm["shape"]}
            method: Callable[..., dict[str, Any]] = measure_call if "row" in gemm else measure
            try:
                entry.update(method(device, gemm, request["repeats"], request["seconds"]))
                outcome = f"{min(ns for _, ns in entry['timings']) / 1e3:.1f} us"
            except (NotMeasuredError, MemoryError, RuntimeError) as error:
                outcome = entry["error"] = str(error) or "It ran out of memory."
            print(json.dumps(entry), file=results)
            print(f"{gemm['label']}: {outcome}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
