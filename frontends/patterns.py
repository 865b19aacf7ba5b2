"""Recognises the structure of an index, to copy it with as little as possible."""

from math import prod

import numpy as np
import torch
from torch import Tensor

from cortex_m.frontends.values import PADDING
from cortex_m.ops.movement import MOST_LOOPS, Gather, Rearrange


def is_identity(flat: Tensor) -> bool:
    return torch.equal(flat, torch.arange(len(flat), dtype=flat.dtype))


def as_loops(index: Tensor) -> Rearrange | None:
    """The operator that reads `index`, if nested loops can."""
    flat = index.flatten()
    if (flat == PADDING).any():
        return None
    sizes: list[int] = []
    strides: list[int] = []
    while len(flat) > 1:
        steps = flat.diff()
        breaks = (steps != steps[0]).nonzero()
        size = int(breaks[0]) + 1 if len(breaks) else len(flat)
        if len(flat) % size or (flat.reshape(-1, size).diff() != steps[0]).any():
            return None
        sizes.insert(0, size)
        strides.insert(0, int(steps[0]))
        flat = flat[::size]
    if len(sizes) > MOST_LOOPS:
        return None
    return Rearrange(tuple(index.shape), int(flat[0]), tuple(sizes or [1]), tuple(strides or [1]))


def in_order_of_first_use(flat: Tensor) -> Tensor:
    used = flat[flat != PADDING].numpy()
    return torch.from_numpy(used[np.sort(np.unique(used, return_index=True)[1])])


def _period(index: Tensor) -> tuple[Tensor, int, int]:
    """The shortest leading part that repeats at a stride, the repeats, and the stride."""
    for axes in range(index.dim(), 0, -1):
        parts = index.reshape(prod(index.shape[:axes]), -1)
        padded = parts == PADDING
        if len(parts) == 1 or (padded != padded[0]).any() or padded.all():
            continue
        steps = parts[:, ~padded[0]].diff(dim=0)
        if (steps == steps[0, 0]).all():
            return parts[0], len(parts), int(steps[0, 0])
    return index.flatten(), 1, 0


def as_runs(index: Tensor, shape: tuple[int, ...], fill: int) -> Gather:
    """The operator that reads any `index`."""
    flat, repeats, stride = _period(index)
    padded = flat == PADDING
    goes_on = torch.where(padded[1:], padded[:-1], ~padded[:-1] & (flat.diff() == 1))
    starts = torch.cat([torch.tensor([0]), (~goes_on).nonzero().flatten() + 1])
    lengths = torch.cat([starts, torch.tensor([len(flat)])]).diff()
    runs = torch.stack([flat[starts], lengths], 1).to(torch.int32)
    return Gather(shape, runs, fill, repeats, stride)


def split_padding(index: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, list[tuple[int, int]]]:
    """`index` without the padding at the ends of `axes`, and how much there was at each end."""
    amounts = []
    for axis in axes:
        lines = (index != PADDING).movedim(axis, 0).flatten(1).any(1).nonzero().flatten()
        first, end = (int(lines[0]), int(lines[-1]) + 1) if len(lines) else (0, index.shape[axis])
        amounts.append((first, index.shape[axis] - end))
        index = index.narrow(axis, first, end - first)
    return index, amounts


def as_rows(matrix: Tensor) -> tuple[Tensor, Tensor] | None:
    """Orders of rows and columns that sort `matrix`, if it has no padding."""
    if (matrix == PADDING).any():
        return None
    return matrix[:, 0].argsort(stable=True), matrix[0].argsort(stable=True)
