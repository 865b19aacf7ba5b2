"""Running sums and extremes along an axis."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Node

from cortex_m.ops import aten
from cortex_m.quantizer.roles import first_result_only
from cortex_m.quantizer.spellings import Replacement, rule

# A triangle's flash and cycles grow with the square of its side.
_LONGEST_TRIANGLE = 64


def _by_triangle(length: int, diagonal: int = 0) -> Callable[[Tensor], Tensor]:
    ones = torch.ones(length, length).tril(diagonal)
    return lambda rows: F.linear(rows, ones)


def _by_blocks(length: int) -> Callable[[Tensor], Tensor]:
    """Sums within each block, and then adds the totals of the blocks before it."""
    size = math.ceil(math.sqrt(length))
    blocks = math.ceil(length / size)
    within, before = _by_triangle(size), _by_triangle(blocks, diagonal=-1)

    def add_up(rows: Tensor) -> Tensor:
        padded = F.pad(rows, (0, blocks * size - length)) if blocks * size > length else rows
        parts = padded.unflatten(-1, (blocks, size))
        return (within(parts) + before(parts.sum(-1))[..., None]).flatten(-2)[..., :length]

    return add_up


@rule("cumsum")
def _running_sum(node: Node) -> Replacement | None:
    if not (shape := aten.shape_of(node)):
        return None
    length, dtype = shape[node.args[1]], node.meta["val"].dtype
    # Counts must be exact, so they are rounded only once.
    in_blocks = length > _LONGEST_TRIANGLE and dtype.is_floating_point
    add_up = _by_blocks(length) if in_blocks else _by_triangle(length)

    def along(x: Tensor, dim: int, _: Any) -> Tensor:
        sums = add_up(x.float().transpose(dim, -1)).transpose(dim, -1)
        return sums if dtype.is_floating_point else sums.round().to(dtype)

    return along


@rule("cummax", "cummin")
def _running_extreme(node: Node) -> Replacement | None:
    """Each round doubles how far back an element has looked."""
    better = torch.maximum if aten.name_of(node) == "cummax" else torch.minimum

    def scan(x: Tensor, dim: int) -> list[Tensor]:
        reach, length = 1, x.shape[dim] if x.dim() else 1
        while reach < length:
            first, rest = x.narrow(dim, 0, reach), x.narrow(dim, reach, length - reach)
            x = torch.cat([first, better(rest, x.narrow(dim, 0, length - reach))], dim)
            reach *= 2
        return [x, x]

    return scan if first_result_only(node) else None
