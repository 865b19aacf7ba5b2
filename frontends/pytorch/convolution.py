"""Convolutions and linear layers."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.frontends import patterns
from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import Constant, NotConvertible, Pending, Stored, Unavailable
from cortex_m.frontends.weights import constant, integer_weights, nibble_weights
from cortex_m.ir import Quantization
from cortex_m.ops.arithmetic import Clamp, Rounding
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear
from cortex_m.ops.geometry import Sliding

NHWC = (0, 2, 3, 1)


def _arithmetic(
    matrix: Constant, bias: Tensor | None, given: Quantization, to: Quantization, clamp: Clamp
) -> dict[str, Any]:
    """The attributes that all weighted operators have."""
    if nibbles := nibble_weights(matrix, bias, given, to):
        weights, rounding = nibbles, Rounding.DOUBLE
    else:
        weights, rounding = integer_weights(matrix, bias, given, to)
    return {
        "weights": weights,
        "has_nibbles": nibbles is not None,
        "rounding": rounding,
        "dtype": to.dtype,
        "input_zero_point": given.zero_point,
        "output_zero_point": to.zero_point,
        "clamp": clamp,
    }


def _conv2d(
    builder: Builder,
    x: Stored,
    weight: Constant,
    bias: Tensor | None,
    sliding: Sliding,
    groups: int,
) -> Pending:
    module = builder.module
    if x.fill == x.quantization.zero_point:
        index, ((top, bottom), (left, right)) = patterns.split_padding(x.index, (2, 3))
        before = sliding.before[0] + top, sliding.before[1] + left
        after = sliding.after[0] + bottom, sliding.after[1] + right
        x, sliding = x.with_index(index), replace(sliding, before=before, after=after)
    if groups == 1 and (orders := patterns.as_rows(x.index[0, :, 0, 0][None])):
        # Shuffled channels are read as they lie, by shuffling the weights instead.
        _, channels = orders
        x, weight = x.with_index(x.index[:, channels]), weight.moved(lambda w: w[:, channels])
    kind = DepthwiseConv2d if groups == x.shape[1] > 1 else partial(Conv2d, groups=groups)
    matrix = weight.moved(lambda w: w.permute(NHWC).flatten(1))

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        operator = kind(sliding=sliding, **_arithmetic(matrix, bias, x.quantization, to, clamp))
        return Stored.of(builder.emit(operator, builder.place(x, NHWC), to=to), NHWC)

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

    phased = weight.moved(by_phase)
    if phased.step is not None and weight.step is not None:  # a phase with no taps has no scale
        phased = replace(phased, step=phased.step.where(phased.step > 0, weight.step.min()))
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
    sliding = Sliding((taps[0], taps[1]), before=(before[0], before[1]), after=(after[0], after[1]))
    phases = _conv2d(builder, x, phased, bias, sliding, groups)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        result = phases.build(to, clamp)
        batch, _, height, width = result.shape
        index = result.index.reshape(batch, groups, stride_y, stride_x, outputs, height, width)
        index = index.permute(0, 1, 4, 5, 2, 6, 3).reshape(
            batch, -1, height * stride_y, width * stride_x
        )
        cropped = index[:, :, crops[0], crops[1]]
        if patterns.as_loops(cropped.permute(NHWC)) is None:
            whole = Stored.of(builder.place(result.with_index(index), NHWC), NHWC)
            return whole.with_index(whole.index[:, :, crops[0], crops[1]])
        return result.with_index(cropped)

    return Pending(build)


@converter("convolution")
def _convolution(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, weight = builder.operand(a.input), constant(a.weight, "weight")
    bias = None if a.bias is None else constant(a.bias, "bias").value
    axes = len(x.shape) - 2
    if axes > 2:
        raise NotConvertible("only 1-D and 2-D convolutions are supported")
    # A 1-D convolution runs along one row.
    for name, neutral in (("stride", 1), ("dilation", 1), ("padding", 0), ("output_padding", 0)):
        given = list(getattr(a, name))
        setattr(a, name, (neutral,) * (2 - axes) + tuple(given * axes)[:axes])
    if axes == 1:
        x, weight = x.with_index(x.index[:, :, None]), weight.moved(lambda w: w[:, :, None])
    if a.transposed:
        pending = _transposed_conv2d(builder, x, weight, bias, a)
    else:
        _, _, tall, wide = weight.value.shape
        sliding = Sliding((tall, wide), a.stride, a.dilation, a.padding, a.padding)
        pending = _conv2d(builder, x, weight, bias, sliding, a.groups)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        result = pending.build(to, clamp)
        return result.with_index(result.index[:, :, 0]) if axes == 1 else result

    return Pending(build)


def linear(builder: Builder, x: Stored, weight: Constant, bias: Tensor | None) -> Pending:
    """`weight` is [outputs, features]. Rows and features are read in the order they lie in."""
    module, index = builder.module, x.index.reshape(-1, x.shape[-1])
    rows = torch.arange(len(index))
    if orders := patterns.as_rows(index):
        rows, columns = orders
        index, weight = index[rows][:, columns], weight.moved(lambda w: w[:, columns])

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        operator = Linear(**_arithmetic(weight, bias, x.quantization, to, clamp))
        result = Stored.of(builder.emit(operator, builder.place(x.with_index(index)), to=to))
        return result.with_index(result.index[rows.argsort()].reshape(*x.shape[:-1], -1))

    return Pending(build)


@converter("linear", "addmm")
def _linear(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    if hasattr(a, "weight"):
        x, weight, bias = a.input, constant(a.weight, "weight"), a.bias
    else:
        x, weight, bias = a.mat1, constant(a.mat2, "weight").moved(torch.t), a.self
        if (a.alpha, a.beta) != (1, 1):
            raise NotConvertible("alpha and beta must be 1")
    if bias is not None:
        bias = constant(bias, "bias").value
        if bias.numel() != (bias.shape or [1])[-1]:
            raise NotConvertible("its bias must be the same for every row")
        bias = bias.flatten().expand(len(weight.value))
    return linear(builder, builder.operand(x), weight, bias)


@converter("_native_batch_norm_legit_no_training", to=DepthwiseConv2d, exported_as=["batch_norm"])
def _batch_norm(builder: Builder, node: Node, a: SimpleNamespace) -> list[Pending | Unavailable]:
    x = builder.operand(a.input)
    weight, bias, mean, variance = (
        default if given is None else constant(given, "statistics").value.double()
        for given, default in ((a.weight, 1), (a.bias, 0), (a.running_mean, 0), (a.running_var, 1))
    )
    scale = (weight / (variance + a.eps) ** 0.5).reshape(-1, 1, 1, 1)
    shift = bias - mean * scale.flatten()
    order = [*(axis for axis in x.natural_order() if axis != 1), 1]
    # Channels go in the order that they lie in. Where a reshape has folded another axis into them,
    # as sub-spectral normalisation does, the copies around the layer then move runs, not bytes.
    channels = x.index.permute(order).flatten(0, -2)[0].argsort(stable=True)
    index, scale, shift = x.index.permute(order)[..., channels], scale[channels], shift[channels]
    images = index.reshape(1, -1, index.shape[-2], x.shape[1]) if index.dim() != 4 else index
    step = (scale.abs() / 127).clamp(min=1e-30)
    pending = _conv2d(
        builder,
        x.with_index(images.permute(0, 3, 1, 2)),
        Constant(scale, (scale / step).round(), step),
        shift,
        Sliding(),
        groups=x.shape[1],
    )

    def build(to: Quantization, clamp: Clamp) -> Stored:
        result = pending.build(to, clamp)
        restored = result.index.permute(NHWC).reshape(index.shape)[..., channels.argsort()]
        return result.with_index(restored.permute([order.index(i) for i in range(len(order))]))

    statistic = Unavailable("batch normalisation cannot return its statistics")
    return [Pending(build), statistic, statistic]
