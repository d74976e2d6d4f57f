"""Share jobs among bins so that the longest bin is short, when each bin sets up every group that it has."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_rocprof.core.planning.bins import WORTH_A_CUT, Bin, Item, even_out, longest
from airflow_rocprof.core.planning.packing import Block, find_blocks, pack, spread

_PRICE_OF_ONE_CARD = 0.005
"""How much longer the longest bin may get to keep the jobs of one subject together."""

_PRECISION = 0.0005


class Job(NamedTuple):
    seconds: float
    group: int
    subject: Hashable
    """Jobs with one subject measure the same thing, and are best run on one card."""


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
            # Part only as many of the bundles as it takes.
            loose = search.bins([singles[job] for job in _jobs(bin)] for bin in together)
            together = even_out(search.filled(loose), allowed)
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
    by_subject: dict[Hashable, list[Item]] = defaultdict(list)
    for job, single in zip(jobs, singles, strict=True):
        by_subject[job.subject].append(single)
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
        evenly = even_out(self.bins(spread(items, self.count)), enough)
        if not any(self.setups):
            return self.filled(evenly)

        blocks = find_blocks(items, self.setups)
        found = [evenly]
        if tightest := self._tightest(blocks, bound, longest(evenly)):
            found.append(even_out(self.bins(tightest), enough))
        if self.fill_all:
            return min((even_out(self.filled(bins), enough) for bins in reversed(found)), key=longest)
        if thrifty := pack(blocks, self.count, min(map(longest, found)) * (1 + WORTH_A_CUT)):
            found += [self.bins(thrifty), even_out(self.bins(thrifty), enough)]
        return self._thriftiest(found)

    def _thriftiest(self, found: Sequence[list[Bin]]) -> list[Bin]:
        """Of the ways that are about as fast as the fastest, the one that sets up least."""
        fastest = min(map(longest, found))

        def is_fast_enough(bins: list[Bin]) -> bool:
            # Once groups are being cut, no bin should stand idle while it could help.
            is_cut = not math.isclose(_setup_seconds(bins), sum(self.setups))
            stops_halfway = is_cut and not all(bin.items for bin in bins)
            return longest(bins) <= fastest * (1 + (1e-9 if stops_halfway else WORTH_A_CUT))

        return min(filter(is_fast_enough, found), key=lambda bins: (_setup_seconds(bins), longest(bins)))

    def _tightest(self, blocks: Sequence[Block], low: float, high: float) -> list[list[Item]] | None:
        """The packing with the lowest limit, by bisection."""
        best = None
        while high - low > _PRECISION * high:
            limit = (low + high) / 2
            if contents := pack(blocks, self.count, limit):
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
