"""Operators that find positions, or read and write at them."""

from dataclasses import replace
from math import prod
from types import SimpleNamespace
from typing import Any

import torch
from torch.fx import Node

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.elementwise import broadcast
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import Constant, Mapped, NotConvertible, Pending, Stored
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.elementwise import Minimum
from cortex_m.ops.indexing import LONGEST_AXIS, WHOLE_NUMBERS, Put, Ranking, Take


def exactly(builder: Builder, x: Any, to: Quantization, reach: int = 1) -> Stored:
    """Booleans or integers, which no quantize node follows, as they are up to `reach`."""
    if isinstance(x, Stored) and x.is_index:
        return x
    if not isinstance(x, Mapped):
        raise NotConvertible("its positions or mask must be computed from quantised tensors")
    return builder.tabulate(Mapped(x.of, x.values.double().clamp(-reach, reach)), to)


def _positions(builder: Builder, given: Any, count: int) -> Stored:
    # The kernel limits positions itself. Only a table is the smaller for knowing that.
    is_plain = isinstance(given, Mapped) and (given.values.diff() == 1).all()
    return exactly(builder, given, WHOLE_NUMBERS, LONGEST_AXIS if is_plain else count)


@converter("float_take")
def _take(builder: Builder, node: Node, a: SimpleNamespace) -> Stored | Pending:
    module = builder.module
    positions = builder.place(_positions(builder, a.positions, aten.shape_of(node.args[0])[1]))

    def read(x: Stored) -> Stored:
        builder.module = module
        return Stored.of(builder.emit(Take(), builder.place(x), positions))

    def from_table(to: Quantization, clamp: Clamp) -> Stored:
        return builder.clamp(read(builder.constant(a.input.value, to)), clamp)

    return Pending(from_table) if isinstance(a.input, Constant) else read(builder.operand(a.input))


def _written(builder: Builder, x: Stored, positions: Stored, values: Stored, dim: int) -> Stored:
    """It keeps the order that `x` has in memory, as far as the positions allow."""
    index, order = positions.index.expand(values.shape), x.natural_order()
    shared = {axis for axis in order if not index.diff(dim=axis).any()}
    inner = [axis for axis in order[order.index(dim) + 1 :] if axis in shared]
    outer = [axis for axis in order if axis not in (dim, *inner)]
    for axis in [*inner, *outer] if shared.issuperset(outer) else inner:
        index = index.narrow(axis, 0, 1)
    order, tables = (*outer, dim, *inner), prod(x.shape[axis] for axis in outer)
    result = builder.emit(
        Put(),
        builder.place(x, order, (tables, x.shape[dim], -1)),
        builder.place(positions.with_index(index), order, (-1, values.shape[dim])),
        builder.place(values, order, (tables, values.shape[dim], -1)),
    )
    return Stored.of(builder.reshape(result, [x.shape[axis] for axis in order]), order)


@converter("float_put")
def _put(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    module, positions = builder.module, _positions(builder, a.positions, aten.shape_of(node)[a.dim])
    operands = [x if isinstance(x, Constant) else builder.operand(x) for x in (a.input, a.values)]

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        x, values = (builder.requantize(operand, to) for operand in operands)
        return builder.clamp(_written(builder, x, positions, values, a.dim), clamp)

    return Pending(build)


@converter("float_lowered")
def _lowered(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    """The minimum with a ceiling that lies at one end of the type or at the other."""
    x = builder.operand(a.input)
    given, (low, high) = x.quantization, x.quantization.limits
    ends = given.dequantize(torch.tensor([high, low]))
    if isinstance(a.mask, Constant):
        ceiling = builder.constant(ends[a.mask.value.long()], given)
    else:
        ceiling = builder.tabulate(Mapped(a.mask.of, ends[a.mask.values.long()]), given)
    x = builder.clamp(x, (low + a.strictly, high))
    return broadcast(builder, Minimum(), x, ceiling, given)


@converter("float_ranking", to=Ranking)
def _ranking(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    rows = builder.place(builder.operand(a.input))
    return replace(Stored.of(builder.emit(Ranking(a.picks), rows, to=WHOLE_NUMBERS)), is_index=True)
