"""Operators that only move data. Offsets and strides count elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor

from cortex_m.ir import Layer, Operator, ScaleRule, TensorType, Value, require
from cortex_m.ops.drawing import Draw

MOST_LOOPS = 8


def strided_offsets(offset: int, sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    offsets = torch.tensor([offset])
    for size, stride in zip(sizes, strides, strict=True):
        offsets = (offsets[:, None] + torch.arange(size) * stride).flatten()
    return offsets


def _draw_type(draw: Draw) -> torch.dtype:
    return draw.pick(torch.int8, torch.int8, torch.int16)


@dataclass(frozen=True)
class Reshape(Operator):
    name = "reshape"
    scale_rule = ScaleRule.RELABELLED
    written_as = "`view`, `flatten`, `squeeze`, `Dropout`"
    notes = "Costs nothing."

    shape: tuple[int, ...]

    def result_types(self, x: Value) -> list[TensorType]:
        require(prod(self.shape) == x.count, "it must keep the number of elements")
        return [TensorType(self.shape, x.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self.shape)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        rows, columns = draw.size(9), draw.size(70)
        return Layer.of(cls((rows, columns)), Value((rows * columns,), _draw_type(draw)))


@dataclass(frozen=True)
class Rearrange(Operator):
    """Reads the input in nested loops, the outermost first."""

    name = "rearrange"
    scale_rule = ScaleRule.MOVED
    written_as = (
        "`permute`, slices, `select`, `split`, `flip`, `expand`, `ChannelShuffle`, "
        "`PixelShuffle`, nearest `Upsample`"
    )
    notes = (
        "A chain of them costs at most one copy, and none if the next layer can read through it."
    )

    shape: tuple[int, ...]
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    def offsets(self) -> Tensor:
        return strided_offsets(self.offset, self.sizes, self.strides)

    def result_types(self, x: Value) -> list[TensorType]:
        travels = [(n - 1) * stride for n, stride in zip(self.sizes, self.strides, strict=True)]
        lowest = self.offset + sum(min(travel, 0) for travel in travels)
        highest = self.offset + sum(max(travel, 0) for travel in travels)
        require(lowest >= 0 and highest < x.count, "its loops leave the input")
        require(prod(self.sizes) == prod(self.shape), "its loops do not fill the output")
        require(len(self.sizes) <= MOST_LOOPS, "it has too many loops")
        return [TensorType(self.shape, x.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), -1)[:, self.offsets()].reshape(len(x), *self.shape)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        outer = [draw.size(4) for _ in range(draw.between(0, 3))]
        sizes = (*outer, draw.pick(draw.size(70), 16 * draw.size(20)))
        outer_strides = [draw.between(-20, 20) * draw.pick(1, 4) for _ in outer]
        strides = (*outer_strides, draw.pick(1, 1, 1, -1, 3))
        offsets = strided_offsets(0, sizes, strides)
        x = Value((int(offsets.max() - offsets.min()) + 1,), _draw_type(draw))
        return Layer.of(cls(sizes, -int(offsets.min()), sizes, strides), x)


@dataclass(frozen=True, eq=False)
class Gather(Operator):
    """Joins `runs` of (offset, length), where an offset of -1 stands for `fill`.

    The list is run `repeats` times, each time `repeat_stride` elements further into the input.
    """

    name = "gather"
    scale_rule = ScaleRule.MOVED
    written_as = "`F.pad` in every mode, `roll`, `index_select` with constant indices"
    notes = "Zeros before a convolution fold into it."

    shape: tuple[int, ...]
    runs: Tensor
    fill: int
    repeats: int
    repeat_stride: int

    def result_types(self, x: Value) -> list[TensorType]:
        starts, lengths = self.runs.long().T
        travel = (self.repeats - 1) * self.repeat_stride
        inside = (starts + min(travel, 0) >= 0) & (starts + lengths + max(travel, 0) <= x.count)
        require((inside | (starts == -1)).all(), "a run leaves the input")
        require(lengths.sum() * self.repeats == prod(self.shape), "its runs do not fill the output")
        return [TensorType(self.shape, x.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        starts, lengths = self.runs.long().T
        filled = (starts < 0).repeat_interleave(lengths).repeat(self.repeats)
        offsets = (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)
        offsets = offsets + torch.arange(len(offsets))
        offsets = (torch.arange(self.repeats)[:, None] * self.repeat_stride + offsets).flatten()
        picked = x.reshape(len(x), -1)[:, offsets.masked_fill(filled, 0)]
        return picked.masked_fill(filled, self.fill).reshape(len(x), *self.shape)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        dtype, lengths = _draw_type(draw), [draw.size(90) for _ in range(draw.size(6))]
        runs = torch.tensor([[draw.pick(-1, draw.between(0, 50)), n] for n in lengths]).int()
        repeats, stride = draw.size(4), draw.between(0, 30)
        x = Value((int(runs.sum(1).max()) + 1 + (repeats - 1) * stride,), dtype)
        fill = draw.zero_point() if dtype == torch.int8 else 0
        if dtype == torch.int16 and draw.if_extreme(0.7):
            fill = draw.between(-32768, 32767)
        return Layer.of(cls((sum(lengths) * repeats,), runs, fill, repeats, stride), x)


@dataclass(frozen=True)
class Cat(Operator):
    """It takes any number of operands."""

    name = "cat"
    scale_rule = ScaleRule.SHARED
    written_as = "`cat`, `stack`"
    notes = "Its inputs are written straight into the result where strides allow."

    dim: int

    def result_types(self, *parts: Value) -> list[TensorType]:
        outer, inner = parts[0].shape[: self.dim], parts[0].shape[self.dim + 1 :]
        for part in parts:
            others = part.shape[: self.dim], part.shape[self.dim + 1 :], part.dtype
            require(others == (outer, inner, parts[0].dtype), "its parts do not match")
        length = sum(part.shape[self.dim] for part in parts)
        return [TensorType((*outer, length, *inner), parts[0].dtype)]

    def reference(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, self.dim + 1)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        outer, inner, dtype = draw.size(5), draw.size(20), _draw_type(draw)
        parts = [Value((outer, draw.size(6), inner), dtype) for _ in range(draw.between(2, 4))]
        return Layer.of(cls(1), *parts)
