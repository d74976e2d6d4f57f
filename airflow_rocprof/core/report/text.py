"""Figures and long names as a reader wants to see them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import accumulate, pairwise, zip_longest

from airflow_rocprof.core.model.subjects import Subject
from airflow_rocprof.core.model.verdicts import duration_text

NOTHING = "\N{EN DASH}"

_WORD = re.compile(r"[\W_]{0,2}[^\W_]{1,16}|.", re.DOTALL)
# Tensile's macro tile, Composable Kernel's block tile, and any other.
_TILES = [
    re.compile(tile) for tile in (r"MT\d+(x\d+)+", r"(?<=GemmShape<ck_tile::sequence)<[\d, ]+", r"\d+(x\d+)+")
]
_GAP = "\N{HORIZONTAL ELLIPSIS}"
_EARLY_FORKS = 2

_Words = tuple[str, ...]


def nanoseconds(ns: float | None) -> str:
    return NOTHING if ns is None else duration_text(ns)


def seconds(value: float | None) -> str:
    return nanoseconds(None if value is None else value * 1e9)


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def change(share: float) -> str:
    return f"{share:+z,.1%}".replace("-", "\N{MINUS SIGN}")


def number(value: int | None) -> str:
    return NOTHING if value is None else f"{value:,}"


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def short_names(names: Iterable[str], width: int = 44) -> dict[str, str]:
    """For each name, its start and the words that tell it from the others, in about ``width`` characters."""
    by_words = {tuple(_WORD.findall(name)): name for name in set(names)}
    return {
        by_words[words]: by_words[words] if len(by_words[words]) <= width else _shorten(words, forks, width)
        for words, forks in _telling_words(sorted(by_words))
    }


def short_subjects(subjects: Iterable[Subject], width: int) -> dict[Subject, str]:
    """Each one's text with all its sizes, and with its kernel's name or its problem cut to ``width``."""
    long = {subject: subject.long_part for subject in subjects}
    short = short_names(long.values(), width)
    return {subject: subject.text(short[part]) for subject, part in long.items()}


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


def _tile_words(words: _Words) -> list[int]:
    """People know a GEMM kernel by its tile."""
    if not (tile := next(filter(None, (pattern.search("".join(words)) for pattern in _TILES)), None)):
        return []
    spans = enumerate(pairwise(accumulate(map(len, words), initial=0)))
    return [position for position, (start, end) in spans if start < tile.end() and end > tile.start()]


def _shorten(words: _Words, forks: list[int], width: int) -> str:
    kept = {0, *(fork for fork in forks if fork < len(words))}
    kept.update(_tile_words(words))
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
