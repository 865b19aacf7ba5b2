"""Cross-layer equalisation: rescales the channels between two layers so that one scale suits all.

Dividing a channel by s in one layer and multiplying it by s in the next changes nothing in float,
so long as what lies between commutes with scaling: ReLU and pooling do, ReLU6 does not. Each pair
takes the candidate with the least rounding noise on the calibration data, and no change is one of
the candidates.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.ops.convolution import NIBBLES
from cortex_m.quantizer import roles
from cortex_m.quantizer.cortex_m_quantizer import CortexMQuantizer
from cortex_m.quantizer.editing import Calls, watch
from cortex_m.quantizer.layers import WeightedLayer, unshared

_SWEEPS = 3
_EXPONENTS = (0.0, 0.25, 0.5)
# A channel that is quiet on the calibration data may not be in use, so no range counts as less
# than this share of the largest.
_QUIETEST = 1 / 16


@dataclass
class _Channels:
    """Statistics of a layer's input, per channel."""

    count: int
    total: Tensor
    squares: Tensor
    active: Tensor
    peak: Tensor

    @classmethod
    def of(cls, x: Tensor, axis: int) -> "_Channels":
        x = x.movedim(axis, 0).reshape(x.shape[axis], -1)
        total, squares, active = (part.sum(1).double() for part in (x, x * x, x != 0))
        return cls(x.shape[1], total, squares, active, x.abs().amax(1).double())

    def merge(self, other: "_Channels") -> "_Channels":
        return _Channels(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            self.active + other.active,
            torch.maximum(self.peak, other.peak),
        )

    @property
    def variance(self) -> Tensor:
        return (self.squares / self.count - (self.total / self.count) ** 2).clamp(min=0)

    def divide(self, scale: Tensor) -> None:
        self.total, self.squares = self.total / scale, self.squares / scale**2
        self.peak = self.peak / scale


def _channel_axis_after(node: Node, axis: int) -> int | None:
    """Where the channels are after `node`, if scaling them commutes with it."""
    name, before = aten.name_of(node), aten.shape_of(node.all_input_nodes[0])
    if name in ("relu", "leaky_relu"):
        return axis
    if name in ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"):
        return axis if axis == len(before) - 3 else None
    if name == "constant_pad_nd":
        a = aten.arguments_of(node)
        return axis if not a["value"] and len(a["pad"]) // 2 < len(before) - axis else None
    if name == "mean":
        dims = aten.arguments_of(node).get("dim") or [0]
        return axis if min(dim % len(before) for dim in dims) > axis else None
    if name in ("flatten", "reshape", "squeeze", "unsqueeze"):
        return axis if aten.shape_of(node)[: axis + 1] == before[: axis + 1] else None
    return None


def _next_layer(layer: WeightedLayer) -> WeightedLayer | None:
    node: Node | None = layer.node
    axis: int | None = layer.channel_axis % len(aten.shape_of(layer.node))
    while node is not None and axis is not None:
        rank, node = len(aten.shape_of(node)), roles.only_user(node)
        if node is None or node.op != "call_function":
            return None
        if following := WeightedLayer.of(node):
            return following if following.channel_axis % rank == axis else None
        axis = _channel_axis_after(node, axis)
    return None


class _Grid(NamedTuple):
    """What a layer's weights will be rounded to."""

    is_per_channel: bool
    highest: int

    def steps(self, peaks: Tensor) -> Tensor:
        return (peaks if self.is_per_channel else peaks.max().expand(peaks.shape)) / self.highest


def _best_scale(
    weights: tuple[Tensor, Tensor], inputs: tuple[_Channels, _Channels], grids: list[_Grid]
) -> Tensor:
    (first, second), (before, between) = weights, inputs
    produced = first.abs().amax((2, 3)).flatten()
    consumed = second.abs().amax(3)
    # How strongly noise in a channel reaches the second layer's output, and in a weight its own.
    gain = second.square().sum((1, 3)).flatten() * between.active / between.count
    exposure = before.variance.reshape(len(first), -1).sum(1) * first.shape[3]
    exposure = exposure.repeat_interleave(first.shape[1])

    def noise(scale: Tensor) -> float:
        grouped = scale.reshape(len(second), 1, -1)
        first_steps = grids[0].steps(produced / scale)
        activation_step = (between.peak / scale).max() / 255
        second_steps = grids[1].steps((consumed * grouped).amax(2))
        variance = (between.variance / scale**2).reshape(len(second), -1).sum(1, keepdim=True)
        upstream = (first_steps**2 * exposure + activation_step**2) * scale**2 * gain
        return float(upstream.sum() + (second_steps**2 * variance).sum() * second.shape[3])

    ranges = [
        r.clamp(min=float(r.max()) * _QUIETEST + 1e-30)
        for r in (produced, between.peak, consumed.amax(1).flatten())
    ]
    candidates = [
        ranges[0] ** a * ranges[1] ** b / ranges[2] ** c
        for a, b, c in product(_EXPONENTS, repeat=3)
    ]
    candidates = [scale / scale.log().mean().exp() for scale in candidates]
    best = min(candidates, key=noise)
    return best if noise(best) < 0.98 * noise(candidates[0]) else candidates[0]


def equalize(
    model: GraphModule, calls: Calls, quantizer: CortexMQuantizer, *, nibbles: Collection[Node] = ()
) -> None:
    """Equalises a canonical graph in place. `calls` yields tuples of inputs, and is read once.

    `nibbles` are the layers whose weights will take 4 bits.
    """
    layers = unshared(WeightedLayer.all_in(model))
    pairs = [(first, second) for first in layers if (second := _next_layer(first)) in layers]
    involved = {layer for pair in pairs for layer in pair if layer}
    statistics: dict[WeightedLayer, _Channels] = {}

    def see(node: Node, result: Any) -> None:
        for layer in map(WeightedLayer, node.users):
            if layer in involved and layer.input is node:
                seen = _Channels.of(result, layer.channel_axis)
                statistics[layer] = statistics[layer].merge(seen) if layer in statistics else seen

    def grid_of(node: Node) -> _Grid:
        if node in nibbles:
            return _Grid(True, NIBBLES[-1])
        return _Grid(quantizer.is_per_channel(node), 127)

    if not pairs:
        return
    watch(model, calls, see)
    weights = {layer: layer.weight() for layer in involved}
    biases = {layer: layer.bias() for layer in involved}
    for _, (first, second) in product(range(_SWEEPS), pairs):
        assert second is not None
        scale = _best_scale(
            (weights[first], weights[second]),
            (statistics[first], statistics[second]),
            [grid_of(first.node), grid_of(second.node)],
        )
        weights[first] = weights[first] / scale.reshape(first.groups, -1, 1, 1)
        biases[first] = biases[first] / scale
        weights[second] = weights[second] * scale.reshape(second.groups, 1, -1, 1)
        statistics[second].divide(scale)
    for layer in layers:
        if layer in involved:
            layer.store(weights[layer], biases[layer])
    model.recompile()
