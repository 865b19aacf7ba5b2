"""Weighted sums of elements, where an operand or the result is int16.

An element is first raised to 16 bits. Its product with a factor then drops 16 bits, which every
instruction set does cheaply, and leaves room in 32 bits for another product and an offset.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from cortex_m.ir import Independent, Layer, Operator, Quantization, TensorType, Value, require
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import Binary, draw_operands, require_centred

LARGEST_FACTOR, LARGEST_OFFSET = 1 << 29, 1 << 30
# Output steps for one raised step of an input. Past it, the factor would be too large.
LARGEST_GAIN = 1 << 12
# Even less its zero point, an element then fits 16 bits.
RAISED_BITS = {torch.int8: 7, torch.int16: 0}
# Either way, the output's range then takes 29 bits.
_MOST_FRACTION_BITS = {torch.int8: 21, torch.int16: 13}


def raised(x: Tensor, zero_point: int = 0) -> Tensor:
    return (x.long() - zero_point) << RAISED_BITS[x.dtype]


def raised_scale(given: Quantization) -> float:
    return given.scale / (1 << RAISED_BITS[given.dtype])


def weighed(x: Tensor, factor: Tensor | int) -> Tensor:
    return x * factor >> 16


@dataclass(frozen=True)
class Narrowing:
    """How a weighted sum becomes an output: clamp((sum + offset) >> shift)."""

    offset: int
    shift: int
    min: int
    max: int

    @classmethod
    def to(cls, output: Quantization, largest: float, clamp: Clamp) -> "Narrowing":
        """`largest` is the most that a raised step of any operand is worth."""
        gain = largest / output.scale
        require(gain <= LARGEST_GAIN, "its output's scale is too fine for its input's")
        shift = min(_MOST_FRACTION_BITS[output.dtype], 13 - math.frexp(gain)[1])
        return cls((output.zero_point << shift) + (1 << shift >> 1), shift, *clamp)

    def factor(self, gain: float) -> int:
        """For an operand whose raised step is worth `gain` output steps."""
        return round(gain * 2 ** (16 + self.shift))

    def moved(self, by: int) -> "Narrowing":
        return Narrowing(self.offset + by, self.shift, self.min, self.max)

    def check(self, dtype: torch.dtype, *factors: int) -> None:
        fits = max(map(abs, factors)) <= LARGEST_FACTOR and abs(self.offset) <= LARGEST_OFFSET
        require(fits, "its sum could overflow")
        limits = torch.iinfo(dtype)
        require(limits.min <= self.min <= self.max <= limits.max, "its clamp leaves its type")

    def apply(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return ((x + self.offset) >> self.shift).clamp(self.min, self.max).to(dtype)


def _at_zero(given: Quantization, factor: int) -> int:
    return int(weighed(raised(torch.tensor(given.zero_point, dtype=given.dtype)), factor))


def _draw_scales(draw: Draw, count: int) -> list[Quantization]:
    """Those of the operands, which may be negative, and then the result's."""
    *operands, output = (draw.quantization_of(dtype) for dtype in draw.wide_types(count))
    for i, x in enumerate(operands):
        if draw.sometimes(0.3):
            operands[i] = Quantization(x.scale * draw.pick(-1, 1e-4, 100), x.zero_point, x.dtype)
    return [*operands, output]


@dataclass(frozen=True)
class Affine(Operator):
    """A change of scale or width, a linear function, a clamp, or all of those."""

    name = "affine"
    independent = Independent.ELEMENTS

    factor: int
    output: Narrowing
    dtype: torch.dtype

    @classmethod
    def between(
        cls, given: Quantization, to: Quantization, clamp: Clamp, plus: float = 0
    ) -> "Affine":
        """`plus` is in output steps. The given scale may be negative."""
        output = Narrowing.to(to, abs(raised_scale(given)), clamp)
        factor = output.factor(raised_scale(given) / to.scale)
        offset = round(plus * 2**output.shift) - _at_zero(given, factor)
        return cls(factor, output.moved(offset), to.dtype)

    def result_types(self, x: Value) -> list[TensorType]:
        require(torch.int16 in (x.dtype, self.dtype), "from int8 to int8 it is a lookup")
        self.output.check(self.dtype, self.factor)
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        return self.output.apply(weighed(raised(x), self.factor), self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        given, to = _draw_scales(draw, 2)
        operator = cls.between(given, to, draw.clamp_of(to), draw.pick(0, 17.3))
        return Layer.of(operator, draw_operands(draw, given.dtype)[0])


@dataclass(frozen=True)
class WideAdd(Binary):
    name = "wide_add"

    a_factor: int
    b_factor: int
    output: Narrowing
    dtype: torch.dtype

    @classmethod
    def between(cls, a: Quantization, b: Quantization, to: Quantization, clamp: Clamp) -> "WideAdd":
        """A negative scale subtracts its operand."""
        output = Narrowing.to(to, max(abs(raised_scale(x)) for x in (a, b)), clamp)
        a_factor, b_factor = (output.factor(raised_scale(x) / to.scale) for x in (a, b))
        at_zero = _at_zero(a, a_factor) + _at_zero(b, b_factor)
        return cls(a_factor, b_factor, output.moved(-at_zero), to.dtype)

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        require(torch.int16 in (a.dtype, b.dtype, self.dtype), "in int8 alone it is an add")
        self.output.check(self.dtype, self.a_factor, self.b_factor)
        return [TensorType(self.result_shape(a, b), self.dtype)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        total = weighed(raised(a), self.a_factor) + weighed(raised(b), self.b_factor)
        return self.output.apply(total, self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        a, b, to = _draw_scales(draw, 3)
        operator = cls.between(a, b, to, draw.clamp_of(to))
        return Layer.of(operator, *draw_operands(draw, a.dtype, b.dtype))


@dataclass(frozen=True, eq=False)
class WidePRelu(Operator):
    """The factors for inputs below zero are by the last axis."""

    name = "wide_prelu"
    independent = Independent.VECTORS

    negative_factors: Tensor
    positive_factor: int
    input_zero_point: int
    output: Narrowing
    dtype: torch.dtype

    @staticmethod
    def largest_step(given: Quantization, slopes: Tensor) -> float:
        return raised_scale(given) * max(float(slopes.abs().max()), 1)

    @classmethod
    def between(
        cls, given: Quantization, slopes: Tensor, to: Quantization, clamp: Clamp
    ) -> "WidePRelu":
        output = Narrowing.to(to, cls.largest_step(given, slopes), clamp)
        gain = raised_scale(given) / to.scale
        factors = torch.tensor([output.factor(gain * slope) for slope in slopes.tolist()])
        return cls(factors.int(), output.factor(gain), given.zero_point, output, to.dtype)

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return (self.input_zero_point,)

    def result_types(self, x: Value) -> list[TensorType]:
        factors = self.negative_factors
        require(factors.shape == x.shape[-1:], "there must be a slope for each channel")
        require(torch.int16 in (x.dtype, self.dtype), "in int8 alone it is a prelu")
        require_centred(x, self.input_zero_point)
        self.output.check(self.dtype, self.positive_factor, *factors.tolist())
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        centred = raised(x, self.input_zero_point)
        factor = torch.where(centred < 0, self.negative_factors, self.positive_factor)
        return self.output.apply(weighed(centred, factor), self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        given, to = (draw.quantization_of(dtype) for dtype in draw.wide_types(2))
        x = draw_operands(draw, given.dtype)[0]
        slopes = draw.values(x.shape[-1]) / draw.pick(2, 100)
        return Layer.of(cls.between(given, slopes, to, draw.clamp_of(to)), x)
