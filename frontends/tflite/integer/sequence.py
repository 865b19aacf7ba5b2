"""An LSTM and an SVDF, whose state lasts from call to call."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortex_m.frontends.tflite import recurrent
from cortex_m.frontends.tflite.integer.context import Context, converts
from cortex_m.frontends.tflite.integer.scales import (
    multiplier_of,
    quantization_of,
    scaling,
)
from cortex_m.frontends.tflite.integer.weighted import (
    Products,
    constant_bias,
    constant_weights,
    convolved,
    linear,
)
from cortex_m.frontends.tflite.reading import Operation, expect
from cortex_m.frontends.values import NotConvertible, Stored
from cortex_m.ir import Quantization
from cortex_m.ops.convolution import Weights
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.movement import Cat
from cortex_m.ops.tflite.sequence import GATE_INPUT_BITS, TfliteLstm

_GATE_SCALE = 2.0**-15


def _projection(op: Operation, operands: Any, positions: range, x: Stored, bias: Tensor) -> Weights:
    given = [quantization_of(op.operand(position)) for position in positions]
    if any(each.zero_point for each in given):
        raise NotConvertible("its weights must have no zero point")
    gains = (x.quantization.scale * each.scale * 2**GATE_INPUT_BITS for each in given)
    multiplier, shift = zip(*map(multiplier_of, gains), strict=True)
    matrices = [constant_weights(op.operand(i), operands[i], 2) for i in positions]
    matrix = torch.stack(matrices).flatten(0, 1).numpy()
    return Weights(matrix, bias.numpy(), np.array(multiplier, np.int32), np.array(shift, np.int8))


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(context: Context, op: Operation, *operands: Any) -> Stored:
    x, _ = context.alike(op, operands[0])
    recurrent.check_lstm(op, x)
    dtype, variables = (
        x.quantization.dtype,
        [op.operand(recurrent.HIDDEN), op.operand(recurrent.CELL)],
    )
    hidden = context.tensor(variables[0], operands[recurrent.HIDDEN], dtype)
    cell = context.tensor(variables[1], operands[recurrent.CELL], torch.int16)
    bias_type = torch.int32 if dtype == torch.int8 else torch.int64
    bias = torch.cat(
        [constant_bias(operands[i], hidden.shape[-1], bias_type) for i in recurrent.BIASES]
    )

    in_cell, clip = replace(cell.quantization, zero_point=0), op.option("cellClip")
    limit = int(min(clip / in_cell.scale, 32767)) if clip > 0 else None
    operator = TfliteLstm(
        from_input=_projection(op, operands, recurrent.FROM_INPUT, x, bias),
        from_hidden=_projection(
            op, operands, recurrent.FROM_HIDDEN, hidden, torch.zeros_like(bias)
        ),
        input_zero_point=x.quantization.zero_point,
        kept=scaling(_GATE_SCALE, in_cell),
        added=scaling(_GATE_SCALE**2 / in_cell.scale, in_cell),
        output=scaling(_GATE_SCALE**2 / hidden.quantization.scale, hidden.quantization),
        cell_bits=-round(math.log2(in_cell.scale)),
        cell_clamp=in_cell.limits if limit is None else (-limit, limit),
    )
    order = (1, 0, 2) if op.option("timeMajor") else (0, 1, 2)
    given = context.place(x, order), context.place(hidden), context.place(cell)
    sequence = context.emit(operator, *given, to=hidden.quantization)
    _, *last = context.producers[sequence].outputs
    for variable, old, new in zip(variables, (hidden, cell), last, strict=True):
        new.quantization = old.quantization
        context.updated[variable] = Stored.of(new)
    return Stored.of(sequence, order)


def _svdf_features(
    context: Context, x: Stored, weights: Tensor, gain: float, to: Quantization
) -> Stored:
    """They are clamped before they get their zero point, which may then wrap them round."""
    centred = replace(to, zero_point=0)
    products = Products(weights, torch.zeros(len(weights)), np.array([gain]), centred, to.limits)
    features = linear(context, x, products)
    if to.dtype == torch.int16:
        return features
    return context.looked_up(features, lambda values: (values + to.zero_point).to(torch.int8), to)


@converts("SVDF")
def _svdf(
    context: Context,
    op: Operation,
    given: Any,
    by_feature: Any,
    by_time: Any,
    bias: Any,
    state: Any,
) -> Stored:
    """A linear layer, a history of its results, and a depthwise convolution over that.

    No one else sees the variable, so it is kept as [batch, time, rank, units], where the oldest row
    is never needed again. In integers its fused activation is ignored, as TensorFlow Lite Micro
    ignores it.
    """
    x, to = context.alike(op, given, types=[torch.int8])
    variable = op.operand(recurrent.SVDF_STATE)
    history = context.tensor(variable, state)
    held = history.quantization
    feature_weights = constant_weights(op.operand(1), by_feature, 2)
    time_weights = constant_weights(op.operand(2), by_time, 2, held.dtype)
    units, rank, memory = recurrent.svdf_sizes(op, feature_weights, time_weights)
    expect(len(x.shape) == 2 and x.shape[1] == feature_weights.shape[1], "its input does not match")
    shape = x.shape[0], memory, rank, units

    feature_gain = x.quantization.scale * quantization_of(op.operand(1)).scale / held.scale
    by_rank = feature_weights.reshape(units, rank, -1).transpose(0, 1).flatten(0, 1)
    features = _svdf_features(context, x, by_rank, feature_gain, held)
    window = context.place(features, None, (shape[0], 1, rank, units))
    if memory > 1:
        earlier = history.with_index(history.index.reshape(shape)[:, 1:])
        window = context.emit(Cat(1), context.place(earlier), window)
    context.updated[variable] = Stored.of(window)

    time_gain = held.scale * quantization_of(op.operand(2)).scale / to.scale
    filters = time_weights.reshape(units, rank, memory, 1).transpose(1, 2)
    products = Products(
        filters, constant_bias(bias, units, torch.int32), np.array([time_gain]), to, to.limits
    )
    result = convolved(context, Stored.of(window), products, Sliding((memory, rank)))
    return result.with_index(result.index.reshape(-1, units))
