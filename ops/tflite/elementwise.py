"""Element-wise operators, as TensorFlow Lite Micro rounds them."""

from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from cortex_m.ir import Independent, Layer, Operator, ScaleRule, TensorType, Value, require
from cortex_m.ops.arithmetic import Scaling, fixed_point, multiply, round_right, scale
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import ADD_LEFT_SHIFT, Addend, Binary, draw_operands, require_centred
from cortex_m.ops.normalization import reciprocal

# How far operands are raised before they are brought to one scale.
SUM_RAISED_BITS = {torch.int8: ADD_LEFT_SHIFT, torch.int16: 15}
SQUARE_RAISED_BITS = {torch.int8: 7, torch.int16: 0}
LARGEST_SIGMOID_MULTIPLIER = (1 << 15) - 1


@dataclass(frozen=True)
class TfliteAdd(Binary):
    """Unlike `add`, it applies an operand's sign after rounding. It may square the sum."""

    name = "tflite_add"

    a: Addend
    b: Addend
    output: Scaling
    squares: bool = False

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.a.zero_point, self.b.zero_point, self.output.zero_point

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        require(a.dtype == b.dtype, "its operands must be of one type")
        for value, addend in ((a, self.a), (b, self.b)):
            require_centred(value, addend.zero_point)
            require((addend.shift, addend.multiplier) <= (0, 1 << 30), "its sum could overflow")
        return [TensorType(self.result_shape(a, b), a.dtype)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        bits = (SQUARE_RAISED_BITS if self.squares else SUM_RAISED_BITS)[a.dtype]
        first, second = (
            scale((x.long() - by.zero_point) << bits, by.multiplier, by.shift) * by.sign
            for x, by in ((a, self.a), (b, self.b))
        )
        total = first + second
        return self.output.apply(total * total if self.squares else total, a.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        dtype, squares = draw.element_type(), draw.sometimes(0.5)
        a, b = (
            Addend(draw.zero_point_of(dtype), draw.pick(1, -1), *fixed_point(gain))
            for gain in (0.5, draw.random.uniform(0.01, 0.5))
        )
        output = draw.scaling_to(dtype, 1 << (29 if dtype == torch.int16 else 26))
        return Layer.of(cls(a, b, output, squares), *draw_operands(draw, dtype, dtype))


@cache
def byte_reciprocals() -> Tensor:
    """128 / (128 + i) in Q31, for i below 128."""
    return reciprocal(torch.arange(128) << 24).to(torch.int32)


def _bit_length(x: Tensor) -> Tensor:
    return torch.frexp(x.float()).exponent.long()


@dataclass(frozen=True)
class TfliteDiv(Binary):
    """Of int8. A divisor of zero counts as one step."""

    name = "tflite_div"

    a_zero_point: int
    b_zero_point: int
    output: Scaling

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.a_zero_point, self.b_zero_point, self.output.zero_point

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        require(a.dtype == b.dtype == torch.int8, "its operands must be int8")
        return [TensorType(self.result_shape(a, b), torch.int8)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        dividend, divisor = a.long() - self.a_zero_point, b.long() - self.b_zero_point
        dividend, divisor = dividend.where(divisor >= 0, -dividend), divisor.abs().clamp(min=1)
        headroom = 31 - _bit_length(dividend.where(dividend >= 0, ~dividend))
        octaves, to = _bit_length(divisor) - 1, self.output
        inverse = byte_reciprocals().long()[(divisor << 7 - octaves) - 128]
        quotient = multiply(dividend << headroom, inverse)
        scaled = scale(quotient, to.multiplier, to.shift - octaves - headroom)
        return (scaled + to.zero_point).clamp(*to.clamp).to(torch.int8)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        gain, zero_point = 2 ** draw.random.uniform(-3, draw.pick(8, 8, 30)), draw.zero_point()
        output = Scaling(*fixed_point(gain), zero_point, *draw.clamp(zero_point))
        return Layer.of(cls(draw.zero_point(), draw.zero_point(), output), *draw_operands(draw))


@dataclass(frozen=True)
class Slopes:
    """`output` scales what is not below the zero point. The rest has a gain of its own."""

    input_zero_point: int
    output: Scaling
    multiplier: int
    shift: int
    sign: int = 1

    def apply(self, x: Tensor, factor: Tensor | int, dtype: torch.dtype) -> Tensor:
        """What is below is multiplied by `factor` before it is rounded, and by `sign` after."""
        centred, to = x.long() - self.input_zero_point, self.output
        below = scale(centred * factor, self.multiplier, self.shift) * self.sign
        scaled = torch.where(centred < 0, below, scale(centred, to.multiplier, to.shift))
        return (scaled + to.zero_point).clamp(*to.clamp).to(dtype)

    @classmethod
    def drawn(cls, draw: Draw, given: torch.dtype, to: torch.dtype, factor: int) -> "Slopes":
        gain = 256 ** (to.itemsize - given.itemsize) * 2 ** draw.random.uniform(-2, 2)
        output = Scaling(
            *fixed_point(gain), draw.zero_point_of(to), *draw.clamp_of(draw.quantization_of(to))
        )
        below = fixed_point(gain * draw.random.uniform(0, 2) / factor)
        return cls(draw.zero_point_of(given), output, *below, draw.pick(1, -1))


@dataclass(frozen=True)
class TfliteLeaky(Operator):
    """Of int16: a leaky or plain rectifier, a change of scale, or with a `factor` of -1, abs."""

    name = "tflite_leaky"
    independent = Independent.ELEMENTS

    slopes: Slopes
    dtype: torch.dtype
    factor: int = 1

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.slopes.input_zero_point, self.slopes.output.zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require(x.dtype == torch.int16, "its input must be int16")
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        return self.slopes.apply(x, self.factor, self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        dtype = draw.element_type()
        slopes = Slopes.drawn(draw, torch.int16, dtype, 1)
        slopes = replace(slopes, input_zero_point=draw.pick(0, 0, -32768))
        return Layer.of(cls(slopes, dtype, draw.pick(1, -1)), draw_operands(draw, torch.int16)[0])


@dataclass(frozen=True)
class TflitePRelu(Binary):
    """`b` holds the slopes below zero, in int8."""

    name = "tflite_prelu"

    slopes: Slopes
    b_zero_point: int

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.slopes.input_zero_point, self.b_zero_point, self.slopes.output.zero_point

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        require(b.dtype == torch.int8, "its slopes must be int8")
        return [TensorType(self.result_shape(a, b), a.dtype)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        return self.slopes.apply(a, b.long() - self.b_zero_point, a.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        dtype = draw.element_type()
        operator = cls(Slopes.drawn(draw, dtype, dtype, 128), draw.zero_point())
        return Layer.of(operator, *draw_operands(draw, dtype))


@cache
def sigmoid_knots() -> Tensor:
    """sigmoid(i / 24) - 1/2 in Q16, for i up to 255, and the last once more.

    Each is raised by half of what a chord falls short at its middle, and the last is the largest.
    """

    def exact(offset: float) -> Tensor:
        return (((torch.arange(255, dtype=torch.float64) + offset) / 24).sigmoid() - 0.5) * 65536

    shortfall = exact(0.5) - (exact(0) + exact(1)) / 2
    knots = (exact(0) + shortfall / 2).round()
    return torch.nn.functional.pad(knots, (0, 2), value=32767).to(torch.int16)


def _between_knots(x: Tensor, bits: int, limit: int) -> Tensor:
    """Knots lie 2^bits apart, and the result has that many more fraction bits than they do."""
    knots, magnitude = sigmoid_knots().long(), x.abs().clamp(max=255 << bits)
    below, above = knots[magnitude >> bits], knots[(magnitude >> bits) + 1]
    y = (below << bits) + (above - below) * (magnitude % (1 << bits))
    y = torch.where(magnitude < 255 << bits, y, limit << bits)
    return torch.where(x < 0, -y - 1, y)


def sigmoid(x: Tensor) -> Tensor:
    """In Q15, where 3 * 4096 stands for 1."""
    return round_right(_between_knots(x, 9, 32766), 10) + (1 << 14)


def tanh(x: Tensor) -> Tensor:
    """Likewise."""
    return round_right(_between_knots(x, 8, 32767), 8)


@dataclass(frozen=True)
class TfliteSigmoid(Operator):
    """`sigmoid` or `tanh` of (x * multiplier) >> shift, from int16 to int16."""

    name = "tflite_sigmoid"
    independent = Independent.ELEMENTS
    scale_rule = ScaleRule.FIXED

    multiplier: int
    shift: int
    is_tanh: bool

    def result_types(self, x: Value) -> list[TensorType]:
        require(x.dtype == torch.int16, "its input must be int16")
        in_range = self.multiplier <= LARGEST_SIGMOID_MULTIPLIER and self.shift <= 31
        require(in_range, "its input's scale is too large")
        return [x.type]

    def reference(self, x: Tensor) -> Tensor:
        scaled = round_right(x.long() * self.multiplier, self.shift)
        return (tanh if self.is_tanh else sigmoid)(scaled).to(torch.int16)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        multiplier, shift = draw.pick((3, 0), (draw.between(16384, 32767), draw.between(10, 16)))
        return Layer.of(
            cls(multiplier, shift, draw.sometimes(0.5)), draw_operands(draw, torch.int16)[0]
        )


@dataclass(frozen=True)
class TfliteInt32(Operator):
    """A change of scale to or from int32, which only a model's ports have."""

    name = "tflite_int32"
    independent = Independent.ELEMENTS

    input_zero_point: int
    multiplier: int
    shift: int
    output_zero_point: int
    dtype: torch.dtype

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.input_zero_point, self.output_zero_point

    @property
    def scaled_limits(self) -> tuple[int, int]:
        """Of a result before it gets its zero point, so that adding that cannot overflow."""
        limits, zero_point = torch.iinfo(self.dtype), self.output_zero_point
        if self.dtype == torch.int32:
            return limits.min - min(zero_point, 0), limits.max - max(zero_point, 0)
        return limits.min - zero_point, limits.max - zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require(torch.int32 in (x.dtype, self.dtype), "its input or its result must be int32")
        require(x.dtype != torch.int32 or not self.input_zero_point, "int32 has a zero point")
        require(abs(self.output_zero_point) <= 1 << 15, "its zero point is too large")
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        scaled = scale(x.long() - self.input_zero_point, self.multiplier, self.shift)
        return (scaled.clamp(*self.scaled_limits) + self.output_zero_point).to(self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, narrow = Value((draw.size(200),), torch.int32), draw.element_type()
        if draw.sometimes(0.5):
            gain = fixed_point(256**narrow.itemsize * 2 ** draw.random.uniform(-33, -30))
            return Layer.of(cls(0, *gain, draw.zero_point(), narrow), x)
        gain, x.dtype = fixed_point(2 ** draw.random.uniform(-2, 20)), narrow
        return Layer.of(cls(draw.zero_point(), *gain, draw.zero_point(), torch.int32), x)
