"""Convolutions and linear layers."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.ops import convolution
from cortex_m.ops.arithmetic import Quantization
from cortex_m.ops.dialect import Operator
from cortex_m.ops.program import Value
from cortex_m.passes.conversion import patterns
from cortex_m.passes.conversion.builder import Builder
from cortex_m.passes.conversion.registry import converter
from cortex_m.passes.conversion.values import Constant, NotConvertible, Pending, Stored, Unavailable
from cortex_m.passes.conversion.weights import constant, integer_weights

NHWC = (0, 2, 3, 1)


def moved(weight: Constant, move: Callable[[Tensor], Tensor]) -> Constant:
    return Constant(move(weight.value), None if weight.step is None else move(weight.step))


def _emit(
    builder: Builder,
    module: str,
    op: Operator,
    x: tuple[Value, Quantization],
    constants: tuple[Constant, Tensor | None],
    output: tuple[Quantization, tuple[int, int]],
    **geometry: Any,
) -> Value:
    (value, given), (to, clamp) = x, output
    builder.module = module
    layer = convolution.weighted_layer(
        op,
        builder.isa,
        integer_weights(*constants, given.scale, to.scale),
        input=value,
        input_zero_point=given.zero_point,
        output_zero_point=to.zero_point,
        clamp=list(clamp),
        **geometry,
    )
    return builder.append(layer)


def _conv2d(
    builder: Builder, x: Stored, weight: Constant, bias: Tensor | None, a: SimpleNamespace
) -> Pending:
    """`a.padding` is (top, left, bottom, right)."""
    module, padding = builder.module, list(a.padding)
    if x.fill == x.quantization.zero_point:
        index, ((top, bottom), (left, right)) = patterns.split_padding(x.index, (2, 3))
        padding = [p + q for p, q in zip(padding, (top, left, bottom, right), strict=True)]
        x = x.with_index(index)
    if a.groups == 1 and (orders := patterns.as_rows(x.index[0, :, 0, 0][None])):
        # Shuffled channels are read as they lie, by shuffling the weights instead.
        x, weight = x.with_index(x.index[:, orders[1]]), moved(weight, lambda w: w[:, orders[1]])
    depthwise = a.groups == x.shape[1] > 1
    matrix = moved(weight, lambda w: w.permute(NHWC).flatten(1))

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        builder.module = module
        result = _emit(
            builder,
            module,
            convolution.depthwise_conv2d if depthwise else convolution.conv2d,
            (builder.place(x, NHWC), x.quantization),
            (matrix, bias),
            (to, clamp),
            kernel_size=list(weight.value.shape[2:]),
            stride=list(a.stride),
            padding=padding,
            dilation=list(a.dilation),
            groups=a.groups,
        )
        return Stored.of(result, to, NHWC)

    return Pending(build)


def _transposed_conv2d(
    builder: Builder, x: Stored, weight: Constant, bias: Tensor | None, a: SimpleNamespace
) -> Pending:
    """One ordinary convolution makes every phase of the stride as channels, which then interleave.

    No product is spent on the zeros that the textbook form inserts between inputs.
    """
    (stride_y, stride_x), groups = a.stride, a.groups
    inputs, outputs, *kernel = weight.value.shape
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, a.dilation, strict=True)]
    taps = [-(-span // stride) for span, stride in zip(spans, a.stride, strict=True)]

    def by_phase(w: Tensor) -> Tensor:
        dense = w.new_zeros(inputs, outputs, taps[0] * stride_y, taps[1] * stride_x)
        dense[:, :, : spans[0] : a.dilation[0], : spans[1] : a.dilation[1]] = w
        dense = dense.reshape(groups, -1, outputs, taps[0], stride_y, taps[1], stride_x)
        return dense.flip(3, 5).permute(0, 4, 6, 2, 1, 3, 5).flatten(0, 3)

    phased = moved(weight, by_phase)
    if phased.step is not None and weight.step is not None:  # a phase with no taps has no scale
        phased = Constant(phased.value, phased.step.where(phased.step > 0, weight.step.min()))
    if bias is not None:
        bias = bias.reshape(groups, 1, outputs).expand(-1, stride_y * stride_x, -1).flatten()

    before, after, crops = [], [], []
    for i, size in enumerate(x.shape[2:]):
        stride, start = a.stride[i], a.padding[i]
        length = (size - 1) * stride - 2 * start + spans[i] + a.output_padding[i]
        skipped = min(start // stride, taps[i] - 1)
        before.append(taps[i] - 1 - skipped)
        after.append(max(0, -(-(start + length) // stride) - size))
        crops.append(slice(start - skipped * stride, start - skipped * stride + length))
    geometry = SimpleNamespace(
        stride=(1, 1), dilation=(1, 1), groups=groups, padding=before + after
    )
    phases = _conv2d(builder, x, phased, bias, geometry)

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        result = phases.build(to, clamp)
        batch, _, height, width = result.shape
        index = result.index.reshape(batch, groups, stride_y, stride_x, outputs, height, width)
        index = index.permute(0, 1, 4, 5, 2, 6, 3).reshape(
            batch, -1, height * stride_y, width * stride_x
        )
        cropped = index[:, :, crops[0], crops[1]]
        if patterns.as_loops(cropped.permute(NHWC).flatten()) is None:
            whole = Stored.of(builder.place(result.with_index(index), NHWC), to, NHWC)
            return whole.with_index(whole.index[:, :, crops[0], crops[1]])
        return result.with_index(cropped)

    return Pending(build)


@converter(
    "convolution",
    written_as="`Conv1d`, `Conv2d`, `ConvTranspose1d`, `ConvTranspose2d`, `BatchNorm1d`, "
    "`BatchNorm2d`",
    runs_as="`conv2d`, `depthwise_conv2d`",
    notes="Any kernel, stride, dilation, groups and padding. Zero padding, batch normalisation "
    "and clamps fold in.",
)
def _convolution(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, weight = builder.operand(a.input), constant(a.weight, "weight")
    bias = None if a.bias is None else constant(a.bias, "bias").value
    axes = len(x.shape) - 2
    if axes > 2:
        raise NotConvertible("only 1-D and 2-D convolutions are supported")
    # A 1-D convolution runs along one row.
    for name, neutral in (("stride", 1), ("dilation", 1), ("padding", 0), ("output_padding", 0)):
        given = list(getattr(a, name))
        setattr(a, name, [neutral] * (2 - axes) + (given * axes)[:axes])
    if axes == 1:
        x, weight = x.with_index(x.index[:, :, None]), moved(weight, lambda w: w[:, :, None])
    if a.transposed:
        pending = _transposed_conv2d(builder, x, weight, bias, a)
    else:
        a.padding = a.padding * 2
        pending = _conv2d(builder, x, weight, bias, a)

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        result = pending.build(to, clamp)
        return result.with_index(result.index[:, :, 0]) if axes == 1 else result

    return Pending(build)


def linear(builder: Builder, x: Stored, weight: Constant, bias: Tensor | None) -> Pending:
    """`weight` is [outputs, features]. Rows and features are read in the order they lie in."""
    module, index = builder.module, x.index.reshape(-1, x.shape[-1])
    rows = torch.arange(len(index))
    if orders := patterns.as_rows(index):
        rows, columns = orders
        index, weight = index[rows][:, columns], moved(weight, lambda w: w[:, columns])

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        builder.module = module
        source = builder.place(x.with_index(index)), x.quantization
        value = _emit(builder, module, convolution.linear, source, (weight, bias), (to, clamp))
        result = Stored.of(value, to)
        return result.with_index(result.index[rows.argsort()].reshape(*x.shape[:-1], -1))

    return Pending(build)


@converter(
    "linear",
    "addmm",
    written_as="`Linear`, `matmul` with a constant",
    runs_as="`linear`",
    notes="A flatten or permute before it reorders the weights, not the data.",
)
def _linear(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    if hasattr(a, "weight"):
        x, weight, bias = a.input, constant(a.weight, "weight"), a.bias
    else:
        x, weight, bias = a.mat1, moved(constant(a.mat2, "weight"), torch.t), a.self
        if (a.alpha, a.beta) != (1, 1):
            raise NotConvertible("alpha and beta must be 1")
    if bias is not None:
        bias = constant(bias, "bias").value
        if bias.numel() != (bias.shape or [1])[-1]:
            raise NotConvertible("its bias must be the same for every row")
        bias = bias.flatten().expand(len(weight.value))
    return linear(builder, builder.operand(x), weight, bias)


@converter(
    "_native_batch_norm_legit_no_training",
    written_as="`BatchNorm1d` or `BatchNorm2d` with no layer to fold into; per-channel constants",
    runs_as="`depthwise_conv2d`",
    notes="Each channel's factor is exact.",
)
def _batch_norm(builder: Builder, node: Node, a: SimpleNamespace) -> list[Pending | Unavailable]:
    x = builder.operand(a.input)
    weight, bias, mean, variance = (
        default if given is None else constant(given, "statistics").value.double()
        for given, default in ((a.weight, 1), (a.bias, 0), (a.running_mean, 0), (a.running_var, 1))
    )
    scale = (weight / (variance + a.eps) ** 0.5).reshape(-1, 1, 1, 1)
    order = [*(axis for axis in x.natural_order() if axis != 1), 1]
    index = x.index.permute(order)
    images = index.reshape(1, -1, index.shape[-2], x.shape[1]) if index.dim() != 4 else index
    geometry = SimpleNamespace(stride=(1, 1), dilation=(1, 1), padding=(0,) * 4, groups=x.shape[1])
    pending = _conv2d(
        builder,
        x.with_index(images.permute(0, 3, 1, 2)),
        Constant(scale, (scale.abs() / 127).clamp(min=1e-30)),
        bias - mean * scale.flatten(),
        geometry,
    )

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        result = pending.build(to, clamp)
        restored = result.index.permute(NHWC).reshape(index.shape)
        return result.with_index(restored.permute([order.index(i) for i in range(len(order))]))

    statistic = Unavailable("batch normalisation cannot return its statistics")
    return [Pending(build), statistic, statistic]
