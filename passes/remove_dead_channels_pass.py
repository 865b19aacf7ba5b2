"""Removes channels that provably cannot change any output bit.

A channel goes if it is constant, and the next layer's bias can take its place; or if nothing
reads it. Channels are followed from a convolution or linear layer, through layers that keep
channels apart, to the next convolution or linear layer.
"""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from cortex_m.ir import Graph, Layer, Probe
from cortex_m.ops.arithmetic import INT32_MAX
from cortex_m.ops.convolution import Conv2d, Convolution, DepthwiseConv2d, Linear, Weighted, Weights
from cortex_m.ops.elementwise import Lookup
from cortex_m.ops.movement import Reshape
from cortex_m.ops.pooling import Pool, Sum
from cortex_m.passes.program_pass import ProgramPass

Mask = NDArray[np.bool_]

_CHANNELWISE = (Lookup, Pool, Sum, DepthwiseConv2d, Reshape)


def _mixes_channels(layer: Layer) -> bool:
    op = layer.operator
    return isinstance(op, Linear) or (isinstance(op, Conv2d) and op.groups == 1)


def _keeps_channels_apart(layer: Layer) -> bool:
    same = layer.input.shape[-1:] == layer.output.shape[-1:]
    return same and isinstance(layer.operator, _CHANNELWISE)


def _chains(graph: Graph) -> list[list[Layer]]:
    readers, chains = graph.readers(), []
    for first in graph.layers:
        chain = [first]
        while _mixes_channels(first) and len(first.inputs) == 1:
            (reader, *others) = readers[chain[-1].output] or [None]
            if others or reader is None or reader.input is not chain[-1].output:
                break
            chain.append(reader)
            if _mixes_channels(reader):
                chains.append(chain)
            if not _keeps_channels_apart(reader):
                break
    return chains


def constant_outputs(op: Weighted, dtype: torch.dtype) -> Mask:
    """Channels whose least and greatest possible sums give the same output."""
    inputs = np.array([torch.iinfo(dtype).min, torch.iinfo(dtype).max]) - op.input_zero_point
    products = op.weights.matrix[..., None] * inputs
    extremes = np.stack([products.min(2).sum(1), products.max(2).sum(1)])
    least, greatest = op.to_output(torch.from_numpy(extremes))
    may_wrap = op.wraps & (abs(extremes + op.weights.bias) > INT32_MAX).any(0)
    return (least == greatest).numpy() & ~may_wrap


def _dead_channels(chain: list[Layer]) -> tuple[Mask, NDArray[np.int64]]:
    """The channels that can go, and what each constant one holds above the zero point."""
    *earlier, last = chain
    reader = last.operator
    assert isinstance(reader, Weighted)
    unread = ~reader.weights.matrix.reshape(-1, last.input.shape[-1]).any(axis=0)
    fixed = np.zeros_like(unread)
    for layer in earlier:
        if isinstance(layer.operator, Weighted):
            fixed |= constant_outputs(layer.operator, layer.input.dtype)
    if not fixed.any():
        return unread, np.zeros(len(fixed), np.int64)

    # A fixed channel is the same for every input, so one run shows it. Padding can still make it
    # vary from pixel to pixel, and then no bias can stand in for it.
    source = chain[0].input
    zeros = torch.zeros(1, *source.shape, dtype=source.dtype)
    (result,) = Graph([source], earlier, [last.input]).run([zeros])
    seen = result.numpy().reshape(-1, len(fixed)).astype(np.int64) - reader.input_zero_point
    fixed &= (seen == seen[0]).all(axis=0)
    if isinstance(reader, Convolution) and any(reader.sliding.before + reader.sliding.after):
        fixed &= seen[0] == 0
    return unread | fixed, seen[0] * fixed


def _keep_outputs(weights: Weights, keep: Mask) -> Weights:
    scales = keep if weights.is_per_channel else slice(None)
    return Weights(
        weights.matrix[keep], weights.bias[keep], weights.multiplier[scales], weights.shift[scales]
    )


def _keep_inputs(weights: Weights, keep: Mask, constants: NDArray[np.int64]) -> Weights:
    """What the others contributed moves into the bias."""
    matrix = weights.matrix.reshape(len(weights.matrix), -1, len(keep))
    bias = weights.bias + (matrix[..., ~keep] * constants[~keep]).sum(axis=(1, 2))
    kept = matrix[..., keep].reshape(len(matrix), -1)
    return replace(weights, matrix=kept, bias=bias.astype(weights.bias.dtype))


def _narrowed_probe(probe: Probe, keep: Mask) -> Probe:
    pixel, channel = probe.index // len(keep), probe.index % len(keep)
    kept = torch.from_numpy(keep)
    index = pixel * int(keep.sum()) + kept.cumsum(0)[channel] - 1
    return replace(probe, index=torch.where(kept[channel] & (probe.index >= 0), index, -1))


def _narrow(chain: list[Layer], keep: Mask, constants: NDArray[np.int64]) -> None:
    *earlier, last = chain
    for layer in earlier:
        op, shape = layer.operator, (*layer.output.shape[:-1], int(keep.sum()))
        if isinstance(op, Weighted):
            layer.operator = replace(op, weights=_keep_outputs(op.weights, keep))
        elif isinstance(op, Reshape):
            layer.operator = Reshape(shape)
        layer.output.shape = shape
        layer.probe = layer.probe and _narrowed_probe(layer.probe, keep)
    reader = last.operator
    assert isinstance(reader, Weighted)
    last.operator = replace(reader, weights=_keep_inputs(reader.weights, keep, constants))


def remove_dead_channels(graph: Graph) -> bool:
    chains, changed = _chains(graph), False
    while True:
        progress = False
        for chain in chains:
            dead, constants = _dead_channels(chain)
            # Kernels work on eight channels at a time, and are slower on an odd few.
            spare = (int(dead.sum()) - len(dead)) % 8 if not dead.all() else 8
            dead[np.flatnonzero(dead)[:spare]] = False
            if dead.any():
                _narrow(chain, ~dead, constants)
                progress = changed = True
        if not progress:
            return changed


class RemoveDeadChannelsPass(ProgramPass):
    def rewrite(self, graph: Graph) -> bool:
        return remove_dead_channels(graph)
