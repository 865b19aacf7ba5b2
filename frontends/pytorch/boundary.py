"""Quantize and dequantize nodes, and the model's inputs and outputs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from types import SimpleNamespace
from typing import Any

import torch
from torch.fx import Node

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.choices import Choices
from cortex_m.frontends.values import (
    Constant,
    FloatInput,
    Mapped,
    NotConvertible,
    Pending,
    Stored,
    Unavailable,
)
from cortex_m.ir import Port, Probe, Quantization, State, Value
from cortex_m.ops import aten
from cortex_m.ops.movement import Reshape
from cortex_m.ops.quantization import Dequantize, Quantize

_SPATIAL = frozenset(
    "convolution avg_pool2d max_pool2d_with_indices _adaptive_avg_pool2d "
    "adaptive_max_pool2d upsample_bilinear2d".split()
)
_KEEPS_AXES = frozenset(
    "quantize_per_tensor dequantize_per_tensor constant_pad_nd index_select slice clone "
    "_clone_dim_order alias cat float_prelu".split()
)


def _order_of_first_use(node: Node, axes: list[int | None]) -> list[int] | None:
    """The order of an input's `axes` that a spatial layer downstream reads without a copy."""
    for user in node.users:
        name, following = aten.name_of(user), list(axes)
        if name in _SPATIAL:
            return [axis for axis in (axes[0], *axes[2:], axes[1]) if axis is not None]
        if name == "permute":
            following = [axes[axis] for axis in user.args[1]]
        elif name == "unsqueeze":
            following.insert(user.args[1] % (len(axes) + 1), None)
        elif not (name in _KEEPS_AXES or aten.is_pointwise(user)):
            continue
        if len(aten.shape_of(user)) == len(following) and (
            order := _order_of_first_use(user, following)
        ):
            return order
    return None


def _uses_in_order(node: Node) -> Iterator[tuple[str, int]]:
    """Each operator that gets its axes in this order, and as which argument."""
    for user in (user for user in node.users if node in user.args):
        name, position = aten.name_of(user), user.args.index(node)
        yield name, position
        stays = name == "permute" and list(user.args[1]) == sorted(user.args[1])
        if not position and (stays or name in (*_KEEPS_AXES, "view", "expand", "float_put")):
            yield from _uses_in_order(user)


def _cache_order(node: Node) -> list[int] | None:
    """Of a tensor that is written at positions. A product reads its second factor by columns."""
    readers = set(_uses_in_order(node))
    if ("float_put", 0) not in readers:
        return None
    order = list(range(len(aten.shape_of(node))))
    return [*order[:-2], *order[:-3:-1]] if ("bmm", 1) in readers else order


def _input_order(node: Node) -> tuple[int, ...]:
    rank = len(aten.shape_of(node))
    order = _order_of_first_use(node, list(range(rank))) or _cache_order(node)
    return tuple(order or ((0, 2, 3, 1) if rank == 4 else range(rank)))


class Boundary:
    def __init__(
        self, builder: Builder, inputs: list[Node], integer_io: bool, choices: Choices
    ) -> None:
        self._choices = choices
        self._builder = builder
        self._nodes = inputs
        self._integer_io = integer_io
        self._inputs: dict[int, Stored] = {}
        self._ports: dict[int, Port] = {}

    def _quantization(self, node: Node, a: SimpleNamespace) -> Quantization:
        scale, zero_point = (
            x.value if isinstance(x, Constant) else x for x in (a.scale, a.zero_point)
        )
        if a.dtype not in (torch.int8, torch.int16) or not isinstance(scale, float | torch.Tensor):
            raise NotConvertible("activations must be quantised statically, to signed integers")
        given = Quantization(float(torch.as_tensor(scale).float()), int(zero_point), a.dtype)
        given = self._choices.scale_of(node, given)
        return self._builder.nudged.get(given, given)

    def dequantize(self, node: Node, a: SimpleNamespace) -> Any:
        if isinstance(a.input, Stored) and a.input.quantization != (
            given := self._quantization(node, a)
        ):
            return replace(a.input, quantization=given)
        return a.input

    def quantize(self, node: Node, a: SimpleNamespace) -> Stored:
        builder, x, to = self._builder, a.input, self._quantization(node, a)
        layers_before = len(builder.graph.layers)
        if isinstance(x, Unavailable):  # go on, to find what else is wrong
            return Stored.of(Value(aten.shape_of(node), to.dtype, to))
        if isinstance(x, FloatInput):
            stored = self._input(x.position, to)
            return builder.requantize(stored.with_index(x.move(stored.index)), to)
        if isinstance(x, Pending):
            if to.dtype == torch.int16 and to.zero_point:
                raise NotConvertible("an int16 result must be quantised with a zero point of 0")
            low, high = to.quantize(torch.tensor([x.low, x.high])).tolist()
            if to.dtype == a.dtype:
                low, high = max(low, a.quant_min), min(high, a.quant_max)
            result = x.build(to, (low, high))
        elif isinstance(x, Mapped):
            result = builder.tabulate(x, to)
        else:
            result, layers_before = builder.requantize(x, to), 0
        layer = builder.producers.get(result.source)
        name = aten.origin_of(node.args[0]).get("tensor")
        if name and layer in builder.graph.layers[layers_before:] and layer.probe is None:
            layer.probe = Probe(name, result.index, to)
        return result

    def _input(self, position: int, to: Quantization) -> Stored:
        if position in self._inputs:
            return self._inputs[position]
        node, graph = self._nodes[position], self._builder.graph
        if self._integer_io:
            order = _input_order(node)
            port = self._ports[position] = Port(aten.shape_of(node), order, to)
            value = graph.inputs[position] = Value(port.stored_shape, to.dtype, to)
        else:
            order = tuple(node.meta["val"].dim_order())
            value = self._builder.emit(Quantize(to, order), graph.inputs[position], to=to)
        self._inputs[position] = Stored.of(value, order)
        return self._inputs[position]

    def _state(self, name: str, position: int, result: Stored | Constant) -> State:
        """Takes the input at `position`, which must have been read."""
        builder, port = self._builder, self._ports[position]
        to, order = port.quantization, port.dim_order
        updated = builder.place(builder.requantize(result, to), order)
        initial = port.encode(self._choices.states[name][None])[0]
        return State(name, builder.graph.inputs[position], updated, initial)

    def finish(self, results: list[Stored | Constant]) -> None:
        builder, graph = self._builder, self._builder.graph
        builder.module = ""
        idle = self._choices.idle_ports
        names = list(self._choices.states)
        inputs, outputs = len(self._nodes) - len(names), len(results) - len(names)
        for position, result in enumerate(results[:outputs]):
            x = result
            if isinstance(x, Constant):
                x = builder.constant(x.value, idle)
            if position in self._choices.outputs:
                x = builder.requantize(x, self._choices.outputs[position])
            if not self._integer_io:
                value = builder.place(x)
                if not x.is_index:
                    value = builder.emit(Dequantize(x.quantization), value)
                graph.outputs.append(value)
                continue
            order = x.natural_order()
            value = builder.place(x, order)
            # Every output is its own tensor, even one that repeats an input or another output.
            if value.is_constant or value in (*graph.inputs, *graph.outputs):
                value = builder.emit(Reshape(value.shape), value)
            graph.outputs.append(value)
            graph.output_ports.append(Port(x.shape, order, x.quantization, x.is_index))
        if self._integer_io:
            for position in range(len(self._nodes)):
                self._input(position, Quantization(1.0, 0, idle))  # takes effect if it is unused
            graph.input_ports = [self._ports[i] for i in range(inputs)]
        graph.states[:0] = map(self._state, names, count(inputs), results[outputs:])
        del graph.inputs[inputs:]
