"""Operators that only move elements, as functions of a tensor.

The same function serves a constant, a float activation, and the index of an integer one.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from ai_edge_litert.schema_py_generated import MirrorPadMode
from torch import Tensor

from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.tflite.geometry import axis_of, broadcast_shape, integers, resized_shape
from cortex_m.frontends.tflite.reading import Operation, bounded, expect
from cortex_m.frontends.values import NotConvertible
from cortex_m.ir.values import round_half_away

# Each takes the operation, the tensor, and then the other operands in order.
MOVES: dict[str, Callable[..., Any]] = {}
# These take the value to pad with, after the tensor.
PADS: dict[str, Callable[..., Tensor]] = {}
# Moves whose indices need not be constant.
GATHERS = ("GATHER", "EMBEDDING_LOOKUP")
JOINS = ("CONCATENATION", "PACK")


def _listed_in(table: dict[str, Any], *kinds: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        table.update(dict.fromkeys(kinds, function))
        return function

    return register


def moved_position(op: Operation) -> int:
    """Which operand a move or a pad moves."""
    return 1 if op.kind in ("SPLIT", "EMBEDDING_LOOKUP") else 0


@_listed_in(MOVES, "RESHAPE")
def _reshape(op: Operation, x: Tensor, shape: Any = None) -> Tensor:
    """TensorFlow Lite Micro goes by the result's own shape, and so some files have no other."""
    if prod(op.output.shape) == x.numel() and -1 not in (op.output.sizes or [-1]):
        return x.reshape(op.output.shape)
    stored = getattr(op.options, "newShape", None)
    if shape is None:
        return x.reshape(op.output.shape if stored is None else tuple(map(int, stored)))
    return x.reshape(integers(shape))


@_listed_in(MOVES, "SQUEEZE")
def _squeeze(op: Operation, x: Tensor) -> Tensor:
    given = getattr(op.options, "squeezeDims", None)
    axes = [axis_of(int(axis), x.dim()) for axis in ([] if given is None else given)]
    dropped = axes or [axis for axis, size in enumerate(x.shape) if size == 1]
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@_listed_in(MOVES, "EXPAND_DIMS")
def _expand_dims(op: Operation, x: Tensor, axis: Any) -> Tensor:
    return x.unsqueeze(axis_of(integers(axis)[0], x.dim() + 1))


@_listed_in(MOVES, "TRANSPOSE")
def _transpose(op: Operation, x: Tensor, order: Any) -> Tensor:
    return x.permute(integers(order))


@_listed_in(MOVES, "REVERSE_V2")
def _reverse(op: Operation, x: Tensor, axes: Any) -> Tensor:
    return x.flip(integers(axes))


@_listed_in(MOVES, "BROADCAST_TO")
def _broadcast_to(op: Operation, x: Tensor, shape: Any) -> Tensor:
    return x.expand(broadcast_shape(tuple(x.shape), bounded(integers(shape))))


@_listed_in(MOVES, "TILE")
def _tile(op: Operation, x: Tensor, repeats: Any) -> Tensor:
    bounded([size * count for size, count in zip(x.shape, integers(repeats), strict=True)])
    return x.repeat(integers(repeats))


@_listed_in(MOVES, "SLICE")
def _slice(op: Operation, x: Tensor, begin: Any, size: Any) -> Tensor:
    for axis, (first, length) in enumerate(zip(integers(begin), integers(size), strict=True)):
        expect(first >= 0, "it starts before its input")
        x = x.narrow(axis, first, x.shape[axis] - first if length == -1 else length)
    return x


def _picked(x: Tensor, axis: int, positions: range) -> Tensor:
    if positions == range(x.shape[axis]):
        return x
    if positions.step < 0:
        return _picked(x, axis, positions[::-1]).flip(axis)
    start, stop = (positions.start, positions[-1] + 1) if positions else (0, 0)
    return x[(*[slice(None)] * axis, slice(start, stop, positions.step))]


@_listed_in(MOVES, "STRIDED_SLICE")
def _strided_slice(op: Operation, x: Tensor, begin: Any, end: Any, strides: Any) -> Tensor:
    entries = list(zip(integers(begin), integers(end), integers(strides), strict=True))

    def has(mask: str, entry: int) -> bool:
        return bool(op.option(f"{mask}Mask", 0) >> entry & 1)

    axis = 0
    for entry, (first, stop, step) in enumerate(entries):
        if has("ellipsis", entry):
            axis = x.dim() - sum(not has("newAxis", i) for i in range(entry + 1, len(entries)))
        elif has("newAxis", entry):
            x, axis = x.unsqueeze(axis), axis + 1
        elif has("shrinkAxis", entry):
            x = x.select(axis, 0 if has("begin", entry) else first)
        else:
            start = None if has("begin", entry) else first
            if op.option("offset", False):
                stop += range(x.shape[axis])[start::step].start
            wanted = slice(start, None if has("end", entry) else stop, step)
            x, axis = _picked(x, axis, range(x.shape[axis])[wanted]), axis + 1
    return x


@_listed_in(MOVES, "SPLIT")
def _split(op: Operation, x: Tensor, axis: Any) -> list[Tensor]:
    along = axis_of(integers(axis)[0], x.dim())
    return list(x.split([x.shape[along] // len(op.outputs)] * len(op.outputs), along))


@_listed_in(MOVES, "SPLIT_V")
def _split_v(op: Operation, x: Tensor, sizes: Any, axis: Any) -> list[Tensor]:
    along, given = axis_of(integers(axis)[0], x.dim()), integers(sizes)
    rest = x.shape[along] - sum(size for size in given if size != -1)
    return list(x.split([rest if size == -1 else size for size in given], along))


@_listed_in(MOVES, "UNPACK")
def _unpack(op: Operation, x: Tensor) -> list[Tensor]:
    axis = axis_of(op.option("axis", 0), x.dim())
    expect(x.shape[axis] == len(op.outputs), "it has another number of results")
    return list(x.unbind(axis))


def _selected(x: Tensor, axis: int, positions: list[int]) -> Tensor:
    expect(all(0 <= at < x.shape[axis] for at in positions), "an index leaves its input")
    bounded([*x.shape[:axis], len(positions), *x.shape[axis + 1 :]])
    return x.index_select(axis, torch.tensor(positions, dtype=torch.int64))


@_listed_in(MOVES, *GATHERS)
def _gather(op: Operation, x: Tensor, indices: Any) -> Tensor:
    if op.option("batchDims", 0):
        raise NotConvertible("it must have no batch dimensions")
    axis = axis_of(op.option("axis", 0), x.dim())
    if isinstance(indices, Tensor) and not is_constant(indices):
        picked = x.index_select(axis, indices.reshape(-1).long())
    else:
        picked = _selected(x, axis, integers(indices))
    return picked.reshape([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])


@_listed_in(MOVES, "GATHER_ND")
def _gather_nd(op: Operation, x: Tensor, indices: Any) -> Tensor:
    flat = integers(indices)
    *outer, depth = indices.shape
    rows = torch.arange(prod(x.shape[:depth])).reshape(x.shape[:depth])
    positions = rows[tuple(torch.tensor(flat).reshape(-1, depth).T)].tolist()
    picked = _selected(x.reshape(rows.numel(), -1), 0, positions)
    return picked.reshape([*outer, *x.shape[depth:]])


@_listed_in(MOVES, "SPACE_TO_DEPTH")
def _space_to_depth(op: Operation, x: Tensor) -> Tensor:
    (batch, height, width, channels), block = x.shape, op.option("blockSize")
    blocks = x.reshape(batch, height // block, block, width // block, block, channels)
    return blocks.permute(0, 1, 3, 2, 4, 5).flatten(3)


@_listed_in(MOVES, "DEPTH_TO_SPACE")
def _depth_to_space(op: Operation, x: Tensor) -> Tensor:
    (batch, height, width, _), block = x.shape, op.option("blockSize")
    blocks = x.reshape(batch, height, width, block, block, -1).permute(0, 1, 3, 2, 4, 5)
    return blocks.reshape(batch, height * block, width * block, -1)


def _pairs(amounts: Any) -> list[tuple[int, int]]:
    flat = integers(amounts)
    expect(min(flat, default=0) >= 0, "it pads or crops by less than nothing")
    return list(zip(flat[::2], flat[1::2], strict=True))


def _padded(x: Tensor, fill: float, pairs: list[tuple[int, int]]) -> Tensor:
    bounded([size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)])
    return F.pad(x, [amount for pair in reversed(pairs) for amount in pair], value=fill)


@_listed_in(PADS, "PAD", "PADV2")
def _pad(op: Operation, x: Tensor, fill: float, amounts: Any, *_: Any) -> Tensor:
    return _padded(x, fill, _pairs(amounts))


@_listed_in(PADS, "SPACE_TO_BATCH_ND")
def _space_to_batch(op: Operation, x: Tensor, fill: float, blocks: Any, amounts: Any) -> Tensor:
    sizes = integers(blocks)
    x = _padded(x, fill, [(0, 0), *_pairs(amounts), (0, 0)])
    coarse = [length // size for length, size in zip(x.shape[1:-1], sizes, strict=True)]
    split = x.reshape(
        x.shape[0], *(n for pair in zip(coarse, sizes, strict=True) for n in pair), -1
    )
    last = split.dim() - 1
    order = [*range(2, last, 2), 0, *range(1, last, 2), last]
    return split.permute(order).reshape(-1, *coarse, x.shape[-1])


@_listed_in(MOVES, "BATCH_TO_SPACE_ND")
def _batch_to_space(op: Operation, x: Tensor, blocks: Any, crops: Any) -> Tensor:
    sizes = integers(blocks)
    fine = [length * size for length, size in zip(x.shape[1:-1], sizes, strict=True)]
    split, axes = x.reshape(*sizes, -1, *x.shape[1:]), len(sizes)
    order = [axes, *(at for i in range(axes) for at in (axes + 1 + i, i)), 2 * axes + 1]
    x = split.permute(order).reshape(-1, *fine, x.shape[-1])
    for axis, (before, after) in enumerate(_pairs(crops), 1):
        x = x.narrow(axis, before, x.shape[axis] - before - after)
    return x


@_listed_in(MOVES, "MIRROR_PAD")
def _mirror_pad(op: Operation, x: Tensor, amounts: Any) -> Tensor:
    skipped = int(op.option("mode", MirrorPadMode.REFLECT) == MirrorPadMode.REFLECT)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, _pairs(amounts), strict=True)):
        expect(max(before, after) + skipped <= size, "it pads by more than it can mirror")
        if before or after:
            own = list(range(size))
            x = _selected(x, axis, own[skipped:][:before][::-1] + own + own[::-1][skipped:][:after])
    return x


@_listed_in(MOVES, "RESIZE_NEAREST_NEIGHBOR")
def _resize_nearest(op: Operation, x: Tensor, size: Any) -> Tensor:
    shape, corners = resized_shape(tuple(x.shape), size), op.option("alignCorners", False)
    for axis in (1, 2):
        given, wanted = x.shape[axis], shape[axis]
        ends = int(corners and wanted > 1)
        step = torch.tensor(float(given - ends)) / (wanted - ends)  # float32 settles the ties
        positions = (torch.arange(wanted) + 0.5 * op.option("halfPixelCenters", False)) * step
        nearest = round_half_away(positions) if corners else positions.floor()
        x = _selected(x, axis, nearest.long().clamp(max=given - 1).tolist())
    return x


def join_axis(op: Operation, rank: int) -> int:
    """In the result, of parts that have `rank` axes."""
    return axis_of(op.option("axis", 0), rank + (op.kind == "PACK"))


def joined(op: Operation, *parts: Tensor) -> Tensor:
    bounded([sum(part.numel() for part in parts)])
    return (torch.stack if op.kind == "PACK" else torch.cat)(parts, join_axis(op, parts[0].dim()))
