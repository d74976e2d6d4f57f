"""Read a Tensile or TensileLite benchmark config, and write parts of it as configs of their own."""

import itertools
import re
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec

from airflow_rocprof.core.benchmarks.limits import MAX_SIZES, TOO_MANY_SIZES
from airflow_rocprof.core.benchmarks.tensile.kernels import Kernels
from airflow_rocprof.core.benchmarks.tensile.problem import Entry, ProblemType, entry_for, read_entry
from airflow_rocprof.core.benchmarks.yaml_io import Place, dump_yaml, line_of, load_yaml
from airflow_rocprof.core.model.subjects import Shape
from airflow_rocprof.core.util.csv_table import RowError
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

PROBLEMS = "BenchmarkProblems"
FINAL_PARAMETERS = "BenchmarkFinalParameters"
_DEFAULT_EXTENTS = [64, 64, 64, 512]
_EXACT_LINE = re.compile(r"^[ -]*\{?Exact:", re.MULTILINE)


class Size(msgspec.Struct, frozen=True, gc=False):
    shape: Shape
    values: tuple[int, ...]
    """The numbers that the config gives, leading dimensions included. Empty for a ``Conv``."""
    entry: int
    """Which of the group's entries asks for it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Group:
    """Kernels, and the sizes on which each of them is timed."""

    problem: int
    index: int
    problem_type: dict[str, Any]
    settings: dict[str, Any]
    """The group as the config has it."""
    kind: ProblemType
    entries: list[Entry]
    kernels: Kernels
    runs_per_size: int
    """How often each kernel is launched on each size, over all warm-ups, repeats, biases and activations."""

    @property
    def kernel_count(self) -> int:
        """Permutations and custom kernels, before Tensile rejects the invalid ones."""
        return self.kernels.count

    @property
    def is_one_launch(self) -> bool:
        """TensileLite launches a grouped GEMM's sizes together, so a part of them has another time."""
        return bool(self.problem_type.get("GroupedGemm"))

    @cached_property
    def sizes(self) -> list[Size]:
        """In the order of the file, each as often as it appears."""
        sizes = []
        for index, entry in enumerate(self.entries):
            extras = entry.extras
            sizes += [Size(self.kind.shape(values, extras), values, index) for values in entry.expand()]
        return sizes

    @cached_property
    def min_strides(self) -> list[Entry]:
        """These apply to the whole list of sizes, so every part of the group needs them."""
        return [entry for entry in self.entries if entry.kind == "MinStride"]


@dataclass(frozen=True, eq=False)
class TensileConfig:
    document: dict[str, Any]
    groups: list[Group]
    """All of them, those without sizes too."""
    format: ClassVar[str] = "tensile"

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        # Parsing a million lines of YAML only to refuse them would take a minute.
        if surplus := next(itertools.islice(_EXACT_LINE.finditer(text), MAX_SIZES, None), None):
            line = text.count("\n", 0, surplus.start()) + 1
            raise InputError(f"{location_of(path)}, line {line}: {TOO_MANY_SIZES}")
        document = load_yaml(text, path)
        try:
            return cls(document, list(_Reader(document).groups()))
        except _Invalid as invalid:
            place, cause = invalid.args
            raise InputError(
                f"{location_of(path)}, line {line_of(text, place)}{_describe(place)}: {cause}"
            ) from None

    @property
    def expands_ranges(self) -> bool:
        return bool((self.document.get("GlobalParameters") or {}).get("ExpandRanges", True))

    def shapes(self) -> dict[Shape, int | None]:
        """Each distinct shape, with its call count where an entry has a ``count``."""
        shapes: dict[Shape, int | None] = {}
        for group in self.groups:
            counts = [entry.extras.get("count") for entry in group.entries]
            for size in group.sizes:
                count = counts[size.entry]
                if type(count) is int and count > 0:
                    shapes[size.shape] = max(count, shapes.get(size.shape) or 0)
                else:
                    shapes.setdefault(size.shape)
        return shapes

    def labels(self) -> dict[Shape, str]:
        return {}


class _Invalid(Exception):
    """Raised with a place and a cause."""


def _describe(place: Place) -> str:
    match place:
        case (_, int(problem), int(position), *_) if position:
            return f" (problem {problem}, group {position - 1})"
        case (_, int(problem), *_):
            return f" (problem {problem})"
    return ""


def _list_of_maps(value: Any, place: Place) -> list[dict[Any, Any]]:
    if value is not None and not isinstance(value, list):
        raise _Invalid(place, f"{place[-1]} must be a list, not {reprlib.repr(value)}.")
    for index, item in enumerate(value or []):
        if not isinstance(item, dict):
            raise _Invalid((*place, index), f"expected a map of names to values, not {reprlib.repr(item)}.")
    return value or []


class _Reader:
    """Checks a config and counts its sizes, without expanding them."""

    def __init__(self, document: Any) -> None:
        if not isinstance(document, dict) or PROBLEMS not in document:
            raise _Invalid((), f"there is no {PROBLEMS} key, so there is nothing to measure.")
        if not isinstance(document.get("GlobalParameters") or {}, dict):
            raise _Invalid(("GlobalParameters",), "GlobalParameters must be a map of names to values.")
        self._document = document
        self._sizes = 0

    def groups(self) -> Iterator[Group]:
        problems = self._document[PROBLEMS]
        if not problems or not isinstance(problems, list):
            raise _Invalid((PROBLEMS,), f"{PROBLEMS} lists no problems, so there are no sizes to measure.")
        for number, problem in enumerate(problems):
            if not problem or not isinstance(problem, list):
                raise _Invalid((PROBLEMS, number), "a problem must be a list: its type, then its groups.")
            problem_type, *groups = _list_of_maps(problem, (PROBLEMS, number))
            for index, settings in enumerate(groups or [{}]):
                yield self._group(number, index, problem_type, settings)
        if not self._sizes:
            raise _Invalid((PROBLEMS,), "there are no sizes to measure: every ProblemSizes is empty.")

    def _group(
        self, problem: int, index: int, problem_type: dict[str, Any], settings: dict[str, Any]
    ) -> Group:
        place = (PROBLEMS, problem, index + 1)
        for section in ("BenchmarkCommonParameters", "ForkParameters"):
            _list_of_maps(settings.get(section), (*place, section))
        place_of_final = (*place, FINAL_PARAMETERS)
        final = _list_of_maps(settings.get(FINAL_PARAMETERS), place_of_final)
        kind = ProblemType(problem_type, {name: value for item in final for name, value in item.items()})
        if FINAL_PARAMETERS not in settings:
            default = (
                [_DEFAULT_EXTENTS, 0, [1], 0] if problem_type.get("Batched") else [_DEFAULT_EXTENTS, 0, 0]
            )
            listed = [{"Range": default}]
        elif final and "ProblemSizes" in final[0]:
            listed = final[0]["ProblemSizes"]
        else:
            cause = "does not start with ProblemSizes" if final else "is empty"
            raise _Invalid(place_of_final, f"{FINAL_PARAMETERS} {cause}. List the sizes, or remove the key.")
        return Group(
            problem=problem,
            index=index,
            problem_type=problem_type,
            settings=settings,
            kind=kind,
            entries=list(self._entries(listed, kind, (*place_of_final, 0, "ProblemSizes"))),
            kernels=Kernels.of(settings),
            runs_per_size=self._launches() * kind.variants,
        )

    def _entries(self, listed: Any, kind: ProblemType, place: Place) -> Iterator[Entry]:
        for index, item in enumerate(_list_of_maps(listed, place)):
            for name, value in item.items():
                try:
                    entry = read_entry(name, value, kind)
                except RowError as error:
                    raise _Invalid((*place, index), str(error)) from None
                self._sizes += entry.count
                if self._sizes > MAX_SIZES:
                    raise _Invalid((*place, index), TOO_MANY_SIZES)
                yield entry

    def _launches(self) -> int:
        parameters = self._document.get("GlobalParameters") or {}

        def number(name: str, default: int) -> int:
            value = parameters.get(name)
            return value if isinstance(value, int) and value >= 0 else default

        timed = number("SyncsPerBenchmark", 1) * number("EnqueuesPerSync", 1)
        return max(1, number("NumBenchmarks", 1) * (number("NumWarmups", 0) + timed))


class Part(NamedTuple):
    """Some of a group's kernels, on some of its sizes."""

    group: Group
    kernels: Kernels
    sizes: Sequence[Size]


def render_config(config: TensileConfig, parts: Sequence[Part], device: int | None = None) -> str:
    """The config with these parts in place of its problems. Parts and sizes are in the order of the file."""
    problems = []
    for number, of_problem in itertools.groupby(parts, key=lambda part: part.group.problem):
        problem_type, *original_groups = config.document[PROBLEMS][number]
        groups = [_group(part) for part in of_problem]
        problems.append([problem_type, *groups] if original_groups or any(groups) else [problem_type])
    document: dict[str, Any] = config.document | {PROBLEMS: problems}
    if device is not None:
        document["GlobalParameters"] = (document.get("GlobalParameters") or {}) | {"Device": device}
    return dump_yaml(document)


def _group(part: Part) -> dict[str, Any]:
    settings = part.group.settings
    if part.kernels != part.group.kernels:
        settings = part.kernels.applied_to(settings)
    if len(part.sizes) == len(part.group.sizes):
        return settings
    first, *beside = settings.get(FINAL_PARAMETERS) or [{}]
    return settings | {FINAL_PARAMETERS: [first | {"ProblemSizes": list(_entries(part))}, *beside]}


def _entries(part: Part) -> Iterator[dict[str, Any]]:
    for entry in part.group.min_strides:
        yield {entry.kind: entry.value}
    for index, of_entry in itertools.groupby(part.sizes, key=lambda size: size.entry):
        entry, sizes = part.group.entries[index], list(of_entry)
        if len(sizes) == entry.count:
            yield {entry.kind: entry.value}
        else:
            yield from (entry_for(size.values, part.group.kind) for size in sizes)
