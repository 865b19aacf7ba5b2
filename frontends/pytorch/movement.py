"""Operators that move data. All but `cat` only change an index."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_map

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import (
    PADDING,
    Constant,
    FloatInput,
    Mapped,
    NotConvertible,
    Pending,
    Stored,
)
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.movement import Cat


def _moved(x: Any, move: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(x, Stored):
        return x.with_index(move(x.index))
    if isinstance(x, Mapped):
        return Mapped(_moved(x.of, move), x.values)
    if isinstance(x, FloatInput):
        return FloatInput(x.position, lambda index: move(x.move(index)))
    return replace(x, build=lambda to, clamp: _moved(x.build(to, clamp), move))


@converter(*aten.MOVEMENT)
def _movement(builder: Builder, node: Node, a: SimpleNamespace) -> Any:
    name, op = aten.name_of(node), aten.aten_operator(node)
    x, *rest = vars(a).values()
    if name in ("clone", "_clone_dim_order", "contiguous", "alias", "detach"):
        return x

    def setting(item: Any) -> Any:
        if isinstance(item, Stored | Mapped | Pending | FloatInput):
            raise NotConvertible("its indices must be constant")
        return item.value if isinstance(item, Constant) else item

    assert op is not None
    keywords = {argument.name for argument in op._schema.arguments if argument.kwarg_only}
    settings = dict(zip(list(vars(a))[1:], tree_map(setting, rest), strict=True))
    kwargs = {key: settings.pop(key) for key in keywords}

    def move(index: Tensor) -> Any:
        return op(index.contiguous(), *settings.values(), **kwargs)

    if isinstance(node.meta["val"], Tensor):
        return _moved(x, move)
    if isinstance(x, Pending):
        x = replace(x, build=cache(x.build))
    parts = range(len(node.meta["val"]))
    return [_moved(x, lambda index, i=i: move(index)[i]) for i in parts]  # type: ignore[misc]


@converter("constant_pad_nd")
def _pad(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    x = a.self if isinstance(a.self, Stored) else builder.operand(a.self)
    fill = int(x.quantization.quantize(torch.tensor(float(a.value))))
    if fill != x.fill and (x.index == PADDING).any():
        x = builder.stored(x)
    return Stored(x.source, F.pad(x.index, list(a.pad), value=PADDING), x.quantization, fill)


@converter("cat", to=Cat)
def _cat(builder: Builder, node: Node, a: SimpleNamespace) -> Stored | Pending:
    if not all(isinstance(x, Stored | Constant) for x in a.tensors):
        raise NotConvertible(
            "its inputs are not quantised; prepare the model with CortexMQuantizer"
        )
    parts = [x for x in a.tensors if (x.index if isinstance(x, Stored) else x.value).numel()]
    stored = [x for x in parts if isinstance(x, Stored)]
    dim = a.dim % len(aten.shape_of(node))

    def join(to: Quantization) -> Stored:
        alike = [builder.requantize(x, to) for x in parts]
        if all((x.source, x.fill) == (alike[0].source, alike[0].fill) for x in alike):
            return alike[0].with_index(torch.cat([x.index for x in alike], dim))
        order = max(stored, key=lambda x: x.index.numel()).natural_order()
        if all(x.shape[dim] == 1 for x in alike) and len(order) != 4:
            order = (dim, *(axis for axis in order if axis != dim))  # a stack: whole runs
        inputs = [builder.place(x, order) for x in alike]
        return Stored.of(builder.emit(Cat(order.index(dim)), *inputs), order)

    if len(stored) == len(parts) and len({x.quantization for x in stored}) == 1:
        return join(stored[0].quantization)
    return Pending(lambda to, clamp: builder.clamp(join(to), clamp))
