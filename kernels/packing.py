"""How each micro-kernel wants its weights: a [channels, depth] matrix, padded and reordered.

Stored `.pte` files name these layouts, so a layout never changes. A new one takes a new name.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cortex_m.ops.geometry import round_up

Bytes = NDArray[np.int8]


@dataclass(frozen=True)
class Layout:
    """Blocks of `channels` channels; within one, `run` weights of each channel in turn."""

    channels: int
    run: int
    depth_multiple: int
    # paired: two channels interleave byte by byte, in depth order 0, 2, 1, 3.
    # columns: a 3x3 filter by columns of four bytes, after a zero word.
    order: Literal["plain", "paired", "columns"] = "plain"
    # unsigned: plus 128. borrowed: a pair's halfword is exactly 256 * odd + even.
    encoding: Literal["plain", "unsigned", "borrowed"] = "plain"

    def padded_depth(self, depth: int) -> int:
        return round_up(depth, self.depth_multiple)

    def size(self, channels: int, depth: int) -> int:
        if self.order == "columns":
            return round_up(channels, 2) * 16 + 4
        return round_up(channels, self.channels) * self.padded_depth(depth)

    def _positions(self, channels: int, depth: int) -> NDArray[np.int64]:
        channel, k = np.arange(channels)[:, None], np.arange(depth)[None, :]
        if self.order == "columns":
            return channel * 16 + 4 + k % 3 * 4 + k // 3
        block = channel // self.channels * self.channels * self.padded_depth(depth)
        run, lane = k // self.run * self.channels * self.run, channel % self.channels
        if self.order == "paired":
            return block + run + lane // 2 * 8 + k % 2 * 4 + (k & 2) + lane % 2
        return block + run + lane * self.run + k % self.run

    def pack(self, matrix: Bytes) -> Bytes:
        packed = np.zeros(self.size(*matrix.shape), np.int8)
        packed[self._positions(*matrix.shape)] = matrix
        if self.encoding == "unsigned":
            packed ^= np.int8(-128)
        elif self.encoding == "borrowed":
            packed[1::2] -= packed[0::2] < 0
        return packed


@dataclass(frozen=True)
class NibbleLayout(Layout):
    """A `Layout` of 4-bit weights, which are given as multiples of `step`.

    The first half of a block's channels have the upper nibbles, and the second half the lower.
    Unsigned ones are plus 8. The order `paired` has each four weights as 0, 2, 1, 3.
    """

    step: int = 1

    def size(self, channels: int, depth: int) -> int:
        return super().size(channels, depth) // 2

    def pack(self, matrix: Bytes) -> Bytes:
        channels, depth = matrix.shape
        padded = np.pad(matrix, ((0, -channels % self.channels), (0, -depth % self.depth_multiple)))
        nibbles = (padded // self.step + 8 * (self.encoding == "unsigned")).astype(np.uint8) & 15
        if self.order == "paired":
            nibbles = nibbles.reshape(-1, 2, 2).swapaxes(1, 2)
        blocks = nibbles.reshape(len(padded) // self.channels, 2, self.channels // 2, -1, self.run)
        packed: Bytes = (blocks[:, 0] << 4 | blocks[:, 1]).swapaxes(1, 2).ravel().view(np.int8)
        return packed


# A 3x3 filter's upper two rows column by column, and then its third row.
_COLUMN_PAIRS = [0, 3, 1, 4, 2, 5, 6, 7, 8]


@dataclass(frozen=True)
class WideLayout(Layout):
    """A `Layout` of weights that take `weight_bytes` each."""

    weight_bytes: int = 1
    # alternating: within a run, an even channel's weights alternate with the next channel's.
    arrangement: Literal["plain", "alternating", "column pairs"] = "plain"

    def size(self, channels: int, depth: int) -> int:
        return super().size(channels, depth) * self.weight_bytes

    def pack(self, matrix: np.ndarray) -> Bytes:
        if self.arrangement == "column pairs":
            matrix = matrix[:, _COLUMN_PAIRS]
        channels, depth = matrix.shape
        padded = np.pad(matrix, ((0, -channels % self.channels), (0, -depth % self.depth_multiple)))
        blocks = padded.reshape(len(padded) // self.channels, self.channels, -1, self.run)
        runs = blocks.swapaxes(1, 2)
        if self.arrangement == "alternating":
            runs = runs.reshape(-1, 2, self.run).swapaxes(1, 2)
        packed = runs.astype(f"<i{self.weight_bytes}").ravel().view(np.int8)
        return packed ^ np.int8(-128) if self.encoding == "unsigned" else packed
