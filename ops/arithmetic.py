"""Fixed-point arithmetic on int64 tensors. kernels/include/cm_arithmetic.h is the same in C."""

import math
from dataclasses import dataclass
from enum import Enum

import torch
from torch import Tensor

from cortex_m.ir import Quantization

INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1

Clamp = tuple[int, int]


class Rounding(Enum):
    """How a sum is rescaled. The value is the largest magnitude of a sum that it is right for."""

    DOUBLE = INT32_MAX  # by `scale`
    LONG = (1 << 47) - 1  # by `scale_long`


HIGHEST_LONG_SHIFT = 14


@dataclass(frozen=True)
class Scaling:
    """How an int32 becomes an output: clamp(x * multiplier * 2^(shift - 31) + zero_point)."""

    multiplier: int
    shift: int
    zero_point: int
    min: int
    max: int

    @classmethod
    def to(cls, output: Quantization, gain: float, clamp: Clamp) -> "Scaling":
        """From sums whose real value is `gain` each."""
        return cls(*fixed_point(gain / output.scale), output.zero_point, *clamp)

    @property
    def clamp(self) -> Clamp:
        return self.min, self.max

    def apply(self, x: Tensor, dtype: torch.dtype = torch.int8) -> Tensor:
        scaled = scale(x, self.multiplier, self.shift)
        return (scaled + self.zero_point).clamp(*self.clamp).to(dtype)


def fixed_point(real: float) -> tuple[int, int]:
    """(multiplier, shift), with `real` as near as can be to multiplier * 2^(shift - 31)."""
    fraction, shift = math.frexp(real)
    multiplier = math.floor(fraction * (1 << 31) + 0.5)
    if multiplier == 1 << 31:
        multiplier, shift = 1 << 30, shift + 1
    if shift < -31:
        return 0, 0
    return (multiplier, shift) if shift <= 30 else (INT32_MAX, 30)


def multiply(x: Tensor, multiplier: Tensor | int) -> Tensor:
    return (x * multiplier + (1 << 30)) >> 31


def round_right(x: Tensor, bits: Tensor | int) -> Tensor:
    """x / 2^bits with ties rounded up."""
    return (x + ((1 << bits) >> 1)) >> bits


def shift_right(x: Tensor, bits: Tensor | int) -> Tensor:
    """x / 2^bits with ties rounded away from zero."""
    return round_right(x.abs(), bits) * x.sign()


def shift_left(x: Tensor, bits: Tensor | int) -> Tensor:
    return (x << bits).clamp(INT32_MIN, INT32_MAX)


def scale(x: Tensor, multiplier: Tensor | int, shift: Tensor | int) -> Tensor:
    shift = torch.as_tensor(shift).long()
    if shift.max() > 0:
        x = shift_left(x, shift.clamp(min=0))
    return shift_right(multiply(x, torch.as_tensor(multiplier).long()), (-shift).clamp(min=0))


def scale_long(x: Tensor, multiplier: Tensor, shift: Tensor) -> Tensor:
    """TensorFlow Lite's rescaling of 64-bit sums: one rounding, with a multiplier of 15 bits."""
    short = round_right(multiplier.long(), 16).clamp(max=0x7FFF)
    return round_right(x * short, 15 - shift.long())


def exact_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Float64 holds any sum below 2^53 exactly, and multiplies far faster than int64."""
    return (a.double() @ b.double()).long()
