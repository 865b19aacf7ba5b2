"""Casts, and reading at positions that depend on the data."""

from dataclasses import replace
from math import prod
from typing import Any

import torch
from torch import Tensor

from cortex_m.frontends.tflite.floats import POSITION_TYPES
from cortex_m.frontends.tflite.geometry import axis_of
from cortex_m.frontends.tflite.integer.context import Context, Real, converts, every_byte
from cortex_m.frontends.tflite.integer.joining import move
from cortex_m.frontends.tflite.integer.scales import NARROW_TYPES
from cortex_m.frontends.tflite.movement import GATHERS, moved_position
from cortex_m.frontends.tflite.reading import Operation, bounded, expect
from cortex_m.frontends.values import NotConvertible, Stored
from cortex_m.ir import Quantization
from cortex_m.ops.arithmetic import fixed_point
from cortex_m.ops.elementwise import Lookup
from cortex_m.ops.indexing import WHOLE_NUMBERS, Take
from cortex_m.ops.tflite.elementwise import TfliteInt32


def _plain(x: Stored) -> Stored:
    """Its stored integers, whatever they stood for."""
    return replace(x, quantization=Quantization(1.0, 0, x.source.dtype), is_index=False)


def _truncated(context: Context, x: Real) -> Stored:
    """In int16."""
    given = x.of.quantization
    if given == WHOLE_NUMBERS and not x.function:
        return x.of
    if x.is_input or given.dtype != torch.int8:
        raise NotConvertible("a float tensor must come from int8, or be an input that is only cast")
    real = given.dequantize(every_byte(given.dtype))
    table = (x.function(real) if x.function else real).nan_to_num().trunc()
    if table.abs().max() > WHOLE_NUMBERS.limits[1]:
        raise NotConvertible("its results must fit in 16 bits")
    return context.applied(Lookup(table.to(torch.int16)), x.of, WHOLE_NUMBERS)


@converts("CAST")
def _cast(context: Context, op: Operation, x: Any) -> Stored | Real:
    """Wide integers are held in 16 bits, as positions are."""
    given, to = op.operand(0).dtype, op.output.dtype
    expect(isinstance(x, Stored | Real), "it has no tensor to cast")
    if isinstance(x, Stored) and x.is_index:
        if to in POSITION_TYPES:
            return x
        if to == torch.float32:
            return Real(_plain(x))
    elif to == given:
        return x
    elif isinstance(x, Stored) and to == torch.float32 and given != torch.int32:
        return Real(_plain(x))
    elif to in POSITION_TYPES and isinstance(x, Real):
        return replace(_truncated(context, x), is_index=True)
    elif to in (torch.int16, *POSITION_TYPES) and given in NARROW_TYPES:
        return replace(_truncated(context, Real(_plain(x))), is_index=to != torch.int16)
    raise NotConvertible(
        "it must be from int8 or int16 to a wider type, or from float32 to int32 or int64"
    )


def _positions(context: Context, x: Any) -> Stored:
    if isinstance(x, Tensor):
        expect(not x.is_floating_point(), "its indices must be integers")
        return context.constant(x, WHOLE_NUMBERS)
    expect(isinstance(x, Stored), "its indices must be integers")
    if x.is_index:
        return x
    if x.source.dtype != torch.int32:
        raise NotConvertible("its indices must be int32")
    narrowing = TfliteInt32(0, *fixed_point(1), 0, torch.int16)
    return context.applied(narrowing, _plain(x), WHOLE_NUMBERS)


def _taken(context: Context, op: Operation, x: Stored, positions: Stored) -> Stored:
    axis, batch_axes = axis_of(op.option("axis", 0), len(x.shape)), op.option("batchDims", 0)
    batch_axes += len(positions.shape) * (batch_axes < 0)
    batch, picks = positions.shape[:batch_axes], positions.shape[batch_axes:]
    expect(0 <= batch_axes <= axis and x.shape[:batch_axes] == batch, "its batches differ")
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    shape = bounded([*outer, *picks, *inner])
    for_each = positions.index.reshape(prod(batch), 1, -1).expand(-1, prod(outer[batch_axes:]), -1)
    found = context.emit(
        Take(),
        context.place(x, None, (prod(outer), x.shape[axis], -1)),
        context.place(positions.with_index(for_each), None, (prod(outer), -1)),
    )
    return Stored.of(context.reshape(found, shape))


@converts(*GATHERS)
def _gather(context: Context, op: Operation, *operands: Any) -> Any:
    position = moved_position(op)
    x, indices = operands[position], operands[1 - position]
    if isinstance(indices, Tensor) and not op.option("batchDims", 0):
        return move(context, op, *operands)
    positions = _positions(context, indices)
    if isinstance(x, Real):
        return replace(x, of=_taken(context, op, x.of, positions))
    found = _taken(context, op, context.tensor(op.operand(position), x), positions)
    if op.output.dtype == torch.float32:  # a lookup may dequantise
        return Real(found)
    return found
