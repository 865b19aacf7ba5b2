"""From int32 sums to int8, for every kernel that multiplies."""

from enum import IntEnum

import numpy as np

from cortex_m.kernels.calls import Fields, Symbol
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.convolution import Weighted


class Rescale(IntEnum):
    """Which `cm_rescale_*` a layer runs. `cm::` operators hold these numbers."""

    ANY = 0
    CLAMPED = 1
    SIGNED = 2
    RELU = 3

    @classmethod
    def choose(
        cls, shift: np.ndarray, largest_sum: int, zero_point: int, clamp: Clamp
    ) -> "Rescale":
        if shift.max() > -1 or shift.min() < -22 or largest_sum >= 1 << 30:
            return cls.ANY
        if clamp != (-128, 127):
            return cls.CLAMPED
        return cls.RELU if zero_point == -128 else cls.SIGNED

    @classmethod
    def of(cls, op: Weighted) -> "Rescale":
        weights = op.weights
        return cls.choose(weights.shift, weights.largest_sum(), op.output_zero_point, op.clamp)

    @property
    def symbol(self) -> Symbol:
        return Symbol(f"cm_rescale_{self.name.lower()}")


def rescale_fields(op: Weighted, groups: int) -> Fields:
    """A `cm_rescale`. Each of the `groups` has its channels padded to a multiple of 8."""
    weights = op.weights

    def padded(values: np.ndarray) -> np.ndarray:
        by_group = values.reshape(groups, -1)
        return np.pad(by_group, ((0, 0), (0, -by_group.shape[1] % 8)), mode="edge").ravel()

    # Kernels multiply raw inputs, and pad with the zero point: its share moves into the bias.
    bias = weights.bias - op.input_zero_point * weights.matrix.sum(axis=1, dtype=np.int64)
    return {
        "bias": padded(bias.astype(np.int32)),
        "multiplier": padded(weights.multiplier) if weights.is_per_channel else weights.multiplier,
        "shift": padded(weights.shift) if weights.is_per_channel else weights.shift,
        "per_channel": int(weights.is_per_channel),
        "zero_point": op.output_zero_point,
        "min": op.clamp[0],
        "max": op.clamp[1],
        "run": Rescale.of(op).symbol,
    }
