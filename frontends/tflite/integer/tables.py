"""Functions of an int8 less its zero point, in the fixed point of TensorFlow Lite Micro."""

import math

import torch
from torch import Tensor

from cortex_m.frontends.tflite.integer.scales import multiplier_of
from cortex_m.frontends.values import NotConvertible
from cortex_m.ir import Quantization
from cortex_m.ops.arithmetic import INT32_MAX, round_right, scale, shift_left, shift_right
from cortex_m.ops.normalization import exp_of_negative, reciprocal
from cortex_m.ops.tflite.rows import inverse_root

_INPUT_BITS = 27


def _in_q27(x: Tensor, given: Quantization) -> tuple[Tensor, int]:
    """Also the magnitude of `x` from which a result is simply the least or the greatest."""
    multiplier, shift = multiplier_of(given.scale * 2**_INPUT_BITS)
    reach = math.floor(15 * 2.0 ** (_INPUT_BITS - shift))
    return scale(x.clamp(-reach, reach), multiplier, shift), reach


def _saturated(y: Tensor, x: Tensor, reach: int) -> Tensor:
    return torch.where(x <= -reach, -128, torch.where(x >= reach, 127, y))


def logistic(x: Tensor, given: Quantization) -> Tensor:
    real, reach = _in_q27(x, given)
    upper = reciprocal(exp_of_negative(-real.abs(), _INPUT_BITS))
    y = torch.where(real > 0, upper, INT32_MAX - upper).where(real != 0, 1 << 30)
    return _saturated(shift_right(y, 23) - 128, x, reach)


def tanh(x: Tensor, given: Quantization) -> Tensor:
    """2 / (1 + exp(-2x)) - 1. Reading x with one fraction bit fewer doubles it."""
    real, reach = _in_q27(x, given)
    half = reciprocal(exp_of_negative(-real.abs(), _INPUT_BITS - 1)) - (1 << 30)
    return _saturated(shift_right(shift_left(half, 1) * real.sign(), 24), x, reach)


def hard_swish(x: Tensor, given: Quantization, to: Quantization) -> Tensor:
    """In 16 bits throughout, from x raised by 7."""

    def times(a: Tensor, multiplier: int) -> Tensor:
        return round_right(a * min((multiplier + (1 << 15)) >> 16, 0x7FFF), 15)

    def raised(a: Tensor, bits: int) -> Tensor:
        return (a << bits).clamp(-32768, 32767)

    fine = given.scale / 128
    multiplier, shift = multiplier_of(fine / to.scale)
    if shift > 0:
        raise NotConvertible("its output's scale is too fine for its input's")
    to_thirds, thirds_shift = multiplier_of(fine / (3 / 32768))
    if thirds_shift > 0:
        thirds = raised(times(raised(x << 7, thirds_shift - 1), to_thirds), 1)
    else:
        thirds = shift_right(times(x << 7, to_thirds), -thirds_shift)
    product = ((thirds + (1 << 15)) >> 1) * times(x << 7, multiplier)
    return shift_right(product.div(1 << 15, rounding_mode="trunc"), -shift) + to.zero_point


def rsqrt(x: Tensor, given: Quantization, to: Quantization) -> Tensor:
    """Below zero, where TensorFlow Lite Micro stops with an error, it is as at zero."""
    multiplier, shift = multiplier_of(1 / (math.sqrt(given.scale) * to.scale))
    inverse, inverse_shift = inverse_root(x.clamp(min=1))
    in_q20 = scale(torch.ones_like(x), inverse, inverse_shift + 20)
    return (scale(in_q20, multiplier, shift - 20) + to.zero_point).where(x > 0, 127)
