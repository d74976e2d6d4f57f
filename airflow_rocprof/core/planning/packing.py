"""Two greedy ways to fill bins: evenly, and with as few set-ups as a time limit allows."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from airflow_rocprof.core.planning.bins import Item


class Block(NamedTuple):
    """Items that need the same set-up, the longest first."""

    items: list[Item]
    run_seconds: float
    setup_seconds: float


def spread(items: Sequence[Item], count: int) -> list[list[Item]]:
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


def find_blocks(items: Sequence[Item], setups: Sequence[float]) -> list[Block]:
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
    members: dict[int, list[Item]] = defaultdict(list)
    for item in sorted(items, reverse=True):
        members[leader(item.groups[0])].append(item)
    blocks = []
    for of_block in members.values():
        groups = sorted({group for item in of_block for group in item.groups})
        blocks.append(Block(of_block, sum(item.seconds for item in of_block), sum(setups[g] for g in groups)))
    return sorted(blocks, key=lambda block: -block.run_seconds - block.setup_seconds)


def pack(blocks: Sequence[Block], count: int, limit: float) -> list[list[Item]] | None:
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
