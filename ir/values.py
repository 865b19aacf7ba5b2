"""Tensors, and what their integers mean."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

Shape = tuple[int, ...]


def round_half_away(x: Tensor) -> Tensor:
    """As C's `round`."""
    return ((x.double().abs() + 0.5).floor() * x.sign()).to(x.dtype)


@dataclass(frozen=True)
class Quantization:
    """real = (integer - zero_point) * scale"""

    scale: float
    zero_point: int
    dtype: torch.dtype = torch.int8

    @property
    def limits(self) -> tuple[int, int]:
        return torch.iinfo(self.dtype).min, torch.iinfo(self.dtype).max

    def quantize(self, x: Tensor) -> Tensor:
        inverse = 1 / torch.tensor(self.scale, dtype=torch.float32)
        steps = torch.round(x.float() * inverse).nan_to_num(-math.inf)
        return (steps + self.zero_point).clamp(*self.limits).to(self.dtype)

    def dequantize(self, x: Tensor) -> Tensor:
        return (x.float() - self.zero_point) * self.scale


class TensorType(NamedTuple):
    shape: Shape
    dtype: torch.dtype


@dataclass(eq=False)
class Value:
    """A contiguous tensor, as it is stored. It is a constant if it has `data`.

    `quantization` is None for floats, and where the graph's source does not record it, as
    the `cm::` operators do not. No arithmetic depends on it: that is all in the operators.
    """

    shape: Shape
    dtype: torch.dtype = torch.int8
    quantization: Quantization | None = None
    data: Tensor | None = None

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize


@dataclass(eq=False)
class State:
    """A tensor that lasts from call to call, and holds the integers `initial` after a reset.

    Layers read `value`, as they do an input. At the next call it holds what `updated` did.
    """

    name: str
    value: Value
    updated: Value
    initial: Tensor
