"""Share jobs among bins so that the longest bin is short, when each bin sets up every group that it has.

This is makespan scheduling with set-up times. The search has two starts: longest processing time first
(``_spread``), and packing whole groups under a limit that bisection finds (``_pack``, as in MULTIFIT).
Moves and swaps then improve each (``_even_out``), and the best one wins.
"""

import bisect
import heapq
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_rocprof.core.util.grouping import grouped

_WORTH_A_CUT = 0.001
"""Setting a group up in one more bin must save this share of the time."""
_WORTH_AN_EXCHANGE = 1e-4
"""A move or a swap must save this share of the time that a bin spends running."""
_PRICE_OF_ONE_CARD = 0.005
"""How much longer the longest bin may get to keep the jobs of one subject together."""
_ROUNDING = 1e-12
# These bound the search. With many items, a greedy start is nearly perfect anyway.
_PRECISION = 0.0005
_MAX_EXCHANGES = 400
_MAX_PARTNER_BINS = 16
_MAX_ITEMS_TRIED = 48


class Job(NamedTuple):
    seconds: float
    group: int
    subject: Hashable
    """Jobs with one subject measure the same thing, and are best run on one card."""


class Item(NamedTuple):
    """Jobs that move together."""

    seconds: float
    jobs: tuple[int, ...]
    groups: tuple[int, ...]


class Block(NamedTuple):
    """Items that need the same set-up, the longest first."""

    items: list[Item]
    run_seconds: float
    setup_seconds: float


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


def balance(
    jobs: Sequence[Job], setups: Sequence[float], count: int, *, fill_all: bool, inseparable: bool
) -> list[list[int]]:
    """The indices of the jobs in each of at most ``count`` bins, none of them empty.

    ``setups`` has each group's set-up time. ``fill_all`` uses every bin even where that does not pay.
    ``inseparable`` keeps the jobs of one subject together at any price.
    """
    singles = [Item(job.seconds, (index,), (job.group,)) for index, job in enumerate(jobs)]
    bundles = _bundle(jobs, singles)
    smallest = bundles if inseparable else singles
    search = _Search(setups, min(count, len(smallest)), fill_all)
    bins = search.arrange(smallest)
    if len(bundles) < len(smallest):
        allowed = longest(bins) * (1 + _PRICE_OF_ONE_CARD)
        together = search.arrange(bundles)
        if longest(together) > allowed or fill_all:
            # Split as few bundles as possible.
            loose = search.bins([singles[job] for job in _jobs(bin)] for bin in together)
            together = _even_out(search.filled(loose), allowed)
        if longest(together) <= allowed:
            bins = together
        _reunite(bins, bundles, allowed)
    return [_jobs(bin) for bin in bins if bin.items]


def _reunite(bins: Sequence[Bin], bundles: Sequence[Item], allowed: float) -> None:
    """Move each parted bundle into one bin, if one has room and has set its groups up anyway."""
    homes = {item.jobs[0]: (bin, item) for bin in bins for item in bin.items if len(item.jobs) == 1}
    for bundle in bundles:
        parts = [homes[job] for job in bundle.jobs if job in homes]
        holders = Counter(bin for bin, _ in parts)
        if len(holders) < 2:
            continue
        for target in holders:
            strays = [(bin, item) for bin, item in parts if bin is not target]
            fits = target.seconds + sum(item.seconds for _, item in strays) <= allowed
            empties_a_bin = any(len(bin.items) == holders[bin] for bin, _ in strays)
            if fits and target.has_set_up(bundle.groups) and not empties_a_bin:
                for bin, item in strays:
                    bin.exchange(item, None)
                    target.exchange(None, item)
                break


def _jobs(bin: Bin) -> list[int]:
    return sorted(job for item in bin.items for job in item.jobs)


def _bundle(jobs: Sequence[Job], singles: Sequence[Item]) -> list[Item]:
    """One item for each subject."""
    by_subject = grouped((job.subject, single) for job, single in zip(jobs, singles, strict=True))
    return [items[0] if len(items) == 1 else _joined(items) for items in by_subject.values()]


def _joined(items: Sequence[Item]) -> Item:
    groups = dict.fromkeys(item.groups[0] for item in items)
    return Item(sum(item.seconds for item in items), tuple(item.jobs[0] for item in items), tuple(groups))


@dataclass(frozen=True)
class _Search:
    setups: Sequence[float]
    count: int
    fill_all: bool

    def bins(self, contents: Iterable[Iterable[Item]]) -> list[Bin]:
        return [Bin(items, self.setups) for items in contents]

    def arrange(self, items: Sequence[Item]) -> list[Bin]:
        run_seconds = sum(item.seconds for item in items)
        bound = max((run_seconds + sum(self.setups)) / self.count, max(item.seconds for item in items))
        enough = bound + _PRECISION * run_seconds / self.count
        evenly = _even_out(self.bins(_spread(items, self.count)), enough)
        if not any(self.setups):
            return self.filled(evenly)

        blocks = _find_blocks(items, self.setups)
        found = [evenly]
        if tightest := self._tightest(blocks, bound, longest(evenly)):
            found.append(_even_out(self.bins(tightest), enough))
        if self.fill_all:
            return min((_even_out(self.filled(bins), enough) for bins in reversed(found)), key=longest)
        if thrifty := _pack(blocks, self.count, min(map(longest, found)) * (1 + _WORTH_A_CUT)):
            found += [self.bins(thrifty), _even_out(self.bins(thrifty), enough)]
        return self._thriftiest(found)

    def _thriftiest(self, found: Sequence[list[Bin]]) -> list[Bin]:
        """Of the ways that are about as fast as the fastest, the one that sets up least."""
        fastest = min(map(longest, found))

        def is_fast_enough(bins: list[Bin]) -> bool:
            # Once groups are being cut, no bin should stand idle while it could help.
            is_cut = not math.isclose(_setup_seconds(bins), sum(self.setups))
            stops_halfway = is_cut and not all(bin.items for bin in bins)
            return longest(bins) <= fastest * (1 + (1e-9 if stops_halfway else _WORTH_A_CUT))

        return min(filter(is_fast_enough, found), key=lambda bins: (_setup_seconds(bins), longest(bins)))

    def _tightest(self, blocks: Sequence[Block], low: float, high: float) -> list[list[Item]] | None:
        """The packing with the lowest limit, by bisection."""
        best = None
        while high - low > _PRECISION * high:
            limit = (low + high) / 2
            if contents := _pack(blocks, self.count, limit):
                best, high = contents, limit
            else:
                low = limit
        return best

    def filled(self, bins: list[Bin]) -> list[Bin]:
        """With ``fill_all``, halve the longest bins until none is empty."""
        used = [bin for bin in bins if bin.items]
        while self.fill_all and len(used) < self.count:
            if not (divisible := [bin for bin in used if len(bin.items) > 1]):
                break
            used.remove(busiest := max(divisible, key=lambda bin: bin.seconds))
            used += self.bins([busiest.items[::2], busiest.items[1::2]])
        return used + self.bins([] for _ in range(self.count - len(used)))


def _setup_seconds(bins: Sequence[Bin]) -> float:
    return round(sum(bin.setup_seconds for bin in bins), 9)


def longest(bins: Iterable[Bin]) -> float:
    return max(bin.seconds for bin in bins)


def _even_out(bins: list[Bin], enough: float) -> list[Bin]:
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
        adds_a_setup = sum(after) > total
        seconds = max(after) * (1 + _WORTH_A_CUT * adds_a_setup)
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


def _spread(items: Sequence[Item], count: int) -> list[list[Item]]:
    """Give each item, the longest first, to the emptiest bin.

    Every bin gets a like mix of large and small, so errors of the estimate hit them alike.
    """
    contents: list[list[Item]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]
    for item in sorted(items, reverse=True):
        load, index = loads[0]
        contents[index].append(item)
        heapq.heapreplace(loads, (load + item.seconds, index))
    return contents


def _find_blocks(items: Sequence[Item], setups: Sequence[float]) -> list[Block]:
    """One block for each group, the longest first. Groups that share an item form one block."""
    leaders = list(range(len(setups)))

    def leader(group: int) -> int:
        while leaders[group] != group:
            leaders[group] = leaders[leaders[group]]
            group = leaders[group]
        return group

    for first, *others in dict.fromkeys(item.groups for item in items):
        for other in others:
            leaders[leader(other)] = leader(first)
    members = grouped((leader(item.groups[0]), item) for item in sorted(items, reverse=True))
    blocks = []
    for of_block in members.values():
        groups = sorted({group for item in of_block for group in item.groups})
        blocks.append(Block(of_block, sum(item.seconds for item in of_block), sum(setups[g] for g in groups)))
    return sorted(blocks, key=lambda block: -block.run_seconds - block.setup_seconds)


def _pack(blocks: Sequence[Block], count: int, limit: float) -> list[list[Item]] | None:
    """Put each block in as few bins as keep within the limit. None if this finds no way."""
    contents: list[list[Item]] = [[] for _ in range(count)]
    rooms = [limit] * count
    for block in blocks:
        if not _place(block, contents, rooms):
            return None
    return contents


def _place(block: Block, contents: list[list[Item]], rooms: list[float]) -> bool:
    unopened = sorted(range(len(rooms)), key=lambda index: (rooms[index], -index))
    # Each opened bin with its share of the block, negated for the heap. All but the last are to be filled.
    shares: list[tuple[float, int]] = []
    unshared = block.run_seconds

    def open_bin() -> int:
        rooms[unopened[-1]] -= block.setup_seconds
        return unopened.pop()

    while unopened and rooms[unopened[-1]] >= block.setup_seconds and (unshared > 0 or not shares):
        index = open_bin()
        heapq.heappush(shares, (-min(unshared, rooms[index]), index))
        unshared -= rooms[index]
    if unshared > 0 or not shares:
        return False

    for item in block.items:
        share, index = shares[0]
        if rooms[index] >= item.seconds:
            heapq.heapreplace(shares, (share + item.seconds, index))
        elif rooms[index := max((index for _, index in shares), key=rooms.__getitem__)] < item.seconds:
            if not unopened or rooms[index := open_bin()] < item.seconds:
                return False
            heapq.heappush(shares, (0.0, index))
        contents[index].append(item)
        rooms[index] -= item.seconds
    return True
