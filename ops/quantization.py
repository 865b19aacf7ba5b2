"""Changes of scale and type."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cortex_m.ir import Independent, Layer, Operator, Quantization, ScaleRule, TensorType, Value
from cortex_m.ops.arithmetic import Scaling, fixed_point
from cortex_m.ops.drawing import Draw

INTEGER_TYPES = {8: torch.int8, 16: torch.int16}


@dataclass(frozen=True)
class Requantize(Operator):
    name = "requantize"
    independent = Independent.ELEMENTS

    input_zero_point: int
    output: Scaling
    dtype: torch.dtype

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.input_zero_point, self.output.zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        return self.output.apply(x.long() - self.input_zero_point, self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        given, wanted = (draw.pick(torch.int8, torch.int16) for _ in range(2))
        gain, limits = 2 ** draw.random.uniform(-10, 10), Quantization(1, 0, wanted).limits
        output = Scaling(*fixed_point(gain), draw.zero_point(), *limits)
        return Layer.of(cls(draw.zero_point(), output, wanted), Value((draw.size(50),), given))


# These two are only the boundary of a graph of `cm::` operators that takes and returns floats.


@dataclass(frozen=True)
class Quantize(Operator):
    """`dim_order` is the input's own, so that the result keeps its order in memory."""

    name = "quantize"
    scale_rule = ScaleRule.FIXED

    to: Quantization
    dim_order: tuple[int, ...]

    def result_types(self, x: Value) -> list[TensorType]:
        return [TensorType(tuple(x.shape[axis] for axis in self.dim_order), self.to.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        return self.to.quantize(x).permute(0, *(axis + 1 for axis in self.dim_order))


@dataclass(frozen=True)
class Dequantize(Operator):
    name = "dequantize"
    scale_rule = ScaleRule.FIXED

    given: Quantization

    def result_types(self, x: Value) -> list[TensorType]:
        return [TensorType(x.shape, torch.float32)]

    def reference(self, x: Tensor) -> Tensor:
        return self.given.dequantize(x)
