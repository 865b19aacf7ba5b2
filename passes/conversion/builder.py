"""Collects layers, and turns lazy tensors into buffers when a layer needs them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cortex_m.ops import elementwise, movement, quantization
from cortex_m.ops.arithmetic import Quantization, Scaling, fixed_point
from cortex_m.ops.dialect import Operator
from cortex_m.ops.program import Layer, Program, Value
from cortex_m.passes.conversion import patterns
from cortex_m.passes.conversion.values import PADDING, Constant, Mapped, NotConvertible, Stored

EVERY_INT8 = torch.arange(-128, 128)


def scaling(gain: float, output: Quantization, clamp: tuple[int, int]) -> list[int]:
    """From sums whose real value is `gain` each, to `output`."""
    return list(Scaling(*fixed_point(gain / output.scale), output.zero_point, *clamp))


def covering(values: Tensor) -> Quantization:
    """The int8 quantisation that spans `values` and zero."""
    low, high = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
    scale = float(torch.tensor((high - low) / 255)) or 1.0
    return Quantization(scale, round(-128 - low / scale))


class Builder:
    """With `nudge_scales`, a layer may change its output's scale, and record that in `nudged`."""

    def __init__(self, isa: str, program: Program, nudge_scales: bool) -> None:
        self.isa = isa
        self.nudge_scales = nudge_scales
        self.nudged: dict[Quantization, Quantization] = {}
        self.program = program
        self.module = ""
        self.producers: dict[Value, Layer] = {}
        self._copies: dict[Value, list[tuple[Tensor, int, Value]]] = {}

    def append(self, layer: Layer) -> Value:
        layer.module = self.module
        self.program.layers.append(layer)
        self.producers[layer.outputs[0]] = layer
        return layer.outputs[0]

    def emit(self, operator: Operator, **arguments: Any) -> Value:
        return self.append(Layer.create(operator, **arguments))

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.data is not None:
            return Value(tuple(shape), value.dtype, value.data.reshape(tuple(shape)))
        while value.shape != tuple(shape):
            producer = self.producers.get(value)
            if producer is None or producer.operator is not movement.reshape:
                return self.emit(movement.reshape, input=value, shape=list(shape))
            value = producer.inputs[0]
        return value

    def place(
        self, x: Stored, order: Sequence[int] | None = None, shape: Sequence[int] | None = None
    ) -> Value:
        """A buffer of `x` with its axes in `order`, given `shape`."""
        index = (x.index if order is None else x.index.permute(list(order))).contiguous()
        shape = list(index.shape if shape is None else index.reshape(tuple(shape)).shape)
        flat = index.flatten()
        if x.source.data is not None:
            data = x.source.data.flatten()[flat].masked_fill(flat == PADDING, x.fill)
            return Value(tuple(shape), x.source.dtype, data.reshape(shape))
        if len(flat) == x.source.count and patterns.is_identity(flat):
            return self.reshape(x.source, shape)
        copies = self._copies.setdefault(x.source, [])
        for earlier, fill, value in copies:
            if fill == x.fill and torch.equal(earlier, flat):
                return self.reshape(value, shape)
        copies.append((flat, x.fill, self._copy(x, index, shape)))
        return copies[-1][2]

    def _copy(self, x: Stored, index: Tensor, shape: list[int]) -> Value:
        flat, source = index.flatten(), x.source
        if loops := patterns.as_loops(flat):
            return self.emit(movement.rearrange, input=source, shape=shape, **loops)
        # Runs are listed in flash, so first let a strided copy make them as long as it can.
        used = patterns.in_order_of_first_use(flat)
        if len(used) > 1 and (loops := patterns.as_loops(used)) and loops["strides"] != [1]:
            source = self.emit(movement.rearrange, input=source, shape=[len(used)], **loops)
            renumbered = torch.full((x.source.count + 1,), PADDING, dtype=torch.int32)
            renumbered[used] = torch.arange(len(used), dtype=torch.int32)
            index = renumbered[index]
        if source.dtype != torch.int8 and x.fill and (flat == PADDING).any():
            raise NotConvertible("a recurrent state can only be padded with zeros")
        runs = patterns.as_runs(index)
        return self.emit(movement.gather, input=source, shape=shape, fill=x.fill, **runs)

    def constant(self, values: Tensor, to: Quantization | None = None) -> Stored:
        if to is None and not values.isfinite().all():
            raise NotConvertible("its constant is not finite; use a large finite value")
        to = to or covering(values)
        return Stored.of(Value(tuple(values.shape), to.dtype, to.quantize(values)), to)

    def operand(self, x: Any) -> Stored:
        """`x` as an int8 tensor that a layer can read."""
        if isinstance(x, Constant):
            return self.constant(x.value)
        if isinstance(x, Stored) and x.quantization.dtype == torch.int8:
            return x
        raise NotConvertible(
            "its input is not quantised to int8; prepare the model with CortexMQuantizer"
        )

    def requantize(self, x: Stored | Constant, to: Quantization) -> Stored:
        if isinstance(x, Constant):
            return self.constant(x.value, to)
        if x.quantization == to:
            return x
        if x.quantization.dtype == to.dtype == torch.int8:
            return self.tabulate(Mapped(x, x.quantization.dequantize(EVERY_INT8)), to)
        order = x.natural_order()
        result = self.emit(
            quantization.requantize,
            input=self.place(x, order),
            input_zero_point=x.quantization.zero_point,
            output=scaling(x.quantization.scale, to, to.limits),
            bits=8 * to.dtype.itemsize,
        )
        return Stored.of(result, to, order)

    def tabulate(self, mapped: Mapped, to: Quantization) -> Stored:
        if to.dtype != torch.int8:
            return self.requantize(self.tabulate(mapped, covering(mapped.values)), to)
        x, table = mapped.of, to.quantize(mapped.values)
        if torch.equal(table.long(), EVERY_INT8):
            return Stored(x.source, x.index, to, x.fill)
        if x.index.numel() < x.source.count:
            order = x.natural_order()
            x = Stored.of(self.place(x, order), x.quantization, order)
        result = self.emit(elementwise.lookup, input=x.source, table=table.roll(128))
        return Stored(result, x.index, to, int(table[x.fill + 128]))

    def clamp(self, x: Stored, limits: tuple[int, int]) -> Stored:
        """For the few layers that cannot clamp as they write."""
        values = x.quantization.dequantize(EVERY_INT8.clamp(*limits))
        return self.tabulate(Mapped(x, values), x.quantization)
