"""Sums of squares."""

from types import SimpleNamespace

import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.frontends import patterns
from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import Pending, Stored
from cortex_m.ir import Quantization
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.energy import Bands, SumOfSquares
from cortex_m.ops.levels import Curve, Level
from cortex_m.ops.movement import Cat


def _reach(given: Quantization) -> float:
    low, high = given.limits
    return given.scale * max(given.zero_point - low, high - given.zero_point)


def as_int16(builder: Builder, x: Stored) -> Stored:
    """With nothing lost."""
    if x.quantization.dtype == torch.int16:
        return x
    return builder.requantize(x, Quantization(x.quantization.scale / 128, 0, torch.int16))


def end_to_end(builder: Builder, parts: list[Stored]) -> Stored:
    """The parts flattened and joined. If their scales differ, int16 holds them all."""
    if len({x.quantization for x in parts}) > 1:
        scale = max(_reach(x.quantization) for x in parts) / 32768
        parts = [builder.requantize(x, Quantization(scale, 0, torch.int16)) for x in parts]
    if len({(x.source, x.fill) for x in parts}) == 1:
        return parts[0].with_index(torch.cat([x.index.flatten() for x in parts]))
    parts = [builder.stored(x) for x in parts]
    buffers = [builder.reshape(builder.source_of(x), (x.source.count,)) for x in parts]
    starts = torch.tensor([0, *(buffer.count for buffer in buffers)]).cumsum(0).tolist()
    index = torch.cat([x.index.flatten() + at for x, at in zip(parts, starts, strict=False)])
    return Stored.of(builder.emit(Cat(0), *buffers)).with_index(index)


def _inner(index: Tensor) -> int:
    """How many of a sorted matrix's rows lie interleaved in memory, or else 1."""
    rows, columns = index.shape
    step = int(index[0, 1] - index[0, 0]) if columns > 1 else 1
    if step < 1 or rows % step:
        return 1
    return step if patterns.is_identity(index.reshape(-1, step, columns).mT.flatten()) else 1


@converter("float_sum_of_squares", to=SumOfSquares)
def _sum_of_squares(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    parts = [builder.operand(x) for x in a.inputs]
    samples, module = parts[0].shape[0] if a.batched else 1, builder.module
    x = end_to_end(builder, parts)
    each = x.index.split([part.index.numel() for part in parts])
    index = torch.cat([part.reshape(samples, -1) for part in each], 1)
    index = index[:, a.picks.value].flatten(0, 1)

    # Any order of rows and columns will do, so take the one that they are stored in.
    rows, columns = index[:, 0].argsort(stable=True), index[0].argsort(stable=True)
    index = index[rows][:, columns]
    inner = _inner(index)
    matrix = index.reshape(-1, inner, len(columns)).mT.flatten(1)
    source = builder.place(x.with_index(matrix))
    bands, weight = Bands.of(columns.argsort()[a.columns.value], a.weights.value)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        unit = weight * x.quantization.scale**2
        level = Level.of(Curve(*a.curve), a.offsets.value, unit, to, clamp)
        operator = SumOfSquares(bands, inner, x.quantization.zero_point, level)
        result = Stored.of(builder.emit(operator, source, to=to))
        by_row = result.index.unflatten(1, (bands.count, inner)).mT.flatten(0, 1)[rows.argsort()]
        placed = by_row.reshape(samples, -1)[:, a.places.value]
        return result.with_index(placed if a.batched else placed[0])

    return Pending(build)
