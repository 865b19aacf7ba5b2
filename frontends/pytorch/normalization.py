"""Softmax and layer normalisation."""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import torch
from torch.fx import Node

from cortex_m.frontends.builder import Builder, is_wide
from cortex_m.frontends.pytorch.elementwise import added
from cortex_m.frontends.pytorch.indexing import exactly
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import Constant, NotConvertible, Pending, Stored, Unavailable
from cortex_m.frontends.weights import constant
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.affine import raised_scale
from cortex_m.ops.arithmetic import INT32_MAX, Clamp
from cortex_m.ops.indexing import FLAGS
from cortex_m.ops.normalization import SOFTMAX_OUTPUT, LayerNorm, LogSoftmax, Softmax, exponentials
from cortex_m.ops.wide_normalization import (
    NORMALIZED_BITS,
    SOFTMAX_OUTPUTS,
    Decay,
    WideLayerNorm,
    WideLogSoftmax,
    WideSoftmax,
)


def _with_last(x: Stored, axes: list[int]) -> tuple[int, ...]:
    return (*(axis for axis in x.natural_order() if axis not in axes), *axes)


def _probabilities(
    builder: Builder, node: Node, x: Stored, write: Callable[[Quantization], Stored]
) -> Stored | Pending:
    """A softmax can `write` its result at one scale for each type. Any other is a further step."""
    as_input = SOFTMAX_OUTPUTS[x.quantization.dtype]
    if any(aten.name_of(user) != "quantize_per_tensor" for user in node.users):
        return write(as_input)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        own = SOFTMAX_OUTPUTS[to.dtype] if is_wide(to) or to == SOFTMAX_OUTPUT else as_input
        return builder.requantize(write(own), to)

    return Pending(build)


@converter("_softmax")
def _softmax(builder: Builder, node: Node, a: SimpleNamespace) -> Stored | Pending:
    x = builder.operand(a.self)
    return _probabilities(builder, node, x, partial(_softmax_of, builder, x, a.dim))


@converter("float_masked_softmax")
def _masked_softmax(builder: Builder, node: Node, a: SimpleNamespace) -> Stored | Pending:
    x, hidden = builder.operand(a.input), a.mask
    if not isinstance(hidden, Constant):
        hidden = exactly(builder, hidden, FLAGS)
    return _probabilities(builder, node, x, partial(_masked_softmax_of, builder, x, hidden, a.dim))


def _masked_softmax_of(
    builder: Builder, x: Stored, hidden: Constant | Stored, dim: int, to: Quantization
) -> Stored:
    """Widens the logits' range downward, and sends the masked ones to its very bottom."""
    given = x.quantization
    # So far below the lowest logit there can be, a whole row weighs under half an output step.
    margin = math.log(2 * x.shape[dim] / to.scale)
    if is_wide(given, to):
        reach = max(abs(limit - given.zero_point) for limit in given.limits) * given.scale
        widened = Quantization((reach + margin) / 32767, 0, torch.int16)
    else:
        scale = float(torch.tensor(given.scale + margin / 255))
        widened = Quantization(scale, 127 - round((127 - given.zero_point) * given.scale / scale))
    whole_range = 256**widened.dtype.itemsize * widened.scale
    if isinstance(hidden, Constant):
        lowered = added(builder, x, builder.constant(hidden.value * -whole_range))
    else:  # stretched over its type, so that the logits lose no more to it than to a constant
        mask = builder.requantize(hidden, Quantization(1 / 255, -128))
        lowered = added(builder, x, mask, -whole_range)
    return _softmax_of(builder, lowered.build(widened, widened.limits), dim, to)


def _softmax_of(builder: Builder, x: Stored, dim: int, to: Quantization) -> Stored:
    order, scale = _with_last(x, [dim % len(x.shape)]), x.quantization.scale
    softmax = (
        WideSoftmax(Decay.of(scale), to.dtype)
        if is_wide(x.quantization, to)
        else Softmax(exponentials(scale), scale)
    )
    return Stored.of(builder.emit(softmax, builder.place(x, order), to=to), order)


@converter("_log_softmax", to=LogSoftmax, exported_as=["log_softmax"])
def _log_softmax(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x = builder.operand(a.self)
    order, scale = _with_last(x, [a.dim % len(x.shape)]), x.quantization.scale

    def build_wide(to: Quantization, clamp: Clamp) -> Stored:
        operator = WideLogSoftmax.between(x.quantization, to, clamp)
        return Stored.of(builder.emit(operator, builder.place(x, order), to=to), order)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        if is_wide(x.quantization, to):
            largest_step = WideLogSoftmax.largest_step(x.quantization)
            return builder.within_reach(build_wide, largest_step, to, clamp)
        # The kernel's 32 bits allow 64 output steps for each of the input's.
        fitting = to if scale <= 64 * to.scale else Quantization(scale / 64, to.zero_point)
        operator = LogSoftmax(
            exponentials=exponentials(scale),
            input_step=round(scale / fitting.scale * 65536),
            octave_step=min(round(math.log(2) / fitting.scale * 65536), INT32_MAX),
            output_zero_point=to.zero_point,
        )
        result = builder.emit(operator, builder.place(x, order), to=fitting)
        return builder.clamp(builder.requantize(Stored.of(result, order), to), clamp)

    return Pending(build)


@converter("native_layer_norm", to=LayerNorm, exported_as=["layer_norm"])
def _layer_norm(builder: Builder, node: Node, a: SimpleNamespace) -> list[Pending | Unavailable]:
    x, length, module = builder.operand(a.input), math.prod(a.normalized_shape), builder.module
    rank = len(x.shape)
    axes = [axis for axis in x.natural_order() if axis >= rank - len(a.normalized_shape)]
    order = _with_last(x, axes)

    def flat(given: object, default: float) -> torch.Tensor:
        if given is None:
            return torch.full((length,), default, dtype=torch.float64)
        values = constant(given, "weight and bias").value.double()
        return values.permute([axis - min(axes) for axis in axes]).flatten()

    weight, bias = flat(a.weight, 1.0), flat(a.bias, 0.0)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        gain, offset = weight / to.scale, bias / to.scale
        wide = is_wide(x.quantization, to)
        bits = NORMALIZED_BITS if wide else 16
        largest = max(float(gain.abs().max()), float(offset.abs().max()) / 2 ** (30 - bits), 1.0)
        shift = bits - 1 - math.frexp(largest)[1]
        if shift < 1:
            raise NotConvertible("its output barely varies on the calibration data")
        if wide:
            epsilon = min(a.eps / raised_scale(x.quantization) ** 2 * length**2, 1 << 61)
        else:
            epsilon = min(a.eps / x.quantization.scale**2 * 256 * length**2, 1 << 62)
        kind = partial(WideLayerNorm, dtype=to.dtype) if wide else LayerNorm
        operator = kind(
            gain=(gain * 2 ** (31 - bits + shift)).round().to(torch.int32),
            offset=(offset * 2**shift).round().to(torch.int32),
            epsilon=max(round(epsilon), 1),
            shift=shift,
            output_zero_point=to.zero_point,
            clamp=clamp,
        )
        stored = Stored.of(builder.emit(operator, builder.place(x, order, (-1, length)), to=to))
        index = stored.index.reshape([x.shape[axis] for axis in order])
        return stored.with_index(index.permute([order.index(axis) for axis in range(rank)]))

    statistic = Unavailable("layer normalisation cannot return its statistics")
    return [Pending(build), statistic, statistic]
