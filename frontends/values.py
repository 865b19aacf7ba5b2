"""What a tensor of the user's model stands for while the graph is being built.

Data movement is lazy. A `Stored` tensor is a buffer and an index into it, and a view, permute,
slice or pad only transforms the index. A layer then asks for the order it needs, NHWC for a
convolution. That costs nothing if the buffer is in that order already, and a linear layer takes
any order by permuting its weights. Only what is left becomes a copy.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cortex_m.ir import Quantization, Value
from cortex_m.ops.arithmetic import Clamp

PADDING = -1


class NotConvertible(Exception):
    """A node that cannot run in integers. The message advises the user."""


@dataclass(frozen=True, eq=False)
class Stored:
    """`index` has the tensor's shape, and holds offsets into `source`, or PADDING for `fill`."""

    source: Value
    index: Tensor
    quantization: Quantization
    fill: int = 0
    is_index: bool = False

    @classmethod
    def of(cls, source: Value, order: tuple[int, ...] | None = None) -> "Stored":
        """The tensor whose axes, taken in `order`, are the source's."""
        assert source.quantization is not None
        index = torch.arange(source.count, dtype=torch.int32).reshape(source.shape)
        if order is not None:
            index = index.permute([order.index(axis) for axis in range(len(order))])
        return cls(source, index, source.quantization)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.index.shape)

    def with_index(self, index: Tensor) -> "Stored":
        return Stored(self.source, index, self.quantization, self.fill, self.is_index)

    def natural_order(self) -> tuple[int, ...]:
        """Its axes from outermost to innermost in the source, as far as they have an order."""
        index = self.index
        inside = torch.unravel_index((index != PADDING).flatten().byte().argmax(), index.shape)

        def stride(axis: int) -> int:
            line = index.movedim(axis, -1)[(*inside[:axis], *inside[axis + 1 :])]
            line = line[line != PADDING]
            return int(line.diff().abs().max()) if len(line) > 1 else 0

        strides = [stride(axis) for axis in range(index.dim())]
        # An axis with no stride fits anywhere: it stays where NHWC would have it.
        order = [0, 2, 3, 1] if index.dim() == 4 else list(range(index.dim()))
        moving = iter(sorted((a for a in order if strides[a]), key=lambda a: -strides[a]))
        return tuple(next(moving) if strides[axis] else axis for axis in order)


@dataclass(frozen=True)
class Constant:
    """If it arrived quantised, it is `integers * step`, and both have its shape.

    `dtype` is the type that it takes as a layer's weights. If it `has_nibbles`, they fit 4 bits.
    """

    value: Tensor
    integers: Tensor | None = None
    step: Tensor | None = None
    dtype: torch.dtype = torch.int8
    has_nibbles: bool = False

    def moved(self, move: Callable[[Tensor], Tensor]) -> "Constant":
        if self.integers is None or self.step is None:
            return Constant(move(self.value), dtype=self.dtype)
        return replace(
            self, value=move(self.value), integers=move(self.integers), step=move(self.step)
        )


@dataclass(frozen=True)
class Mapped:
    """A function of one tensor: `values[i]` is the result where that holds its i-th integer."""

    of: Stored
    values: Tensor


@dataclass(frozen=True)
class Pending:
    """A layer that waits to learn its output's scale, and the clamp that it will absorb."""

    build: Callable[[Quantization, Clamp], Stored]
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class FloatInput:
    position: int
    move: Callable[[Tensor], Tensor] = lambda index: index


@dataclass(frozen=True)
class Unavailable:
    """A result that nothing may use, or None for that of a node that has already been refused."""

    advice: str | None
