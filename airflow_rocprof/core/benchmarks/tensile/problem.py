"""A Tensile problem type, its ``ProblemSizes``, and the ``Shape`` of each size."""

import itertools
import math
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES
from airflow_rocprof.core.model.datatypes import type_code, usual_compute_type
from airflow_rocprof.core.model.problem_key import (
    MATRICES,
    format_key,
    is_off,
    unusual_layout,
    unusual_types,
)
from airflow_rocprof.core.model.subjects import MAX_DIMENSION, Shape
from airflow_rocprof.core.util.csv_table import RowError

Dimension = Sequence[int] | int
"""The values of one dimension of a range, or the index of the dimension that it equals."""

LEADING_DIMENSIONS = 4
_LEADING_ORDER = "dcab"
_ON_BY_DEFAULT = ("UseBeta", "StridedBatched")
# Tensile works these out for a GEMM, but a problem type copied from a library logic has them.
_DERIVED = re.compile(r"(Num|Total)?Ind(ex|ices).*|TLU[AB]|Tensor[01]|Tile[AB]|AssignedDerivedParameters")
# These go into the shape in another form, or they only steer how kernels are built and chosen.
_NOT_IN_KEY = (
    *("OperationType", "TransposeA", "TransposeB", "Batched", "HighPrecisionAccumulate", "F32XdlMathOp"),
    *("DataType", "DataTypeA", "DataTypeB", "DestDataType", "ComputeDataType", "BiasDataTypeList"),
    *("SilentHighPrecisionAccumulate", "TileAwareSelection", "SupportUserArgs", "AllowNoFreeDims"),
)
# Each list beside ProblemSizes repeats every size, if the problem type has one of these switches.
_VARIANT_SWITCHES = {
    "BiasTypeArgs": ("UseBias",),
    "ActivationArgs": ("Activation", "ActivationType"),
    "FactorDimArgs": ("UseBias", "UseScaleAlphaVec"),
    "ICacheFlush": (),
}


class ProblemType:
    """The problem type of one group, with the ``BenchmarkFinalParameters`` beside its sizes."""

    def __init__(self, settings: dict[str, Any], beside_sizes: Mapping[str, Any]) -> None:
        self._settings = settings
        self.operation = str(settings.get("OperationType", "GEMM"))
        self.is_gemm = self.operation == "GEMM"
        self._data_type = type_code(settings.get("DataType", "s"))
        self._transposes = (
            int(self.is_gemm and bool(settings.get("TransposeA", False))),
            int(self.is_gemm and bool(settings.get("TransposeB", True))),
        )
        self.rank = self._rank()
        """How many dimensions a size has. None for a convolution, whose sizes are taken as given."""

        variants = {
            name: beside_sizes[name]
            for name, switches in _VARIANT_SWITCHES.items()
            if isinstance(beside_sizes.get(name), list) and not is_off(beside_sizes[name])
            if not switches or not all(is_off(settings.get(switch)) for switch in switches)
        }
        self.variants = math.prod(map(len, variants.values()))
        """How many choices of bias, activation and the like each size runs with."""
        self._traits = self._types() | self._features()
        self._traits |= {name: _plain_words(choices) for name, choices in variants.items()}
        self._key = format_key(self._traits)

    def shape(self, size: Sequence[int], extras: Mapping[str, Any]) -> Shape:
        """``size`` has the numbers of an entry, and ``extras`` the rest of its map."""
        traits = {name: value for name, value in extras.items() if name != "count"}
        if not size:
            dimensions, traits = _convolution_as_gemm(traits), {"Conv": traits}
        elif not self.is_gemm:
            dimensions, traits = self._contraction_as_gemm(size), traits | {"sizes": size}
        else:
            dimensions = tuple(size[:4]) if self.rank == 4 else (size[0], size[1], 1, size[2])
        m, n, batch, k = dimensions
        shape = Shape(self._data_type, *self._transposes, m, n, batch, k, self._key)
        if self.is_gemm and size and (traits or len(size) != self.rank):
            traits = _layout(shape, size[self.rank :], traits)
        return replace(shape, problem_key=format_key(self._traits | traits)) if traits else shape

    def _indices(self, tensor: str) -> list[int]:
        indices = self._settings.get(f"IndexAssignments{tensor}")
        if self.operation != "TensorContraction" or not isinstance(indices, list):
            return []
        return [index for index in indices if type(index) is int and 0 <= index < 64]

    def _rank(self) -> int | None:
        if self.is_gemm:
            return 4 if self._settings.get("Batched") else 3
        indices = self._indices("A") + self._indices("B")
        return max(indices) + 1 if indices else None

    def _contraction_as_gemm(self, size: Sequence[int]) -> tuple[int, ...]:
        """The M, N, batch and K of a GEMM with as many operations."""
        if self.rank is None:
            m, n, *summed = (*map(abs, size), 1)
            return m, n, 1, math.prod(summed)
        in_a, in_b, free = self._indices("A"), self._indices("B"), self._settings.get("NumIndicesC")
        dimensions = [1, 1, 1, 1]
        for index, extent in enumerate(size):
            if isinstance(free, int) and index >= free:
                dimensions[3] *= extent
            elif index in in_a:
                dimensions[2 if index in in_b else 0] *= extent
            else:
                dimensions[1] *= extent
        return tuple(dimensions)

    def _types(self) -> dict[str, Any]:
        settings = self._settings
        dest = type_code(settings.get("DestDataType", self._data_type))
        compute = type_code(settings.get("ComputeDataType", dest))
        if settings.get("HighPrecisionAccumulate"):
            compute = usual_compute_type(compute)
        if type_code(settings.get("F32XdlMathOp")) == "x":
            compute = "x"
        inputs = {
            f"{tensor.lower()}_type": type_code(settings[f"DataType{tensor}"])
            for tensor in "AB"
            if f"DataType{tensor}" in settings
        }
        return unusual_types(self._data_type, dest_type=dest, compute_type=compute, **inputs)

    def _features(self) -> dict[str, Any]:
        features: dict[str, Any] = {} if self.is_gemm else {"OperationType": self.operation}
        for name, value in self._settings.items():
            if name in _NOT_IN_KEY or (self.is_gemm and _DERIVED.fullmatch(str(name))):
                continue
            if is_off(value) == (name in _ON_BY_DEFAULT):
                features[name] = value
        return features


@dataclass(frozen=True, slots=True)
class Entry:
    kind: str
    """``Exact``, ``Range``, ``Conv`` or ``MinStride``."""
    value: Any
    """As the config has it."""
    dimensions: Sequence[Dimension] = ()

    @property
    def count(self) -> int:
        if self.kind == "Range":
            return math.prod(len(values) for values in self.dimensions if not isinstance(values, int))
        return int(self.kind != "MinStride")

    @property
    def extras(self) -> dict[str, Any]:
        """What a map gives beside its sizes: strides, padding, a count, or a whole convolution."""
        if not isinstance(self.value, dict):
            return {}
        return {name: value for name, value in self.value.items() if name != "sizes"}

    def expand(self) -> Iterator[tuple[int, ...]]:
        """The numbers of each size, in Tensile's order: the first dimension changes fastest."""
        if self.kind == "Conv":
            yield ()
        elif self.kind == "Exact":
            yield tuple(self.value["sizes"] if isinstance(self.value, dict) else self.value)
        elif self.kind == "Range":
            choices = [[0] if isinstance(values, int) else values for values in self.dimensions]
            copies = [
                (index, source) for index, source in enumerate(self.dimensions) if isinstance(source, int)
            ]
            for backwards in itertools.product(*reversed(choices)):
                size = list(reversed(backwards))
                for index, source in copies:
                    size[index] = size[source]
                yield tuple(size)


def read_entry(kind: Any, value: Any, problem: ProblemType) -> Entry:
    if kind == "Range":
        return Entry(kind, value, _read_range(value, problem))
    if kind == "Exact":
        _check_exact(value, problem)
    elif kind == "Conv" and not isinstance(value, dict):
        raise RowError("Conv must be a map, such as {n: 64, c: 256, h: 14, w: 14, k: 512}.")
    elif kind not in ("Conv", "MinStride"):
        raise RowError(f"{reprlib.repr(kind)} is none of Exact, Range, Conv and MinStride.")
    return Entry(kind, value)


def entry_for(size: Sequence[int], problem: ProblemType) -> dict[str, Any]:
    """An entry that asks for one size of a range."""
    if problem.rank is None:
        # Tensile completes a short Range of a convolution, but would refuse a short Exact.
        return {"Range": [[number] for number in size]}
    if len(size) == problem.rank:
        return {"Exact": list(size)}
    return {"Exact": [*size, *[0] * (problem.rank + LEADING_DIMENSIONS - len(size))]}


def _are_numbers(values: Any) -> bool:
    if not isinstance(values, list) or not values:
        return False
    return all(type(value) is int and abs(value) <= MAX_DIMENSION for value in values)


def _check_exact(value: Any, problem: ProblemType) -> None:
    is_map = isinstance(value, dict)
    numbers = value.get("sizes") if is_map else value
    if not _are_numbers(numbers):
        raise RowError(f"Exact needs a list of whole numbers, not {reprlib.repr(numbers)}.")
    if problem.rank is None:
        return
    if not problem.is_gemm:
        fits, expected = len(numbers) == problem.rank, f"this contraction has {problem.rank} indices"
    else:
        longest = problem.rank + LEADING_DIMENSIONS
        fits = len(numbers) in (range(problem.rank, longest + 1) if is_map else (problem.rank, longest))
        names = "a batched GEMM takes 4 (M, N, batch, K)" if problem.rank == 4 else "a GEMM takes 3 (M, N, K)"
        expected = f"{names}, or {longest} with ldd, ldc, lda and ldb"
    if not fits:
        raise RowError(f"Exact {numbers[:12]} has the wrong length, {len(numbers)}: {expected}.")
    if min(numbers[: problem.rank]) < 0:
        raise RowError(f"Exact {numbers} has a negative size.")


def _read_range(value: Any, problem: ProblemType) -> list[Dimension]:
    if not isinstance(value, list) or not value:
        raise RowError(f"Range needs a list of dimensions, not {reprlib.repr(value)}.")
    rank = problem.rank or len(value)
    # Like Tensile: missing dimensions equal the first, and surplus ones are ignored.
    specs: list[Any] = [*value, *[0] * (rank - len(value))][: rank + LEADING_DIMENSIONS * problem.is_gemm]
    dimensions: list[Dimension] = []
    count = 1
    for index, spec in enumerate(specs):
        if spec == -1 and index >= rank:
            spec = [-1]
        if spec in range(index):
            dimensions.append(int(spec))
            continue
        if not _are_numbers(spec) or len(spec) > 4:
            raise RowError(
                f"dimension {index} of the Range is {reprlib.repr(spec)}. It must be a list of one to four "
                "whole numbers, or the index of an earlier dimension."
            )
        dimensions.append(values := _values(spec))
        if (count := count * len(values)) > MAX_SIZES:
            raise RowError(TOO_MANY_SIZES)
        if index < rank and min(values) < 0:
            raise RowError(f"the Range dimension {spec} has a negative size.")
    return dimensions


def _values(spec: list[int]) -> Sequence[int]:
    if len(spec) == 1:
        return spec
    value, last = spec[0], spec[-1]
    step = spec[1] if len(spec) > 2 else value
    growth = spec[2] if len(spec) > 3 else 0
    if step > 0 and not growth:
        return range(value, max(value, last) + 1, step)[: MAX_SIZES + 1]
    values = [value]
    while (value := value + step) <= last and len(values) <= MAX_SIZES:
        if step <= 0 and growth <= 0:
            raise RowError(f"the Range dimension {spec} never ends: its step is {step} and does not grow.")
        values.append(value)
        step += growth
    return values


def _plain_words(value: Any) -> list[str]:
    """The values in nested lists and maps: ``[[{Enum: Relu}]]`` gives ``relu``."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [word for item in items for word in _plain_words(item)]
    return [str(value).lower()]


def _layout(shape: Shape, after_sizes: Sequence[int], extras: Mapping[str, Any]) -> dict[str, Any]:
    """A GEMM's leading dimensions and strides. Those that no BLAS call can express stay as they are."""
    others = dict(extras)
    leading = dict(zip(_LEADING_ORDER, after_sizes, strict=False))
    batch_strides = {}
    for matrix in MATRICES:
        match others.get(name := f"strides{matrix.upper()}"):
            case [-1 | 1, int(dimension)] if dimension:
                leading[matrix] = dimension
            case [-1 | 1, int(dimension), int(stride)] if dimension:
                leading[matrix], batch_strides[matrix] = dimension, stride
            case _:
                continue
        del others[name]
    return others | unusual_layout(shape, leading, batch_strides)


def _convolution_as_gemm(fields: Mapping[str, Any]) -> tuple[int, ...]:
    """Output pixels, output channels, images and filter volume. Padding is left out."""

    def product(names: str) -> int:
        return math.prod(max(1, fields[name]) for name in names if isinstance(fields.get(name), int))

    return max(1, product("dhw") // product("#uv")), product("k"), product("n"), product("czyx")
