"""The part of PyTorch that the gemm workload uses, on NumPy. Every product takes 0.25 ms by its events."""

import os
from types import SimpleNamespace

import numpy

_HABITS = os.environ.get("STANDIN_TORCH", "").split(",")
_generator = numpy.random.default_rng()
_products = []

__version__ = "2.9.0+rocm7.1"
version = SimpleNamespace(hip=None if "cpu-build" in _HABITS else "7.1", cuda=None)
backends = SimpleNamespace(cuda=SimpleNamespace(matmul=SimpleNamespace(allow_tf32=True)))
float16, float32, float64 = numpy.float16, numpy.float32, numpy.float64


class Tensor(numpy.ndarray):
    def uniform_(self, low, high):
        self[...] = _generator.uniform(low, high, self.shape)
        return self

    def as_strided(self, size, strides):
        return Tensor(size, self.dtype, self, strides=[stride * self.itemsize for stride in strides])


class Event:
    def __init__(self, *, enable_timing):
        assert enable_timing
        self.finished = False

    def record(self):
        self.products = len(_products)

    def synchronize(self):
        self.finished = True

    def elapsed_time(self, end):
        assert end.finished
        return 0.25 * (end.products - self.products)


def manual_seed(seed):
    _generator.bit_generator.state = numpy.random.PCG64(seed).state


def empty(size, *, dtype, device):
    assert device == "cuda"
    return numpy.empty(size, dtype).view(Tensor)


def bmm(left, right, *, out):
    baddbmm(out, left, right, alpha=1, beta=0, out=out)


def baddbmm(addend, left, right, *, alpha, beta, out):
    assert not backends.cuda.matmul.allow_tf32
    _products.append(out.shape)
    if f"crash-{out.shape[2]}" in _HABITS:
        os._exit(134)
    out[...] = alpha * (left @ right) + beta * addend
    if "wrong" in _HABITS:
        out[-1, -1, -1] += 1


cuda = SimpleNamespace(
    Event=Event,
    is_available=lambda: not {"no-gpu", "cpu-build"}.intersection(_HABITS),
    mem_get_info=lambda: (2**28, 2**30),
    empty_cache=lambda: None,
    synchronize=lambda: None,
)
