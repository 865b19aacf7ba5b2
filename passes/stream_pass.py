"""Turns a graph of a window into one that takes only the window's new part, and gives its bits.

What earlier calls computed is kept in states. stream_timeline.py finds what that is.
"""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from cortex_m.errors import CompileError
from cortex_m.frontends.builder import Builder
from cortex_m.frontends.values import PADDING, Stored
from cortex_m.ir import Graph, Layer, Port, Quantization, State, Value, verify
from cortex_m.ops.convolution import Linear
from cortex_m.ops.movement import Cat, Reshape
from cortex_m.ops.pooling import SUM_BLOCK, Sum
from cortex_m.passes.stream_timeline import MOVING, Repeats, Timeline
from cortex_m.passes.stream_units import Index, Part, positions_in

_MOST_JOINED, _STEPS_SUGGESTED = 16, 4


@dataclass(frozen=True)
class Streamed:
    """`shares` has, for each layer of the windowed graph that computes, how much a call does."""

    graph: Graph
    axis: int
    step: int
    window: int
    shares: dict[Layer, float]


def _time_axes(graph: Graph, axis: int, step: int) -> dict[int, int]:
    """By their positions: the first input, and those with an axis there of the same length."""
    shape = graph.input_ports[0].shape
    if not -len(shape) <= axis < len(shape):
        raise CompileError(f"stream_axis is {axis}, but the input has the shape {list(shape)}")
    if step > shape[axis]:
        raise CompileError(
            f"stream_step is {step}, but axis {axis} of the input, whose shape is {list(shape)}, "
            f"has only {shape[axis]}"
        )
    return {
        position: axis % len(port.shape)
        for position, port in enumerate(graph.input_ports)
        if -len(port.shape) <= axis < len(port.shape) and port.shape[axis] == shape[axis]
    }


def _check_step(timeline: Timeline, step: int, window: int) -> None:
    periods = {
        layer: period
        for layer in timeline.units
        if (period := timeline.repeats[layer].period)
        and not any(operand.is_constant for operand in layer.inputs)
    }
    for layer, period in periods.items():
        if step % period and step < window:
            least = math.lcm(*periods.values())
            steps = list(range(least, window + 1, least))[:_STEPS_SUGGESTED] or [window]
            raise CompileError(
                f"stream_step is {step}, but strides put the results of "
                f"{layer.module or 'forward'!r} ({layer.operator.name}) {period} inputs apart. "
                f"Steps that work are multiples of {steps[0]}: {', '.join(map(str, steps))}"
            )


def _in_order_of_time(layer: Layer, times: Index) -> Part:
    """A layer that runs whole, reading its window as that lies, if its result allows."""
    op, x = layer.operator, positions_in(layer.input)
    if isinstance(op, Linear):
        order = np.argsort(times[0], kind="stable")
        matrix = np.ascontiguousarray(op.weights.matrix[:, order])
        op, x = replace(op, weights=replace(op.weights, matrix=matrix)), x[:, order]
    elif isinstance(op, Sum) and x.shape[1] <= SUM_BLOCK:
        x = x[:, np.argsort(times[0, :, 0], kind="stable")]
    others = [None if value is None else positions_in(value) for value in layer.operands[1:]]
    return Part(op, [x, *others], list(map(positions_in, layer.outputs)))


def _is_one_number(value: Value) -> bool:
    return value.is_constant and value.count == 1


class _Streamer:
    def __init__(self, graph: Graph, timeline: Timeline, at_rest: dict[Value, Tensor]) -> None:
        """`at_rest` has each value as it is for a window of zeros."""
        self._windowed, self._timeline, self._at_rest = graph, timeline, at_rest
        self.builder = Builder(Graph([]))
        self.shares: dict[Layer, float] = {}
        count = len(timeline.latest)
        # Where each element is in the new graph: in which of `_homes`, and where in that.
        self._homes: list[Value] = []
        self._home, self._offset = np.full(count, -1), np.zeros(count, np.int64)
        self._is_needed, self._is_computed = np.zeros(count, bool), np.zeros(count, bool)

    def need(self, ids: Index) -> None:
        self._is_needed[ids] = self._is_computed[self._timeline.latest[ids]] = True

    def plan(self, layer: Layer) -> list[Part]:
        """Once every later layer has said what it needs."""
        timeline = self._timeline
        units, repeats = timeline.units[layer], timeline.repeats[layer]
        is_due = np.zeros(len(repeats.times), bool)
        for value, written in zip(layer.outputs, units.writes, strict=True):
            is_due |= self._is_computed[timeline.ids_at(layer, value, written)].any(1)
        if is_due.any():
            self.shares[layer] = float(is_due.mean())
        if len(is_due) == 1 and is_due.all():
            parts = [_in_order_of_time(layer, timeline.times[timeline.ids[layer.input]])]
        else:
            parts = units.parts(repeats.in_order(np.flatnonzero(is_due))) if is_due.any() else []
        for part in parts:
            for operand, index in zip(layer.operands, part.operands, strict=True):
                if operand is not None and index is not None:
                    self.need(timeline.ids_at(layer, operand, index))
        return parts

    def house(self, ids: Index, home: Value, offsets: Index | None = None) -> None:
        self._home[ids] = len(self._homes)
        self._offset[ids] = np.arange(ids.size).reshape(ids.shape) if offsets is None else offsets
        self._homes.append(home)

    def _copy(
        self, source: Value, index: Index, quantization: Quantization | None, fill: int = 0
    ) -> Value:
        """Or a view, or `source` itself, if that does as well."""
        meaning = cast(Quantization, quantization)  # it is only handed on
        return self.builder.place(Stored(source, torch.from_numpy(index).int(), meaning, fill))

    def assemble(self, ids: Index, quantization: Quantization | None) -> Value:
        """A tensor of these elements. It is a view, if they lie together."""
        homes, builder = self._home[ids], self.builder
        assert homes.min() >= 0
        # A constant of one element is padding, which a copy can write as it goes.
        used = sorted(np.unique(homes), key=lambda home: _is_one_number(self._homes[home]))
        source, *others = (self._homes[home] for home in used)
        if len(others) <= 1 and all(map(_is_one_number, others)):
            index = np.where(homes == used[0], self._offset[ids], PADDING)
            return self._copy(
                source, index, quantization, sum(int(x.data) for x in others if x.data is not None)
            )
        for axis in range(ids.ndim):
            slabs = np.moveaxis(homes, axis, 0).reshape(ids.shape[axis], -1)
            cuts = np.flatnonzero(np.diff(slabs, axis=0).any(1)) + 1
            if 0 < len(cuts) < _MOST_JOINED:
                parts = [self.assemble(part, quantization) for part in np.split(ids, cuts, axis)]
                return builder.emit(Cat(axis), *parts)
        parts = [self.assemble(ids[homes == home], quantization) for home in sorted(used)]
        places = np.argsort(np.argsort(homes, None, kind="stable")).reshape(ids.shape)
        return self._copy(builder.emit(Cat(0), *parts), places, quantization)

    def keep_history(self, value: Value, written: Index, repeats: Repeats, name: str) -> None:
        """If earlier results are needed. `written` has the value's ids, as [units, elements]."""
        timeline, builder = self._timeline, self.builder
        older = written[self._is_needed[written] & (repeats.ages > 0)[:, None]]
        if not len(older):
            return
        # Each call adds a block: the units that it computes and that have earlier values.
        lasting = np.unique(repeats.latest[repeats.ages > 0])
        block = written[repeats.in_order(lasting[self._home[written[lasting, 0]] >= 0])].ravel()
        new = self.assemble(block, value.quantization)
        self._offset[block] = np.arange(len(block))
        places = self._offset[timeline.latest[older]] - timeline.ages[older] * len(block)
        length = -int(places.min())

        history = Value((length,), value.dtype, value.quantization)
        window = builder.emit(Cat(0), history, new)
        self.house(block, window, length + np.arange(len(block)))
        self._home[older], self._offset[older] = self._home[block[0]], length + places
        kept = self._copy(window, len(block) + np.arange(length), value.quantization)
        resting = self._at_rest[value].flatten()[block - timeline.ids[value].min()]
        initial = resting.repeat(-(-length // len(block)))[-length:].clone()
        builder.graph.states.append(State(f"history of {name}", history, kept, initial))

    def emit(self, layer: Layer, parts: list[Part]) -> None:
        timeline, builder = self._timeline, self.builder
        builder.module = layer.module
        for part in parts:
            operands = [
                None
                if value is None or index is None
                else self.assemble(timeline.ids_at(layer, value, index), value.quantization)
                for value, index in zip(layer.operands, part.operands, strict=True)
            ]
            made = builder.producers[builder.emit(part.operator, *operands)]
            made.probe = layer.probe
            for old, new, index in zip(layer.outputs, made.outputs, part.results, strict=True):
                new.quantization = old.quantization
                self.house(timeline.ids_at(layer, old, index), new)
        name = f"{layer.module or 'forward'} ({layer.operator.name})"
        for value, written in zip(layer.outputs, timeline.units[layer].writes, strict=True):
            ids = timeline.ids_at(layer, value, written)
            self.keep_history(value, ids, timeline.repeats[layer], name)

    def result(self, value: Value) -> Value:
        return self.assemble(self._timeline.ids[value], value.quantization)


def _stepped(port: Port, axis: int, step: int) -> Port:
    return replace(port, shape=(*port.shape[:axis], step, *port.shape[axis + 1 :]))


def stream(graph: Graph, axis: int, step: int) -> Streamed:
    """`axis` is one of the input's, as the user sees it. The graph itself is not changed."""
    axes = _time_axes(graph, axis, step)
    window = graph.input_ports[0].shape[axis]
    in_memory = {graph.inputs[i]: graph.input_ports[i].dim_order.index(a) for i, a in axes.items()}
    timeline = Timeline(graph, in_memory, step)
    _check_step(timeline, step, window)

    zeros = [port.encode(torch.zeros(1, *port.shape)) for port in graph.input_ports]
    streamer = _Streamer(graph, timeline, dict(graph.trace(zeros)))
    for value in graph.results:
        streamer.need(timeline.ids[value])
    computing = [layer for layer in graph.layers if not isinstance(layer.operator, MOVING)]
    parts = {layer: streamer.plan(layer) for layer in reversed(computing)}

    builder, result = streamer.builder, streamer.builder.graph
    for value in (*graph.sources, *filter(lambda value: value.is_constant, timeline.ids)):
        if value not in in_memory:
            streamer.house(timeline.ids[value], value)
    for position, (value, port) in enumerate(zip(graph.inputs, graph.input_ports, strict=True)):
        if position in axes:
            port, time = _stepped(port, axes[position], step), in_memory[value]
            result.inputs.append(Value(port.stored_shape, value.dtype, value.quantization))
            streamer.house(
                timeline.ids[value].take(range(window - step, window), time), result.inputs[-1]
            )
            rows, builder.module = timeline.rows_of(value, time), f"input {position}"
            streamer.keep_history(value, rows, timeline.repeats[value], builder.module)
        else:
            result.inputs.append(value)
        result.input_ports.append(port)
    for layer in computing:
        streamer.emit(layer, parts[layer])

    builder.module = ""
    for value in map(streamer.result, graph.outputs):
        # Every output is its own tensor, even one that repeats an input or another output.
        is_taken = value.is_constant or value in (*result.inputs, *result.outputs)
        result.outputs.append(builder.emit(Reshape(value.shape), value) if is_taken else value)
    result.output_ports = graph.output_ports
    result.states[:0] = [replace(x, updated=streamer.result(x.updated)) for x in graph.states]
    result.remove_unused_layers()
    shares = dict(reversed(streamer.shares.items()))
    return Streamed(verify(result), axis, step, window, shares)
