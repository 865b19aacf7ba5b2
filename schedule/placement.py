"""Gives blocks of memory offsets, so that no pair lies at a distance that is forbidden to it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

ALIGNMENT = 4
_EFFORT = 3000  # placements of a single block, beyond the first few orders

Interval = tuple[int, int]  # open at both ends


@dataclass(eq=False)
class Block:
    """Live from step `first` to `last`. `forbidden` holds distances from other blocks to this."""

    key: Any
    size: int
    first: int
    last: int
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


def _lowest_fit(order: list[Block]) -> dict[Block, int]:
    offsets: dict[Block, int] = {}
    for block in order:
        taken = [
            (offsets[other] + low, offsets[other] + high)
            for other, distances in block.forbidden.items()
            if other in offsets
            for low, high in distances
        ]
        offset = 0
        for low, high in sorted(taken):
            if low < offset < high:
                offset = -(-high // ALIGNMENT) * ALIGNMENT
        offsets[block] = offset
    return offsets


def extent(offsets: dict[Block, int]) -> int:
    return max(offset + block.size for block, offset in offsets.items())


def place(blocks: list[Block]) -> dict[Block, int]:
    """Lowest fit, in several orders; each is retried with its topmost block moved to the front."""
    orders = [
        sorted(blocks, key=lambda block: (-block.size, -block.first)),
        sorted(blocks, key=lambda block: (-block.size, block.first)),
        sorted(blocks, key=lambda block: (block.first - block.last, -block.size)),
        sorted(blocks, key=lambda block: (-block.first, -block.size)),
    ]
    attempts = []
    for order in orders:
        for _ in range(1 + min(12, _EFFORT // len(orders) // len(blocks))):
            offsets = _lowest_fit(order)
            attempts.append(offsets)
            top = max(order, key=lambda block: offsets[block] + block.size)
            if top is order[0]:
                break
            order = [top, *(block for block in order if block is not top)]
    return min(attempts, key=extent)
