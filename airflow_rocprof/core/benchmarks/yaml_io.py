"""YAML 1.1 through libyaml, as Tensile reads it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from airflow_rocprof.core.benchmarks.limits import MAX_DEPTH, NOT_UTF8, STRAY_BYTE, TOO_DEEP
from airflow_rocprof.core.util.errors import InputError
from airflow_rocprof.core.util.locations import location_of

Place = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

_MAX_ALIAS_GROWTH = 1000
_MAX_VALUES = 20_000_000
_CHARACTERS_PER_VALUE = 32
_LINE_WIDTH = 1_000_000
_HUGE_NUMBER = re.compile(r"[-+]?(?:[0-9][0-9_:]{100,}|0x[0-9a-fA-F_]{100,})")


class _Loader(yaml.CSafeLoader):
    """PyYAML keeps every value in a table, and builds breadth first. Both slow down as a file grows."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if node.tag == "tag:yaml.org,2002:int":
            return self.construct_yaml_int(node)
        return super().construct_object(node, deep=True)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        # Tensile changes lists in place, so no two places may share one.
        return True


def load_yaml(text: str, path: Path) -> Any:
    try:
        _screen(text, path)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        began = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{began})" if error.context else ""
        raise InputError(f"{location_of(path)}{line}: not valid YAML: {error.problem}{context}.") from error
    except yaml.reader.ReaderError as error:
        number = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{location_of(path)}, line {number}: not valid YAML: {error.reason}.") from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # PyYAML lets plain exceptions through for a value that does not fit its type, such as 2025-13-45.
        raise InputError(f"{location_of(path)}: not valid YAML: {' '.join(str(error).split())}.") from error


def dump_yaml(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=_LINE_WIDTH)


def dump_flow_line(mapping: dict[str, Any]) -> str:
    return yaml.dump(mapping, Dumper=_Dumper, sort_keys=False, default_flow_style=True, width=_LINE_WIDTH)


def line_of(text: str, place: Sequence[str | int]) -> int:
    """The line of a value in valid YAML, or of the nearest value around it."""
    node: Any = yaml.compose(text, yaml.CSafeLoader)
    line = node.start_mark.line
    for step in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            marked = node = node.value[step]
        elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == step]):
            marked, node = pairs[-1]
        else:
            break
        line = marked.start_mark.line
    return int(line) + 1


def _screen(text: str, path: Path) -> None:
    """Refuse alias bombs, deep nesting and damaged text, before anything is built."""
    written = expanded = deepest = 0
    anchors: dict[str | None, int] = {}
    levels: dict[str | None, int] = {}
    unfinished: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        cause = ""
        written += 1
        expanded += 1
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = length = len(event.value) // _CHARACTERS_PER_VALUE
            expanded += length
            written += length
            if STRAY_BYTE in event.value:
                cause = NOT_UTF8
            elif length and not event.style and _HUGE_NUMBER.fullmatch(event.value):
                cause = "a number has more than 100 digits."
        elif isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, expanded, deepest))
            deepest = len(unfinished)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, expanded_before, deepest_before = unfinished.pop()
            anchors[anchor] = expanded - expanded_before
            levels[anchor] = deepest - len(unfinished)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            expanded += anchors.get(event.anchor, 0)
            deepest = max(deepest, len(unfinished) + levels.get(event.anchor, 0))
            if any(anchor == event.anchor for anchor, _, _ in unfinished):
                cause = f"the alias *{event.anchor} contains itself."
            elif expanded > min(_MAX_VALUES, _MAX_ALIAS_GROWTH * written):
                cause = f"aliases expand the file to over {expanded:,} values (an alias bomb)."
        if deepest > MAX_DEPTH:
            cause = TOO_DEEP
        if cause and event.start_mark:
            raise InputError(f"{location_of(path)}, line {event.start_mark.line + 1}: {cause}")
