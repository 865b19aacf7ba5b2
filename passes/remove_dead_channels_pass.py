"""Removes channels that provably cannot change any output bit.

A channel goes if it is constant, and the next layer's bias can take its place; or if nothing
reads it. Channels are followed from a convolution or linear layer, through layers that keep
channels apart, to the next convolution or linear layer.
"""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from cortex_m.kernels.micro import MICRO_KERNELS
from cortex_m.kernels.weights import Weights
from cortex_m.ops import arithmetic, convolution, elementwise, movement, pooling
from cortex_m.ops.program import Layer, Program, Value
from cortex_m.passes.program_pass import ProgramPass

Mask = NDArray[np.bool_]

_CHANNELWISE = (elementwise.lookup, pooling.max_pool2d, pooling.avg_pool2d, pooling.sum)


def _mixes_channels(layer: Layer) -> bool:
    dense = layer.operator is convolution.conv2d and layer.arguments.groups == 1
    return dense or layer.operator is convolution.linear


def _keeps_channels_apart(layer: Layer) -> bool:
    same = layer.inputs[0].shape[-1:] == layer.outputs[0].shape[-1:]
    return same and layer.operator in (
        *_CHANNELWISE,
        convolution.depthwise_conv2d,
        movement.reshape,
    )


def _chains(program: Program) -> list[list[Layer]]:
    readers, chains = program.readers(), []
    for first in program.layers:
        chain = [first]
        while _mixes_channels(first) and not first.arguments.add:
            (reader, *others) = readers[chain[-1].outputs[0]] or [None]
            if others or reader is None or reader.inputs[0] is not chain[-1].outputs[0]:
                break
            chain.append(reader)
            if _mixes_channels(reader):
                chains.append(chain)
            if not _keeps_channels_apart(reader):
                break
    return chains


def _constant_outputs(layer: Layer) -> Mask:
    """Channels whose least and greatest possible sums give the same output."""
    a, weights = layer.arguments, convolution.weights_of(layer.arguments)
    ends = weights.matrix[..., None] * (np.array([-128, 127]) - a.input_zero_point)
    extremes = np.stack([ends.min(2).sum(1), ends.max(2).sum(1)]) + weights.bias
    multiplier, shift = torch.from_numpy(weights.multiplier), torch.from_numpy(weights.shift)
    scaled = arithmetic.scale(torch.from_numpy(extremes), multiplier, shift)
    least, greatest = (scaled + a.output_zero_point).clamp(*a.clamp)
    return (least == greatest).numpy()


def _dead_channels(chain: list[Layer]) -> tuple[Mask, NDArray[np.int64]]:
    """The channels that can go, and what each constant one holds above the zero point."""
    last = chain[-1]
    matrix = convolution.weights_of(last.arguments).matrix
    unread = ~matrix.reshape(-1, last.inputs[0].shape[-1]).any(axis=0)
    fixed = np.zeros_like(unread)
    for layer in chain[:-1]:
        if layer.operator in convolution.WEIGHTED:
            fixed |= _constant_outputs(layer)
    if not fixed.any():
        return unread, np.zeros(len(fixed), np.int64)

    # A fixed channel is the same for every input, so one run shows it. Padding can still make it
    # vary from pixel to pixel, and then no bias can stand in for it.
    source = chain[0].inputs[0]
    probe = Program([source], chain[:-1], chain[-2].outputs)
    seen = probe.run([torch.zeros(1, *source.shape, dtype=torch.int8)])[0].numpy()
    seen = seen.reshape(-1, len(fixed)).astype(np.int64) - last.arguments.input_zero_point
    fixed &= (seen == seen[0]).all(axis=0)
    if any(getattr(last.arguments, "padding", ())):
        fixed &= seen[0] == 0
    return unread | fixed, seen[0] * fixed


def _keep_outputs(weights: Weights, keep: Mask) -> Weights:
    scales = keep if len(weights.multiplier) > 1 else slice(None)
    return Weights(
        weights.matrix[keep], weights.bias[keep], weights.multiplier[scales], weights.shift[scales]
    )


def _narrow(chain: list[Layer], keep: Mask, constants: NDArray[np.int64]) -> None:
    source: Value = chain[0].inputs[0]
    # Unpacking needs the shapes as they were.
    unpacked = {
        layer: convolution.weights_of(layer.arguments)
        for layer in chain
        if layer.operator in convolution.WEIGHTED
    }
    for layer in chain:
        arguments = {**vars(layer.arguments), "input": source}
        if weights := unpacked.get(layer):
            if layer is chain[-1]:
                matrix = weights.matrix.reshape(len(weights.matrix), -1, len(keep))
                bias = weights.bias + (matrix[..., ~keep] * constants[~keep]).sum(axis=(1, 2))
                matrix = matrix[..., keep].reshape(len(matrix), -1)
                weights = replace(weights, matrix=matrix, bias=bias.astype(np.int32))
            else:
                weights = _keep_outputs(weights, keep)
            isa = MICRO_KERNELS[layer.arguments.kernel].isa
            narrowed = convolution.weighted_layer(layer.operator, isa, weights, **arguments)
        else:
            if "shape" in arguments:
                arguments["shape"] = [*arguments["shape"][:-1], int(keep.sum())]
            narrowed = Layer.create(layer.operator, **arguments)
        layer.arguments, source = narrowed.arguments, layer.outputs[0]
        source.shape = narrowed.outputs[0].shape
        if layer is not chain[-1] and layer.probe:
            pixel, channel = layer.probe.index // len(keep), layer.probe.index % len(keep)
            kept = torch.from_numpy(keep)
            index = pixel * int(keep.sum()) + kept.cumsum(0)[channel] - 1
            present = kept[channel] & (layer.probe.index >= 0)
            layer.probe = replace(layer.probe, index=torch.where(present, index, -1))


class RemoveDeadChannelsPass(ProgramPass):
    def rewrite(self, program: Program) -> bool:
        chains, changed = _chains(program), False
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
