"""Softmax, log-softmax and layer normalisation, all along the last axis."""

import math

import torch
from torch import Tensor

from cortex_m.ops.arithmetic import (
    INT32_MAX,
    Quantization,
    fixed_point,
    multiply,
    round_right,
    scale,
    shift_left,
    shift_right,
)
from cortex_m.ops.dialect import Arguments, like, operator

SOFTMAX_OUTPUT = Quantization(1 / 256, -128)
_SUM_BITS = 19
_EXPONENT_BITS = 26


def _q31(real: float) -> int:
    return round(real * (1 << 31))


def _exp(x: Tensor) -> Tensor:
    """exp(x) in Q31 for x <= 0 in Q26, as gemmlowp defines it and CMSIS-NN follows.

    A fourth-order series about -1/8 covers the last quarter, and each higher bit is a factor.
    """
    quarter = 1 << (_EXPONENT_BITS - 2)
    last_quarter = x % quarter - quarter
    t = (last_quarter << (31 - _EXPONENT_BITS)) + _q31(1 / 8)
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
    table = _exp(scale(-torch.arange(largest + 1), multiplier, shift))
    return table[: int(table.nonzero().max()) + 1].to(torch.int32)


def _summarise(a: Arguments) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each element's distance from the maximum and exponential; the sum's fraction and octaves."""
    below = a.input.amax(-1, keepdim=True).long() - a.input
    table = torch.nn.functional.pad(a.exponentials.long(), (0, 256))
    total = round_right(table[below], 31 - _SUM_BITS).sum(-1, keepdim=True)
    length = torch.frexp(total.double()).exponent.long()
    normalised = total << (32 - length).clamp(min=0) >> (length - 32).clamp(min=0)
    return below, table[below], normalised & INT32_MAX, length - 1 - _SUM_BITS


def _reciprocal(x: Tensor) -> Tensor:
    half = (x + (1 << 31)) >> 1
    estimate = 1515870810 + multiply(half, -1010580540)
    for _ in range(3):
        error = (1 << 29) - multiply(estimate, half)
        estimate = estimate + shift_left(multiply(error, estimate), 2)
    return shift_left(estimate, 1)


@operator("Tensor input, Tensor exponentials, float input_scale", like("input"))
def softmax(a: Arguments) -> Tensor:
    """`input_scale` is what the table was made from, for kernels that do without it."""
    _, exponential, fraction, octaves = _summarise(a)
    share = round_right(multiply(exponential, _reciprocal(fraction)), 23 + octaves)
    return (share.clamp(0, 255) - 128).to(torch.int8)


@operator(
    "Tensor input, Tensor exponentials, int input_step, int octave_step, int output_zero_point",
    like("input"),
)
def log_softmax(a: Arguments) -> Tensor:
    below, _, fraction, logarithm = _summarise(a)
    mantissa = (fraction >> 16) + (1 << 15)
    for _ in range(16):
        mantissa = mantissa * mantissa >> 15
        carry = mantissa >> 16
        logarithm, mantissa = 2 * logarithm + carry, mantissa >> carry
    log_sum = (logarithm * a.octave_step >> 16).clamp(max=1 << 25)
    y = round_right(-below * a.input_step - log_sum, 16) + a.output_zero_point
    return y.clamp(-128, 127).to(torch.int8)


@operator(
    "Tensor input, Tensor gain, Tensor offset, int epsilon, int shift, int output_zero_point, "
    "int[] clamp",
    like("input"),
)
def layer_norm(a: Arguments) -> Tensor:
    x, length = a.input.long(), a.input.shape[-1]
    total, squares = x.sum(-1, keepdim=True), (x * x).sum(-1, keepdim=True)
    variance = (length * squares - total * total) * 256 + a.epsilon
    shift = torch.full_like(variance, 6)
    while (over := variance >= 1 << 30).any():
        variance, shift = torch.where(over, variance >> 2, variance), shift - over.long()
    while (under := variance < 1 << 28).any():
        variance, shift = torch.where(under, variance << 2, variance), shift + under.long()
    inverse = ((1 << 30) - 1) // variance.double().sqrt().long() << 15
    normalised = scale(x * length - total, inverse, shift)
    y = round_right(multiply(normalised, a.gain.long()) + a.offset, a.shift)
    return (y + a.output_zero_point).clamp(*a.clamp).to(torch.int8)
