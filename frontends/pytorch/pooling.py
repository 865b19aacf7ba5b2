"""Pooling, reduction and resizing."""

from dataclasses import replace
from math import prod
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.convolution import NHWC
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import NotConvertible, Pending, Stored, Unavailable
from cortex_m.ir import Operator, Quantization, Value
from cortex_m.ops import aten
from cortex_m.ops.arithmetic import Clamp, Scaling
from cortex_m.ops.geometry import Pair, Sliding
from cortex_m.ops.pooling import (
    LONGEST_SUM,
    RESIZE_BITS,
    Argmax,
    AvgPool2d,
    MaxPool2d,
    ResizeBilinear,
    Sum,
)


def _pair(values: Any) -> Pair:
    values = [values] if isinstance(values, int) else list(values)
    return values[0], values[-1]


def _on_images(builder: Builder, op: Operator, x: Stored) -> Stored:
    """Runs `op` on `x`, which may lack a batch axis."""
    images = x.with_index(x.index.reshape(-1, *x.shape[-3:]))
    result = Stored.of(builder.emit(op, builder.place(images, NHWC)), NHWC)
    return result if len(x.shape) == 4 else result.with_index(result.index[0])


def sliding_of(a: dict[str, Any]) -> Sliding:
    if "kernel_size" not in a:  # adaptive
        return Sliding(kernel=(0, 0))
    kernel, padding = _pair(a["kernel_size"]), _pair(a["padding"])
    stride, dilation = _pair(a["stride"] or kernel), _pair(a.get("dilation", 1))
    return Sliding(kernel, stride, dilation, padding, padding)


@converter(
    "max_pool2d_with_indices",
    "adaptive_max_pool2d",
    to=MaxPool2d,
    exported_as=["max_pool2d", "adaptive_max_pool2d"],
)
def _max_pool(builder: Builder, node: Node, a: SimpleNamespace) -> tuple[Stored, Unavailable]:
    pool = MaxPool2d(sliding_of(vars(a)), _pair(node.meta["val"][0].shape[-2:]))
    pooled = _on_images(builder, pool, builder.operand(a.self))
    return pooled, Unavailable("pooling cannot return indices")


@converter(
    "avg_pool2d",
    "_adaptive_avg_pool2d",
    to=AvgPool2d,
    exported_as=["avg_pool2d", "adaptive_avg_pool2d"],
)
def _avg_pool(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    x, given = builder.operand(a.self), vars(a)
    divisor = given.get("divisor_override") or 0
    if divisor < 0 or prod(x.shape[-2:]) > LONGEST_SUM:
        raise NotConvertible(f"its divisor must be from 1 to {LONGEST_SUM}")
    pool = AvgPool2d(
        sliding_of(given),
        _pair(aten.shape_of(node)[-2:]),
        x.quantization.zero_point,
        given.get("count_include_pad", False),
        divisor,
    )
    return _on_images(builder, pool, x)


class _Reduction:
    """`x` as [outer, count, inner], with the reduced axes in the middle."""

    def __init__(self, builder: Builder, x: Stored, dims: Any, in_order: bool = False) -> None:
        rank = len(x.shape)
        dims = [dims] if isinstance(dims, int) else dims or range(rank)
        reduced = {dim % rank for dim in dims} if rank else set()
        natural = x.natural_order()
        middle = sorted(reduced) if in_order else [axis for axis in natural if axis in reduced]
        first = min((natural.index(axis) for axis in middle if x.shape[axis] > 1), default=0)
        outer = [axis for axis in natural[:first] if axis not in reduced]
        inner = [axis for axis in natural[first:] if axis not in reduced]
        self.sizes = [prod(x.shape[axis] for axis in axes) for axes in (outer, middle, inner)]
        self.input = builder.place(x, [*outer, *middle, *inner], self.sizes)
        self._kept = [*outer, *inner]
        self._kept_sizes = [x.shape[axis] for axis in self._kept]

    def result(self, value: Value, like: Tensor) -> Stored:
        stored = Stored.of(value)
        index = stored.index.reshape(self._kept_sizes)
        index = index.permute([self._kept.index(axis) for axis in sorted(self._kept)])
        return stored.with_index(index.reshape(like.shape))


@converter("mean", "sum", to=Sum)
def _sum(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, module = builder.operand(a.self), builder.module
    reduction = _Reduction(builder, x, getattr(a, "dim", None))
    _, count, _ = reduction.sizes
    gain = x.quantization.scale / (count if aten.name_of(node) == "mean" else 1)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        dropped = Sum.bits_to_drop(reduction.input)
        output = Scaling.to(to, gain * 2**dropped, clamp)
        operator = Sum(x.quantization.zero_point, output, to.dtype, dropped)
        return reduction.result(builder.emit(operator, reduction.input, to=to), node.meta["val"])

    return Pending(build)


@converter("amax", to=MaxPool2d)
def _amax(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    x = builder.operand(a.self)
    reduction = _Reduction(builder, x, a.dim)
    outer, count, inner = reduction.sizes
    images = builder.reshape(reduction.input, (outer, 1, count, inner))
    value = builder.emit(MaxPool2d(Sliding(kernel=(1, count)), (1, 1)), images)
    return reduction.result(value, node.meta["val"])


@converter("argmax", to=Argmax)
def _argmax(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    reduction = _Reduction(builder, builder.operand(a.self), a.dim, in_order=True)
    value = builder.emit(Argmax(), reduction.input, to=Quantization(1.0, 0, torch.int16))
    return replace(reduction.result(value, node.meta["val"]), is_index=True)


def _bilinear_taps(
    size: int, output: int, align_corners: bool, factor: float | None, bits: int
) -> Tensor:
    steps = torch.arange(output, dtype=torch.float64)
    if align_corners:
        positions = steps * (size - 1) / max(output - 1, 1)
    elif size == output:
        positions = steps
    else:
        positions = ((steps + 0.5) / (factor or output / size) - 0.5).clamp(0, size - 1)
    first = positions.floor()
    weight = ((positions - first) * (1 << bits)).round()
    return torch.stack([first, (first + 1).clamp(max=size - 1), weight], 1).to(torch.int32)


@converter("upsample_bilinear2d", to=ResizeBilinear)
def _bilinear(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    x = builder.operand(a.input)
    factors, bits = a.scale_factors or (None, None), RESIZE_BITS[x.quantization.dtype]
    rows, columns = (
        _bilinear_taps(
            x.shape[axis], aten.shape_of(node)[axis], a.align_corners, factors[axis - 2], bits
        )
        for axis in (2, 3)
    )
    return _on_images(builder, ResizeBilinear(rows, columns), x)
