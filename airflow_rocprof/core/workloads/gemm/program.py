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
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_SPOT_CHECKS = 8
_MEMORY_SHARE = 0.8
# The error allowed in a spot check, relative to the typical size of an element.
_TOLERANCE = {"bfloat16": 0.1, "float16": 0.02, "float32": 2e-3, "complex64": 2e-3}
_DOUBLE_TOLERANCE = 1e-9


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
        before, after = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.torch.cuda.synchronize()
        start = _now()
        before.record()
        if (alpha, beta) == (1, 0):
            self.torch.bmm(left, right, out=product)
        else:
            self.torch.baddbmm(addend if beta else product, left, right, alpha=alpha, beta=beta, out=product)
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


def measure(device: Cpu | Gpu, gemm: dict[str, Any], repeats: int, seconds: float) -> list[tuple[int, int]]:
    """The start and the length of each timing, in nanoseconds."""
    operands = _operands(device, gemm)
    device.time(operands)  # The warm-up.
    deadline = time.monotonic() + seconds
    timings = [device.time(operands)]
    while len(timings) < repeats and time.monotonic() + timings[-1][1] / 1e9 < deadline:
        timings.append(device.time(operands))
    _spot_check(operands, _TOLERANCE.get(gemm["dtype"], _DOUBLE_TOLERANCE))
    return timings


def main(request_file: str, timings_file: str) -> None:
    request = json.loads(Path(request_file).read_text())
    device = Gpu() if request["kind"] == "gpu" else Cpu()
    with Path(timings_file).open("w", buffering=1) as results:
        print(json.dumps({"pid": os.getpid(), "versions": device.versions}), file=results)
        for gemm in request["gemms"]:
            entry = {"shape": gemm["shape"]}
            try:
                entry["timings"] = measure(device, gemm, request["repeats"], request["seconds"])
                outcome = f"{min(ns for _, ns in entry['timings']) / 1e3:.1f} us"
            except (NotMeasuredError, MemoryError, RuntimeError) as error:
                outcome = entry["error"] = str(error) or "It ran out of memory."
            print(json.dumps(entry), file=results)
            print(f"{gemm['label']}: {outcome}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
