"""What the converters of integer operators work with.

An activation is `Stored`, so data movement is lazy, but every layer takes the file's own order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.tflite.integer.scales import NARROW_TYPES, quantization_of
from cortex_m.frontends.tflite.reading import Operand, Operation, Shape, expect
from cortex_m.frontends.values import NotConvertible, Stored
from cortex_m.ir import Operator, Quantization, Value
from cortex_m.ops.elementwise import Lookup

Converter = Callable[..., Any]
# Each takes a Context, the operation, and its operands in order.
CONVERTERS: dict[str, Converter] = {}


def converts(*kinds: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(kinds, converter))
        return converter

    return register


@dataclass(frozen=True)
class Real:
    """A float tensor, as `function` of the real values of an integer one, which is what is stored.

    If it `is_input`, those integers are what the model's float input will be rounded to.
    """

    of: Stored
    function: Callable[[Tensor], Tensor] | None = None
    is_input: bool = False

    @property
    def shape(self) -> Shape:
        return self.of.shape


def every_byte(dtype: torch.dtype) -> Tensor:
    """In the order of a lookup's table."""
    return torch.arange(256).to(torch.uint8).view(dtype)


class Context(Builder):
    """`updated` has the new contents of the variable tensors that operators change."""

    updated: dict[Operand, Stored]

    def tensor(self, operand: Operand, x: Any, *types: torch.dtype) -> Stored:
        """`x` as an activation of one of those types, which by default are int8 and int16."""
        if operand.dtype not in (allowed := types or NARROW_TYPES):
            names = " or ".join(str(dtype).removeprefix("torch.") for dtype in allowed)
            advice = "; convert the whole model to int8" * (operand.dtype != torch.int32)
            raise NotConvertible(f"it takes {names}, not {operand.type_name.lower()}{advice}")
        if isinstance(x, Tensor):
            given = quantization_of(operand)
            x = Stored.of(Value(tuple(x.shape), given.dtype, given, x.contiguous()))
        expect(isinstance(x, Stored) and x.index.numel(), "an operand is empty, or is no tensor")
        if x.is_index:
            raise NotConvertible(
                "int32 or int64 from a CAST, ARG_MAX or ARG_MIN can only be indices or an output"
            )
        return x

    def alike(self, op: Operation, *operands: Any, types: Any = ()) -> tuple[Any, ...]:
        """Its first operands, and then its result's quantisation, which must all be of one type."""
        tensors = [self.tensor(op.operand(i), x, *types) for i, x in enumerate(operands)]
        if any(x.quantization.dtype != op.output.dtype for x in tensors):
            raise NotConvertible("its operands and its result must be of one type")
        return *tensors, quantization_of(op.output)

    def applied(self, operator: Operator, x: Stored, to: Quantization) -> Stored:
        """Of a layer that takes `x` as it is shaped."""
        return Stored.of(self.emit(operator, self.place(x), to=to))

    def looked_up(
        self, x: Stored, function: Callable[[Tensor], Tensor], to: Quantization
    ) -> Stored:
        """Any function of bytes. A chain of them becomes one table."""
        value = self.place(x)
        table = function(every_byte(value.dtype).long()).clamp(*to.limits).to(to.dtype)
        if value.data is not None:
            return Stored.of(Value(value.shape, to.dtype, to, Lookup(table).reference(value.data)))
        if (before := self.producers.get(value)) and isinstance(before.operator, Lookup):
            value, table = before.input, Lookup(table).reference(before.operator.table)
        if to.dtype == value.dtype and torch.equal(table, every_byte(value.dtype)):
            return replace(Stored.of(value), quantization=to)
        return Stored.of(self.emit(Lookup(table), value, to=to))
