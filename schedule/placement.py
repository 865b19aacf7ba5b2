"""Gives blocks of memory offsets, so that no pair lies at a distance that is forbidden to it."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

ALIGNMENT = 4
_EFFORT = 3000  # placements of a single block, beyond the first few orders

Interval = tuple[int, int]  # open at both ends


@dataclass(eq=False)
class Block:
    """Live from step `first` to `last`. `forbidden` holds distances from other blocks to this.

    `traffic` is about how many bytes of it are read and written.
    """

    key: Any
    size: int
    first: int
    last: int
    traffic: float = 0
    forbidden: dict["Block", list[Interval]] = field(default_factory=dict)

    def forbid(self, other: "Block", distances: list[Interval]) -> None:
        self.forbidden[other] = distances
        other.forbidden[self] = [(-high, -low) for low, high in distances]


def keep_apart(blocks: Iterable[Block]) -> None:
    """Forbids any overlap between blocks that are live together."""
    live: list[Block] = []
    for block in sorted(blocks, key=lambda block: block.first):
        live = [other for other in live if other.last >= block.first]
        for other in live:
            block.forbid(other, [(-block.size, other.size)])
        live.append(block)


def _lowest_fit(order: list[Block], boundaries: Sequence[int]) -> dict[Block, int]:
    offsets: dict[Block, int] = {}
    for block in order:
        taken = [
            (offsets[other] + low, offsets[other] + high)
            for other, distances in block.forbidden.items()
            if other in offsets
            for low, high in distances
        ]
        taken += [(boundary - block.size, boundary) for boundary in boundaries]
        offset = 0
        for low, high in sorted(taken):
            if low < offset < high:
                offset = -(-high // ALIGNMENT) * ALIGNMENT
        offsets[block] = offset
    return offsets


def extent(offsets: dict[Block, int]) -> int:
    return max(offset + block.size for block, offset in offsets.items())


def place(blocks: list[Block], boundaries: Sequence[int] = ()) -> dict[Block, int]:
    """Lowest fit, in several orders; each is retried with its topmost block moved to the front.

    No block lies across one of the `boundaries`.
    """
    orders = [
        sorted(blocks, key=lambda block: (-block.size, -block.first)),
        sorted(blocks, key=lambda block: (-block.size, block.first)),
        sorted(blocks, key=lambda block: (block.first - block.last, -block.size)),
        sorted(blocks, key=lambda block: (-block.first, -block.size)),
    ]
    attempts = []
    for order in orders:
        for _ in range(1 + min(12, _EFFORT // len(orders) // len(blocks))):
            offsets = _lowest_fit(order, boundaries)
            attempts.append(offsets)
            top = max(order, key=lambda block: offsets[block] + block.size)
            if top is order[0]:
                break
            order = [top, *(block for block in order if block is not top)]
    return min(attempts, key=extent)


def busiest_first(
    placed: dict[Block, int], boundaries: Sequence[int], room: int
) -> dict[Block, int]:
    """Moves the busiest blocks to the first regions, for as long as all still fit in `room`."""

    def slow_traffic(offsets: dict[Block, int]) -> float:
        return sum(block.traffic * bisect_right(boundaries, at) for block, at in offsets.items())

    if not boundaries or extent(placed) > room:
        return placed
    busiest = sorted(placed, key=lambda block: -block.traffic / block.size)
    candidates, count = [placed], len(busiest)
    while count:
        # The others keep their order of addresses, or else the largest go first.
        for key in (placed.__getitem__, lambda block: -block.size):
            candidates.append(
                _lowest_fit([*busiest[:count], *sorted(busiest[count:], key=key)], boundaries)
            )
        count = count * 3 // 4
    return min((offsets for offsets in candidates if extent(offsets) <= room), key=slow_traffic)
