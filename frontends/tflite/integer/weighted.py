"""Convolutions, fully connected layers and products of matrices. Weights stay as they are."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from ai_edge_litert.schema_py_generated import TensorType
from torch import Tensor

from cortex_m.frontends import patterns
from cortex_m.frontends.tflite.geometry import broadcast_shape, sliding_of, transposed_geometry
from cortex_m.frontends.tflite.integer.context import Context, converts
from cortex_m.frontends.tflite.integer.scales import (
    fused_clamp,
    multiplier_of,
    scaling,
)
from cortex_m.frontends.tflite.reading import Operand, Operation, bounded, expect
from cortex_m.frontends.values import NotConvertible, Stored
from cortex_m.ir import Quantization
from cortex_m.ops.arithmetic import Clamp, Rounding
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear, Weights
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.sequence import Matmul
from cortex_m.ops.tflite.sequence import TfliteMatmul16


@dataclass(frozen=True)
class Products:
    """`weights` has the output channels first. `gains` has one for each, or one for all."""

    weights: Tensor
    bias: Tensor
    gains: np.ndarray
    to: Quantization
    clamp: Clamp
    rounding: Rounding = Rounding.DOUBLE

    def attributes(self, x: Stored) -> dict[str, Any]:
        """Those that all weighted operators have."""
        gains = self.gains[:1] if (self.gains == self.gains[0]).all() else self.gains
        multiplier, shift = zip(*map(multiplier_of, gains), strict=True)
        is_long = self.rounding is Rounding.LONG
        weights = Weights(
            self.weights.flatten(1).contiguous().numpy(),
            self.bias.to(torch.int64 if is_long else torch.int32).numpy(),
            np.array(multiplier, np.int32),
            np.array(shift, np.int8),
        )
        return {
            "weights": weights,
            "input_zero_point": x.quantization.zero_point,
            "output_zero_point": self.to.zero_point,
            "clamp": self.clamp,
            "dtype": self.to.dtype,
            "rounding": self.rounding,
            "wraps": weights.largest_sum(x.quantization.dtype) > self.rounding.value,
        }


def constant_weights(operand: Operand, weights: Any, rank: int, *types: torch.dtype) -> Tensor:
    if not isinstance(weights, Tensor):
        raise NotConvertible("its weights must be constant")
    if weights.dtype not in (types or [torch.int8]):
        raise NotConvertible(f"its weights must be int8, not {operand.type_name.lower()}")
    expect(weights.dim() == rank and weights.numel(), f"its weights must have {rank} axes")
    expect(operand.is_quantised, "its weights have no scale")
    return weights


def constant_bias(bias: Any, channels: int, *types: torch.dtype) -> Tensor:
    if bias is None:
        return torch.zeros(channels, dtype=types[0])
    if not isinstance(bias, Tensor):
        raise NotConvertible("its bias must be constant")
    expect(bias.numel() == channels and bias.dtype in types, "its bias is of another size or type")
    return bias.flatten()


def _products(op: Operation, x: Stored, weights: Tensor, bias: Any, to: Quantization) -> Products:
    """A file's own axis for the scales is ignored, since old ones name the wrong one."""
    scales, types, rounding = op.operand(1).scales, [torch.int32], Rounding.DOUBLE
    expect(len(scales) in (1, len(weights)), "its weights need one scale, or one for each channel")
    if to.dtype == torch.int16:
        types = [torch.int64, torch.int32, torch.int16]
        is_short = getattr(op.options, "quantizedBiasType", None) == TensorType.INT32
        is_short = is_short if bias is None else getattr(bias, "dtype", None) == torch.int32
        rounding = Rounding.DOUBLE if is_short else Rounding.LONG
    gains = x.quantization.scale * scales.astype(np.float64) / to.scale
    bias = constant_bias(bias, len(weights), *types)
    return Products(weights, bias, gains, to, fused_clamp(op, to), rounding)


def convolved(context: Context, x: Stored, products: Products, sliding: Sliding) -> Stored:
    """The weights are [outputs, height, width, inputs of a group]."""
    groups, uneven = divmod(x.shape[3], products.weights.shape[3])
    expect(groups and not uneven, "its weights do not match its input's channels")
    if x.fill == x.quantization.zero_point:
        index, ((top, bottom), (left, right)) = patterns.split_padding(x.index, (1, 2))
        before = sliding.before[0] + top, sliding.before[1] + left
        after = sliding.after[0] + bottom, sliding.after[1] + right
        x, sliding = x.with_index(index), replace(sliding, before=before, after=after)
    attributes = products.attributes(x)
    if groups == x.shape[3] > 1:
        return context.applied(DepthwiseConv2d(sliding=sliding, **attributes), x, products.to)
    operator = Conv2d(sliding=sliding, groups=groups, **attributes)
    bounded(operator.window(x.shape).output_shape)
    return context.applied(operator, x, products.to)


@converts("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(context: Context, op: Operation, given: Any, w: Any, bias: Any = None) -> Stored:
    (x, to), weights = context.alike(op, given), constant_weights(op.operand(1), w, 4)
    if op.kind == "DEPTHWISE_CONV_2D":
        expect(len(weights) == 1, "its weights must start with an axis of size 1")
        weights = weights.permute(3, 1, 2, 0)
    sliding = sliding_of(op, x.shape, (weights.shape[1], weights.shape[2]))
    return convolved(context, x, _products(op, x, weights, bias, to), sliding)


@converts("TRANSPOSE_CONV")
def _transposed(
    context: Context, op: Operation, size: Any, w: Any, given: Any, bias: Any = None
) -> Stored:
    """One ordinary convolution makes every phase of the stride as channels, which interleave."""
    x, to = context.alike(replace(op, inputs=op.inputs[2:]), given)
    weights = constant_weights(op.operand(1), w, 4)
    shape, back = transposed_geometry(op, size, tuple(weights.shape), x.shape)
    products, (tall, wide), outputs = _products(op, x, weights, bias, to), back.stride, shape[3]

    dense = F.pad(weights, (0, 0, 0, -back.kernel[1] % wide, 0, -back.kernel[0] % tall))
    taps = dense.shape[1] // tall, dense.shape[2] // wide
    by_phase = dense.reshape(outputs, taps[0], tall, taps[1], wide, -1).flip(1, 3)
    phased = replace(
        products,
        weights=by_phase.permute(2, 4, 0, 1, 3, 5).flatten(0, 2),
        bias=products.bias.repeat(tall * wide),
        gains=np.tile(products.gains, tall * wide),
    )
    before, after, crops = [], [], []
    for i in (0, 1):
        skipped, first = divmod(back.before[i], back.stride[i])
        end = -(-(back.before[i] + shape[1 + i]) // back.stride[i])
        before.append(taps[i] - 1 - skipped)
        after.append(max(end - x.shape[1 + i], 0))
        crops.append(slice(first, first + shape[1 + i]))
    sliding = Sliding(taps, before=(before[0], before[1]), after=(after[0], after[1]))
    phases = convolved(context, x, phased, sliding)

    batch, height, width, _ = phases.shape
    index = phases.index.reshape(batch, height, width, tall, wide, outputs).transpose(2, 3)
    whole = phases.with_index(index.reshape(batch, height * tall, width * wide, outputs))
    if patterns.as_loops(whole.index[:, crops[0], crops[1]]) is None:
        whole = Stored.of(context.place(whole))
    return whole.with_index(whole.index[:, crops[0], crops[1]])


def linear(context: Context, x: Stored, products: Products) -> Stored:
    """Gives [rows, outputs]. Features are read in the order they lie in."""
    index = x.index.reshape(-1, products.weights.shape[1])
    bounded([len(index), len(products.weights)])
    if orders := patterns.as_rows(index[:1]):
        index, weights = index[:, orders[1]], products.weights[:, orders[1]]
        products = replace(products, weights=weights)
    return context.applied(Linear(**products.attributes(x)), x.with_index(index), products.to)


def _centred(weights: Tensor, zero_point: int) -> Tensor:
    """In int16, if they do not fit their own type without their zero point."""
    centred = weights.int() - zero_point
    fits = torch.equal(centred.to(weights.dtype).int(), centred)
    return centred.to(weights.dtype if fits else torch.int16)


@converts("FULLY_CONNECTED")
def _fully_connected(
    context: Context, op: Operation, given: Any, w: Any, bias: Any = None
) -> Stored:
    if op.option("weightsFormat", 0):
        raise NotConvertible("its weights must not be shuffled")
    if isinstance(w, Stored) and bias is None and w.source.dtype == torch.int8:
        x, other, to = context.alike(op, given, w)
        rows = x.with_index(x.index.reshape(-1, other.shape[-1]))
        result = _matrix_product(context, rows, other, to, fused_clamp(op, to))
    else:
        (x, to), weights = context.alike(op, given), constant_weights(op.operand(1), w, 2)
        products, scales = _products(op, x, weights, bias, to), op.operand(1).scales
        if len(scales) == 1:
            zero_point = int(op.operand(1).zero_points[0])
            expect(abs(zero_point) <= 128, "its weights have a bad zero point")
            products = replace(products, weights=_centred(weights, zero_point))
        result = linear(context, x, products)
    # Old files keep their input's axes without saying so.
    if op.option("keepNumDims", False) or len(op.output.shape) == len(x.shape) > 2:
        if prod(x.shape[:-1]) == result.shape[0]:
            return result.with_index(result.index.reshape(*x.shape[:-1], -1))
    return result


def _matrix_product(
    context: Context, a: Stored, b: Stored, to: Quantization, clamp: Clamp
) -> Stored:
    """[..., rows, depth] times the transpose of [..., columns, depth]."""
    batches = broadcast_shape(a.shape[:-2], b.shape[:-2])
    shape = bounded([*batches, a.shape[-2], b.shape[-2]])
    expect(a.shape[-1] == b.shape[-1], "its operands do not match")
    gain = a.quantization.scale * b.quantization.scale / to.scale
    is_wide, is_shared = to.dtype == torch.int16, prod(b.shape[:-2]) == 1
    weights = (
        context.place(b, None, b.shape[-2:]).data if is_shared and b.source.is_constant else None
    )
    if weights is not None and not b.quantization.zero_point and int(weights.min()) > -32768:
        rounding = Rounding.LONG if is_wide else Rounding.DOUBLE
        bias = torch.zeros(len(weights))
        result = linear(context, a, Products(weights, bias, np.array([gain]), to, clamp, rounding))
        return result.with_index(result.index.reshape(shape))

    def batched(x: Stored) -> Any:
        if is_shared:
            return context.place(x, None, (1, -1, x.shape[-1]))
        expanded = x.index.expand(bounded([*batches, *x.shape[-2:]]))
        return context.place(x.with_index(expanded), None, (-1, *x.shape[-2:]))

    zero_points = a.quantization.zero_point, b.quantization.zero_point
    narrow = Matmul(*zero_points, scaling(gain, to, clamp))
    operator = TfliteMatmul16(*multiplier_of(gain)) if is_wide else narrow
    result = Stored.of(context.emit(operator, batched(a), batched(b), to=to))
    return result.with_index(result.index.reshape(shape))


@converts("BATCH_MATMUL")
def _batch_matmul(context: Context, op: Operation, left: Any, right: Any) -> Stored:
    a, b, to = context.alike(op, left, right)
    a = a.with_index(a.index.mT) if op.option("adjX", False) else a
    b = b if op.option("adjY", False) else b.with_index(b.index.mT)
    return _matrix_product(context, a, b, to, to.limits)
