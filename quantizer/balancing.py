"""Brings the parts of a concatenation to one range, where the layers that read it can undo that."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import Calls, watch
from cortex_m.quantizer.features import scaled_early
from cortex_m.quantizer.layers import WeightedLayer

# A part is left as it is unless the largest is this many times its size.
_UNEVEN = 4


def _readers(cat: Node) -> list[WeightedLayer]:
    """All of them, if each is a weighted layer whose channels are the joined axis."""
    rank, layers = len(aten.shape_of(cat)), list(map(WeightedLayer.of, cat.users))
    axis = aten.arguments_of(cat)["dim"] % rank
    suitable = [layer for layer in layers if layer and layer.channel_axis % rank == axis]
    return suitable if len(suitable) == len(layers) else []


def _gains(peaks: list[float], weights: list[float]) -> list[float]:
    """A small part grows, but only as far as the weights that read it are larger than the rest."""
    largest = max(peaks)
    usual_weight = weights[peaks.index(largest)]
    gains = [
        min(largest / peak, weight / usual_weight) if peak and usual_weight else 1
        for peak, weight in zip(peaks, weights, strict=True)
    ]
    return [gain if gain >= _UNEVEN else 1 for gain in gains]


def balance_concatenations(model: GraphModule, calls: Calls) -> bool:
    """Works in place on a canonical graph, which needs `refold` if this returns True."""
    nodes = roles.computed_nodes(model.graph)
    cats = [node for node in nodes if aten.name_of(node) == "cat" and _readers(node)]
    peaks = {part: 0.0 for cat in cats for part in cat.args[0]}

    def see(node: Node, result: Any) -> None:
        if node in peaks and result.numel():
            peaks[node] = max(peaks[node], float(result.abs().max()))

    if cats:
        watch(model, calls, see)
    changed = False
    for cat in cats:
        parts, layers = list(cat.args[0]), _readers(cat)
        sizes = [aten.shape_of(part)[layers[0].channel_axis] for part in parts]
        if not all(part in peaks for part in parts) or not all(sizes):
            continue
        by_channel = [layer.weight().abs().amax((1, 3)).flatten() for layer in layers]
        weights = [float(x.max()) for x in torch.stack(by_channel).amax(0).split(sizes)]
        gains = torch.tensor(_gains([peaks[part] for part in parts], weights), dtype=torch.float64)
        if (gains == 1).all():
            continue
        zero = torch.zeros(())
        cat.update_arg(
            0, [scaled_early(x, cat, g, zero) for x, g in zip(parts, gains, strict=True)]
        )
        undone = 1 / gains.repeat_interleave(torch.tensor(sizes))
        for layer in layers:
            layer.store(layer.weight() * undone.reshape(layer.groups, 1, -1, 1), layer.bias())
        changed = True
    return changed
