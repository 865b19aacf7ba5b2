"""Operators of two operands, which broadcast, and sums of more."""

from dataclasses import replace
from typing import Any

import torch

from cortex_m.frontends.broadcasting import broadcast_in_order
from cortex_m.frontends.tflite.geometry import broadcast_shape
from cortex_m.frontends.tflite.integer.context import Context, converts, every_byte
from cortex_m.frontends.tflite.integer.scales import fused_clamp, multiplier_of, scaling
from cortex_m.frontends.tflite.reading import Operation, expect
from cortex_m.frontends.values import Stored
from cortex_m.ir import Operator, Quantization
from cortex_m.ops.arithmetic import fixed_point
from cortex_m.ops.elementwise import ADD_LEFT_SHIFT, Add, Addend, Maximum, Minimum, Mul
from cortex_m.ops.indexing import WHOLE_NUMBERS
from cortex_m.ops.movement import Cat
from cortex_m.ops.pooling import Sum
from cortex_m.ops.tflite.elementwise import (
    SQUARE_RAISED_BITS,
    SUM_RAISED_BITS,
    Slopes,
    TfliteAdd,
    TfliteDiv,
    TfliteInt32,
    TflitePRelu,
)


def _combined(
    context: Context, operator: Operator, a: Stored, b: Stored, to: Quantization
) -> Stored:
    """Only `b` can stay smaller than the result. If it is one constant, a table does the work."""
    shape = broadcast_shape(a.shape, b.shape)
    a = a.with_index(a.index.expand(shape))
    b = b.with_index(b.index.reshape((1,) * (len(shape) - len(b.shape)) + b.shape))
    data = context.place(b).data if b.source.is_constant else None
    if to.dtype == torch.int8 and data is not None and data.min() == data.max():
        result = operator.reference(every_byte(torch.int8), data.min())
        return context.looked_up(a, lambda _: torch.as_tensor(result), to)
    return broadcast_in_order(context, operator, a, b, to, tuple(range(len(shape))))


def _belongs_second(a: Stored, b: Stored) -> bool:
    return (a.index.numel(), not a.source.is_constant) < (b.index.numel(), not b.source.is_constant)


def _as_plain_add(exact: TfliteAdd) -> Operator:
    """`add` is faster, and fuses. It differs, if at all, in rare ties of a difference."""
    plain, values = Add(exact.a, exact.b, exact.output), every_byte(torch.int8)
    pairs = values[:, None], values
    is_sum = exact.a.sign == exact.b.sign
    return (
        plain if is_sum or torch.equal(plain.reference(*pairs), exact.reference(*pairs)) else exact
    )


@converts("ADD", "SUB", "SQUARED_DIFFERENCE")
def _add(context: Context, op: Operation, first: Any, second: Any) -> Stored:
    a, b, to = context.alike(op, first, second)
    squares = op.kind == "SQUARED_DIFFERENCE"
    common = 2 * max(a.quantization.scale, b.quantization.scale)
    addends = [
        Addend(given.zero_point, sign, *multiplier_of(given.scale / common))
        for given, sign in ((a.quantization, 1), (b.quantization, 1 if op.kind == "ADD" else -1))
    ]
    if squares:
        output = scaling(common**2 / (4 ** SQUARE_RAISED_BITS[to.dtype] * to.scale), to)
    else:
        gain = common / (2 ** SUM_RAISED_BITS[to.dtype] * to.scale)
        output = scaling(gain, to, fused_clamp(op, to))
    if _belongs_second(a, b):
        a, b, addends = b, a, addends[::-1]
    exact = TfliteAdd(addends[0], addends[1], output, squares)
    is_plain = to.dtype == torch.int8 and not squares
    return _combined(context, _as_plain_add(exact) if is_plain else exact, a, b, to)


@converts("MUL")
def _mul(context: Context, op: Operation, first: Any, second: Any) -> Stored:
    a, b, to = context.alike(op, first, second)
    gain = a.quantization.scale * b.quantization.scale / to.scale
    a, b = (b, a) if _belongs_second(a, b) else (a, b)
    zero_points = a.quantization.zero_point, b.quantization.zero_point
    mul = Mul(*zero_points, scaling(gain, to, fused_clamp(op, to)), to.dtype)
    return _combined(context, mul, a, b, to)


@converts("DIV")
def _div(context: Context, op: Operation, first: Any, second: Any) -> Stored:
    a, b, to = context.alike(op, first, second, types=[torch.int8])
    gain = a.quantization.scale / (b.quantization.scale * to.scale)
    zero_points = a.quantization.zero_point, b.quantization.zero_point
    div = TfliteDiv(*zero_points, scaling(gain, to, fused_clamp(op, to)))
    return _combined(context, div, a, b, to)


@converts("ADD_N")
def _add_n(context: Context, op: Operation, *operands: Any) -> Stored:
    """TensorFlow Lite Micro starts its sum from a stored 0, not from the zero point."""
    *parts, to = context.alike(op, *operands, types=[torch.int8])
    given, shape = parts[0].quantization, parts[0].shape
    are_alike = all((x.quantization, x.shape) == (given, shape) for x in parts)
    expect(are_alike, "its operands differ in shape or scale")
    start = torch.zeros(shape, dtype=torch.int8)
    parts.append(context.tensor(op.operand(0), start))
    stacked = context.emit(Cat(1), *(context.place(x, None, (1, 1, -1)) for x in parts))
    steps = Sum(given.zero_point, scaling(1, WHOLE_NUMBERS), torch.int16)
    total = context.emit(steps, stacked, to=WHOLE_NUMBERS)
    raised = 1 << ADD_LEFT_SHIFT - 1
    total = context.emit(
        TfliteInt32(0, *fixed_point(raised), 0, torch.int32),
        context.reshape(total, shape),
        to=Quantization(given.scale / raised, 0, torch.int32),
    )
    gain = multiplier_of(given.scale / (raised * to.scale))
    return Stored.of(context.emit(TfliteInt32(0, *gain, to.zero_point, to.dtype), total, to=to))


@converts("MINIMUM", "MAXIMUM")
def _extreme(context: Context, op: Operation, first: Any, second: Any) -> Stored:
    """It compares the integers, whatever their scales."""
    *operands, to = context.alike(op, first, second)
    a, b = (replace(x, quantization=to) for x in operands)
    a, b = (b, a) if _belongs_second(a, b) else (a, b)
    return _combined(context, Minimum() if op.kind == "MINIMUM" else Maximum(), a, b, to)


@converts("PRELU")
def _prelu(context: Context, op: Operation, given: Any, alpha: Any) -> Stored:
    (x, to), slopes = context.alike(op, given), context.tensor(op.operand(1), alpha, torch.int8)
    scale = x.quantization.scale
    below = multiplier_of(scale * slopes.quantization.scale / to.scale)
    sides = Slopes(x.quantization.zero_point, scaling(scale / to.scale, to), *below)
    return _combined(context, TflitePRelu(sides, slopes.quantization.zero_point), x, slopes, to)
