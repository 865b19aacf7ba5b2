"""Element-wise operators."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cortex_m.ir import (
    Independent,
    Layer,
    Operator,
    Quantization,
    ScaleRule,
    TensorType,
    Value,
    require,
)
from cortex_m.ops import arithmetic
from cortex_m.ops.arithmetic import Clamp, Scaling, fixed_point
from cortex_m.ops.drawing import Draw

ADD_LEFT_SHIFT = 20


def draw_operands(
    draw: Draw, a: torch.dtype = torch.int8, b: torch.dtype = torch.int8
) -> tuple[Value, Value]:
    rows, width, channels = shape = (draw.size(5), draw.size(7), draw.size(40))
    repeated = (draw.pick(1, rows), draw.pick(1, width), channels)
    return Value(shape, a), Value(draw.pick(shape, repeated), b)


def require_centred(x: Value, zero_point: int) -> None:
    require(x.dtype == torch.int8 or zero_point == 0, "an int16 operand's zero point must be 0")


class Binary(Operator):
    """`b` has `a`'s shape; or both are [rows, width, channels], and `b` has one row or column."""

    operands = ("a", "b")
    independent = Independent.ELEMENTS

    @staticmethod
    def result_shape(a: Value, b: Value) -> tuple[int, ...]:
        if a.shape != b.shape:
            require(len(a.shape) == len(b.shape) == 3, "only three axes broadcast")
            fits = [theirs in (1, own) for own, theirs in zip(a.shape, b.shape, strict=True)]
            require(all(fits) and a.shape[2] == b.shape[2], "its operands do not broadcast")
        return a.shape


@dataclass(frozen=True)
class Addend:
    """How one operand of an add is brought to the scale that both share."""

    zero_point: int
    sign: int
    multiplier: int
    shift: int

    def apply(self, x: Tensor) -> Tensor:
        raised = (x.long() - self.zero_point) * self.sign << ADD_LEFT_SHIFT
        return arithmetic.scale(raised, self.multiplier, self.shift)


@dataclass(frozen=True)
class Add(Binary):
    name = "add"
    written_as = "`+`, `-`"
    notes = "Broadcasts. In int8 it fuses into the convolution or linear layer before it."

    a: Addend
    b: Addend
    output: Scaling

    @classmethod
    def between(cls, a: Quantization, b: Quantization, to: Quantization, clamp: Clamp) -> "Add":
        """A negative scale subtracts its operand."""
        common = 2 * max(abs(a.scale), abs(b.scale))
        a_addend, b_addend = (
            Addend(x.zero_point, 1 if x.scale > 0 else -1, *fixed_point(abs(x.scale) / common))
            for x in (a, b)
        )
        return cls(a_addend, b_addend, Scaling.to(to, common / (1 << ADD_LEFT_SHIFT), clamp))

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.a.zero_point, self.b.zero_point, self.output.zero_point

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        require(a.dtype == b.dtype == torch.int8, "its operands must be int8")
        return [TensorType(self.result_shape(a, b), torch.int8)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        return self.output.apply(self.a.apply(a) + self.b.apply(b))

    @classmethod
    def drawn(cls, draw: Draw) -> "Add":
        a, b, output = (draw.quantization() for _ in range(3))
        if draw.if_extreme(0.3):
            b = Quantization(b.scale * draw.pick(-1, -1, 1e-4, 300), b.zero_point)
        return cls.between(a, b, output, draw.clamp(output.zero_point))

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        operands = draw_operands(draw)
        return Layer.of(cls.drawn(draw), *operands)


@dataclass(frozen=True)
class Mul(Binary):
    name = "mul"
    written_as = "`*`, `/` by a constant, `GLU`"
    notes = "Broadcasts."

    a_zero_point: int
    b_zero_point: int
    output: Scaling
    dtype: torch.dtype = torch.int8

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.a_zero_point, self.b_zero_point, self.output.zero_point

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        require_centred(a, self.a_zero_point)
        require_centred(b, self.b_zero_point)
        return [TensorType(self.result_shape(a, b), self.dtype)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        product = (a.long() - self.a_zero_point) * (b.long() - self.b_zero_point)
        return self.output.apply(product, self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        if draw.if_extreme(0.7):
            a, b, dtype = draw.wide_types(3)
            output = draw.scaling_to(dtype, 256 ** (a.itemsize + b.itemsize) / 7)
            operator = cls(draw.zero_point_of(a), draw.zero_point_of(b), output, dtype)
            return Layer.of(operator, *draw_operands(draw, a, b))
        zero_points, operands = (draw.zero_point(), draw.zero_point()), draw_operands(draw)
        return Layer.of(cls(*zero_points, draw.scaling(9000)), *operands)


class _Extreme(Binary):
    scale_rule = ScaleRule.SHARED
    notes = "Broadcasts."

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        require(a.dtype == b.dtype, "its operands must be of one type")
        return [TensorType(self.result_shape(a, b), a.dtype)]

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        dtype = draw.element_type()
        return Layer.of(cls(), *draw_operands(draw, dtype, dtype))


@dataclass(frozen=True)
class Minimum(_Extreme):
    name = "minimum"
    written_as = "`torch.minimum`"

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.minimum(a, b)


@dataclass(frozen=True)
class Maximum(_Extreme):
    name = "maximum"
    written_as = "`torch.maximum`"

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.maximum(a, b)


@dataclass(frozen=True, eq=False)
class Lookup(Operator):
    """`table` is indexed by the input's byte, read as unsigned."""

    name = "lookup"
    independent = Independent.ELEMENTS
    written_as = (
        "`Sigmoid`, `Tanh`, `SiLU`, `GELU`, `Hardswish`, `LeakyReLU`, `ELU`, `exp`, `ReLU`, "
        "`ReLU6`, `clamp`, arithmetic with scalars, and any other function of one tensor"
    )
    notes = (
        "A whole chain becomes one table: of 256 entries from int8, and from int16 of straight "
        "segments, as many as keep it within about a step at every input. Jumps stay sharp, so a "
        "function with hundreds takes tens of kilobytes. With int16, a linear chain needs no "
        "table, and an input outside the function's domain counts as the nearest inside. A clamp "
        "folds into the layer before it instead, if that has no other reader."
    )

    table: Tensor

    def result_types(self, x: Value) -> list[TensorType]:
        require(x.dtype.itemsize == 1 and self.table.shape == (256,), "it maps 256 bytes")
        return [TensorType(x.shape, self.table.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        return self.table[x.long() & 0xFF]

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        return Layer.of(cls(draw.values(256, dtype=draw.element_type())), draw_operands(draw)[0])


@dataclass(frozen=True, eq=False)
class PRelu(Operator):
    """Slopes have `shift` fraction bits. Those below zero are by the last axis."""

    name = "prelu"
    independent = Independent.VECTORS
    written_as = "`PReLU`"

    slopes: Tensor
    positive_slope: int
    shift: int
    input_zero_point: int
    output_zero_point: int

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.input_zero_point, self.output_zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require(self.slopes.shape == x.shape[-1:], "there must be a slope for each channel")
        require(x.dtype == torch.int8, "its input must be int8")
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        centred = x.long() - self.input_zero_point
        slope = torch.where(centred < 0, self.slopes, self.positive_slope)
        y = arithmetic.round_right(centred * slope, self.shift)
        return (y + self.output_zero_point).clamp(-128, 127).to(torch.int8)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, shift = draw_operands(draw)[0], draw.between(14, 24)
        slopes = draw.values(x.shape[-1], dtype=torch.int16).int() << 7
        positive = draw.between(0, 1 << 22)
        return Layer.of(cls(slopes, positive, shift, draw.zero_point(), draw.zero_point()), x)
