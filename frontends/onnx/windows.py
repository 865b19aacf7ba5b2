"""Convolutions and pooling."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.frontends.onnx.movement import padded, picked
from cortex_m.frontends.onnx.registry import converter, require_constant
from cortex_m.frontends.values import NotConvertible

Sizes = list[int] | None


@dataclass(frozen=True)
class _Axis:
    """How a window slides along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def outputs(self, ceil_mode: int) -> int:
        reach = self.size + self.before + self.after - self.span
        count = (-(-reach // self.stride) if ceil_mode else reach // self.stride) + 1
        starts_outside = ceil_mode and (count - 1) * self.stride >= self.size + self.before
        return count - bool(starts_outside)

    def overhang(self, ceil_mode: int) -> int:
        """How far the last window reaches past the input's end."""
        end = (self.outputs(ceil_mode) - 1) * self.stride + self.span
        return max(end - self.before - self.size, 0)


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


def _axes(
    x: Tensor,
    kernel_shape: Any,
    strides: Sizes = None,
    dilations: Sizes = None,
    pads: Sizes = None,
    auto_pad: str = "NOTSET",
) -> list[_Axis]:
    count = x.dim() - 2
    if count > 2:
        raise NotConvertible("only 1-D and 2-D windows are supported")
    if count < 1 or auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"an input of shape {list(x.shape)} with auto_pad {auto_pad!r}")
    pads, ones, axes = pads or [0] * 2 * count, [1] * count, []
    settings = kernel_shape, strides or ones, dilations or ones, pads[:count], pads[count:]
    for size, kernel, stride, dilation, *ends in zip(x.shape[2:], *settings, strict=True):
        if min(kernel, stride, dilation) < 1 or min(ends) < 0:
            raise ValueError("its kernel, strides and dilations must be positive, as its pads")
        if auto_pad.startswith("SAME"):
            total = (-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1 - size
            ends = list(_halves(max(total, 0), auto_pad))
        axes.append(_Axis(size, kernel, stride, dilation, *ends))
    return axes


def _each(axes: list[_Axis], *fields: str) -> list[list[int]]:
    return [[getattr(axis, field) for axis in axes] for field in fields]


@converter("Conv")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    **sliding: Any,
) -> Tensor:
    require_constant("weights", weight, bias)
    axes = _axes(x, weight.shape[2:], **sliding)
    both = [min(axis.before, axis.after) for axis in axes]
    rest = {2 + i: (axis.before - both[i], axis.after - both[i]) for i, axis in enumerate(axes)}
    strides, dilations = _each(axes, "stride", "dilation")
    convolve = getattr(F, f"conv{len(axes)}d")
    return convolve(padded(x, rest, "constant"), weight, bias, strides, both, dilations, group)


@converter("ConvTranspose")
def _transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    auto_pad: str = "NOTSET",
    **sliding: Any,
) -> Tensor:
    require_constant("weights", weight, bias)
    axes = _axes(x, weight.shape[2:], **sliding)
    if output_shape is None and auto_pad.startswith("SAME"):
        output_shape = [axis.size * axis.stride for axis in axes]
    both, extras, crops, flipped = [], [], {}, []
    for i, axis in enumerate(axes):
        before, after, extra = axis.before, axis.after, output_padding[i] if output_padding else 0
        if output_shape:
            whole = (axis.size - 1) * axis.stride + axis.span + extra
            total = whole - output_shape[i - len(axes)]
            before, after = _halves(total, auto_pad) if total > 0 else (0, total)
        after -= extra
        flipped.append((axis.span - 1 - before, axis.span - 1 - after))
        both.append(max(min(before, after + axis.stride - 1), 0))
        extras.append(max(both[i] - after, 0))
        crops[2 + i] = both[i] - before, both[i] - extras[i] - after
    strides, dilations = _each(axes, "stride", "dilation")
    if max(strides) == 1 and min(map(min, flipped)) >= 0:
        # An ordinary convolution, which the quantiser can round better.
        weight = weight.unflatten(0, (group, -1)).transpose(1, 2).flatten(0, 1)
        weight = weight.flip(list(range(2, x.dim())))
        pads = [pair[end] for end in (0, 1) for pair in flipped]
        return convolution(x, weight, bias, group, pads=pads, dilations=dilations)
    convolve = getattr(F, f"conv_transpose{len(axes)}d")
    return padded(convolve(x, weight, bias, strides, both, extras, group, dilations), crops, "edge")


def _ceil_mode_in_torch(axes: list[_Axis], ceil_mode: int) -> bool | None:
    """With which torch has the same windows, if it pads both ends as these are at their start."""
    if any(2 * axis.before > axis.kernel for axis in axes):
        return None
    even = [replace(axis, after=axis.before) for axis in axes]
    wanted = [axis.outputs(ceil_mode) for axis in axes]
    return next((m for m in (False, True) if [axis.outputs(m) for axis in even] == wanted), None)


def _overhangs(axes: list[_Axis], ceil_mode: int) -> dict[int, tuple[int, int]]:
    return {2 + i: (axis.before, axis.overhang(ceil_mode)) for i, axis in enumerate(axes)}


@converter("MaxPool")
def _max_pool(
    x: Tensor, ceil_mode: int = 0, storage_order: int = 0, *, output_count: int, **sliding: Any
) -> Tensor:
    if output_count > 1:
        raise NotConvertible("it cannot return its indices")
    axes = _axes(x, **sliding)
    pool = getattr(F, f"max_pool{len(axes)}d")
    kernel, strides, before, dilations = _each(axes, "kernel", "stride", "before", "dilation")
    if (mode := _ceil_mode_in_torch(axes, ceil_mode)) is not None:
        return pool(x, kernel, strides, before, dilations, mode)
    for i, axis in enumerate(axes):
        # Padding repeats the nearest element that the same windows hold anyway.
        line = torch.arange(-axis.before, axis.size + axis.overhang(ceil_mode))
        line = torch.where(line < 0, line % axis.dilation, line)
        line = torch.where(
            line < axis.size, line, axis.size - 1 - (axis.size - 1 - line) % axis.dilation
        )
        x = picked(x, 2 + i, line)
    return pool(x, kernel, strides, 0, dilations)


def _window_means(x: Tensor, axes: list[_Axis]) -> Tensor:
    kernel, strides, dilations = _each(axes, "kernel", "stride", "dilation")
    if max(dilations) == 1:
        return getattr(F, f"avg_pool{len(axes)}d")(x, kernel, strides)
    weight = torch.full((x.shape[1], 1, *kernel), 1 / math.prod(kernel))
    return getattr(F, f"conv{len(axes)}d")(x, weight, None, strides, 0, dilations, x.shape[1])


@converter("AveragePool")
def _average_pool(
    x: Tensor, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> Tensor:
    axes = _axes(x, **sliding)
    kernel, strides, before, after = _each(axes, "kernel", "stride", "before", "after")
    mode = _ceil_mode_in_torch(axes, ceil_mode)
    if mode is not None and all(axis.dilation == 1 for axis in axes):
        if before == after or not count_include_pad:
            pool = getattr(F, f"avg_pool{len(axes)}d")
            return pool(x, kernel, strides, before, mode, bool(count_include_pad))
    ends = _overhangs(axes, ceil_mode)
    means = _window_means(padded(x, ends, "constant"), axes)
    counted = torch.ones(1, 1, *x.shape[2:])
    if count_include_pad:
        counted = torch.ones(1, 1, *(axis.before + axis.size + axis.after for axis in axes))
        ends = {2 + i: (0, axis.overhang(ceil_mode) - axis.after) for i, axis in enumerate(axes)}
    shares = _window_means(padded(counted, ends, "constant"), axes)
    return means if shares.min() > 1 - 1e-6 else means * (1 / shares)


@converter("LpPool")
def _lp_pool(x: Tensor, p: int = 2, ceil_mode: int = 0, **sliding: Any) -> Tensor:
    axes = _axes(x, **sliding)
    powers = padded(x, _overhangs(axes, ceil_mode), "constant").abs().pow(p)
    return (_window_means(powers, axes) * math.prod(axis.kernel for axis in axes)).pow(1 / p)


def _positions(x: Tensor) -> list[int]:
    if x.dim() < 3:
        raise ValueError(f"an input of shape {list(x.shape)} has nothing to pool")
    return list(range(2, x.dim()))


converter("GlobalAveragePool")(lambda x: x.mean(_positions(x), True))
converter("GlobalMaxPool")(lambda x: x.amax(_positions(x), True))
converter("GlobalLpPool")(lambda x, p=2: x.abs().pow(p).sum(_positions(x), True).pow(1 / p))
