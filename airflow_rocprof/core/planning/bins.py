"""Bins of work, in which each group costs its set-up once, and exchanges that even them out."""

import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

WORTH_A_CUT = 0.001
"""Setting a group up in one more bin must save this share of the time."""

_WORTH_AN_EXCHANGE = 1e-4
"""As a share of the time that a bin spends running."""
_ROUNDING = 1e-12
# These bound the search. With many items, a greedy start is nearly perfect anyway.
_MAX_EXCHANGES = 400
_MAX_PARTNER_BINS = 16
_MAX_ITEMS_TRIED = 48


class Item(NamedTuple):
    """Jobs that move together."""

    seconds: float
    jobs: tuple[int, ...]
    groups: tuple[int, ...]


class Bin:
    def __init__(self, items: Iterable[Item], setups: Sequence[float]) -> None:
        self.items = sorted(items)
        self._setups = setups
        self._groups = Counter(group for item in self.items for group in item.groups)
        self.seconds = sum(item.seconds for item in self.items) + self.setup_seconds

    @property
    def setup_seconds(self) -> float:
        return sum(self._setups[group] for group in self._groups)

    def has_set_up(self, groups: Iterable[int]) -> bool:
        return all(group in self._groups or not self._setups[group] for group in groups)

    def seconds_after(self, leaving: Item | None, coming: Item | None) -> float:
        lost, gained = leaving.groups if leaving else (), coming.groups if coming else ()
        seconds = self.seconds - (leaving.seconds if leaving else 0) + (coming.seconds if coming else 0)
        for group in lost:
            if self._groups[group] == 1 and group not in gained:
                seconds -= self._setups[group]
        for group in gained:
            if group not in self._groups:
                seconds += self._setups[group]
        return seconds

    def exchange(self, leaving: Item | None, coming: Item | None) -> None:
        self.seconds = self.seconds_after(leaving, coming)
        if leaving:
            del self.items[bisect.bisect_left(self.items, leaving)]
            self._groups -= Counter(leaving.groups)
        if coming:
            bisect.insort(self.items, coming)
            self._groups.update(coming.groups)


def longest(bins: Iterable[Bin]) -> float:
    return max(bin.seconds for bin in bins)


def even_out(bins: list[Bin], enough: float) -> list[Bin]:
    """Move and swap items of the longest bin, until it takes ``enough`` seconds or nothing helps."""
    for _ in range(_MAX_EXCHANGES):
        bins.sort(key=lambda bin: bin.seconds)
        busiest, partners = bins[-1], bins[:-1][:_MAX_PARTNER_BINS]
        if busiest.seconds <= enough or not any(_relieve(busiest, partner) for partner in partners):
            break
    return bins


def _relieve(busiest: Bin, partner: Bin) -> bool:
    """Make the best exchange between two bins, if there is a good one."""
    least_gain = _WORTH_AN_EXCHANGE * (busiest.seconds - busiest.setup_seconds)
    best, best_seconds = None, busiest.seconds * (1 - _ROUNDING) - least_gain
    total = (busiest.seconds + partner.seconds) * (1 + _ROUNDING)
    for given, taken in _exchanges(busiest, partner):
        after = busiest.seconds_after(given, taken), partner.seconds_after(taken, given)
        seconds = max(after) * (1 + WORTH_A_CUT * (sum(after) > total))
        if seconds < best_seconds:
            best, best_seconds = (given, taken), seconds
    if best:
        busiest.exchange(*best)
        partner.exchange(best[1], best[0])
    return best is not None


def _exchanges(busiest: Bin, partner: Bin) -> Iterator[tuple[Item, Item | None]]:
    """Items to give, each with those to take in return that would close the gap best."""
    half_gap = (busiest.seconds - partner.seconds) / 2
    for given in busiest.items[:: 1 + len(busiest.items) // _MAX_ITEMS_TRIED]:
        yield given, None
        position = bisect.bisect(partner.items, (given.seconds - half_gap,))
        for taken in partner.items[max(0, position - 2) : position + 2]:
            yield given, taken
