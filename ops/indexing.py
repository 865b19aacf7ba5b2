"""Positions that depend on the data: finding them, and reading and writing at them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cortex_m.ir import Layer, Operator, Quantization, ScaleRule, TensorType, Value, require
from cortex_m.ir.operator import Axes, Independent
from cortex_m.ops.drawing import Draw
from cortex_m.ops.float_operators import define

# How booleans and integers are stored.
FLAGS, WHOLE_NUMBERS = Quantization(1.0, 0), Quantization(1.0, 0, torch.int16)
LONGEST_AXIS = 1 << 15


def _inside(positions: Tensor, count: int) -> Tensor:
    positions = positions.long()
    return torch.where(positions < 0, positions + count, positions).clamp(0, count - 1)


def taken(x: Tensor, positions: Tensor) -> Tensor:
    """`x` is [..., count, inner], and `positions` [..., picks]."""
    return x.take_along_dim(_inside(positions, x.shape[-2])[..., None], -2)


def written(x: Tensor, positions: Tensor, values: Tensor, dim: int) -> Tensor:
    """As `scatter`, but in order, and the positions broadcast."""
    inside = _inside(positions, x.shape[dim])
    for position, value in zip(inside.split(1, dim), values.split(1, dim), strict=True):
        x = x.scatter(dim, position.expand(value.shape), value)
    return x.contiguous()


def ranked(x: Tensor, count: int) -> Tensor:
    return x.argsort(dim=-1, descending=True, stable=True)[..., :count].contiguous()


@dataclass(frozen=True)
class Take(Operator):
    """From [outer, count, inner] at positions [outer, picks], to [outer, picks, inner]."""

    name = "take"
    operands = ("input", "positions")
    axes = Axes.THREE
    written_as = "`Embedding`; `index_select`, `gather` and `x[i]` at positions from the data"
    notes = (
        f"Along an axis of up to {LONGEST_AXIS:,}. A negative position counts from the end, and "
        "one that is out of range as the nearest inside."
    )

    def result_types(self, x: Value, positions: Value) -> list[TensorType]:
        (outer, count, inner), (rows, picks) = x.shape, positions.shape
        require(count <= LONGEST_AXIS, f"its axis is longer than {LONGEST_AXIS:,}")
        require((rows, positions.dtype) == (outer, torch.int16), "its positions do not suit it")
        return [TensorType((outer, picks, inner), x.dtype)]

    def reference(self, x: Tensor, positions: Tensor) -> Tensor:
        return taken(x, positions)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        outer, inner = draw.size(4), draw.pick(1, draw.size(40))
        # Positions are drawn from the whole of int16, so only a long axis has many inside.
        count = draw.size(LONGEST_AXIS // 2 // (outer * inner))
        x = Value((outer, count, inner), draw.element_type())
        return Layer.of(cls(), x, Value((outer, draw.size(60)), torch.int16))


@dataclass(frozen=True)
class Put(Operator):
    """[outer, count, inner], with values [outer, picks, inner] at positions [outer, picks].

    One row of positions may serve for all.
    """

    name = "put"
    operands = ("input", "positions", "values")
    axes = Axes.THREE
    written_as = (
        "`x[i] = y`, `x[i : i + n] = y`, `index_copy` and `scatter` at positions from the data"
    )
    notes = (
        "Writes in place where it can, as into a cache of keys. Positions are as for `take`, and "
        "of equal ones the last wins."
    )

    def result_types(self, x: Value, positions: Value, values: Value) -> list[TensorType]:
        (outer, count, inner), (rows, picks) = x.shape, positions.shape
        require(count <= LONGEST_AXIS, f"its axis is longer than {LONGEST_AXIS:,}")
        require(rows in (1, outer), "its positions do not suit it")
        require(positions.dtype == torch.int16, "its positions must be int16")
        fits = (values.shape, values.dtype) == ((outer, picks, inner), x.dtype)
        require(fits, "its values do not suit it")
        return [x.type]

    def reference(self, x: Tensor, positions: Tensor, values: Tensor) -> Tensor:
        (samples,) = torch.broadcast_shapes(*(t.shape[:1] for t in (x, positions, values)))
        x, values = (t.expand(samples, *t.shape[1:]) for t in (x, values))
        return written(x, positions[..., None], values, 2)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        outer, inner, picks = draw.size(4), draw.pick(1, draw.size(40)), draw.size(60)
        count, dtype = draw.size(LONGEST_AXIS // 2 // (outer * inner)), draw.element_type()
        positions = Value((draw.pick(1, outer), picks), torch.int16)
        values = Value((outer, picks, inner), dtype)
        return Layer.of(cls(), Value((outer, count, inner), dtype), positions, values)


@dataclass(frozen=True)
class Ranking(Operator):
    """The positions of the `picks` largest in each row, from the largest down."""

    name = "ranking"
    axes = Axes.MATRIX
    independent = Independent.ENTRIES
    scale_rule = ScaleRule.INDEX
    written_as = "`topk`, `sort`, `argsort`"
    notes = "A pass over the row for each result. Of equal values the first comes first."

    picks: int

    def result_types(self, x: Value) -> list[TensorType]:
        rows, count = x.shape
        require(count <= LONGEST_AXIS, f"its axis is longer than {LONGEST_AXIS:,}")
        require(0 < self.picks <= count, "it picks more than there are")
        return [TensorType((rows, self.picks), torch.int16)]

    def reference(self, x: Tensor) -> Tensor:
        return ranked(x, self.picks).to(torch.int16)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        count = draw.size(120)
        return Layer.of(cls(draw.size(count)), Value((draw.size(6), count), draw.element_type()))


float_take = define(
    "float_take(Tensor input, Tensor positions) -> Tensor",
    taken,
    lambda x, positions: x.new_empty(*positions.shape, x.shape[2]),
)
float_put = define(
    "float_put(Tensor input, Tensor positions, Tensor values, int dim) -> Tensor",
    written,
    lambda x, *_: x.new_empty(x.shape),
)
# What is masked becomes the least there is. With `strictly`, all else stays above that.
float_lowered = define(
    "float_lowered(Tensor input, Tensor mask, bool strictly) -> Tensor",
    lambda x, mask, _: x.masked_fill(mask, (x.min() - (x.max() - x.min()) / 128).detach()),
    lambda x, *_: x.new_empty(x.shape),
)
float_ranking = define(
    "float_ranking(Tensor input, int picks) -> Tensor",
    ranked,
    lambda x, picks: x.new_empty(x.shape[0], picks, dtype=torch.int64),
)
