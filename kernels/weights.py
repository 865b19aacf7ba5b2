"""A layer's constants, between the form that arithmetic uses and the one that its kernel reads."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cortex_m.kernels.geometry import Window, round_up
from cortex_m.kernels.micro import MicroKernel
from cortex_m.kernels.packing import Bytes


class Rescale(IntEnum):
    """Which `cm_rescale_*` a layer runs. Stored `.pte` files hold these numbers."""

    ANY = 0
    CLAMPED = 1
    SIGNED = 2
    RELU = 3


@dataclass(frozen=True)
class Weights:
    """Unpacked, `matrix` is [channels, depth], with depth in the order (y, x, input channel).

    `multiplier` and `shift` have one value, or one per channel.
    """

    matrix: Bytes
    bias: NDArray[np.int32]
    multiplier: NDArray[np.int32]
    shift: Bytes

    def largest_sum(self) -> int:
        """A bound on any accumulator's magnitude, whatever the input and its zero point."""
        products = np.abs(self.matrix.astype(np.int64)).sum(axis=1) * 255
        return int((products + np.abs(self.bias.astype(np.int64))).max())


def choose_rescale(
    shift: Bytes, largest_sum: int, zero_point: int, clamp: tuple[int, int]
) -> Rescale:
    if shift.max() > -1 or shift.min() < -22 or largest_sum >= 1 << 30:
        return Rescale.ANY
    if clamp != (-128, 127):
        return Rescale.CLAMPED
    return Rescale.RELU if zero_point == -128 else Rescale.SIGNED


def _groups(kernel: MicroKernel, window: Window) -> int:
    return 1 if kernel.family == "filter" else window.groups


def pack(weights: Weights, kernel: MicroKernel, window: Window, input_zero_point: int) -> Weights:
    groups = _groups(kernel, window)

    def padded(values: NDArray[Any]) -> NDArray[Any]:
        by_group = values.reshape(groups, -1)
        return np.pad(by_group, ((0, 0), (0, -by_group.shape[1] % 8)), mode="edge").ravel()

    # Kernels multiply raw inputs, and pad with the zero point: its share moves into the bias.
    bias = weights.bias - input_zero_point * weights.matrix.sum(axis=1, dtype=np.int64)
    per_channel = len(weights.multiplier) > 1
    return Weights(
        np.concatenate([kernel.layout.pack(part) for part in np.split(weights.matrix, groups)]),
        padded(bias.astype(np.int32)),
        padded(weights.multiplier) if per_channel else weights.multiplier,
        padded(weights.shift) if per_channel else weights.shift,
    )


def unpack(packed: Weights, kernel: MicroKernel, window: Window, input_zero_point: int) -> Weights:
    groups = _groups(kernel, window)
    channels = window.output_channels // groups

    def trimmed(values: NDArray[Any]) -> NDArray[Any]:
        if len(values) == 1:
            return values
        return values.reshape(groups, round_up(channels, 8))[:, :channels].ravel()

    parts = np.split(packed.matrix, groups)
    matrix = np.concatenate([kernel.layout.unpack(part, channels, window.depth) for part in parts])
    bias = trimmed(packed.bias) + input_zero_point * matrix.sum(axis=1, dtype=np.int64)
    return Weights(matrix, bias.astype(np.int32), trimmed(packed.multiplier), trimmed(packed.shift))
