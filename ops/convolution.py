"""Convolution, depthwise convolution and linear layers.

Their constants are packed for the micro-kernel that `kernel` names. `plan` is the format version,
the rescaling routine, the bytes of scratch, and then the tiling's fields. `add`, if not empty, is a
`cm_add_parameters` that joins the result with `residual`.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.kernels import weights as constants
from cortex_m.kernels.geometry import Axis, Window
from cortex_m.kernels.micro import MICRO_KERNELS, choose_filter, choose_gemm
from cortex_m.kernels.packing import FORMAT_VERSION
from cortex_m.kernels.tiling import default_tiling
from cortex_m.kernels.weights import Weights
from cortex_m.ops import arithmetic
from cortex_m.ops.dialect import Arguments, Operator, TensorType, operator
from cortex_m.ops.elementwise import add_pairs
from cortex_m.ops.program import Layer

_WEIGHTS = (
    "Tensor weight, Tensor bias, Tensor multiplier, Tensor shift, int out_channels, "
    "int input_zero_point, int output_zero_point, int[] clamp, str kernel, int[] plan"
)
_WINDOW = "int[] kernel_size, int[] stride, int[] padding, int[] dilation"
_RESIDUAL = "Tensor? residual, int[] add"


def sliding_axes(a: Arguments, height: int, width: int) -> tuple[Axis, Axis]:
    """`padding` is (top, left, bottom, right)."""
    y, x = (
        Axis.sliding(size, a.kernel_size[i], a.stride[i], a.dilation[i], tuple(a.padding[i::2]))
        for i, size in enumerate((height, width))
    )
    return y, x


def window_of(a: Arguments) -> Window:
    """The geometry of any of the three. A linear layer's rows are an image one pixel wide."""
    if not hasattr(a, "kernel_size"):
        rows, features = a.input.shape[-2:]
        return Window(1, Axis(rows, rows), Axis(1, 1), features, a.out_channels)
    batch, height, width, channels = a.input.shape[-4:]
    groups = getattr(a, "groups", channels)
    return Window(batch, *sliding_axes(a, height, width), channels, a.out_channels, groups)


def weights_of(a: Arguments) -> Weights:
    packed = Weights(a.weight.numpy(), a.bias.numpy(), a.multiplier.numpy(), a.shift.numpy())
    return constants.unpack(packed, MICRO_KERNELS[a.kernel], window_of(a), a.input_zero_point)


def weighted_layer(
    op: Operator, isa: str, weights: Weights, module: str = "", **arguments: Any
) -> Layer:
    """Chooses the layer's kernel, packs its constants and sizes its scratch."""
    arguments = {"residual": None, "add": [], **arguments, "out_channels": len(weights.matrix)}
    a = Arguments(**{name: arguments[name] for name in op.argument_names if name in arguments})
    window = window_of(a)
    kernel = (choose_filter if op is depthwise_conv2d else choose_gemm)(isa, window, weights.matrix)
    packed = constants.pack(weights, kernel, window, a.input_zero_point)
    rescale = constants.choose_rescale(
        weights.shift, weights.largest_sum(), a.output_zero_point, tuple(a.clamp)
    )
    tiling = default_tiling(kernel, window, bool(arguments["add"]))
    arguments.update(
        weight=torch.from_numpy(packed.matrix),
        bias=torch.from_numpy(packed.bias),
        multiplier=torch.from_numpy(packed.multiplier),
        shift=torch.from_numpy(packed.shift),
        kernel=kernel.name,
        plan=[FORMAT_VERSION, int(rescale), tiling.scratch_bytes, *tiling.fields.values()],
    )
    return Layer.create(op, module, **arguments)


def _finish(a: Arguments, sums: Tensor, weights: Weights) -> Tensor:
    bias, multiplier, shift = map(
        torch.from_numpy, (weights.bias, weights.multiplier, weights.shift)
    )
    result = arithmetic.scale(sums + bias, multiplier, shift) + a.output_zero_point
    result = result.clamp(*a.clamp).to(torch.int8)
    fused: Sequence[int] = getattr(a, "add", ())
    if fused:
        return add_pairs(result, a.residual, fused[4:8], fused[8:12], fused[12:])
    return result


def _convolve(a: Arguments) -> Tensor:
    window, weights = window_of(a), weights_of(a)
    top, left, bottom, right = a.padding
    # Both types hold every partial sum exactly, and float32 has the fast convolutions.
    small = window.depth * 255 * 128 < 1 << 24 and window.groups == window.input_channels
    dtype = torch.float32 if small and window.groups > 1 else torch.float64
    images = (a.input.flatten(0, 1).to(dtype) - a.input_zero_point).permute(0, 3, 1, 2)
    filters = torch.from_numpy(weights.matrix).to(dtype).reshape(a.out_channels, *a.kernel_size, -1)
    sums = F.conv2d(
        F.pad(images, (left, right, top, bottom)),
        filters.permute(0, 3, 1, 2),
        stride=a.stride,
        dilation=a.dilation,
        groups=window.groups,
    )
    return _finish(a, sums.permute(0, 2, 3, 1).long().reshape(-1, *window.output_shape), weights)


def _image_shapes(a: Arguments) -> list[TensorType]:
    return [(window_of(a).output_shape, torch.int8)]


def _scratch(a: Arguments) -> int:
    return a.plan[2]


@operator(
    f"Tensor input, {_WEIGHTS}, {_RESIDUAL}, {_WINDOW}, int groups",
    _image_shapes,
    activations=("input", "residual"),
    scratch=_scratch,
)
def conv2d(a: Arguments) -> Tensor:
    return _convolve(a)


@operator(f"Tensor input, {_WEIGHTS}, {_WINDOW}", _image_shapes, scratch=_scratch)
def depthwise_conv2d(a: Arguments) -> Tensor:
    return _convolve(a)


@operator(
    f"Tensor input, {_WEIGHTS}, {_RESIDUAL}",
    lambda a: [((a.input.shape[0], a.out_channels), torch.int8)],
    activations=("input", "residual"),
    scratch=_scratch,
)
def linear(a: Arguments) -> Tensor:
    weights = weights_of(a)
    centred = a.input.long() - a.input_zero_point
    return _finish(a, arithmetic.exact_matmul(centred, torch.from_numpy(weights.matrix).T), weights)


WEIGHTED = (conv2d, depthwise_conv2d, linear)
