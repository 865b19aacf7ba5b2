"""QuantizeLinear and DequantizeLinear, as the roundings that PT2E leaves in a graph."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # defines the operators
from torch import Tensor

from cortex_m.frontends.onnx.layers import product
from cortex_m.frontends.onnx.reading import narrow_limits, torch_type
from cortex_m.frontends.onnx.registry import axis_of, converter, require_constant
from cortex_m.frontends.onnx.windows import convolution
from cortex_m.frontends.recording import is_constant, on_grid
from cortex_m.frontends.values import NotConvertible

_QUANTIZED = torch.ops.quantized_decomposed

# These take integers as they come. The others among them give back what they took, moved.
READ_INTEGERS = ("DequantizeLinear", "QLinearConv", "QLinearMatMul", "Shape", "Size")
MOVE_INTEGERS = (
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Gather Expand Tile MaxPool "
    "DepthToSpace SpaceToDepth"
).split()


@dataclass(frozen=True)
class Integral:
    """An integer tensor that depends on the input, held as `(integers - zero_point) * scale`.

    A model's own such input is not yet `rounded`: it is a float input that holds whole numbers.
    """

    real: Tensor
    dtype: torch.dtype
    scale: float = 1.0
    zero_point: int = 0
    rounded: bool = False

    @property
    def shape(self) -> torch.Size:
        return self.real.shape

    def numel(self) -> int:
        return self.real.numel()

    def read_as(self, scale: float, zero_point: int) -> Tensor:
        if (scale, zero_point) == (self.scale, self.zero_point):
            return self.real
        return self.real * (scale / self.scale) + (self.zero_point - zero_point) * scale


def _rounded(x: Tensor, scale: float, zero_point: int, dtype: torch.dtype) -> Tensor:
    """Unsigned integers become signed ones, which hold the same real values."""
    if dtype.itemsize > 2:
        raise NotConvertible("activations must have 8 or 16 bits")
    signed = torch.int8 if dtype.itemsize == 1 else torch.int16
    low, high = torch.iinfo(signed).min, torch.iinfo(signed).max
    zero_point += low - torch.iinfo(dtype).min
    if signed == torch.int16 and zero_point:
        # Our int16 is symmetric. Twice the step, at most, covers the same range.
        x = x.clamp((low - zero_point) * scale, (high - zero_point) * scale)
        scale, zero_point = 2 * scale, 0
    settings = scale, zero_point, low, high, signed
    integers = _QUANTIZED.quantize_per_tensor.default(x, *settings)
    return _QUANTIZED.dequantize_per_tensor.default(integers, *settings)


def _check(scale: Tensor, zero_point: Tensor | None) -> None:
    require_constant("scale and zero point", scale, zero_point)
    if not (scale.isfinite() & (scale > 0)).all():
        raise ValueError("its scale must be above 0")
    if zero_point is not None and zero_point.is_floating_point():
        raise ValueError("its zero point must be an integer")


def _for_all(scale: Tensor, zero_point: Tensor | None) -> tuple[float, int]:
    if scale.numel() > 1:
        raise NotConvertible("an activation must have one scale, not one for each channel")
    return scale.item(), 0 if zero_point is None else int(zero_point.item())


def _for_each(values: Tensor | None, x: Tensor, axis: int, block_size: int) -> Tensor:
    """Scales or zero points, shaped to broadcast against `x`."""
    if values is None or values.numel() == 1:
        return torch.zeros(()) if values is None else values.reshape(()).float()
    axis = axis_of(axis, x.dim())
    if block_size:
        return values.float().index_select(axis, torch.arange(x.shape[axis]) // block_size)
    return values.float().reshape(x.shape[axis], *[1] * (x.dim() - 1 - axis))


@converter("QuantizeLinear")
def _quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Tensor | Integral:
    _check(scale, zero_point)
    dtype = torch_type(output_dtype) if output_dtype else torch.uint8
    dtype = dtype if zero_point is None else zero_point.dtype
    if is_constant(x):
        steps, zeros = (_for_each(v, x, axis, block_size) for v in (scale, zero_point))
        limits = narrow_limits(zero_point) or (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        return ((x / steps).round() + zeros).clamp(*limits).to(dtype)
    if narrow_limits(zero_point):
        raise NotConvertible("activations must have 8 or 16 bits")
    step, zero = _for_all(scale, zero_point)
    return Integral(_rounded(x, step, zero, dtype), dtype, step, zero, rounded=True)


@converter("DequantizeLinear")
def _dequantize(
    x: Tensor | Integral,
    scale: Tensor,
    zero_point: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    _check(scale, zero_point)
    if isinstance(x, Tensor):
        if not is_constant(x):
            raise NotConvertible("its input must come from QuantizeLinear or from the model's")
        steps, zeros = (_for_each(v, x, axis, block_size) for v in (scale, zero_point))
        is_bias = x.dtype.itemsize > 2
        return (x.float() - zeros) * steps if is_bias else on_grid(x.float() - zeros, steps)
    step, zero = _for_all(scale, zero_point)
    if x.rounded and (step, zero) == (x.scale, x.zero_point):
        return x.real
    if not x.rounded:
        x = replace(x, real=_rounded(x.real, 1.0, 0, x.dtype))
    return _rounded(x.read_as(step, zero), step, zero, x.dtype)


@converter("QLinearConv")
def _quantized_convolution(*inputs: Any, **settings: Any) -> Tensor | Integral:
    """Each of the input, the weights and the result comes with a scale and a zero point."""
    x, weight = _dequantize(*inputs[:3]), _dequantize(inputs[3], inputs[4], inputs[5], axis=0)
    bias = next((b * (inputs[1] * inputs[4]) for b in inputs[8:] if b is not None), None)
    return _quantize(convolution(x, weight, bias, **settings), *inputs[6:8])


@converter("QLinearMatMul")
def _quantized_product(*inputs: Any) -> Tensor | Integral:
    a = _dequantize(inputs[0], inputs[1], inputs[2], axis=-2)
    b = _dequantize(inputs[3], inputs[4], inputs[5], axis=-1)
    return _quantize(product(a, b), *inputs[6:])
