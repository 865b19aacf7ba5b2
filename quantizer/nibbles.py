"""Rounds weights to 4 bits, with a scale for each channel.

So few steps are better spent on the bulk of the weights than on the largest, so each channel takes
the scale that clips for the least error. The rounding then compensates, as in rounding.py.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops.convolution import NIBBLES
from cortex_m.quantizer.editing import Calls
from cortex_m.quantizer.layers import WeightedLayer, unshared
from cortex_m.quantizer.rounding import (
    Moments,
    damped,
    moments_of,
    round_adaptively,
    sensitive_nodes,
)

_LOWEST, _HIGHEST = NIBBLES[0], NIBBLES[-1]
_CLIPPINGS = torch.linspace(0.3, 1, 29).tolist()  # shares of the step that clips nothing
# Compensation moves weights about, so its best step is near that of plain rounding, but not at it.
_NEIGHBOURS = (0.9, 1.0, 1.1, 1.2)


@dataclass(frozen=True)
class Nibbles:
    """A layer's weights are `integers * steps`. Both have the shape that its node gives them."""

    integers: Tensor
    steps: Tensor
    bias: Tensor


def can_take_nibbles(model: GraphModule) -> list[WeightedLayer]:
    """A depthwise layer has too few weights for each channel to pay for that channel's scale."""
    sensitive = sensitive_nodes(model)
    return [
        layer
        for layer in WeightedLayer.all_in(model)
        if layer.node not in sensitive and not (layer.groups > 1 and layer.weight().shape[2] == 1)
    ]


def _nearest(weight: Tensor, steps: Tensor) -> Tensor:
    return (weight / steps).round().clamp(_LOWEST, _HIGHEST)


def _best(options: Tensor, errors: Tensor) -> Tensor:
    """Each channel's. Both are [options, groups, outputs, ...]."""
    return options.take_along_dim(errors.argmin(0, keepdim=True), 0)[0]


def _clipping_steps(weight: Tensor, importance: Tensor | float) -> Tensor:
    """`importance` is what a squared error counts for, by its place in the depth."""
    whole = torch.maximum(weight / _HIGHEST, weight / _LOWEST).amax(2, keepdim=True)
    steps = torch.stack([whole * share for share in _CLIPPINGS]).clamp(min=1e-30)
    errors = ((weight - _nearest(weight, x) * x).square() * importance for x in steps)
    return _best(steps, torch.stack([error.sum(2, keepdim=True) for error in errors]))


def _compensated(weight: Tensor, seen: Moments, about_mean: bool) -> tuple[Tensor, Tensor]:
    """The integers and the steps."""
    scatter = seen.scatter(about_mean)
    trusted = damped(scatter, seen.count)
    plain = _clipping_steps(weight, trusted.diagonal(dim1=1, dim2=2)[:, None])
    steps = torch.stack([plain * factor for factor in _NEIGHBOURS])
    # All the steps are tried in one pass, as if they were more channels.
    together = round_adaptively(torch.cat(list(weight / steps), 1), scatter, seen.count, NIBBLES)
    integers = torch.stack(together.chunk(len(steps), 1))
    error = weight - integers * steps
    errors = (error @ trusted * error).sum(3, keepdim=True)
    return _best(integers, errors), _best(steps, errors)


def round_to_nibbles(
    model: GraphModule,
    calls: Calls,
    layers: list[WeightedLayer],
    *,
    bias_correction: bool,
    adaptive_rounding: bool,
) -> dict[Node, Nibbles]:
    """For these layers of a canonical graph, which is not changed."""
    found = {}
    adaptive = unshared(layers) if adaptive_rounding else []
    moments = moments_of(model, calls, {x for x in layers if not x.is_transposed}, [], adaptive)
    for layer in layers:
        shape, weight, bias = layer.weight().shape, layer.weight().flatten(2), layer.bias()
        seen = moments.get(layer)
        if seen and seen.products is not None:
            integers, steps = _compensated(weight, seen, about_mean=bias_correction)
        else:
            steps = _clipping_steps(weight, 1.0)
            integers = _nearest(weight, steps)
        if seen and bias_correction:
            bias = bias + ((weight - integers * steps) @ seen.mean).flatten()
        integers, steps = (
            layer.as_written(x.reshape(shape)) for x in (integers, steps.expand_as(weight))
        )
        found[layer.node] = Nibbles(integers.int(), steps, bias.float())
    return found
