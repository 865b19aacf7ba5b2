"""The random choices from which each operator's description builds its examples."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cortex_m.ir import Quantization
from cortex_m.ops.arithmetic import Clamp, Scaling, fixed_point
from cortex_m.ops.geometry import Sliding


class Draw:
    """With `extreme` off, only what a trained model could have.

    Recorded answers are known by their seeds. RandomState's stream is frozen, so a seed names the
    same layers for as long as the draws that are not extreme keep their order.
    """

    def __init__(self, seed: int, extreme: bool = True) -> None:
        self.random, self.extreme = np.random.RandomState(seed), extreme

    def between(self, low: int, high: int) -> int:
        return int(self.random.randint(low, high + 1, dtype=np.int64))

    def pick(self, *options: Any) -> Any:
        return options[self.between(0, len(options) - 1)]

    def sometimes(self, chance: float) -> bool:
        return self.random.rand() < chance

    def if_extreme(self, chance: float) -> bool:
        return self.extreme and self.sometimes(chance)

    def size(self, most: int) -> int:
        return self.between(1, self.pick(min(4, most), min(17, most), most))

    def zero_point(self) -> int:
        return self.pick(-128, -128, 127, 0, self.between(-128, 127), self.between(-128, 127))

    def values(self, *shape: int, dtype: torch.dtype = torch.int8) -> Tensor:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        values = self.random.randint(low, high + 1, shape)
        if self.if_extreme(0.15):
            values = np.where(values > self.pick(low - 1, 0, high), high, low)
        return torch.from_numpy(values).to(dtype)

    def clamp(self, zero_point: int) -> Clamp:
        ends = sorted([self.between(-128, 127), self.between(-128, 127)])
        return self.pick((-128, 127), (-128, 127), (-128, 127), (zero_point, 127), tuple(ends))

    def gain(self, typical_sum: float) -> float:
        """Usually one that spreads such sums over int8."""
        if self.if_extreme(0.1):
            anything = 2.0 ** self.random.uniform(-33, 8)
            return self.pick(0.5, 0.25, 1.0, anything, 2.0 ** -self.between(1, 12))
        return self.random.uniform(10, 90) / max(typical_sum, 200)

    def scaling(self, typical_sum: float) -> Scaling:
        zero_point = self.zero_point()
        return Scaling(*fixed_point(self.gain(typical_sum)), zero_point, *self.clamp(zero_point))

    def quantization(self) -> Quantization:
        scale = self.pick(0.05, self.random.uniform(0.01, 0.1), self.random.uniform(0.01, 0.1))
        return Quantization(scale, self.zero_point())

    def element_type(self) -> torch.dtype:
        return torch.int16 if self.if_extreme(0.5) else torch.int8

    def wide_types(self, count: int) -> list[torch.dtype]:
        """At least one is int16."""
        wide = self.between(1, (1 << count) - 1)
        return [torch.int16 if wide >> i & 1 else torch.int8 for i in range(count)]

    def zero_point_of(self, dtype: torch.dtype) -> int:
        return self.zero_point() if dtype == torch.int8 else 0

    def quantization_of(self, dtype: torch.dtype) -> Quantization:
        drawn = self.quantization()
        return drawn if dtype == torch.int8 else Quantization(drawn.scale / 256, 0, dtype)

    def clamp_of(self, output: Quantization) -> Clamp:
        low, high = self.clamp(output.zero_point)
        return (low, high) if output.dtype == torch.int8 else (low * 256, high * 256 + 255)

    def scaling_to(self, dtype: torch.dtype, typical_sum: float) -> Scaling:
        if dtype == torch.int8:
            return self.scaling(typical_sum)
        clamp = self.clamp_of(Quantization(1, 0, dtype))
        return Scaling(*fixed_point(256 * self.gain(typical_sum)), 0, *clamp)

    def scales(
        self, channels: int, typical_sum: float
    ) -> tuple[NDArray[np.int32], NDArray[np.int8]]:
        """Multipliers and shifts: one of each, or one for each channel."""
        gains = [self.gain(typical_sum) for _ in range(self.pick(1, channels))]
        if self.sometimes(0.7):
            gains = list(gains[0] * self.random.uniform(0.5, 1, len(gains)))
        multiplier, shift = zip(*map(fixed_point, gains), strict=True)
        return np.array(multiplier, np.int32), np.array(shift, np.int8)

    def sliding(self) -> tuple[tuple[int, int, int], Sliding]:
        """A batch, a height and a width, and a window that fits them."""
        kernel = self.pick(
            (1, 1), (3, 3), (3, 3), (5, 5), (1, self.size(7)), (self.size(5), self.size(5))
        )
        stride = self.pick((1, 1), (1, 1), (2, 2), (self.size(4), self.size(4)))
        dilation = self.pick(*[(1, 1)] * 4, (self.size(3), self.size(3)))
        tall, wide = ((k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True))
        anyhow = [self.between(0, span + self.extreme - 1) for span in (tall, wide) * 2]
        top, left, bottom, right = self.pick([0] * 4, [tall // 2, wide // 2] * 2, anyhow)
        height = max(self.size(9), tall - top - bottom)
        width = max(self.size(20), wide - left - right)
        sliding = Sliding(kernel, stride, dilation, (top, left), (bottom, right))
        return (self.pick(1, 1, 1, 2), height, width), sliding
