"""Functions of one tensor, and changes of scale and type. From bytes, each is a table."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from cortex_m.frontends.tflite import floats
from cortex_m.frontends.tflite.integer import tables
from cortex_m.frontends.tflite.integer.context import Context, Real, converts
from cortex_m.frontends.tflite.integer.scales import (
    NARROW_TYPES,
    multiplier_of,
    quantization_of,
    quantized,
    scaling,
)
from cortex_m.frontends.tflite.reading import Operation, expect
from cortex_m.frontends.values import NotConvertible, Stored
from cortex_m.ir import Quantization
from cortex_m.ir.values import round_half_away
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.tflite.elementwise import Slopes, TfliteInt32, TfliteLeaky, TfliteSigmoid

_ANY_TYPE = (*NARROW_TYPES, torch.uint8, torch.int32)
_IN_INTEGERS: dict[str, Callable[..., Stored]] = {}


def _in_integers(*kinds: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        _IN_INTEGERS.update(dict.fromkeys(kinds, function))
        return function

    return register


def _sloped(
    context: Context, x: Stored, slopes: Slopes, to: Quantization, factor: int = 1
) -> Stored:
    if x.source.dtype == torch.int16:
        return context.applied(TfliteLeaky(slopes, to.dtype, factor), x, to)
    return context.looked_up(x, lambda values: slopes.apply(values, factor, torch.int64), to)


def _one_slope(x: Stored, gain: float, to: Quantization, clamp: Clamp | None = None) -> Slopes:
    return Slopes(x.quantization.zero_point, scaling(gain, to, clamp), *multiplier_of(gain))


def clamped(context: Context, x: Stored, clamp: Clamp) -> Stored:
    given = x.quantization
    return (
        x if clamp == given.limits else _sloped(context, x, _one_slope(x, 1, given, clamp), given)
    )


@_in_integers("RELU", "RELU_N1_TO_1", "RELU_0_TO_1")
def _relu(context: Context, op: Operation, x: Stored, to: Quantization) -> Stored:
    """TensorFlow Lite Micro lacks the last two, which are here as LiteRT has them."""
    limits = {"RELU": (0, math.inf), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}[op.kind]
    low, high = quantized(torch.tensor(limits), to).tolist()
    return _sloped(context, x, _one_slope(x, x.quantization.scale / to.scale, to, (low, high)), to)


@_in_integers("RELU6")
def _relu6(context: Context, op: Operation, x: Stored, to: Quantization) -> Stored:
    """It goes by its input's scale, and does not rescale."""
    low, high = quantized(torch.tensor([0.0, 6.0]), x.quantization).tolist()
    return clamped(context, x, (low, high))


@_in_integers("LEAKY_RELU")
def _leaky_relu(context: Context, op: Operation, x: Stored, to: Quantization) -> Stored:
    below = x.quantization.scale * op.option("alpha", 0.0) / to.scale
    above = scaling(x.quantization.scale / to.scale, to)
    sign = -1 if below < 0 else 1
    return _sloped(
        context, x, Slopes(x.quantization.zero_point, above, *multiplier_of(abs(below)), sign), to
    )


@_in_integers("ABS")
def _abs(context: Context, op: Operation, x: Stored, to: Quantization) -> Stored:
    return _sloped(context, x, _one_slope(x, x.quantization.scale / to.scale, to), to, factor=-1)


def _wide_sigmoid(scale: float, is_tanh: bool) -> TfliteSigmoid:
    """It scales its input so that 3 * 4096 stands for 1. Near Q12, and Q11 for tanh, that is 3."""
    octaves = math.log2(scale) + 12
    if abs(octaves - round(octaves)) < 1e-3 and 0 <= round(octaves) <= is_tanh:
        return TfliteSigmoid(3 << round(octaves), 0, is_tanh)
    gain, shift = scale * 3 * 4096, 0
    while gain <= 32767 / 2 and shift <= 30:
        gain, shift = 2 * gain, shift + 1
    return TfliteSigmoid(int(gain), shift, is_tanh)


@_in_integers("LOGISTIC", "TANH")
def _sigmoid(context: Context, op: Operation, x: Stored, to: Quantization) -> Stored:
    given = x.quantization
    if to.dtype == torch.int16:
        return context.applied(_wide_sigmoid(given.scale, op.kind == "TANH"), x, to)
    function = tables.tanh if op.kind == "TANH" else tables.logistic
    return context.looked_up(x, lambda values: function(values - given.zero_point, given), to)


@_in_integers("HARD_SWISH", "RSQRT")
def _of_int8(context: Context, op: Operation, x: Stored, to: Quantization) -> Stored:
    given = context.tensor(op.operand(0), x, torch.int8).quantization
    function = tables.rsqrt if op.kind == "RSQRT" else tables.hard_swish
    return context.looked_up(x, lambda values: function(values - given.zero_point, given, to), to)


def _by_way_of_float(context: Context, op: Operation, x: Stored, to: Quantization) -> Stored:
    """TensorFlow Lite Micro has only ELU of these. The rest are tabulated in the same way."""
    given = context.tensor(op.operand(0), x, torch.int8).quantization

    def function(values: Tensor) -> Tensor:
        real = given.dequantize(values)
        if op.kind == "ELU":
            result = real.where(real >= 0, real.double().exp().float() - 1)
        else:
            result = floats.FUNCTIONS[op.kind](op, real.double()).float()
        steps = round_half_away(result * (1 / torch.tensor(to.scale))).nan_to_num(-math.inf)
        return steps + to.zero_point

    return context.looked_up(x, function, to)


@converts(*floats.FUNCTIONS)
def _function(context: Context, op: Operation, x: Any) -> Stored | Real:
    """The converter leaves one that it cannot quantise in float, between layers that round."""
    if not isinstance(x, Real) or x.is_input or x.of.source.dtype.itemsize > 1:
        return _IN_INTEGERS.get(op.kind, _by_way_of_float)(context, op, *context.alike(op, x))

    def function(real: Tensor) -> Tensor:
        given = x.function(real) if x.function else real
        return floats.FUNCTIONS[op.kind](op, given.double()).float()

    return replace(x, function=function)


@converts("DEQUANTIZE")
def _dequantize(context: Context, op: Operation, x: Any) -> Real:
    return Real(context.tensor(op.operand(0), x, *NARROW_TYPES, torch.uint8))


def _rounded(context: Context, x: Real, to: Quantization) -> Stored:
    given, function = x.of.quantization, x.function or (lambda real: real)
    if given == to and not x.function:
        return x.of
    if x.is_input:
        raise NotConvertible("a float input must be quantised to only one scale")
    if given.dtype.itemsize > 1 or to.dtype.itemsize > 2:
        raise NotConvertible("a float tensor between int16 ones must keep its scale")
    return context.looked_up(x.of, lambda y: quantized(function(given.dequantize(y)), to), to)


@converts("QUANTIZE")
def _quantize(context: Context, op: Operation, given: Any) -> Stored | Tensor:
    to = quantization_of(op.output)
    expect(op.output.is_quantised, "its result has no scale")
    if isinstance(given, Tensor) and given.is_floating_point():
        return quantized(given, to)
    if isinstance(given, Real):
        return _rounded(context, given, to)
    x = context.tensor(op.operand(0), given, *_ANY_TYPE)
    source, gain = x.quantization, x.quantization.scale / to.scale
    if torch.uint8 in (source.dtype, to.dtype) and source.dtype.itemsize + to.dtype.itemsize > 2:
        raise NotConvertible("uint8 converts only to and from int8")
    if source == to:
        return x
    if torch.int32 in (source.dtype, to.dtype):
        operator = TfliteInt32(source.zero_point, *multiplier_of(gain), to.zero_point, to.dtype)
        return context.applied(operator, x, to)
    return _sloped(context, x, _one_slope(x, gain, to), to)
