"""Pooling, reductions, resizing, and what normalises rows."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import torch
from torch import Tensor

from cortex_m.frontends.tflite.geometry import (
    fused_limits,
    pool_sliding,
    reduced_axes,
    resized_shape,
)
from cortex_m.frontends.tflite.integer.activations import clamped
from cortex_m.frontends.tflite.integer.context import Context, converts
from cortex_m.frontends.tflite.integer.scales import fused_clamp, multiplier_of, quantization_of
from cortex_m.frontends.tflite.reading import Operation, expect
from cortex_m.frontends.values import NotConvertible, Stored
from cortex_m.ir import Operator, Quantization, Value
from cortex_m.ops.arithmetic import Scaling
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.normalization import SOFTMAX_OUTPUT, Softmax, exponentials
from cortex_m.ops.pooling import RESIZE_BITS, Argmax, AvgPool2d, MaxPool2d, ResizeBilinear, Sum
from cortex_m.ops.tflite.rows import (
    TfliteL2Norm,
    TfliteLogSoftmax,
    TfliteSoftmax8To16,
    TfliteSoftmax16,
)

_POSITION_BITS = 10


@converts("AVERAGE_POOL_2D", "MAX_POOL_2D")
def _pool(context: Context, op: Operation, given: Any) -> Stored:
    """It works on the integers, whatever their scales."""
    x, to = context.alike(op, given)
    sliding = pool_sliding(op, x.shape)
    size = sliding.axis(0, x.shape[1]).output, sliding.axis(1, x.shape[2]).output
    average = AvgPool2d(sliding, size, x.quantization.zero_point)
    pool = MaxPool2d(sliding, size) if op.kind == "MAX_POOL_2D" else average
    return clamped(context, context.applied(pool, x, x.quantization), fused_clamp(op, to))


def _reduced(
    context: Context, op: Operation, x: Stored, given: Any, reduce: Callable[[Value], Value]
) -> Stored:
    """`reduce` takes [outer, count, inner], with the reduced axes in the middle."""
    axes = reduced_axes(given, len(x.shape))
    first = min((axis for axis in axes if x.shape[axis] > 1), default=0)
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    groups = [a for a in kept if a < first], axes, [a for a in kept if a >= first]
    sizes = [prod(x.shape[axis] for axis in group) for group in groups]
    result = Stored.of(reduce(context.place(x, [a for group in groups for a in group], sizes)))
    shape = [x.shape[axis] for axis in kept]
    if getattr(op.options, "keepDims", False):
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return result.with_index(result.index.reshape(shape))


@converts("MEAN", "SUM")
def _sum(context: Context, op: Operation, given: Any, axes: Any) -> Stored:
    x, to = context.alike(op, given)

    def reduce(value: Value) -> Value:
        multiplier, shift = multiplier_of(x.quantization.scale / to.scale)
        if op.kind == "MEAN":  # the division goes into the multiplier, and is rounded down
            count = value.shape[1]
            bits = min(count.bit_length() - 1, 31 + shift)
            multiplier, shift = (multiplier << bits) // count, shift - bits
        output = Scaling(multiplier, shift, to.zero_point, *to.limits)
        return context.emit(Sum(x.quantization.zero_point, output, to.dtype), value, to=to)

    return _reduced(context, op, x, axes, reduce)


def _inverted(context: Context, op: Operation, x: Stored) -> Stored:
    """If it looks for the least, so that it can look for the greatest."""
    if not op.kind.endswith("MIN"):
        return x
    return context.looked_up(
        context.tensor(op.operand(0), x, torch.int8), torch.bitwise_not, x.quantization
    )


@converts("REDUCE_MAX", "REDUCE_MIN")
def _extreme(context: Context, op: Operation, given: Any, axes: Any) -> Stored:
    x, to = context.alike(op, given)
    if x.quantization != to:
        raise NotConvertible("its result must have its input's scale and zero point")

    def reduce(value: Value) -> Value:
        outer, count, inner = value.shape
        pool = MaxPool2d(Sliding(kernel=(1, count)), (1, 1))
        return context.emit(pool, context.reshape(value, (outer, 1, count, inner)))

    return _inverted(context, op, _reduced(context, op, _inverted(context, op, x), axes, reduce))


@converts("ARG_MAX", "ARG_MIN")
def _position(context: Context, op: Operation, given: Any, axis: Any) -> Stored:
    expect(op.output.dtype in (torch.int32, torch.int64), "its result must be int32 or int64")
    x, to = (
        _inverted(context, op, context.tensor(op.operand(0), given)),
        Quantization(1.0, 0, torch.int16),
    )
    result = _reduced(context, op, x, axis, lambda value: context.emit(Argmax(), value, to=to))
    return replace(result, is_index=True)


def _taps(op: Operation, given: int, wanted: int) -> Tensor:
    ends = int(op.option("alignCorners", False) and wanted > 1)
    step = (((given - ends) << _POSITION_BITS) + (wanted - ends) // 2) // (wanted - ends)
    positions = torch.arange(wanted) * step
    if op.option("halfPixelCenters", False):
        positions += step // 2 - (1 << _POSITION_BITS - 1)
    positions = positions.clamp(0, (given - 1) << _POSITION_BITS)
    first, weight = positions >> _POSITION_BITS, positions % (1 << _POSITION_BITS)
    finer = weight << (RESIZE_BITS[torch.int8] - _POSITION_BITS)
    return torch.stack([first, first + (weight > 0), finer], 1).int()


@converts("RESIZE_BILINEAR")
def _resize_bilinear(context: Context, op: Operation, given: Any, size: Any) -> Stored:
    x, _ = context.alike(op, given, types=[torch.int8])
    shape = resized_shape(x.shape, size)
    rows, columns = (_taps(op, x.shape[axis], shape[axis]) for axis in (1, 2))
    return context.applied(ResizeBilinear(rows, columns, ties_away=True), x, x.quantization)


def _along_rows(context: Context, operator: Operator, x: Stored, to: Quantization) -> Stored:
    expect(x.shape, "its input has no axis")
    return context.applied(operator, x, to)


@converts("SOFTMAX")
def _softmax(context: Context, op: Operation, given: Any) -> Stored:
    x, to = context.tensor(op.operand(0), given), quantization_of(op.output)
    step = x.quantization.scale * op.option("beta")
    expect(0 < step < float("inf"), "its beta must be above zero")
    operator: Operator
    if x.quantization.dtype == torch.int16:
        expect(to.dtype == torch.int16, "its result must be int16")
        operator = TfliteSoftmax16(*multiplier_of(step / (10 / 65535)))
    elif to.dtype == torch.int16:
        operator = TfliteSoftmax8To16(exponentials(step))
    else:
        expect(to == SOFTMAX_OUTPUT, "its result must have a scale of 1/256 from -128")
        operator = Softmax(exponentials(step), step)
    return _along_rows(context, operator, x, to)


@converts("LOG_SOFTMAX")
def _log_softmax(context: Context, op: Operation, given: Any) -> Stored:
    x, to = context.alike(op, given, types=[torch.int8])
    return _along_rows(context, TfliteLogSoftmax.of(x.quantization.scale), x, to)


@converts("L2_NORMALIZATION")
def _l2_normalization(context: Context, op: Operation, given: Any) -> Stored:
    x, to = context.alike(op, given, types=[torch.int8])
    if fused_limits(op) != (None, None):
        raise NotConvertible("no activation may be fused into it")
    return _along_rows(context, TfliteL2Norm(x.quantization.zero_point), x, to)
