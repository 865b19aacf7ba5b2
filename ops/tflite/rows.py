"""Softmax, log-softmax and L2 normalisation of rows, as TensorFlow Lite Micro rounds them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from cortex_m.ir import Independent, Layer, Operator, ScaleRule, TensorType, Value, require
from cortex_m.ir.values import round_half_away
from cortex_m.ops.arithmetic import (
    INT32_MAX,
    fixed_point,
    multiply,
    round_right,
    scale,
    shift_left,
    shift_right,
)
from cortex_m.ops.drawing import Draw
from cortex_m.ops.normalization import exponentials, reciprocal, softmax_input_scaling

# Longer rows overflow their sums, in TensorFlow Lite Micro too.
LONGEST_INT8_SOFTMAX, LONGEST_INT16_SOFTMAX, LONGEST_L2 = 4095, 1 << 16, 1 << 15
KNOT_COUNT = 513


def _q31(real: float) -> int:
    return round(real * (1 << 31))


def _leading_zeros(x: Tensor) -> Tensor:
    return 32 - torch.frexp(x.double()).exponent.long()


def _knots(function: Callable[[Tensor], Tensor], span: float, zero_point: int) -> Tensor:
    """In Q15, over the int16s that cover `span`. Each float32 operation here sets the bits."""
    step, unit = torch.tensor(span) / 65535, torch.tensor(2.0) / 65535
    low, high = step * (-32768 - zero_point), step * (32767 - zero_point)
    spacing, gain = (high - low) / 512, 65536 / (unit * 32767 - unit * -32768)
    inputs = low + torch.arange(KNOT_COUNT) * spacing
    values = function(inputs) * gain
    rounded = round_half_away(values[:-1])
    at_middle = round_half_away(function(inputs[:-1] + spacing / 2) * gain)
    excess = round_half_away((values[1:] + rounded) / 2) - at_middle
    knots = [rounded - round_half_away(excess / 2), round_half_away(function(high[None]) * gain)]
    return torch.cat(knots).clamp(max=32767).to(torch.int16)


@cache
def exponential_knots() -> Tensor:
    """exp(x) from -10 to 0."""
    return _knots(lambda x: x.double().exp().float(), 10.0, 32767)


@cache
def reciprocal_knots() -> Tensor:
    """1 / (1 + x) from 0 to 1."""
    return _knots(lambda x: 1 / (1 + x), 1.0, -32768)


def _between(knots: Tensor, position: Tensor) -> Tensor:
    position = position.clamp(0, 0xFFFF)
    below, above = knots.long()[position >> 7], knots.long()[(position >> 7) + 1]
    return below + round_right((above - below) * (position & 0x7F), 7)


def _draw_rows(draw: Draw, dtype: torch.dtype = torch.int8) -> Value:
    return Value((draw.size(4), draw.pick(draw.size(100), draw.size(1000))), dtype)


def _require_rows(x: Value, dtype: torch.dtype, longest: int) -> None:
    require(x.dtype == dtype, f"its input must be {dtype}")
    require(
        len(x.shape) > 0 and x.shape[-1] <= longest, f"a row holds at most {longest:,} elements"
    )


@dataclass(frozen=True)
class TfliteSoftmax16(Operator):
    """From int16 to Q15. The scaling makes 65,535 of a difference of 10."""

    name = "tflite_softmax_16"
    independent = Independent.VECTORS
    scale_rule = ScaleRule.FIXED

    multiplier: int
    shift: int

    def result_types(self, x: Value) -> list[TensorType]:
        _require_rows(x, torch.int16, LONGEST_INT16_SOFTMAX)
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        below = scale(x.long() - x.amax(-1, keepdim=True), self.multiplier, self.shift)
        exponential = _between(exponential_knots(), below + 0xFFFF)
        total = exponential.sum(-1, keepdim=True)
        zeros = _leading_zeros(total)
        inverse = _between(reciprocal_knots(), round_right(total << (zeros - 1), 14) - (1 << 16))
        return round_right(exponential * inverse, 31 - zeros).clamp(max=32767).to(torch.int16)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        operator = cls(*fixed_point(2 ** draw.random.uniform(-3, 6)))
        return Layer.of(operator, _draw_rows(draw, torch.int16))


def _exponentials_and_sum(x: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """In Q31 and in Q19."""
    each = torch.nn.functional.pad(table.long(), (0, 256))[x.amax(-1, keepdim=True).long() - x]
    return each, round_right(each, 12).sum(-1, keepdim=True)


@dataclass(frozen=True, eq=False)
class TfliteSoftmax8To16(Operator):
    """As `softmax`, with an output scale of 1/65536 from -32768."""

    name = "tflite_softmax_8_to_16"
    independent = Independent.VECTORS
    scale_rule = ScaleRule.FIXED

    exponentials: Tensor

    def result_types(self, x: Value) -> list[TensorType]:
        _require_rows(x, torch.int8, LONGEST_INT8_SOFTMAX)
        return [TensorType(x.shape, torch.int16)]

    def reference(self, x: Tensor) -> Tensor:
        each, total = _exponentials_and_sum(x, self.exponentials)
        zeros = _leading_zeros(total)
        share = multiply(each, reciprocal((total << zeros) & INT32_MAX))
        return (round_right(share, 27 - zeros).clamp(max=0xFFFF) - 32768).to(torch.int16)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        return Layer.of(cls(exponentials(2 ** draw.random.uniform(-9, 0))), _draw_rows(draw))


def _logarithm(x: Tensor) -> Tensor:
    """From Q19 to Q26, for x of at least 1.

    x is a mantissa from sqrt(1/2) to 1, times a power of sqrt(2). A ratio of polynomials about the
    middle of that range gives the mantissa's logarithm.
    """
    root_half, middle, fourth_root = _q31(0.5**0.5), _q31(0.5**0.25), 2**0.25
    zeros, other_zeros = _leading_zeros(x), _leading_zeros(multiply(x, root_half)) - 1
    mantissa = torch.minimum(
        shift_left(multiply(x << (zeros - 1), root_half), 1), shift_left(x, other_zeros)
    )
    quarter_octaves = torch.maximum(4 * (12 - zeros) + 1, 4 * (12 - other_zeros) - 1)
    mean, offset = (mantissa + middle + 1) >> 1, 2 * (mantissa - middle)
    square = multiply(offset, offset)
    cubic = multiply(multiply(offset, square), _q31(fourth_root * 11 / 240))
    inner = _q31(2 / fourth_root - fourth_root) + offset + multiply(square, _q31(fourth_root / 20))
    inverse = reciprocal(multiply(mean, inner) + multiply(offset, _q31(fourth_root / 4)))
    rest = multiply(shift_right(multiply(offset, mantissa) + cubic, 6), inverse)
    return 2 * (multiply(quarter_octaves << 23, _q31(math.log(2))) + rest)


@dataclass(frozen=True, eq=False)
class TfliteLogSoftmax(Operator):
    """To a scale of 1/16 from 127. The scaling takes differences of up to `reach` to Q26."""

    name = "tflite_log_softmax"
    independent = Independent.VECTORS
    scale_rule = ScaleRule.FIXED

    exponentials: Tensor
    multiplier: int
    shift: int
    reach: int

    @classmethod
    def of(cls, input_scale: float) -> "TfliteLogSoftmax":
        return cls(exponentials(input_scale), *softmax_input_scaling(input_scale))

    def result_types(self, x: Value) -> list[TensorType]:
        _require_rows(x, torch.int8, LONGEST_INT8_SOFTMAX)
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        below = x.long() - x.amax(-1, keepdim=True)
        logarithm = _logarithm(_exponentials_and_sum(x, self.exponentials)[1])
        y = shift_right(scale(below, self.multiplier, self.shift) - logarithm, 22) + 127
        return torch.where(below < -self.reach, -128, y.clamp(-128, 127)).to(torch.int8)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        return Layer.of(cls.of(2 ** draw.random.uniform(-9, 0)), _draw_rows(draw))


def inverse_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """1 / sqrt(x) as a multiplier and a shift, by five of Newton's steps from 1."""
    pairs = (_leading_zeros(x.clamp(min=1)) - 1) // 2 - 1
    normalised = x << 2 * pairs.clamp(min=0) >> 2 * (-pairs).clamp(min=0)
    half, root = shift_right(normalised >> 1, 1), torch.full_like(x, 1 << 28)
    for _ in range(5):
        cube = shift_left(multiply(multiply(root, root), root), 6)
        root = shift_left(multiply(root, 3 << 27) - multiply(half, cube), 3)
    multiplier = multiply(root, _q31(0.5**0.5)) << (pairs - 11).clamp(min=0)
    return multiplier.where(x > 1, INT32_MAX), (pairs - 11).clamp(max=0).where(x > 1, 0)


@dataclass(frozen=True)
class TfliteL2Norm(Operator):
    """To a scale of 1/128."""

    name = "tflite_l2_norm"
    independent = Independent.VECTORS
    scale_rule = ScaleRule.FIXED

    input_zero_point: int

    def result_types(self, x: Value) -> list[TensorType]:
        _require_rows(x, torch.int8, LONGEST_L2)
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        centred = x.long() - self.input_zero_point
        multiplier, shift = inverse_root(centred.square().sum(-1, keepdim=True))
        return scale(centred, multiplier, shift + 7).clamp(-128, 127).to(torch.int8)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        return Layer.of(cls(draw.zero_point()), _draw_rows(draw))
