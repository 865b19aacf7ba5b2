"""Fixed-point arithmetic on int64 tensors. kernels/include/cm_arithmetic.h is the same in C."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1


@dataclass(frozen=True)
class Quantization:
    """real = (integer - zero_point) * scale"""

    scale: float
    zero_point: int
    dtype: torch.dtype = torch.int8

    @property
    def limits(self) -> tuple[int, int]:
        return torch.iinfo(self.dtype).min, torch.iinfo(self.dtype).max

    def quantize(self, x: Tensor) -> Tensor:
        inverse = 1 / torch.tensor(self.scale, dtype=torch.float32)
        steps = torch.round(x.float() * inverse).nan_to_num(-math.inf)
        return (steps + self.zero_point).clamp(*self.limits).to(self.dtype)

    def dequantize(self, x: Tensor) -> Tensor:
        return (x.float() - self.zero_point) * self.scale


class Scaling(NamedTuple):
    """`cm_scaling`: how an int32 becomes an output."""

    multiplier: int
    shift: int
    zero_point: int
    min: int
    max: int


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


def to_output(x: Tensor, scaling: Sequence[int], dtype: torch.dtype = torch.int8) -> Tensor:
    multiplier, shift, zero_point, low, high = scaling
    return (scale(x, multiplier, shift) + zero_point).clamp(low, high).to(dtype)


def exact_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Float64 holds any int32 sum exactly, and multiplies far faster than int64."""
    return (a.double() @ b.double()).long()
