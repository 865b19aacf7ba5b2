"""Softmax, log-softmax and layer normalisation, all along the last axis."""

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
from cortex_m.ops.arithmetic import (
    INT32_MAX,
    Clamp,
    fixed_point,
    multiply,
    round_right,
    scale,
    shift_left,
    shift_right,
)
from cortex_m.ops.drawing import Draw

SOFTMAX_OUTPUT = Quantization(1 / 256, -128)
WIDE_SOFTMAX_OUTPUT = Quantization(1 / 32768, 0, torch.int16)
LONGEST_NORMALIZED, LONGEST_WIDE_NORMALIZED = 1 << 16, 1 << 15
_SUM_BITS = 19
_EXPONENT_BITS = 26


def _q31(real: float) -> int:
    return round(real * (1 << 31))


def exp_of_negative(x: Tensor, bits: int = _EXPONENT_BITS) -> Tensor:
    """exp(x) in Q31 for x <= 0 with `bits` fraction bits, as gemmlowp and CMSIS-NN define it.

    A fourth-order series about -1/8 covers the last quarter, and each higher bit is a factor.
    """
    quarter = 1 << (bits - 2)
    last_quarter = x % quarter - quarter
    t = (last_quarter << (31 - bits)) + _q31(1 / 8)
    t2 = multiply(t, t)
    higher = multiply(shift_right(multiply(t2, t2), 2) + multiply(t2, t), _q31(1 / 3))
    centre = 1895147668  # exp(-1/8)
    result = centre + multiply(t + shift_right(higher + t2, 1), centre)
    quarters = (last_quarter - x) // quarter
    for bit in range(7):
        factor = _q31(math.exp(-(2.0**bit) / 4))
        result = torch.where(quarters >> bit & 1 == 1, multiply(result, factor), result)
    return torch.where(x == 0, INT32_MAX, result)


def softmax_input_scaling(input_scale: float) -> tuple[int, int, int]:
    """(multiplier, shift, largest difference that counts), as TensorFlow Lite derives them."""
    multiplier, shift = fixed_point(min(input_scale * (1 << _EXPONENT_BITS), INT32_MAX / 2))
    return multiplier, shift, min(255, math.floor(31 * 2.0 ** (_EXPONENT_BITS - shift)))


def exponentials(input_scale: float) -> Tensor:
    """exp(-difference * scale) for every difference from a row's maximum, less trailing zeros."""
    multiplier, shift, largest = softmax_input_scaling(input_scale)
    table = exp_of_negative(scale(-torch.arange(largest + 1), multiplier, shift))
    return table[: int(table.nonzero().max()) + 1].to(torch.int32)


def reciprocal(x: Tensor) -> Tensor:
    """1 / (1 + x) in Q31."""
    half = (x + (1 << 31)) >> 1
    estimate = 1515870810 + multiply(half, -1010580540)
    for _ in range(3):
        error = (1 << 29) - multiply(estimate, half)
        estimate = estimate + shift_left(multiply(error, estimate), 2)
    return shift_left(estimate, 1)


@dataclass(frozen=True)
class _Rows:
    """Each element's distance below its row's maximum, and the exponential of that.

    A row's sum of those is (1 + fraction / 2^31) * 2^octaves.
    """

    below: Tensor
    exponential: Tensor
    fraction: Tensor
    octaves: Tensor

    @classmethod
    def of(cls, x: Tensor, table: Tensor) -> "_Rows":
        below = x.amax(-1, keepdim=True).long() - x
        exponential = torch.nn.functional.pad(table.long(), (0, 256))[below]
        total = round_right(exponential, 31 - _SUM_BITS).sum(-1, keepdim=True)
        length = torch.frexp(total.double()).exponent.long()
        normalised = total << (32 - length).clamp(min=0) >> (length - 32).clamp(min=0)
        return cls(below, exponential, normalised & INT32_MAX, length - 1 - _SUM_BITS)


def _draw_logits(draw: Draw) -> tuple[Value, float]:
    length = draw.pick(draw.size(100), draw.size(9000)) if draw.extreme else draw.size(100)
    x = Value((draw.size(4), length))
    octaves = (-30, 6) if draw.if_extreme(0.3) else (-9, 0)
    return x, 2 ** draw.random.uniform(*octaves)


@dataclass(frozen=True, eq=False)
class Softmax(Operator):
    """`input_scale` is what the table was made from, for kernels that do without it."""

    name = "softmax"
    independent = Independent.VECTORS
    scale_rule = ScaleRule.FIXED
    written_as = (
        "`Softmax`, also after `masked_fill`, `where` or an added mask; `attn_mask`, `is_causal`"
    )
    notes = (
        "Along any axis. The output's scale is 1/256, or 1/32768 in int16. A mask may be an input, "
        "or a row of a table. A logit that it lowers by 100 or more gets no weight. Where an input "
        "hides a whole row, the weights are equal; a constant mask must leave a position in each."
    )

    exponentials: Tensor
    input_scale: float

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return None, SOFTMAX_OUTPUT.zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require(x.dtype == torch.int8, "its input must be int8")
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        rows = _Rows.of(x, self.exponentials)
        share = multiply(rows.exponential, reciprocal(rows.fraction))
        return (round_right(share, 23 + rows.octaves).clamp(0, 255) - 128).to(torch.int8)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, input_scale = _draw_logits(draw)
        return Layer.of(cls(exponentials(input_scale), input_scale), x)


@dataclass(frozen=True, eq=False)
class LogSoftmax(Operator):
    """The two steps are output steps, in Q16, for an input step and for a power of two."""

    name = "log_softmax"
    independent = Independent.VECTORS
    written_as = "`LogSoftmax`"
    notes = "Along any axis."

    exponentials: Tensor
    input_step: int
    octave_step: int
    output_zero_point: int

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return None, self.output_zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require(x.dtype == torch.int8, "its input must be int8")
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        rows = _Rows.of(x, self.exponentials)
        logarithm, mantissa = rows.octaves, (rows.fraction >> 16) + (1 << 15)
        for _ in range(16):  # a bit at a time: squaring doubles the logarithm
            mantissa = mantissa * mantissa >> 15
            carry = mantissa >> 16
            logarithm, mantissa = 2 * logarithm + carry, mantissa >> carry
        log_sum = (logarithm * self.octave_step >> 16).clamp(max=1 << 25)
        y = round_right(-rows.below * self.input_step - log_sum, 16) + self.output_zero_point
        return y.clamp(-128, 127).to(torch.int8)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, input_scale = _draw_logits(draw)
        input_step = draw.between(0, 1 << draw.pick(16, 22))
        octave_step = draw.between(0, 1 << draw.pick(20, 30))
        return Layer.of(
            cls(exponentials(input_scale), input_step, octave_step, draw.zero_point()), x
        )


@dataclass(frozen=True, eq=False)
class LayerNorm(Operator):
    """output = (normalised * gain + offset) >> shift, with `normalised` in Q16 and `gain` in Q31.

    `epsilon` is in input steps squared, times 256 length^2.
    """

    name = "layer_norm"
    independent = Independent.VECTORS
    written_as = "`LayerNorm`"
    notes = (
        f"Over up to {LONGEST_NORMALIZED:,} elements, or {LONGEST_WIDE_NORMALIZED:,} with int16."
    )

    gain: Tensor
    offset: Tensor
    epsilon: int
    shift: int
    output_zero_point: int
    clamp: Clamp

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return None, self.output_zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require(self.gain.shape == self.offset.shape == x.shape[-1:], "its gains do not match")
        require(
            x.shape[-1] <= LONGEST_NORMALIZED,
            f"it normalises more than {LONGEST_NORMALIZED} elements",
        )
        require(x.dtype == torch.int8, "its input must be int8")
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        x, length = x.long(), x.shape[-1]
        total, squares = x.sum(-1, keepdim=True), (x * x).sum(-1, keepdim=True)
        variance = (length * squares - total * total) * 256 + self.epsilon
        # Bring the variance into [2^28, 2^30) by powers of four, for a root of 15 bits.
        shift = torch.full_like(variance, 6)
        while (over := variance >= 1 << 30).any():
            variance, shift = torch.where(over, variance >> 2, variance), shift - over.long()
        while (under := variance < 1 << 28).any():
            variance, shift = torch.where(under, variance << 2, variance), shift + under.long()
        inverse = ((1 << 30) - 1) // variance.double().sqrt().long() << 15
        normalised = scale(x * length - total, inverse, shift)
        y = round_right(multiply(normalised, self.gain.long()) + self.offset, self.shift)
        return (y + self.output_zero_point).clamp(*self.clamp).to(torch.int8)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        length, shift = draw.pick(draw.size(70), draw.size(5000)), draw.between(1, 14)
        operator = cls(
            gain=draw.values(length, dtype=torch.int16).int() << min(shift + 6, 15),
            offset=draw.values(length).int() << shift - 1,
            epsilon=1 << draw.between(0, 50),
            shift=shift,
            output_zero_point=draw.zero_point(),
            clamp=draw.clamp(0),
        )
        return Layer.of(operator, Value((draw.size(4), length)))
