"""What an operator's options say of its windows and axes, in integers and in float alike."""

from typing import Any

import torch
from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding
from torch import Tensor

from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.tflite.reading import Operation, Shape, bounded, expect
from cortex_m.frontends.values import NotConvertible
from cortex_m.ops.geometry import Pair, Sliding

_LONGEST_SPAN = 1 << 16
_LIMITS = {
    ActivationFunctionType.NONE: (None, None),
    ActivationFunctionType.RELU: (0.0, None),
    ActivationFunctionType.RELU_N1_TO_1: (-1.0, 1.0),
    ActivationFunctionType.RELU6: (0.0, 6.0),
}


def integers(x: Any) -> list[int]:
    """The elements of an operand that gives sizes, axes or positions."""
    if not (isinstance(x, Tensor) and is_constant(x)):
        raise NotConvertible("its shapes, axes and indices must be constant")
    expect(not x.is_floating_point(), "its shapes, axes and indices must be integers")
    return x.flatten().tolist()


def axis_of(axis: int, rank: int) -> int:
    expect(-rank <= axis < rank, f"it has no axis {axis}")
    return axis % rank


def reduced_axes(axes: Any, rank: int) -> list[int]:
    return sorted({axis_of(axis, rank) for axis in integers(axes)})


def fused_limits(op: Operation) -> tuple[float | None, float | None]:
    """Of the activation that is fused into it."""
    activation = op.option("fusedActivationFunction", ActivationFunctionType.NONE)
    if activation not in _LIMITS:
        raise NotConvertible("only ReLU, ReLU6 and ReLU from -1 to 1 may be fused into it")
    return _LIMITS[activation]


def sliding_of(op: Operation, image: Shape, kernel: Pair) -> Sliding:
    """Of a window over an NHWC `image`."""
    expect(len(image) == 4, "its input must have four axes")
    stride, padding = (op.option("strideH"), op.option("strideW")), op.option("padding")
    dilation = getattr(op.options, "dilationHFactor", 1), getattr(op.options, "dilationWFactor", 1)
    expect(min(*kernel, *stride, *dilation) > 0, "its window is empty")
    expect(padding in (Padding.SAME, Padding.VALID), "its padding is unknown")
    totals = []
    for size, taps, step, spacing in zip(image[1:3], kernel, stride, dilation, strict=True):
        span = (taps - 1) * spacing + 1
        expect(max(span, step, spacing) <= _LONGEST_SPAN, "its window is too large")
        expect(padding == Padding.SAME or span <= size, "its window is larger than its input")
        totals.append(max((size - 1) // step * step + span - size, 0) * (padding == Padding.SAME))
    tall, wide = totals
    bounded([image[0], image[1] + tall, image[2] + wide, image[3]])
    before = tall // 2, wide // 2
    return Sliding(kernel, stride, dilation, before, (tall - before[0], wide - before[1]))


def pool_sliding(op: Operation, image: Shape) -> Sliding:
    return sliding_of(op, image, (op.option("filterHeight"), op.option("filterWidth")))


def transposed_geometry(
    op: Operation, size: Any, weights: Shape, image: Shape
) -> tuple[Shape, Sliding]:
    """The result's shape, and the window of the convolution that leads from it to the input."""
    expect(len(image) == len(weights) == 4, "its input and weights must have four axes")
    _, height, width, channels = bounded(integers(size))
    expect((channels, image[3]) == (weights[0], weights[3]), "its channels do not match")
    shape = bounded([image[0], height, width, channels])
    sliding = sliding_of(op, shape, (weights[1], weights[2]))
    bounded([image[0], image[1] * sliding.stride[0], image[2] * sliding.stride[1], channels])
    bounded([*weights, *sliding.stride])
    return shape, sliding


def resized_shape(image: Shape, size: Any) -> Shape:
    expect(len(image) == 4 and len(integers(size)) == 2, "it resizes two of four axes")
    expect(min(integers(size)) > 0, "its result is empty")
    return bounded([image[0], *integers(size), image[3]])


def broadcast_shape(*shapes: Shape) -> Shape:
    return bounded(torch.broadcast_shapes(*shapes))
