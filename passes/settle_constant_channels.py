"""Gives a channel whose output never changes ordinary weights for that same output.

A converter leaves such a channel a tiny scale and a huge bias, which would cost its whole layer the
fast rescaling.
"""

from dataclasses import replace

import numpy as np
import torch

from cortex_m.ir import Graph
from cortex_m.ops.arithmetic import fixed_point
from cortex_m.ops.convolution import Weighted, Weights
from cortex_m.passes.remove_dead_channels_pass import constant_outputs

_STEP = 4  # of a sum, for each step of the output


def _settled(op: Weighted, fixed: np.ndarray) -> Weighted:
    old, (multiplier, shift) = op.weights, fixed_point(1 / _STEP)
    outputs = op.to_output(torch.zeros(op.channels, dtype=torch.int64)).long().numpy()
    weights = Weights(
        np.where(fixed[:, None], 0, old.matrix),
        np.where(fixed, _STEP * (outputs - op.output_zero_point), old.bias).astype(old.bias.dtype),
        np.where(fixed, multiplier, old.multiplier),
        np.where(fixed, shift, old.shift),
    )
    return replace(op, weights=weights)


def settle_constant_channels(graph: Graph) -> None:
    for layer in graph.layers:
        op = layer.operator
        if isinstance(op, Weighted) and op.weights.is_per_channel:
            if (fixed := constant_outputs(op, layer.input.dtype)).any():
                layer.operator = _settled(op, fixed)
