"""The kernels that a Tensile group tries, and how to divide them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self


class Axis(NamedTuple):
    """One list of values under ``ForkParameters``."""

    entry: int
    name: str
    inner: int | None
    """Which list of ``Groups``."""
    values: list[Any]


@dataclass(frozen=True)
class Kernels:
    """The product of the axes and the common parameters, and the custom kernels beside it."""

    axes: tuple[Axis, ...]
    common_permutations: int
    custom: list[Any]

    @classmethod
    def of(cls, group: dict[str, Any]) -> Self:
        # Of two parameters of one name Tensile takes the later, and a fork parameter before a common one.
        common = {name: values for _, name, values in _parameters(group, "BenchmarkCommonParameters")}
        forks = {name: (entry, values) for entry, name, values in _parameters(group, "ForkParameters")}
        axes = []
        for name, (entry, values) in forks.items():
            if name == "Groups":
                axes += [
                    Axis(entry, name, i, inner) for i, inner in enumerate(values) if isinstance(inner, list)
                ]
            else:
                axes.append(Axis(entry, name, None, values))
        permutations = math.prod(len(values) for name, values in common.items() if name not in forks)
        custom = group.get("CustomKernels")
        return cls(tuple(axes), permutations, custom if isinstance(custom, list) else [])

    @property
    def permutations(self) -> int:
        return self.common_permutations * self._forks

    @property
    def count(self) -> int:
        return self.permutations + len(self.custom)

    @property
    def _forks(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def divide(self, parts: int) -> list[Self]:
        """At most ``parts`` nearly equal parts, which hold every kernel once.

        Each keeps a permutation, because a group without fork values would try Tensile's default kernel.
        """
        pieces = replace(self, custom=[])._halve(parts)
        for kernel in self.custom:
            smallest = min(range(len(pieces)), key=lambda index: pieces[index].count)
            pieces[smallest] = replace(pieces[smallest], custom=[*pieces[smallest].custom, kernel])
        return pieces

    def _halve(self, parts: int) -> list[Self]:
        if (parts := min(parts, self._forks)) <= 1:
            return [self]
        _, _, index, position, first_parts = min(self._cuts(parts))
        values = self.axes[index].values
        first, second = (
            self._with_values(index, values[:position]),
            self._with_values(index, values[position:]),
        )
        return first._halve(first_parts) + second._halve(parts - first_parts)

    def _cuts(self, parts: int) -> Iterator[tuple[int, int, int, int, int]]:
        """Each way to cut one axis in two, led by the largest part that must follow and by its unevenness."""
        forks = self._forks
        for index, axis in enumerate(self.axes):
            for position in range(1, len(axis.values) // 2 + 1):
                first = forks // len(axis.values) * position
                first_parts = min(max(1, round(parts * position / len(axis.values))), parts - 1)
                largest = max(-(-first // first_parts), -(-(forks - first) // (parts - first_parts)))
                yield largest, forks - 2 * first, index, position, first_parts

    def _with_values(self, index: int, values: list[Any]) -> Self:
        axes = list(self.axes)
        axes[index] = axes[index]._replace(values=values)
        return replace(self, axes=tuple(axes))

    def applied_to(self, group: dict[str, Any]) -> dict[str, Any]:
        """A copy of the group from which these kernels came, that tries them alone."""
        forks = [dict(entry) for entry in group["ForkParameters"]]
        for entry, name, inner, values in self.axes:
            if inner is None:
                forks[entry][name] = values
            else:
                forks[entry][name] = [*forks[entry][name][:inner], values, *forks[entry][name][inner + 1 :]]
        changes: dict[str, Any] = {"ForkParameters": forks}
        if group.get("CustomKernels"):
            changes["CustomKernels"] = self.custom
            if not self.custom and "InternalSupportParams" in group:
                changes["InternalSupportParams"] = None  # TensileLite refuses them without custom kernels.
        return group | changes


def _parameters(group: dict[str, Any], section: str) -> Iterator[tuple[int, str, list[Any]]]:
    for entry, parameters in enumerate(group.get(section) or []):
        for name, values in parameters.items():
            if name != "ProblemSizes" and isinstance(values, list) and values:
                yield entry, name, values
