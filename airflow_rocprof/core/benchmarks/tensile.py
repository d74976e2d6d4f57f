"""Tensile's benchmark config."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from airflow_rocprof.core.errors import InputError
from airflow_rocprof.core.shapes import Shape


class Size(NamedTuple):
    problem: int
    group: int
    values: list[int]
    shape: Shape


@dataclass(frozen=True)
class TensileConfig:
    document: dict[str, Any]
    format = "tensile"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = yaml.safe_load(path.read_bytes())
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"{path}: {error}") from error
        if not isinstance(document, dict) or not document.get("BenchmarkProblems"):
            raise InputError(f"{path} has no BenchmarkProblems.")
        return cls(document)

    def shapes(self) -> dict[Shape, int | None]:
        """Each distinct shape, with its call count where the benchmark has one."""
        return dict.fromkeys(size.shape for size in self.sizes())

    def sizes(self) -> Iterator[Size]:
        for p, (kind, *groups) in enumerate(self.document["BenchmarkProblems"]):
            layout = int(kind.get("TransposeA", False)), int(kind.get("TransposeB", True))
            for g, group in enumerate(groups):
                for entry in group["BenchmarkFinalParameters"][0]["ProblemSizes"] or []:
                    for values in [entry["Exact"]] if "Exact" in entry else _expand(entry["Range"]):
                        m, n, batch, k = values[:4] if kind.get("Batched") else (*values[:2], 1, values[2])
                        yield Size(p, g, values, Shape(kind["DataType"].lower(), *layout, m, n, batch, k))

    def with_sizes(self, sizes: Sequence[Size]) -> dict[str, Any]:
        problems = []
        for p, of_problem in itertools.groupby(sizes, key=lambda size: size.problem):
            kind, *groups = self.document["BenchmarkProblems"][p]
            problem = [kind]
            for g, of_group in itertools.groupby(of_problem, key=lambda size: size.group):
                first, *others = groups[g]["BenchmarkFinalParameters"]
                first = first | {"ProblemSizes": [{"Exact": size.values} for size in of_group]}
                problem.append(groups[g] | {"BenchmarkFinalParameters": [first, *others]})
            problems.append(problem)
        return self.document | {"BenchmarkProblems": problems}


def _expand(dimensions: list[Any]) -> Iterator[list[int]]:
    free = {i: list(_steps(spec)) for i, spec in enumerate(dimensions) if isinstance(spec, list)}
    for combination in itertools.product(*free.values()):
        chosen = dict(zip(free, combination, strict=True))
        yield [chosen[i if i in free else spec] for i, spec in enumerate(dimensions)]


def _steps(spec: list[int]) -> Iterator[int]:
    value, step, growth = spec[0], spec[1 if len(spec) > 2 else 0], spec[2] if len(spec) > 3 else 0
    yield value
    while (step or growth) and (value := value + step) <= spec[-1]:
        yield value
        step += growth
