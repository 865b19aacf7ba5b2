"""Constants, shapes, and operators that only move elements."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.frontends.onnx.registry import (
    Integers,
    axis_of,
    converter,
    listed,
    number,
)
from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.values import NotConvertible

converter("Identity")(lambda x: x)
converter("Shape")(lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.int64))
converter("Size")(lambda x: torch.tensor(x.numel()))
converter("Transpose")(lambda x, perm=None: x.permute(perm or list(range(x.dim()))[::-1]))
converter("Tile")(lambda x, repeats: x.repeat(listed(repeats)))
converter("Expand")(lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, listed(shape))))


@converter("Constant")
def _constant(**given: Any) -> Tensor:
    ((name, value),) = given.items()
    if name == "value":
        return value
    if not name.startswith(("value_int", "value_float")):
        raise NotConvertible("only dense tensors of numbers are supported")
    return torch.tensor(value, dtype=torch.int64 if "int" in name else torch.float32)


@converter("ConstantOfShape")
def _constant_of_shape(shape: Tensor, value: Tensor | None = None) -> Tensor:
    value = torch.zeros(()) if value is None else value
    return torch.full(listed(shape), value.item(), dtype=value.dtype)


@converter("Range")
def _range(start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    count = max(math.ceil((limit.item() - start.item()) / delta.item()), 0)
    return torch.arange(count, dtype=start.dtype) * delta.item() + start.item()


@converter("Reshape")
def _reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    sizes = enumerate(listed(shape))
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in sizes])


@converter("Flatten")
def _flatten(x: Tensor, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converter("Squeeze")
def _squeeze(x: Tensor, axes: Integers | None = None) -> Tensor:
    if any(x.shape[axis] != 1 for axis in listed(axes)):
        raise ValueError(f"axes {listed(axes)} of {list(x.shape)} cannot be squeezed")
    return x.squeeze(listed(axes)) if listed(axes) else x.squeeze()


@converter("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    rank = x.dim() + len(listed(axes))
    for axis in sorted(axis_of(axis, rank) for axis in listed(axes)):
        x = x.unsqueeze(axis)
    return x


@converter("Concat")
def _concat(*parts: Tensor, axis: int) -> Tensor:
    filled = [x for x in parts if x.numel()] or list(parts)
    return torch.cat(filled, axis) if len(filled) > 1 else filled[0]


def picked(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """As a slice where that is possible: the quantizer sees more in one."""
    first, count = int(positions[0]) if len(positions) else 0, len(positions)
    if not torch.equal(positions, torch.arange(count) + first):
        return x.index_select(axis, positions)
    return x if (first, count) == (0, x.shape[axis]) else x.narrow(axis, first, count)


@converter("Slice")
def _slice(
    x: Tensor,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Integers | None = None,
) -> Tensor:
    count = len(listed(starts))
    settings = listed(starts), listed(ends), listed(steps) or [1] * count
    for axis, start, end, step in zip(listed(axes) or range(count), *settings, strict=True):
        size = x.shape[axis]
        # Python would pick nothing backward from before the first element. ONNX picks that one.
        chosen = range(size)[max(start, -size) : end : step]
        x = picked(x, axis, torch.arange(len(chosen)) * (step if chosen[1:] else 1) + chosen.start)
    return x


@converter("Split")
def _split(
    x: Tensor,
    split: Integers | None = None,
    *,
    axis: int = 0,
    num_outputs: int = 0,
    output_count: int,
) -> tuple[Tensor, ...]:
    return torch.split(x, listed(split) or -(-x.shape[axis] // output_count), axis)


def _positions(indices: Tensor, size: int | Tensor) -> Tensor:
    if indices.is_floating_point() or ((indices < -size) | (indices >= size)).any():
        raise ValueError("an index is out of range")
    return indices.long() % size


@converter("Gather")
def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.dim())
    if not is_constant(indices):  # indexing takes negative ones
        found = torch.ops.aten.index.Tensor(x, [*[None] * axis, indices.reshape(-1)])
        return found.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    positions = _positions(indices, x.shape[axis])
    if indices.dim() == 0:
        return x.select(axis, int(positions))
    chosen = picked(x, axis, positions.flatten())
    return chosen if indices.dim() == 1 else chosen.unflatten(axis, indices.shape)


def _numbered(x: Tensor) -> Tensor:
    return torch.arange(x.numel()).reshape(x.shape)


def _elements_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return _numbered(x).gather(axis, _positions(indices, x.shape[axis]))


def _from_the_start(indices: Tensor, size: int) -> Tensor:
    """torch's gather and scatter take no negative positions."""
    return torch.where(indices < 0, indices + size, indices).long()


def _subscripts(x: Tensor, indices: Tensor, batch_dims: int = 0) -> list[Tensor]:
    """Of the elements that GatherND reads and ScatterND writes."""
    sizes = x.shape[batch_dims : batch_dims + indices.shape[-1]]
    if is_constant(indices):
        indices = _positions(indices, torch.tensor(sizes))
    coordinates = [indices.select(-1, axis) for axis in range(len(sizes))]
    batches = [
        torch.arange(x.shape[axis]).reshape(-1, *[1] * (indices.dim() - 2 - axis))
        for axis in range(batch_dims)
    ]
    return [*batches, *coordinates]


def _adds(reduction: str) -> bool:
    if reduction not in ("none", "add"):
        raise NotConvertible("its reduction must be 'none' or 'add'")
    return reduction == "add"


def _read(x: Tensor, elements: Tensor) -> Tensor:
    return x.flatten().index_select(0, elements.flatten()).reshape(elements.shape)


def _written(x: Tensor, elements: Tensor, updates: Tensor, reduction: str) -> Tensor:
    adds = _adds(reduction)
    if elements.shape != updates.shape:
        raise ValueError(f"its updates should have shape {list(elements.shape)}")
    flat = x.flatten().index_put((elements.flatten(),), updates.flatten(), adds)
    return flat.reshape(x.shape)


@converter("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    if not is_constant(indices):
        return x.gather(axis, _from_the_start(indices, x.shape[axis]))
    return _read(x, _elements_along(x, indices, axis))


@converter("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    at = _subscripts(x, indices, batch_dims)
    if not is_constant(indices):
        return torch.ops.aten.index.Tensor(x, at)
    return _read(x, _numbered(x)[tuple(at)])


@converter("ScatterElements", "Scatter")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    if not is_constant(indices):
        scatter = x.scatter_add if _adds(reduction) else x.scatter
        return scatter(axis, _from_the_start(indices, x.shape[axis]), updates)
    return _written(x, _elements_along(x, indices, axis), updates, reduction)


@converter("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    at = _subscripts(x, indices)
    if not is_constant(indices):
        return x.index_put(tuple(at), updates, _adds(reduction))
    return _written(x, _numbered(x)[tuple(at)], updates, reduction)


def padded(x: Tensor, amounts: dict[int, tuple[int, int]], mode: str, value: float = 0) -> Tensor:
    """`amounts` has, by axis, what comes before and after. Negative ones crop."""
    amounts = {axis: pair for axis, pair in amounts.items() if any(pair)}
    if mode == "constant" and amounts:
        axes = reversed(range(min(amounts), x.dim()))
        return F.pad(x, [n for axis in axes for n in amounts.get(axis, (0, 0))], value=value)
    for axis, (before, after) in amounts.items():
        first = max(-before, 0)
        size = x.shape[axis] - first - max(-after, 0)
        line, period = torch.arange(-max(before, 0), size + max(after, 0)), max(2 * size - 2, 1)
        if mode == "reflect":
            line = torch.minimum(line % period, -line % period)
        elif mode == "wrap":
            line = line % size
        elif mode != "edge":
            raise ValueError(f"there is no mode {mode!r}")
        x = picked(x, axis, line.clamp(0, size - 1) + first)
    return x


@converter("Pad")
def _pad(
    x: Tensor, pads: Integers, value: Any = None, axes: Tensor | None = None, mode: str = "constant"
) -> Tensor:
    chosen = [axis_of(axis, x.dim()) for axis in listed(axes) or range(x.dim())]
    before, after = listed(pads)[: len(chosen)], listed(pads)[len(chosen) :]
    amounts = {axis: (a, b) for axis, a, b in zip(chosen, before, after, strict=True)}
    return padded(x, amounts, mode, number(value) or 0)


@converter("DepthToSpace")
def _depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, blocksize)


@converter("SpaceToDepth")
def _space_to_depth(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    x = F.pixel_unshuffle(x, blocksize)
    return x.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else x


@converter("Trilu")
def _triangle(x: Tensor, k: Tensor | None = None, upper: int = 1) -> Tensor:
    keep = torch.triu if upper else torch.tril
    if is_constant(x):
        return keep(x, number(k) or 0)
    return x * keep(torch.ones(x.shape[-2:]), number(k) or 0)


# A sequence is a list, and a converter's several results are a tuple.
converter("SequenceEmpty")(lambda dtype=1: [])
converter("SequenceConstruct")(lambda *parts: list(parts))
converter("SequenceAt")(lambda parts, position: parts[position.item()])
converter("SequenceLength")(lambda parts: torch.tensor(len(parts)))


@converter("SequenceInsert")
def _inserted(parts: list[Tensor], x: Tensor, position: Tensor | None = None) -> list[Tensor]:
    at = len(parts) if position is None else number(position)
    return [*parts[:at], x, *parts[at:]]


@converter("SplitToSequence")
def _split_to_sequence(
    x: Tensor, split: Tensor | None = None, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    if split is None:
        return list(torch.split(x, 1, axis) if keepdims else x.unbind(axis))
    return list(torch.split(x, split.tolist(), axis))


@converter("ConcatFromSequence")
def _concat_sequence(parts: list[Tensor], axis: int, new_axis: int = 0) -> Tensor:
    return torch.stack(parts, axis) if new_axis else torch.cat(parts, axis)
