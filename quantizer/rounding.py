"""Rounds weights with the calibration data in view, and corrects biases for what is left.

Adaptive rounding takes a layer's inputs one at a time, and lets the weights not yet rounded make up
for each error, as far as their inputs are correlated (Frantar et al., "GPTQ", 2022). The mean error
needs no such help: bias correction removes it.

Both trade errors at small outputs for errors at large ones, which is a bad trade just before a
logarithm or a root. Such layers are left alone, as is any that would make the model compute NaN.
"""

from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.quantizer import domains
from cortex_m.quantizer.cortex_m_quantizer import CortexMQuantizer
from cortex_m.quantizer.editing import Calls, watch
from cortex_m.quantizer.layers import Projection, WeightedLayer, unshared

# Covariances take depth^2 memory and depth^3 time, so deeper layers round to nearest.
_DEEPEST = 2400
_BLOCK = 64
_INT8 = range(-127, 128)

_Layer = WeightedLayer | Projection


class Moments:
    """Of a layer's patches, about the first call's mean so that float32 keeps its precision."""

    def __init__(self, first: Tensor, covariance: bool) -> None:
        groups, depth, _ = first.shape
        self.origin = first.mean(2, keepdim=True)
        self.count = 0
        self.total = torch.zeros(groups, depth, 1, dtype=torch.float64)
        self.products = torch.zeros(groups, depth, depth) if covariance else None

    def add(self, patches: Tensor) -> None:
        patches = patches - self.origin
        self.count += patches.shape[2]
        self.total += patches.sum(2, keepdim=True)
        if self.products is not None:
            self.products.baddbmm_(patches, patches.mT)

    @property
    def mean(self) -> Tensor:
        return self.origin + self.total / self.count

    def scatter(self, about_mean: bool) -> Tensor:
        assert self.products is not None
        offset = self.total / self.count
        covariance = self.products.double() / self.count - offset @ offset.mT
        return covariance if about_mean else covariance + self.mean @ self.mean.mT


def damped(scatter: Tensor, samples: int) -> Tensor:
    """The fewer the samples, the less their correlations are trusted."""
    depth, variance = scatter.shape[1], scatter.diagonal(dim1=1, dim2=2)
    damping = (0.01 + 0.1 * min(depth / samples, 10)) * variance.mean(1).clamp(min=0) + 1e-20
    return scatter + damping[:, None, None] * torch.eye(depth)


def round_adaptively(
    weight: Tensor, scatter: Tensor, samples: int, grid: range, keeps_peaks: bool = False
) -> Tensor:
    """`weight` is [groups, outputs, depth], in steps.

    If it `keeps_peaks`, the largest keep their place at the `grid`'s ends, and so the scale.
    """
    depth, lowest, highest = weight.shape[2], grid[0], grid[-1]
    order = scatter.diagonal(dim1=1, dim2=2).sum(0).argsort(descending=True, stable=True)
    scatter = damped(scatter, samples)[:, order][:, :, order]
    lower, failed = torch.linalg.cholesky_ex(scatter.flip(1, 2))
    if failed.any():
        return weight.round().clamp(lowest, highest)
    # Row i of the inverse's upper Cholesky factor spreads error i over the later weights.
    spread = torch.linalg.solve_triangular(lower.flip(1, 2), torch.eye(depth).double(), upper=True)
    spread = spread / spread.diagonal(dim1=1, dim2=2)[..., None]

    weight = weight[:, :, order].clone()
    pinned, nearest = (weight.abs() > highest - 0.001) & keeps_peaks, weight.round()
    for start in range(0, depth, _BLOCK):
        end = min(start + _BLOCK, depth)
        errors = torch.empty_like(weight[:, :, start:end])
        for i in range(start, end):
            column = weight[:, :, i]
            chosen = torch.where(
                pinned[:, :, i], nearest[:, :, i], column.round().clamp(lowest, highest)
            )
            errors[:, :, i - start] = column - chosen
            weight[:, :, i:end] -= errors[:, :, i - start, None] * spread[:, None, i, i:end]
        weight[:, :, end:] -= errors @ spread[:, start:end, end:]
    return weight.round()[:, :, order.argsort()]


def _undo_where_not_finite(
    model: GraphModule, calls: Calls, originals: dict[_Layer, tuple[Tensor, Tensor]]
) -> None:
    """Restores the layers that lead up to any function whose argument has left its domain."""
    partial = set(domains.partial_functions(model))
    failed: set[Node] = set()

    def see(node: Node, result: Any) -> None:
        if node in partial and not result.isfinite().all():
            failed.add(node)

    def leading_to(nodes: set[Node]) -> list[_Layer]:
        earlier = domains.upstream(nodes)
        return [layer for layer in originals if layer.node in earlier]

    while leading_to(partial):
        watch(model, calls, see)
        if not (culprits := leading_to(failed)):
            return
        for layer in culprits:
            layer.store(*originals.pop(layer))


def sensitive_nodes(model: GraphModule) -> Collection[Node]:
    """Those whose errors reach a logarithm or a root undiminished."""
    return domains.upstream(domains.partial_functions(model), through=domains.keeps_errors)


def moments_of(
    model: GraphModule,
    calls: Calls,
    layers: Collection[WeightedLayer],
    projections: Collection[Projection],
    adaptive: Collection[_Layer],
) -> dict[_Layer, Moments]:
    """Only the `adaptive` ones get their covariances."""
    moments: dict[_Layer, Moments] = {}
    recurrent_inputs: dict[Node, Any] = {x: None for own in projections for x in own.node.args[:2]}

    def add(layer: _Layer, patches: Tensor) -> None:
        if layer not in moments:
            moments[layer] = Moments(patches, layer in adaptive and patches.shape[1] <= _DEEPEST)
        moments[layer].add(patches)

    def see(node: Node, result: Any) -> None:
        for layer in map(WeightedLayer, node.users):
            if layer in layers and layer.input is node:
                add(layer, layer.patches(result))
        if node in recurrent_inputs:
            recurrent_inputs[node] = result
        for own in projections if isinstance(result, tuple) else ():
            if own.node is node:
                x, initial = (recurrent_inputs[x] for x in node.args[:2])
                add(own, own.patches(x, initial, result[0]))

    watch(model, calls, see)
    return moments


def round_weights(
    model: GraphModule,
    calls: Calls,
    quantizer: CortexMQuantizer,
    *,
    bias_correction: bool = True,
    adaptive_rounding: bool = True,
) -> None:
    """Puts a canonical graph's weights on their int8 grid, in place."""
    if not (bias_correction or adaptive_rounding):
        return
    partial = domains.partial_functions(model)
    if partial and isinstance(calls, Iterator):
        calls = list(calls)  # they are read again, as a check
    sensitive = sensitive_nodes(model)
    layers = {layer for layer in WeightedLayer.all_in(model) if not layer.is_transposed}
    layers = {layer for layer in layers if layer.node not in sensitive}
    # A cell that is called at each step shares its biases too, and each call has its own mean.
    projections = unshared(Projection.all_in(model))
    unrepeated: set[_Layer] = {*unshared(WeightedLayer.all_in(model)), *projections}
    adaptive = unrepeated if adaptive_rounding else ()
    moments = moments_of(model, calls, layers, projections, adaptive)
    originals = {layer: (layer.weight(), layer.bias()) for layer in moments if partial}
    for layer, seen in moments.items():
        shape, weight, bias = layer.weight().shape, layer.weight().flatten(2), layer.bias()
        peaks = weight.abs().amax(2, keepdim=True)
        steps = ((peaks if quantizer.is_per_channel(layer.node) else peaks.max()) / 127).clamp(
            min=1e-30
        )
        if seen.products is None:
            rounded = (weight / steps).round() * steps
        else:
            scatter = seen.scatter(about_mean=bias_correction)
            rounded = steps * round_adaptively(
                weight / steps, scatter, seen.count, _INT8, keeps_peaks=True
            )
        if bias_correction:
            bias = bias + ((weight - rounded) @ seen.mean).flatten()
        layer.store(rounded.reshape(shape), bias)
    _undo_where_not_finite(model, calls, originals)
    model.recompile()
