"""Collects layers, and turns lazy tensors into buffers when a layer needs them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from cortex_m.frontends import patterns
from cortex_m.frontends.tables import every_integer, every_value, period_of, wide_function
from cortex_m.frontends.values import PADDING, Constant, Mapped, NotConvertible, Stored
from cortex_m.ir import Graph, Layer, Operator, Quantization, ScaleRule, Value, verify
from cortex_m.ops.affine import LARGEST_GAIN, Affine, WideAdd, raised_scale
from cortex_m.ops.arithmetic import Clamp, Scaling
from cortex_m.ops.elementwise import Lookup
from cortex_m.ops.fine_recurrence import StateFormat
from cortex_m.ops.indexing import WHOLE_NUMBERS
from cortex_m.ops.movement import Reshape
from cortex_m.ops.quantization import Requantize
from cortex_m.ops.sequence import CELL_STATE, HIDDEN_STATE


def covering(values: Tensor, dtype: torch.dtype = torch.int8) -> Quantization:
    """The quantisation that spans `values` and zero."""
    if dtype == torch.int16:
        return Quantization(float(values.abs().max().float() / 32767) or 1.0, 0, dtype)
    low, high = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
    scale = float(torch.tensor((high - low) / 255)) or 1.0
    return Quantization(scale, round(-128 - low / scale))


def is_wide(*quantizations: Quantization) -> bool:
    return any(each.dtype == torch.int16 for each in quantizations)


def _has_dialect_form(*quantizations: Quantization) -> bool:
    """The `cm::` operators know int16 only as a recurrent state, and keep their way with that."""
    return all(x.dtype == torch.int8 or x in (HIDDEN_STATE, CELL_STATE) for x in quantizations)


class Builder:
    """With `nudge_scales`, a layer may change its output's scale, and record that in `nudged`.

    Recurrent layers are the fine ones if there is a `state_format`.
    """

    def __init__(
        self,
        graph: Graph,
        nudge_scales: bool = False,
        state_format: StateFormat | None = None,
        has_state: bool = False,
    ) -> None:
        self.state_format, self.has_state = state_format, has_state
        self.graph = graph
        self.nudge_scales = nudge_scales
        self.nudged: dict[Quantization, Quantization] = {}
        self.module = ""
        self.producers: dict[Value, Layer] = {}
        self._copies: dict[Value, list[tuple[Tensor, int, Value]]] = {}

    def emit(
        self, operator: Operator, *operands: Value | None, to: Quantization | None = None
    ) -> Value:
        """Adds a layer. Its result is quantised `to` that, or else as its first operand is."""
        layer = Layer.of(operator, *operands)
        layer.module = self.module
        if layer.output.dtype != torch.float32:
            layer.output.quantization = to or layer.input.quantization
        self.graph.layers.append(layer)
        self.producers[layer.output] = layer
        return layer.output

    def reshape(
        self, value: Value, shape: Sequence[int], quantization: Quantization | None = None
    ) -> Value:
        """The same integers with another shape, or another meaning."""
        shape, quantization = tuple(shape), quantization or value.quantization
        if value.data is not None:
            return Value(shape, value.dtype, quantization, value.data.reshape(shape))
        while (value.shape, value.quantization) != (shape, quantization):
            producer = self.producers.get(value)
            if producer is None or not isinstance(producer.operator, Reshape):
                return self.emit(Reshape(shape), value, to=quantization)
            value = producer.input
        return value

    def source_of(self, x: Stored) -> Value:
        """The whole buffer that `x` lies in, with the meaning that `x` gives it."""
        return self.reshape(x.source, x.source.shape, x.quantization)

    def place(
        self, x: Stored, order: Sequence[int] | None = None, shape: Sequence[int] | None = None
    ) -> Value:
        """A buffer of `x` with its axes in `order`, given `shape`."""
        index = (x.index if order is None else x.index.permute(list(order))).contiguous()
        shape = tuple(index.shape if shape is None else index.reshape(tuple(shape)).shape)
        return self.reshape(self._elements(x, index, shape), shape, x.quantization)

    def _elements(self, x: Stored, index: Tensor, shape: tuple[int, ...]) -> Value:
        """A buffer with the elements that `index` lists, in some shape."""
        flat, source = index.flatten(), x.source
        if source.data is not None:
            data = source.data.flatten()[flat].masked_fill(flat == PADDING, x.fill)
            return Value(tuple(data.shape), source.dtype, source.quantization, data)
        if len(flat) == source.count and patterns.is_identity(flat):
            return source
        copies = self._copies.setdefault(source, [])
        for earlier, fill, value in copies:
            if fill == x.fill and torch.equal(earlier, flat):
                return value
        copies.append((flat, x.fill, value := self._copy(x, index, shape)))
        return value

    def _copy(self, x: Stored, index: Tensor, shape: tuple[int, ...]) -> Value:
        flat, source = index.flatten(), x.source
        if loops := patterns.as_loops(index.reshape(shape)):
            return self.emit(loops, source)
        # Runs are listed in flash, so first let a strided copy make them as long as it can.
        used = patterns.in_order_of_first_use(flat)
        if len(used) > 1 and (loops := patterns.as_loops(used)) and loops.strides != (1,):
            source = self.emit(loops, source)
            renumbered = torch.full((x.source.count + 1,), PADDING, dtype=torch.int32)
            renumbered[used] = torch.arange(len(used), dtype=torch.int32)
            index = renumbered[index]
        return self.emit(patterns.as_runs(index, shape, x.fill), source)

    def stored(self, x: Stored) -> Stored:
        """`x` in a buffer of its own, without gaps or padding."""
        order = x.natural_order()
        return Stored.of(self.place(x, order), order)

    def constant(self, values: Tensor, to: Quantization | torch.dtype = torch.int8) -> Stored:
        """Given only a type, it takes the scale that spans it."""
        if isinstance(to, torch.dtype):
            if not values.isfinite().all():
                raise NotConvertible("its constant is not finite; use a large finite value")
            to = covering(values, to)
        return Stored.of(Value(tuple(values.shape), to.dtype, to, to.quantize(values)))

    def operand(self, x: Any, constant_type: torch.dtype = torch.int8) -> Stored:
        """`x` as a tensor that a layer can read."""
        if isinstance(x, Constant):
            return self.constant(x.value, constant_type)
        if not isinstance(x, Stored) or x.is_index:
            raise NotConvertible(
                "its input is not quantised to int8 or int16; "
                "prepare the model with CortexMQuantizer"
            )
        if is_wide(x.quantization) and x.quantization.zero_point:
            raise NotConvertible("its int16 input must be quantised with a zero point of 0")
        return x

    def requantize(self, x: Stored | Constant, to: Quantization) -> Stored:
        if isinstance(x, Constant):
            return self.constant(x.value, to)
        given = x.quantization
        if given == to:
            return x
        if not is_wide(given, to):
            return self.tabulate(Mapped(x, every_value(given)), to)
        if not _has_dialect_form(given, to) and raised_scale(given) / to.scale <= LARGEST_GAIN:
            return self._map(Affine.between(given, to, to.limits), x, to)
        order = x.natural_order()
        requantize = Requantize(given.zero_point, Scaling.to(to, given.scale, to.limits), to.dtype)
        return Stored.of(self.emit(requantize, self.place(x, order), to=to), order)

    def _remainder(self, x: Stored, period: int) -> Stored:
        x, inputs = self.stored(x), every_integer(torch.int16)
        quotients = self.tabulate(Mapped(x, inputs // period), WHOLE_NUMBERS)
        multiples = replace(WHOLE_NUMBERS, scale=-float(period))
        difference = WideAdd.between(WHOLE_NUMBERS, multiples, WHOLE_NUMBERS, WHOLE_NUMBERS.limits)
        result = self.emit(difference, x.source, self.source_of(quotients), to=WHOLE_NUMBERS)
        return Stored(result, x.index, WHOLE_NUMBERS)

    def _positions_in(self, value: Value) -> int:
        """How many there are to choose from, for the layer that found those in `value`."""
        while (layer := self.producers[value]).operator.scale_rule is not ScaleRule.INDEX:
            value = layer.input
        return layer.input.shape[1]

    def _on_few_inputs(self, mapped: Mapped) -> Mapped:
        """A function of whole numbers may jump at each, and its table grows with its jumps."""
        x, inputs = mapped.of, every_integer(torch.int16)
        if x.is_index:
            count = self._positions_in(x.source)
        elif count := period_of(mapped.values) or 0:
            x = self._remainder(x, count)
        else:
            return mapped
        return Mapped(x, mapped.values[inputs.clamp(0, count - 1) - inputs[0]])

    def tabulate(self, mapped: Mapped, to: Quantization) -> Stored:
        if mapped.of.quantization == WHOLE_NUMBERS:
            mapped = self._on_few_inputs(mapped)
        x, given = mapped.of, mapped.of.quantization
        if is_wide(given, to):
            if not is_wide(given) and _has_dialect_form(to):
                return self.requantize(self.tabulate(mapped, covering(mapped.values)), to)
            operator = wide_function(mapped.values, given.dtype, to)
        else:
            table = to.quantize(mapped.values)
            is_identity = torch.equal(table.long(), every_integer(to.dtype))
            operator = None if is_identity else Lookup(table.roll(128))
        return self._map(operator, x, to) if operator else Stored(x.source, x.index, to, x.fill)

    def _map(self, operator: Operator, x: Stored, to: Quantization) -> Stored:
        """Runs a function of each element on the buffer that `x` lies in, as that is."""
        if x.index.numel() < x.source.count:
            x = self.stored(x)
        fill = operator.reference(torch.tensor([x.fill], dtype=x.source.dtype))
        return Stored(self.emit(operator, x.source, to=to), x.index, to, int(fill[0]))

    def clamp(self, x: Stored, limits: Clamp) -> Stored:
        """For the few layers that cannot clamp as they write."""
        given = x.quantization
        if limits == given.limits:
            return x
        if is_wide(given):
            return self._map(Affine.between(given, given, limits), x, given)
        values = given.dequantize(every_integer(given.dtype).clamp(*limits))
        return self.tabulate(Mapped(x, values), given)

    def within_reach(
        self,
        build: Callable[[Quantization, Clamp], Stored],
        largest_step: float,
        to: Quantization,
        clamp: Clamp,
    ) -> Stored:
        """Builds a layer of ops/affine.py's kind, by way of a coarser scale if `to` is too fine."""
        if largest_step / to.scale <= LARGEST_GAIN:
            return build(to, clamp)
        coarser = Quantization(largest_step / LARGEST_GAIN, 0, torch.int16)
        return self.clamp(self.requantize(build(coarser, coarser.limits), to), clamp)

    def finish(self) -> Graph:
        """Where a layer's result is read only under another scale, gives it that scale itself."""
        graph = self.graph
        graph.remove_unused_layers()
        readers = graph.readers()
        for layer in graph.layers:
            given, relabelled, producer = layer.input, layer.output, self.producers.get(layer.input)
            if (
                isinstance(layer.operator, Reshape)
                and producer is not None
                and producer.operator.scale_rule is ScaleRule.OWN
                and readers[given] == [layer]
                and given.shape == relabelled.shape
                and given.quantization
                and relabelled.quantization
                and given.quantization.zero_point == relabelled.quantization.zero_point
            ):
                producer.outputs[0], layer.outputs = relabelled, []
        graph.remove_unused_layers()
        return verify(graph)
