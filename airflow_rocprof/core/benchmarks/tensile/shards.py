"""Write parts of a Tensile config as a config of their own."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from airflow_rocprof.core.benchmarks.tensile.config import (
    FINAL_PARAMETERS,
    PROBLEMS,
    Group,
    Size,
    TensileConfig,
)
from airflow_rocprof.core.benchmarks.tensile.kernels import Kernels
from airflow_rocprof.core.benchmarks.tensile.sizes import entry_for
from airflow_rocprof.core.benchmarks.yaml_io import dump_yaml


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
