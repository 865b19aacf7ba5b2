"""Sums too wide for any one scale, and their logarithms and powers. In C: cm_levels.h.

Such a sum is carried as a *rough logarithm*: the position of its leading bit, followed by the next
LOG_BITS bits. That is log2 drawn with straight lines between the powers of two, so one short table
makes a true logarithm of it, and another turns a true one back.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from cortex_m.ir import Quantization, require
from cortex_m.ops import arithmetic
from cortex_m.ops.arithmetic import Clamp, fixed_point
from cortex_m.ops.drawing import Draw

LOG_BITS = 20
OCTAVE = 1 << LOG_BITS
LOG_OF_ZERO = -512 * OCTAVE
FURTHEST_ORIGIN = 1000 * OCTAVE
LARGEST_BIAS = 1 << 30
# Below this, zero raised to a power would no longer round to zero.
LEAST_POWER = 1 / 16

TABLE_BITS = 7
_BETWEEN_BITS = LOG_BITS - TABLE_BITS
_DROPPED_BITS = 2  # so that a table's entries fit 16 bits


@cache
def corrections(to_logarithm: bool) -> Tensor:
    """Across one octave, how far a true logarithm lies above the rough one, from either's side."""
    x = torch.linspace(0, 1, (1 << TABLE_BITS) + 1, dtype=torch.float64)
    gap = torch.log2(1 + x) - x if to_logarithm else 1 + x - 2**x
    return (gap * (OCTAVE >> _DROPPED_BITS)).round().to(torch.int16)


def _correction(x: Tensor, to_logarithm: bool) -> Tensor:
    table, fraction = corrections(to_logarithm).long(), x & OCTAVE - 1
    index, between = fraction >> _BETWEEN_BITS, fraction & (1 << _BETWEEN_BITS) - 1
    line = (table[index] << _BETWEEN_BITS) + (table[index + 1] - table[index]) * between
    return line >> _BETWEEN_BITS - _DROPPED_BITS


def bit_length(x: Tensor) -> Tensor:
    bits = torch.frexp(x.double()).exponent.long()
    return bits - ((x > 0) & (x >> (bits - 1).clamp(min=0) == 0)).long()  # a double may round up


def rough_log(x: Tensor) -> Tensor:
    bits = bit_length(x)
    leading = (x << 63 - bits) >> 62 - LOG_BITS
    return torch.where(x > 0, (bits - 2) * OCTAVE + leading, LOG_OF_ZERO)


def rough_log_of(real: float) -> int:
    fraction, bits = math.frexp(real)
    rough = (bits - 2) * OCTAVE + round(fraction * 2 * OCTAVE) if real > 0 else LOG_OF_ZERO
    return min(max(rough, LOG_OF_ZERO), -LOG_OF_ZERO)


def _mantissa(rough: Tensor) -> Tensor:
    return (rough & OCTAVE - 1) + OCTAVE


def rough_sum(a: Tensor, b: Tensor) -> Tensor:
    """The rough logarithm of the sum of two numbers, from theirs."""
    high, low = torch.maximum(a, b), torch.minimum(a, b)
    apart = ((high >> LOG_BITS) - (low >> LOG_BITS)).clamp(max=31)
    total = _mantissa(high) + (_mantissa(low) >> apart)
    return (high & -OCTAVE) + torch.minimum(total - OCTAVE, total >> 1)


def true_log(rough: Tensor) -> Tensor:
    return rough + _correction(rough, to_logarithm=True)


def log_of(real: float) -> int:
    return int(true_log(torch.tensor(rough_log_of(real))))


def power_of_two(log: Tensor) -> Tensor:
    """Rounded to a whole number, which stops growing at 2^28."""
    log = log.clamp(-2 * OCTAVE, 28 * OCTAVE)
    mantissa = _mantissa(log) - _correction(log, to_logarithm=False)
    return (((mantissa << 9) >> 28 - (log >> LOG_BITS)) + 1) >> 1


@dataclass(frozen=True)
class Curve:
    """In float, `gain * max(x, floor)^power + shift`. A power of 0 stands for log2."""

    floor: float = 0.0
    power: float = 1.0
    gain: float = 1.0
    shift: float = 0.0

    def apply(self, x: Tensor) -> Tensor:
        x = x.clamp(min=self.floor)
        if self.power > 0:  # a root's slope at zero would make every gradient NaN
            return torch.where(x > 0, x.where(x > 0, 1.0) ** self.power, 0.0) * self.gain
        return (x**self.power if self.power else x.log2()) * self.gain + self.shift


@dataclass(frozen=True, eq=False)
class Level:
    """From the rough logarithms of sums to outputs.

    `offsets`, which are rough logarithms too, are added to the sums: one for all, or one for each
    band. Then `sign * (max(log, floor) - origin)` is scaled, and is either the output less `bias`
    or, if it `is_power`, the logarithm of that.
    """

    offsets: Tensor
    floor: int
    origin: int
    sign: int
    multiplier: int
    shift: int
    is_power: bool
    bias: int
    min: int
    max: int
    dtype: torch.dtype

    @classmethod
    def of(
        cls, curve: Curve, offsets: Tensor, unit: float, to: Quantization, clamp: Clamp
    ) -> "Level":
        """`curve(sum * unit + offsets)`"""
        log_unit, gain = math.log2(unit), curve.gain / to.scale
        if curve.power:
            origin = -log_unit - math.log2(gain) / curve.power
            require(abs(origin) * OCTAVE < FURTHEST_ORIGIN, "its result is out of range")
            slope, bias, origin = curve.power, to.zero_point, round(origin * OCTAVE)
        else:
            at_one = gain * log_unit + curve.shift / to.scale + to.zero_point
            slope = gain / OCTAVE
            origin = min(max(round(-at_one / slope), -FURTHEST_ORIGIN), FURTHEST_ORIGIN)
            bias = min(max(round(at_one + origin * slope), -LARGEST_BIAS), LARGEST_BIAS)
        distinct = offsets[:1] if (offsets == offsets[0]).all() else offsets
        return cls(
            torch.tensor([rough_log_of(x / unit) for x in distinct.tolist()], dtype=torch.int32),
            log_of(curve.floor / unit),
            origin,
            1 if slope > 0 else -1,
            *fixed_point(abs(slope)),
            bool(curve.power),
            bias,
            *clamp,
            to.dtype,
        )

    def apply(self, rough: Tensor) -> Tensor:
        """The bands are the last axis."""
        log = true_log(rough_sum(rough, self.offsets.long())).clamp(min=self.floor)
        y = arithmetic.scale(self.sign * (log - self.origin), self.multiplier, self.shift)
        y = power_of_two(y) if self.is_power else y
        return (y + self.bias).clamp(self.min, self.max).to(self.dtype)

    @classmethod
    def drawn(cls, draw: Draw, bands: int, typical_sum: float) -> "Level":
        dtype = draw.pick(torch.int8, torch.int16)
        power = draw.pick(0, 0, 0.5, -0.5, 1, draw.random.uniform(LEAST_POWER, 3))
        gain = 1.0 if power else draw.pick(0.02, -0.05, draw.random.uniform(0.01, 1))
        curve = Curve(draw.pick(0, 0, draw.random.rand()), power, gain, 0 if power else 0.1)
        offsets = torch.from_numpy(draw.random.rand(draw.pick(1, 1, bands))) * draw.pick(0, 1e-4, 1)
        scale = 2 / torch.iinfo(dtype).max * (2.0 ** draw.between(-12, 12)) ** draw.if_extreme(0.2)
        to = Quantization(scale, draw.zero_point() if dtype == torch.int8 else 0, dtype)
        clamp = draw.clamp(to.zero_point) if dtype == torch.int8 else to.limits
        return cls.of(curve, offsets, 1 / typical_sum, to, clamp)
