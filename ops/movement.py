"""Operators that only move data. Offsets and strides count elements."""

import torch
from torch import Tensor

from cortex_m.ops.dialect import Arguments, TensorType, operator


def _given_shape(a: Arguments) -> list[TensorType]:
    return [(tuple(a.shape), a.input.dtype)]


def strided_offsets(offset: int, sizes: list[int], strides: list[int]) -> Tensor:
    offsets = torch.tensor([offset])
    for size, stride in zip(sizes, strides, strict=True):
        offsets = (offsets[:, None] + torch.arange(size) * stride).flatten()
    return offsets


def _flat(samples: Tensor) -> Tensor:
    return samples.reshape(len(samples), -1)


@operator("Tensor input, int[] shape", _given_shape)
def reshape(a: Arguments) -> Tensor:
    return a.input.reshape(len(a.input), *a.shape)


@operator("Tensor input, int[] shape, int offset, int[] sizes, int[] strides", _given_shape)
def rearrange(a: Arguments) -> Tensor:
    """Reads the input in nested loops: any transpose, slice, flip or repetition."""
    picked = _flat(a.input)[:, strided_offsets(a.offset, a.sizes, a.strides)]
    return picked.reshape(len(a.input), *a.shape)


@operator(
    "Tensor input, int[] shape, Tensor runs, int fill, int repeats, int repeat_stride", _given_shape
)
def gather(a: Arguments) -> Tensor:
    """Joins runs of (offset, length), where an offset of -1 stands for `fill`."""
    starts, lengths = a.runs.long().T
    filled = (starts < 0).repeat_interleave(lengths).repeat(a.repeats)
    offsets = (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)
    offsets = offsets + torch.arange(len(offsets))
    offsets = (torch.arange(a.repeats)[:, None] * a.repeat_stride + offsets).flatten()
    picked = _flat(a.input)[:, offsets.masked_fill(filled, 0)].masked_fill(filled, a.fill)
    return picked.reshape(len(a.input), *a.shape)


def _joined_shape(a: Arguments) -> list[TensorType]:
    shape = list(a.inputs[0].shape)
    shape[a.dim] = sum(part.shape[a.dim] for part in a.inputs)
    return [(tuple(shape), a.inputs[0].dtype)]


@operator("Tensor[] inputs, int dim", _joined_shape, activations=("inputs",))
def cat(a: Arguments) -> Tensor:
    return torch.cat(a.inputs, a.dim + 1)
