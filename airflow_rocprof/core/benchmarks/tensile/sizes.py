"""The entries of a ``ProblemSizes`` list, and the sizes that they stand for."""

import itertools
import math
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES
from airflow_rocprof.core.benchmarks.tensile.problem import LEADING_DIMENSIONS, ProblemType
from airflow_rocprof.core.model.shape_fields import MAX_DIMENSION

Dimension = Sequence[int] | int
"""The values of one dimension of a range, or the index of the dimension that it equals."""


class EntryError(Exception):
    """What is wrong with an entry. The reader of the config adds where."""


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
        raise EntryError("Conv must be a map, such as {n: 64, c: 256, h: 14, w: 14, k: 512}.")
    elif kind not in ("Conv", "MinStride"):
        raise EntryError(f"{reprlib.repr(kind)} is none of Exact, Range, Conv and MinStride.")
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
        raise EntryError(f"Exact needs a list of whole numbers, not {reprlib.repr(numbers)}.")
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
        raise EntryError(f"Exact {numbers[:12]} has the wrong length, {len(numbers)}: {expected}.")
    if min(numbers[: problem.rank]) < 0:
        raise EntryError(f"Exact {numbers} has a negative size.")


def _read_range(value: Any, problem: ProblemType) -> list[Dimension]:
    if not isinstance(value, list) or not value:
        raise EntryError(f"Range needs a list of dimensions, not {reprlib.repr(value)}.")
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
            raise EntryError(
                f"dimension {index} of the Range is {reprlib.repr(spec)}. It must be a list of one to four "
                "whole numbers, or the index of an earlier dimension."
            )
        dimensions.append(values := _values(spec))
        if (count := count * len(values)) > MAX_SIZES:
            raise EntryError(TOO_MANY_SIZES)
        if index < rank and min(values) < 0:
            raise EntryError(f"the Range dimension {spec} has a negative size.")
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
            raise EntryError(f"the Range dimension {spec} never ends: its step is {step} and does not grow.")
        values.append(value)
        step += growth
    return values
