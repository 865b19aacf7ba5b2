"""Softmax, log-softmax and layer normalisation where the input or the result is int16."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from cortex_m.ir import (
    Independent,
    Layer,
    Operator,
    Quantization,
    ScaleRule,
    TensorType,
    Value,
    require,
)
from cortex_m.ops.affine import Narrowing, raised, raised_scale, weighed
from cortex_m.ops.arithmetic import INT32_MAX, Clamp, fixed_point, multiply, round_right, scale
from cortex_m.ops.drawing import Draw
from cortex_m.ops.normalization import (
    LONGEST_WIDE_NORMALIZED,
    SOFTMAX_OUTPUT,
    WIDE_SOFTMAX_OUTPUT,
    reciprocal,
)

SOFTMAX_OUTPUTS = {torch.int8: SOFTMAX_OUTPUT, torch.int16: WIDE_SOFTMAX_OUTPUT}
NORMALIZED_BITS = 21
_OCTAVE_BITS, _LOGARITHM_BITS = 24, 20
_MOST_OCTAVES = 31 << _OCTAVE_BITS
# 2^-x on [0, 1] in Q30, from the highest power down. It is within 3e-6, relatively.
_HALVING = (7335626, -57148268, 257114661, -744171333, 1 << 30)


@dataclass(frozen=True)
class Decay:
    """From an element's distance below its row's maximum to its exponential, in Q30.

    It halves (min(distance, furthest) << shift) * multiplier / 2^55 times. The whole halvings are
    a shift and the rest a polynomial, so a small result is as precise, relatively, as a large one.
    """

    furthest: int
    shift: int
    multiplier: int

    @classmethod
    def of(cls, input_scale: float) -> "Decay":
        per_step = min(input_scale / math.log(2) * (1 << _OCTAVE_BITS), _MOST_OCTAVES)
        multiplier, shift = fixed_point(per_step)
        furthest = min(math.ceil(_MOST_OCTAVES / per_step), 0xFFFF)
        return cls(furthest, max(shift, 0), multiplier >> max(-shift, 0))

    def apply(self, x: Tensor) -> Tensor:
        below = (x.amax(-1, keepdim=True).long() - x).clamp(max=self.furthest)
        octaves = multiply(below << self.shift, self.multiplier).clamp(max=_MOST_OCTAVES)
        fraction = octaves % (1 << _OCTAVE_BITS) << (31 - _OCTAVE_BITS)
        result = torch.full_like(fraction, _HALVING[0])
        for coefficient in _HALVING[1:]:
            result = multiply(result, fraction) + coefficient
        return result >> (octaves >> _OCTAVE_BITS)


def _row_sums(exponentials: Tensor) -> tuple[Tensor, Tensor]:
    """Each as a mantissa from 1 to 2 in Q30, and its power of two."""
    total = exponentials.sum(-1, keepdim=True)
    octaves = torch.frexp((total >> 30).double()).exponent.long() - 1
    return total >> octaves, octaves


def _draw_logits(draw: Draw) -> tuple[Value, Quantization, torch.dtype]:
    given, wanted = draw.wide_types(2)
    x = Value((draw.size(4), draw.pick(draw.size(100), draw.size(5000))), given)
    octaves = (-40, 6) if draw.sometimes(0.3) else (-1 - 8 * given.itemsize, 8 - 8 * given.itemsize)
    return x, Quantization(2 ** draw.random.uniform(*octaves), 0, given), wanted


@dataclass(frozen=True)
class WideSoftmax(Operator):
    """Its result is quantised as SOFTMAX_OUTPUTS says."""

    name = "wide_softmax"
    independent = Independent.VECTORS
    scale_rule = ScaleRule.FIXED

    decay: Decay
    dtype: torch.dtype

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return None, SOFTMAX_OUTPUTS[self.dtype].zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        to, exponentials = SOFTMAX_OUTPUTS[self.dtype], self.decay.apply(x)
        mantissa, octaves = _row_sums(exponentials)
        share = multiply(exponentials, reciprocal(2 * mantissa & INT32_MAX))
        y = round_right(share, 30 + round(math.log2(to.scale)) + octaves)
        return (y + to.zero_point).clamp(*to.limits).to(self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, given, wanted = _draw_logits(draw)
        return Layer.of(cls(Decay.of(given.scale), wanted), x)


@dataclass(frozen=True)
class WideLogSoftmax(Operator):
    """`factor` weighs the input. `octave_step` is what a doubling of the row's sum takes off."""

    name = "wide_log_softmax"
    independent = Independent.VECTORS

    decay: Decay
    factor: int
    octave_step: int
    output: Narrowing
    dtype: torch.dtype

    @staticmethod
    def largest_step(given: Quantization) -> float:
        """The second keeps `octave_step` within 31 bits."""
        return max(raised_scale(given), 2.0**-18)

    @classmethod
    def between(cls, given: Quantization, to: Quantization, clamp: Clamp) -> "WideLogSoftmax":
        output = Narrowing.to(to, cls.largest_step(given), clamp)
        factor = output.factor(raised_scale(given) / to.scale)
        octave_step = round(math.log(2) / to.scale * 2**output.shift)
        return cls(Decay.of(given.scale), factor, octave_step, output, to.dtype)

    def result_types(self, x: Value) -> list[TensorType]:
        self.output.check(self.dtype, self.factor, self.output.offset)
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        mantissa, logarithm = _row_sums(self.decay.apply(x))
        for _ in range(_LOGARITHM_BITS):  # a bit at a time: squaring doubles the logarithm
            mantissa = mantissa * mantissa >> 30
            carry = mantissa >> 31
            logarithm, mantissa = 2 * logarithm + carry, mantissa >> carry
        log_sum = (logarithm * self.octave_step >> _LOGARITHM_BITS).clamp(max=1 << 30)
        logits = weighed(raised(x), self.factor)
        return self.output.apply(logits - logits.amax(-1, keepdim=True) - log_sum, self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, given, wanted = _draw_logits(draw)
        step = max(cls.largest_step(given) * 2 ** draw.between(-11, 4), draw.pick(0, 1e-3))
        to = Quantization(step * 256 / 256 ** (wanted.itemsize - 1), 0, wanted)
        return Layer.of(cls.between(given, to, draw.clamp_of(to)), x)


def _inverse_root(x: Tensor) -> Tensor:
    """In Q29, of x from 1/4 to 1 in Q31: three Newton-Raphson steps from 2.2 - 4/3 x."""
    estimate = 1181116006 - multiply(x, 715827883)
    for _ in range(3):
        error = (1 << 27) - multiply(multiply(x, estimate), estimate)
        estimate = estimate + multiply(error * 8, estimate)
    return estimate


@dataclass(frozen=True, eq=False)
class WideLayerNorm(Operator):
    """output = (normalised * gain + offset) >> shift, with `normalised` in Q21 and `gain` in Q31.

    `epsilon` is in raised input steps squared, times length^2.
    """

    name = "wide_layer_norm"
    independent = Independent.VECTORS

    gain: Tensor
    offset: Tensor
    epsilon: int
    shift: int
    output_zero_point: int
    clamp: Clamp
    dtype: torch.dtype

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return None, self.output_zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require(self.gain.shape == self.offset.shape == x.shape[-1:], "its gains do not match")
        require(
            x.shape[-1] <= LONGEST_WIDE_NORMALIZED,
            f"in int16 it normalises at most {LONGEST_WIDE_NORMALIZED:,} elements",
        )
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        x, length = raised(x), x.shape[-1]
        total, squares = x.sum(-1, keepdim=True), (x * x).sum(-1, keepdim=True)
        variance = length * squares - total * total + self.epsilon
        # Bring the variance into [2^28, 2^30) by powers of four.
        shift = torch.full_like(variance, NORMALIZED_BITS - 13)
        while (over := variance >= 1 << 30).any():
            variance, shift = torch.where(over, variance >> 2, variance), shift - over.long()
        while (under := variance < 1 << 28).any():
            variance, shift = torch.where(under, variance << 2, variance), shift + under.long()
        normalised = scale(x * length - total, _inverse_root(2 * variance), shift)
        y = round_right(multiply(normalised, self.gain.long()) + self.offset, self.shift)
        return (y + self.output_zero_point).clamp(*self.clamp).to(self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        length, shift = draw.pick(draw.size(70), draw.size(5000)), draw.between(1, 14)
        given, wanted = draw.wide_types(2)
        to = draw.quantization_of(wanted)
        gain_bits = min(shift + 8 * wanted.itemsize - 8, 15)
        operator = cls(
            gain=draw.values(length, dtype=torch.int16).int() << gain_bits,
            offset=draw.values(length, dtype=wanted).int() << shift - 1,
            epsilon=1 << draw.between(0, 61),
            shift=shift,
            output_zero_point=to.zero_point,
            clamp=draw.clamp_of(to),
            dtype=wanted,
        )
        return Layer.of(operator, Value((draw.size(4), length), given))
