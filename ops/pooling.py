"""Pooling, reduction and resizing. All but `sum` keep their input's scale."""

from collections.abc import Callable

import torch
from torch import Tensor

from cortex_m.kernels.geometry import Axis, Window
from cortex_m.ops import arithmetic
from cortex_m.ops.dialect import Arguments, TensorType, operator

RESIZE_BITS = 11

# `padding` is (top, left). A kernel size of 0 makes that axis adaptive.
_WINDOW = "int[] output_size, int[] kernel_size, int[] stride, int[] padding, int[] dilation"


def window_of(a: Arguments) -> Window:
    batch, *sizes, channels = a.input.shape[-4:]
    y, x = (
        Axis(size, a.output_size[i], a.kernel_size[i], a.stride[i], a.dilation[i], a.padding[i])
        for i, size in enumerate(sizes)
    )
    return Window(batch, y, x, channels, channels)


def inside(axis: Axis, output: int) -> list[int]:
    if axis.kernel == 0:
        return list(range(*axis.reads(output)))
    start = output * axis.stride - axis.padding
    return [i for i in range(start, start + axis.span, axis.dilation) if 0 <= i < axis.input]


def _pool(a: Arguments, images: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
    window = window_of(a)
    for dim, axis in ((2, window.y), (3, window.x)):
        taps = (torch.tensor(inside(axis, output)) for output in range(axis.output))
        images = torch.stack([reduce(images.index_select(dim, i), dim) for i in taps], dim)
    return images


def _pooled_shapes(a: Arguments) -> list[TensorType]:
    return [(window_of(a).output_shape, torch.int8)]


@operator(f"Tensor input, {_WINDOW}", _pooled_shapes)
def max_pool2d(a: Arguments) -> Tensor:
    return _pool(a, a.input, torch.amax)


@operator(
    f"Tensor input, {_WINDOW}, int zero_point, int[] counted_padding, int divisor", _pooled_shapes
)
def avg_pool2d(a: Arguments) -> Tensor:
    """`counted_padding` is (bottom, right), or (-1, -1) if padding does not count."""

    def counts(axis: Axis, after: int) -> Tensor:
        if after < 0 or axis.kernel == 0:
            return torch.tensor([len(inside(axis, output)) for output in range(axis.output)])
        starts = torch.arange(axis.output) * axis.stride - axis.padding
        return (axis.input + after - starts).clamp(max=axis.kernel)

    window, (bottom, right) = window_of(a), a.counted_padding
    divisor = a.divisor or torch.outer(counts(window.y, bottom), counts(window.x, right))[..., None]
    sums = _pool(a, a.input.long() - a.zero_point, torch.sum) + divisor * a.zero_point
    return ((sums.abs() + divisor // 2) // divisor * sums.sign()).clamp(-128, 127).to(torch.int8)


def _reduced(dtype: torch.dtype) -> Callable[[Arguments], list[TensorType]]:
    return lambda a: [((a.input.shape[0], a.input.shape[2]), dtype)]


@operator("Tensor input, int input_zero_point, int[] output", _reduced(torch.int8))
def sum(a: Arguments) -> Tensor:  # noqa: A001 - the operator's name
    """Along the middle axis of [outer, count, inner]. A mean is a sum with a smaller scale."""
    return arithmetic.to_output((a.input.long() - a.input_zero_point).sum(2), a.output)


@operator("Tensor input", _reduced(torch.int16))
def argmax(a: Arguments) -> Tensor:
    return a.input.argmax(2).to(torch.int16)


@operator(
    "Tensor input, Tensor row_taps, Tensor column_taps",
    lambda a: [
        ((a.input.shape[0], len(a.row_taps), len(a.column_taps), a.input.shape[3]), torch.int8)
    ],
)
def resize_bilinear(a: Arguments) -> Tensor:
    """A tap is (first input, second input, weight of the second in RESIZE_BITS bits)."""
    images = a.input.long()
    for dim, taps in ((2, a.row_taps.long()), (3, a.column_taps.long())):
        weight = taps[:, 2].reshape(-1, *[1] * (4 - dim))
        first, second = (images.index_select(dim, taps[:, i]) for i in (0, 1))
        images = first * ((1 << RESIZE_BITS) - weight) + second * weight
    return arithmetic.round_right(images, 2 * RESIZE_BITS).to(torch.int8)
