"""From a layer's constants to integers that cannot overflow."""

import numpy as np
import torch
from torch import Tensor

from cortex_m.frontends.values import Constant, NotConvertible
from cortex_m.ir import Quantization
from cortex_m.ops.arithmetic import HIGHEST_LONG_SHIFT, INT32_MAX, Rounding, fixed_point
from cortex_m.ops.convolution import (
    INPUT_REACH,
    LOWEST_WEIGHT,
    MOST_NIBBLE_CHANNELS,
    NIBBLE_STEP,
    Weights,
)

# Below this gain from sums to outputs, a whole sum of products moves an output by a small fraction
# of a step. A dead channel's scale is raised to it, which keeps the fast rescaling for its layer.
_LEAST_GAIN = 2.0**-21
_LARGEST_BIAS = 1 << 29
# What a multiplier and a shift can express, for long rounding too.
_WIDE_GAINS = (2.0**-32, 2.0**HIGHEST_LONG_SHIFT - 1)


def constant(x: object, what: str) -> Constant:
    if not isinstance(x, Constant):
        raise NotConvertible(f"its {what} must be constant")
    return x


def row_steps(matrix: Constant, dtype: torch.dtype = torch.int8) -> Tensor:
    """The scale of each row, or one for all: the given ones if they suit weights of that type."""
    peaks, highest = matrix.value.double().abs().amax(1), torch.iinfo(dtype).max
    if matrix.integers is None or matrix.step is None:
        return (peaks.max() / highest).clamp(min=1e-30).reshape(1)
    steps = matrix.step.amax(1)
    in_steps = _in_steps(matrix, steps)
    if in_steps.min() < LOWEST_WEIGHT[dtype] or in_steps.max() > highest:
        steps = (peaks / highest).clamp(min=1e-30)
    return steps[:1] if (steps == steps[0]).all() else steps


def _in_steps(matrix: Constant, steps: Tensor) -> Tensor:
    """Integers stay as they arrived, unless their row has to take another scale."""
    if matrix.integers is None or matrix.step is None:
        return (matrix.value.double() / steps[:, None]).round()
    return (matrix.integers * (matrix.step / steps[:, None])).round()


def rounded(matrix: Constant, steps: Tensor, dtype: torch.dtype = torch.int8) -> np.ndarray:
    return _in_steps(matrix, steps).to(dtype).contiguous().numpy()


def multipliers(gains: Tensor) -> tuple[np.ndarray, np.ndarray]:
    multiplier, shift = zip(*map(fixed_point, gains.tolist()), strict=True)
    return np.array(multiplier, np.int32), np.array(shift, np.int8)


def _plain_weights(
    matrix: Constant, bias: Tensor, input_scale: float, output_scale: float
) -> Weights:
    steps = row_steps(matrix)
    least = bias.abs() / (input_scale * _LARGEST_BIAS)
    if len(steps) > 1:
        steps = torch.maximum(steps, least).clamp(min=_LEAST_GAIN * output_scale / input_scale)
    else:
        steps = torch.maximum(steps, least.max())
    while True:
        weights = Weights(
            rounded(matrix, steps),
            (bias / (steps * input_scale)).round().numpy().astype(np.int32),
            *multipliers(steps * input_scale / output_scale),
        )
        if weights.largest_sum() < INT32_MAX:
            return weights
        steps = steps * 2  # tens of thousands of products: trade a bit of precision for safety


def _wide_weights(
    matrix: Constant, bias: Tensor, given: Quantization, to: Quantization
) -> tuple[Weights, Rounding]:
    least_gain, highest_gain = _WIDE_GAINS
    gain_per_step = given.scale / to.scale

    def at(steps: Tensor, rounding: Rounding) -> Weights | None:
        gains, biases = steps * gain_per_step, (bias / (steps * given.scale)).round()
        if biases.abs().max() > rounding.value:
            return None
        weights = Weights(
            rounded(matrix, steps, matrix.dtype),
            biases.numpy().astype(np.int32 if rounding is Rounding.DOUBLE else np.int64),
            *multipliers(gains if rounding is Rounding.DOUBLE else gains.clamp(max=highest_gain)),
        )
        return weights if weights.largest_sum(given.dtype) <= rounding.value else None

    steps = row_steps(matrix, matrix.dtype).clamp(min=2 * least_gain / gain_per_step)
    if weights := at(steps, Rounding.DOUBLE):
        return weights, Rounding.DOUBLE

    # One nearly dead channel, whose bias is huge in its tiny steps, should not cost the layer its
    # speed. With steps that fit such a bias in 30 bits, rounding a weight moves an output by at
    # most half a step.
    within_output = bias.abs().clamp(max=(1 << 15) * to.scale)
    least = within_output / (given.scale * (1 << 30))
    coarser = torch.maximum(steps, least if len(steps) > 1 else least.max())
    if weights := at(coarser, Rounding.DOUBLE):
        return weights, Rounding.DOUBLE

    while not (weights := at(steps, Rounding.LONG)):
        steps = steps * 2  # over a hundred thousand products of 16 bits by 16
    return weights, Rounding.LONG


def _useful_bias(
    matrix: Constant, bias: Tensor | None, given: Quantization, to: Quantization
) -> Tensor:
    bias = torch.zeros(len(matrix.value)) if bias is None else bias
    # Past this a bias saturates the output whatever the input, so it need be no larger.
    products = matrix.value.double().abs().sum(1) * INPUT_REACH[given.dtype] * given.scale
    reach = products + (1 << 8 * to.dtype.itemsize) * to.scale
    return torch.maximum(torch.minimum(bias.double(), 2 * reach), -2 * reach)


def nibble_weights(
    matrix: Constant, bias: Tensor | None, given: Quantization, to: Quantization
) -> Weights | None:
    """None unless the `matrix` has 4-bit weights, and the kernels for those can take the layer."""
    if not matrix.has_nibbles or matrix.step is None or len(matrix.value) > MOST_NIBBLE_CHANNELS:
        return None
    bias, unit = _useful_bias(matrix, bias, given, to), NIBBLE_STEP[given.dtype]
    least_gain = _LEAST_GAIN if given.dtype == torch.int8 else 2 * _WIDE_GAINS[0]
    steps = torch.maximum(matrix.step.amax(1) / unit, bias.abs() / (given.scale * _LARGEST_BIAS))
    steps = steps.clamp(min=least_gain * to.scale / given.scale)
    if not steps.isfinite().all():
        return None
    weights = Weights(
        rounded(matrix, steps * unit) * unit,
        (bias / (steps * given.scale)).round().numpy().astype(np.int32),
        *multipliers(steps * given.scale / to.scale),
    )
    return weights if weights.largest_sum(given.dtype) < INT32_MAX else None


def integer_weights(
    matrix: Constant, bias: Tensor | None, given: Quantization, to: Quantization
) -> tuple[Weights, Rounding]:
    """`matrix` is [channels, depth]. The rounding is long only if int32 sums could overflow."""
    bias = _useful_bias(matrix, bias, given, to)
    if given.dtype == matrix.dtype == to.dtype == torch.int8:
        return _plain_weights(matrix, bias, given.scale, to.scale), Rounding.DOUBLE
    if not bias.isfinite().all():
        raise NotConvertible("its weights and bias must be finite")
    return _wide_weights(matrix, bias, given, to)
