"""Operators that move data. All but a join only change an index."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from cortex_m.frontends import patterns
from cortex_m.frontends.tflite import movement
from cortex_m.frontends.tflite.geometry import fused_limits
from cortex_m.frontends.tflite.integer.context import Context, Real, converts
from cortex_m.frontends.tflite.integer.scales import quantization_of
from cortex_m.frontends.tflite.reading import Operation, bounded, expect
from cortex_m.frontends.values import PADDING, NotConvertible, Stored
from cortex_m.ops.movement import Cat


def _with_index(x: Stored | Real | Tensor, index: Tensor) -> Stored | Real | Tensor:
    if isinstance(x, Tensor):
        return index
    if isinstance(x, Real):
        return replace(x, of=x.of.with_index(index))
    if x.source.dtype == torch.int32:
        if index.numel() != x.source.count or not patterns.is_identity(index.flatten()):
            raise NotConvertible("an int32 tensor can only be reshaped")
    return x.with_index(index)


@converts(*movement.MOVES.keys() - movement.GATHERS)
def move(context: Context, op: Operation, *operands: Any) -> Any:
    settings = list(operands)
    x = settings.pop(movement.moved_position(op))
    expect(isinstance(x, Stored | Real | Tensor), "it has no tensor to move")
    index = x if isinstance(x, Tensor) else (x.of if isinstance(x, Real) else x).index
    moved = movement.MOVES[op.kind](op, index, *settings)
    return [_with_index(x, part) for part in (moved if isinstance(moved, list) else [moved])]


@converts(*movement.PADS)
def _pad(context: Context, op: Operation, given: Any, *settings: Any) -> Stored:
    """SPACE_TO_BATCH_ND pads as the others do. TensorFlow Lite Micro leaves its value unset."""
    x, to = context.alike(op, given)
    fill = to.zero_point if to.dtype == torch.int8 else 0
    if op.kind != "SPACE_TO_BATCH_ND" and op.optional(2):
        if not isinstance(settings[1], Tensor):
            raise NotConvertible("it must pad with a constant")
        expect(settings[1].dtype == to.dtype, "it pads with another type")
        fill = int(settings[1])
    if fill != x.fill and (x.index == PADDING).any():
        x = Stored.of(context.place(x))
    return Stored(x.source, movement.PADS[op.kind](op, x.index, PADDING, *settings), to, fill)


@converts(*movement.JOINS)
def _join(context: Context, op: Operation, *operands: Any) -> Stored:
    if op.kind == "CONCATENATION" and fused_limits(op) != (None, None):
        raise NotConvertible("no activation may be fused into it")
    parts = [
        context.tensor(op.operand(position), x)
        for position, x in enumerate(operands)
        if 0 not in getattr(x, "shape", ())
    ]
    to, axis = quantization_of(op.output), movement.join_axis(op, len(parts[0].shape))
    expect(all(x.quantization.dtype == to.dtype for x in parts), "its parts differ in type")
    if to.dtype == torch.int8 and op.kind != "PACK" and {x.quantization for x in parts} != {to}:
        raise NotConvertible("its parts must have its result's scale and zero point")
    parts = [replace(x, quantization=to) for x in parts]
    if all((x.source, x.fill) == (parts[0].source, parts[0].fill) for x in parts):
        return parts[0].with_index(movement.joined(op, *(x.index for x in parts)))
    if op.kind == "PACK":
        parts = [x.with_index(x.index.unsqueeze(axis)) for x in parts]
    bounded([sum(x.index.numel() for x in parts)])
    return Stored.of(context.emit(Cat(axis), *map(context.place, parts)))
