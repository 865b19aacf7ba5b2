"""The walk over an integer model, with its inputs, outputs and state."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from cortex_m.errors import CompileError
from cortex_m.frontends.tflite import floats
from cortex_m.frontends.tflite.integer.context import CONVERTERS, Context, Real
from cortex_m.frontends.tflite.integer.scales import quantization_of, quantized
from cortex_m.frontends.tflite.movement import MOVES
from cortex_m.frontends.tflite.reading import Model, Operand, Operation, Shape, expect
from cortex_m.frontends.tflite.walking import Handle, Walk
from cortex_m.frontends.values import NotConvertible, Stored
from cortex_m.ir import Graph, InvalidGraph, Port, Quantization, State, Value
from cortex_m.ops.arithmetic import fixed_point
from cortex_m.ops.indexing import WHOLE_NUMBERS
from cortex_m.ops.movement import Reshape
from cortex_m.ops.tflite.elementwise import TfliteInt32

_PLAIN = Quantization(1.0, 0)


def _new(shape: Shape, given: Quantization) -> Stored:
    return Stored.of(Value(shape, given.dtype, given))


class _IntegerWalk(Walk):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.graph = Graph([])
        self.context = Context(self.graph)
        self.context.updated = self.values
        self._states: dict[Operand | Handle, State] = {}

    def converter(self, op: Operation, operands: list[Any]) -> Callable[..., Any] | None:
        self.context.module = op.name
        is_constant = all(isinstance(x, Tensor | None) for x in operands)
        if is_constant and not any(x.is_quantised for x in op.outputs):
            return self._folded if op.kind in floats.CONVERTERS else None
        return partial(CONVERTERS[op.kind], self.context) if op.kind in CONVERTERS else None

    def _folded(self, op: Operation, *operands: Tensor | None) -> Any:
        pairs = zip(op.inputs, operands, strict=True)
        reals = [x if x is None or given is None else floats.real(given, x) for given, x in pairs]
        return floats.CONVERTERS[op.kind](op, *reals)

    def constant(self, operand: Operand, data: Tensor) -> Tensor:
        return data

    def result(self, operand: Operand, value: Any, shape: Shape) -> Any:
        if isinstance(value, Tensor):
            return value.reshape(shape).to(operand.dtype)
        if isinstance(value, Real):
            expect(operand.dtype == torch.float32, "its result is of another type")
            return replace(value, of=value.of.with_index(value.of.index.reshape(shape)))
        value = value.with_index(value.index.reshape(shape))
        if value.is_index:
            return value
        expect(operand.dtype == value.quantization.dtype, "its result is of another type")
        return replace(value, quantization=quantization_of(operand))

    def stand_in(self, operand: Operand) -> Any:
        try:
            return _new(operand.shape, quantization_of(operand))
        except (NotConvertible, ValueError):
            return Real(_new(operand.shape, _PLAIN))

    def _rounding_of(self, operand: Operand) -> Quantization:
        """What a float input is quantised to, perhaps once it has been moved."""
        reached = {operand}
        for op in self.model.main.operations:
            if reached.intersection(op.inputs):
                if op.kind == "QUANTIZE":
                    return quantization_of(op.output)
                if op.kind == "CAST" and op.output.dtype != torch.float32:
                    return WHOLE_NUMBERS
                reached.update(op.outputs if op.kind in MOVES else [])
        return _PLAIN

    def add_input(self, operand: Operand, shape: Shape) -> None:
        is_float = operand.dtype == torch.float32
        given = self._rounding_of(operand) if is_float else quantization_of(operand)
        stored, file_dtype = _new(shape, given), torch.float32 if is_float else None
        self.values[operand] = Real(stored, is_input=True) if is_float else stored
        self.graph.inputs.append(stored.source)
        order = tuple(range(len(shape)))
        self.graph.input_ports.append(Port(shape, order, given, file_dtype=file_dtype))

    def add_output(self, operand: Operand, x: Any) -> None:
        context, graph = self.context, self.graph
        context.module = operand.name
        if isinstance(x, Real) and (x.function or x.is_input):
            raise NotConvertible("a float output must come straight from a DEQUANTIZE")
        if isinstance(x, Tensor):
            x = context.tensor(operand, x, quantization_of(operand).dtype)
        stored = x.of if isinstance(x, Real) else x
        value, given = context.place(stored), stored.quantization
        if stored.is_index:
            given = Quantization(1.0, 0, torch.int32)
            value = context.emit(TfliteInt32(0, *fixed_point(1), 0, given.dtype), value, to=given)
        # Every output is its own tensor, even one that repeats an input or another output.
        if value.is_constant or value in (*graph.inputs, *graph.outputs):
            value = context.emit(Reshape(value.shape), value)
        file_dtype = None if operand.dtype == given.dtype else operand.dtype
        order = tuple(range(len(value.shape)))
        graph.outputs.append(value)
        graph.output_ports.append(
            Port(value.shape, order, given, stored.is_index, file_dtype=file_dtype)
        )

    def _stored_in(self, handle: Handle) -> Quantization:
        """The converter keeps a variable in float unless asked, between layers that round it."""
        assigned = self.assignments(handle)
        for op in self.model.main.operations:
            if op.kind == "DEQUANTIZE" and op.output in assigned:
                return quantization_of(op.operand(0))
        raise NotConvertible("a float variable must be assigned straight from a DEQUANTIZE")

    def state(self, key: Operand | Handle, like: Operand) -> Stored | Real:
        in_float = isinstance(key, Handle) and like.dtype == torch.float32
        given = (
            self._stored_in(key) if isinstance(key, Handle) and in_float else quantization_of(like)
        )
        first = self.initial.get(key) if isinstance(key, Handle) else None
        if first is None:
            is_rounded = in_float or given.dtype == torch.int8
            first = torch.full(like.shape, given.zero_point if is_rounded else 0, dtype=given.dtype)
        elif in_float:
            if not torch.equal(given.dequantize(rounded := quantized(first, given)), first):
                raise NotConvertible("a float variable must start at values that its integers hold")
            first = rounded
        fits = first.dtype == given.dtype and (
            like.sizes is None or first.numel() == prod(like.shape)
        )
        expect(
            fits and first.numel(), f"the variable {key.name!r} starts with another type or size"
        )
        stored = _new(tuple(first.shape) if like.sizes is None else like.shape, given)
        initial = first.reshape(stored.shape).contiguous()
        self._states[key] = State(key.name, stored.source, stored.source, initial)
        return Real(stored) if in_float else stored

    def add_states(self) -> None:
        for key, state in self._states.items():
            self.context.module, old = state.name, state.value
            x = self.variables[key] if isinstance(key, Handle) else self.values[key]
            if isinstance(x, Real):
                if x.function or x.is_input or x.of.quantization != old.quantization:
                    raise NotConvertible(f"the float variable {key.name!r} must keep one scale")
                x = x.of
            if isinstance(x, Tensor):
                x = Stored.of(Value(tuple(x.shape), x.dtype, old.quantization, x.contiguous()))
            fits = isinstance(x, Stored) and (x.index.numel(), x.source.dtype) == (
                old.count,
                old.dtype,
            )
            expect(fits, f"the variable {key.name!r} changes its type or size")
            state.updated = self.context.place(
                replace(x, quantization=old.quantization), None, old.shape
            )
            self.graph.states.append(state)


def integer_graph(
    model: Model, shapes: Mapping[Operand, Shape], constants: Mapping[Operand, Tensor]
) -> Graph:
    """`shapes` has the inputs that remain, and `constants` the real values of the others."""
    walk = _IntegerWalk(model)
    try:
        for operand, real in constants.items():
            is_rounded = operand.is_quantised
            walk.values[operand] = quantized(real, quantization_of(operand)) if is_rounded else real
        for operand, shape in shapes.items():
            walk.add_input(operand, shape)
        for operand, result in zip(model.main.outputs, walk.run(), strict=True):
            walk.add_output(operand, result)
        walk.add_states()
        return walk.context.finish()
    except (NotConvertible, InvalidGraph) as error:
        raise CompileError(f"{model.path.name} cannot run in integers: {error}") from None
