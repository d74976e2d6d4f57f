"""Short forms of long names. Tensile's kernels share hundreds of characters, and may differ in one word."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from msgspec.structs import replace

from airflow_rocprof.core.model.shapes import Shape

_WORD = re.compile(r"[\W_]{0,2}[^\W_]{1,16}|.", re.DOTALL)
_MACRO_TILE = re.compile(r"_MT\d+x\d+")
_GAP = "\N{HORIZONTAL ELLIPSIS}"
_EARLY_FORKS = 2

_Words = tuple[str, ...]


def short_names(names: Iterable[str], width: int = 44) -> dict[str, str]:
    """For each name, its start and the words that tell it from the others, in about ``width`` characters."""
    by_words = {tuple(_WORD.findall(name)): name for name in set(names)}
    return {
        by_words[words]: by_words[words] if len(by_words[words]) <= width else _shorten(words, forks, width)
        for words, forks in _telling_words(sorted(by_words))
    }


def short_subjects(shapes: Iterable[Shape], width: int) -> dict[Shape, str]:
    """Each one's text with all its sizes, and with its kernel's name or its problem cut to ``width``."""
    long = {shape: shape.launch.name if shape.launch else shape.problem_key for shape in shapes}
    short = short_names(long.values(), width)
    return {
        shape: str(
            replace(shape.launch, name=short[name])
            if shape.launch
            else replace(shape, problem_key=short[name])
        )
        for shape, name in long.items()
    }


def _telling_words(names: list[_Words]) -> Iterator[tuple[_Words, list[int]]]:
    """Each of the sorted names, with the positions at which it parts from others."""
    pending: list[tuple[list[_Words], list[int]]] = [(names, [])] if names else []
    while pending:
        group, forks = pending.pop()
        if len(group) == 1:
            yield group[0], forks
            continue
        pairs = enumerate(zip_longest(group[0], group[-1]))
        fork = next(position for position, (first, last) in pairs if first != last)
        branches = defaultdict(list)
        for words in group:
            branches[words[fork : fork + 1]].append(words)
        for branch in branches.values():
            # Going with the majority says little, and a name may do so at a hundred forks.
            tells = len(forks) < _EARLY_FORKS or 2 * len(branch) <= len(group)
            pending.append((branch, [*forks, fork] if tells else forks))


def _shorten(words: _Words, forks: list[int], width: int) -> str:
    kept = {0, *(fork for fork in forks if fork < len(words))}
    # People know a GEMM kernel by its tile.
    kept.update([position for position, word in enumerate(words) if _MACRO_TILE.match(word)][:1])
    room = width - sum(len(words[position]) for position in kept)
    for position, word in enumerate(words):
        if position not in kept and (room := room - len(word)) < 0:
            break
        kept.add(position)
    parts = [
        word if position in kept else _GAP
        for position, word in enumerate(words)
        if position in kept or position - 1 in kept
    ]
    return "".join(parts).replace(f"{_GAP}_", _GAP)
