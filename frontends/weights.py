"""From a layer's constants to integers that cannot overflow."""

import numpy as np
import torch
from torch import Tensor

from cortex_m.frontends.values import Constant, NotConvertible
from cortex_m.ops.arithmetic import INT32_MAX, fixed_point
from cortex_m.ops.convolution import Weights

# Below this gain from sums to outputs, a whole sum of products moves an output by a small fraction
# of a step. A dead channel's scale is raised to it, which keeps the fast rescaling for its layer.
_LEAST_GAIN = 2.0**-21
_LARGEST_BIAS = 1 << 29


def constant(x: object, what: str) -> Constant:
    if not isinstance(x, Constant):
        raise NotConvertible(f"its {what} must be constant")
    return x


def row_steps(matrix: Constant) -> Tensor:
    """The scale of each row, or one for all: the given ones if they suit int8 kernels."""
    peaks = matrix.value.double().abs().amax(1)
    if matrix.integers is None or matrix.step is None:
        return (peaks.max() / 127).clamp(min=1e-30).reshape(1)
    steps = matrix.step.amax(1)
    in_steps = _in_steps(matrix, steps)
    if in_steps.min() < -128 or in_steps.max() > 127:
        steps = (peaks / 127).clamp(min=1e-30)
    return steps[:1] if (steps == steps[0]).all() else steps


def _in_steps(matrix: Constant, steps: Tensor) -> Tensor:
    """Integers stay as they arrived, unless their row has to take another scale."""
    if matrix.integers is None or matrix.step is None:
        return (matrix.value.double() / steps[:, None]).round()
    return (matrix.integers * (matrix.step / steps[:, None])).round()


def rounded(matrix: Constant, steps: Tensor) -> np.ndarray:
    return _in_steps(matrix, steps).to(torch.int8).contiguous().numpy()


def multipliers(gains: Tensor) -> tuple[np.ndarray, np.ndarray]:
    multiplier, shift = zip(*map(fixed_point, gains.tolist()), strict=True)
    return np.array(multiplier, np.int32), np.array(shift, np.int8)


def integer_weights(
    matrix: Constant, bias: Tensor | None, input_scale: float, output_scale: float
) -> Weights:
    """`matrix` is [channels, depth]."""
    steps = row_steps(matrix)
    bias = torch.zeros(len(matrix.value)) if bias is None else bias
    # Past this a bias saturates the output whatever the input, so it need be no larger.
    reach = matrix.value.double().abs().sum(1) * 255 * input_scale + 256 * output_scale
    bias = torch.maximum(torch.minimum(bias.double(), 2 * reach), -2 * reach)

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
