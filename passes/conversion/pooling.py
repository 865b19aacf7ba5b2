"""Pooling, reduction and resizing."""

from dataclasses import replace
from math import prod
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.ops import aten, pooling
from cortex_m.ops.arithmetic import Quantization
from cortex_m.ops.dialect import Operator
from cortex_m.ops.program import Value
from cortex_m.passes.conversion.builder import Builder, scaling
from cortex_m.passes.conversion.convolution import NHWC
from cortex_m.passes.conversion.registry import converter
from cortex_m.passes.conversion.values import NotConvertible, Pending, Stored, Unavailable

_LONGEST_SUM = 1 << 23
_LONGEST_ARGMAX = 1 << 15


def _pair(values: Any, default: Any = None) -> list[int]:
    values = [values] if isinstance(values, int) else list(values or default)
    return (values * 2)[:2]


def _on_images(builder: Builder, op: Operator, x: Stored, **arguments: Any) -> Stored:
    """Runs `op` on `x`, which may lack a batch axis."""
    images = x.with_index(x.index.reshape(-1, *x.shape[-3:]))
    value = builder.emit(op, input=builder.place(images, NHWC), **arguments)
    result = Stored.of(value, x.quantization, NHWC)
    return result if len(x.shape) == 4 else result.with_index(result.index[0])


def _window(a: SimpleNamespace, result: Tensor) -> dict[str, list[int]]:
    return {
        "output_size": list(result.shape[-2:]),
        "kernel_size": _pair(a.kernel_size),
        "stride": _pair(a.stride, a.kernel_size),
        "padding": _pair(a.padding),
        "dilation": _pair(getattr(a, "dilation", 1)),
    }


def _adaptive_window(result: Tensor) -> dict[str, list[int]]:
    return _window(SimpleNamespace(kernel_size=0, stride=1, padding=0), result)


@converter(
    "max_pool2d_with_indices",
    "adaptive_max_pool2d",
    written_as="`MaxPool1d`, `MaxPool2d`, `AdaptiveMaxPool1d`, `AdaptiveMaxPool2d`",
    runs_as="`max_pool2d`",
    notes="With `ceil_mode` and dilation; without `return_indices`.",
)
def _max_pool(builder: Builder, node: Node, a: SimpleNamespace) -> tuple[Stored, Unavailable]:
    x, result = builder.operand(a.self), node.meta["val"][0]
    window = _window(a, result) if hasattr(a, "kernel_size") else _adaptive_window(result)
    geometry = pooling.window_of(SimpleNamespace(input=Value((1, *x.shape[-2:], 1)), **window))
    for axis in (geometry.y, geometry.x):
        if not all(pooling.inside(axis, output) for output in range(axis.output)):
            raise NotConvertible("one of its windows holds only padding")
    pooled = _on_images(builder, pooling.max_pool2d, x, **window)
    return pooled, Unavailable("pooling cannot return indices")


@converter(
    "avg_pool2d",
    "_adaptive_avg_pool2d",
    written_as="`AvgPool1d`, `AvgPool2d`, `AdaptiveAvgPool1d`, `AdaptiveAvgPool2d`",
    runs_as="`avg_pool2d`",
    notes="With `ceil_mode`, `count_include_pad` and `divisor_override`. Adaptive pooling to one "
    "element is a mean.",
)
def _avg_pool(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    x, result = builder.operand(a.self), node.meta["val"]
    window = _window(a, result) if hasattr(a, "kernel_size") else _adaptive_window(result)
    divisor = getattr(a, "divisor_override", None) or 0
    if divisor < 0 or prod(x.shape[-2:]) >= _LONGEST_SUM:
        raise NotConvertible(f"its divisor must be from 1 to {_LONGEST_SUM}")
    counted = window["padding"] if getattr(a, "count_include_pad", False) else [-1, -1]
    zero_point = x.quantization.zero_point
    return _on_images(
        builder,
        pooling.avg_pool2d,
        x,
        **window,
        zero_point=zero_point,
        counted_padding=list(counted),
        divisor=divisor,
    )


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

    def result(self, value: Value, to: Quantization, like: Tensor) -> Stored:
        stored = Stored.of(value, to)
        index = stored.index.reshape(self._kept_sizes)
        index = index.permute([self._kept.index(axis) for axis in sorted(self._kept)])
        return stored.with_index(index.reshape(like.shape))


@converter("mean", "sum", written_as="`mean`, `sum`", runs_as="`sum`", notes="Over any axes.")
def _sum(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, module = builder.operand(a.self), builder.module
    reduction = _Reduction(builder, x, getattr(a, "dim", None))
    count = reduction.sizes[1]
    if count >= _LONGEST_SUM:
        raise NotConvertible(f"it sums more than {_LONGEST_SUM} elements; reduce in two steps")
    gain = x.quantization.scale / (count if aten.name_of(node) == "mean" else 1)

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        builder.module = module
        value = builder.emit(
            pooling.sum,
            input=reduction.input,
            input_zero_point=x.quantization.zero_point,
            output=scaling(gain, to, clamp),
        )
        return reduction.result(value, to, node.meta["val"])

    return Pending(build)


@converter(
    "amax",
    written_as="`max`, `amax`, `min`, `amin`",
    runs_as="`max_pool2d`",
    notes="Over any axes.",
)
def _amax(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    x = builder.operand(a.self)
    reduction = _Reduction(builder, x, a.dim)
    outer, count, inner = reduction.sizes
    whole = SimpleNamespace(kernel_size=[1, count], stride=1, padding=0)
    images = builder.reshape(reduction.input, (outer, 1, count, inner))
    value = builder.emit(pooling.max_pool2d, input=images, **_window(whole, torch.empty(1, 1)))
    return reduction.result(value, x.quantization, node.meta["val"])


@converter(
    "argmax",
    written_as="`argmax`, `argmin`",
    runs_as="`argmax`",
    notes="As an output of the model, in int16. Of equal values the first wins.",
)
def _argmax(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    reduction = _Reduction(builder, builder.operand(a.self), a.dim, in_order=True)
    if reduction.sizes[1] > _LONGEST_ARGMAX:
        raise NotConvertible(f"its axis is longer than {_LONGEST_ARGMAX}")
    value = builder.emit(pooling.argmax, input=reduction.input)
    result = reduction.result(value, Quantization(1.0, 0, torch.int16), node.meta["val"])
    return replace(result, is_index=True)


def _bilinear_taps(size: int, output: int, align_corners: bool, factor: float | None) -> Tensor:
    steps = torch.arange(output, dtype=torch.float64)
    if align_corners:
        positions = steps * (size - 1) / max(output - 1, 1)
    elif size == output:
        positions = steps
    else:
        positions = ((steps + 0.5) / (factor or output / size) - 0.5).clamp(0, size - 1)
    first = positions.floor()
    weight = ((positions - first) * (1 << pooling.RESIZE_BITS)).round()
    return torch.stack([first, (first + 1).clamp(max=size - 1), weight], 1).to(torch.int32)


@converter(
    "upsample_bilinear2d",
    written_as="linear and bilinear `Upsample` and `interpolate`",
    runs_as="`resize_bilinear`",
    notes="To any size, with or without `align_corners`.",
)
def _bilinear(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    x = builder.operand(a.input)
    factors = a.scale_factors or (None, None)
    rows, columns = (
        _bilinear_taps(x.shape[axis], aten.shape_of(node)[axis], a.align_corners, factors[axis - 2])
        for axis in (2, 3)
    )
    return _on_images(builder, pooling.resize_bilinear, x, row_taps=rows, column_taps=columns)
