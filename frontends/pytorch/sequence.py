"""Matrix products of activations, and recurrent layers."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from cortex_m.frontends import weights
from cortex_m.frontends.builder import Builder, is_wide
from cortex_m.frontends.pytorch.convolution import linear
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import Constant, NotConvertible, Pending, Stored
from cortex_m.ir import Quantization, State, Value
from cortex_m.ops import aten
from cortex_m.ops.arithmetic import INT32_MAX, Clamp, Scaling
from cortex_m.ops.convolution import Weights
from cortex_m.ops.fine_recurrence import FineGru, FineLstm
from cortex_m.ops.sequence import (
    GATE_INPUT_LIMIT,
    HIDDEN_STATE,
    STATES,
    Gru,
    Lstm,
    Matmul,
    Recurrent,
)


@converter("mm", "bmm", to=Matmul)
def _matmul(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    if isinstance(a.mat2, Constant) and a.mat2.value.dim() == 2:
        return linear(builder, builder.operand(a.self), a.mat2.moved(torch.t), None)
    x, y, module = builder.operand(a.self), builder.operand(a.mat2), builder.module
    if is_wide(x.quantization, y.quantization):
        x, y = builder.operand(a.self, torch.int16), builder.operand(a.mat2, torch.int16)
    depth = x.shape[-1]
    rows = builder.place(x, None, (-1, *x.shape[-2:]))
    columns = builder.place(y.with_index(y.index.mT), None, (-1, y.shape[-1], depth))

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        left, right = x.quantization, y.quantization
        gain = left.scale * right.scale
        dropped = Matmul.bits_to_drop(gain / to.scale) if is_wide(left, right, to) else 0
        output = Scaling.to(to, gain * 2**dropped, clamp)
        matmul = Matmul(left.zero_point, right.zero_point, output, to.dtype, dropped)
        result = Stored.of(builder.emit(matmul, rows, columns, to=to))
        return result.with_index(result.index.reshape(aten.shape_of(node)))

    return Pending(build)


def _projection(weight: Any, bias: Any, given: Quantization) -> Weights:
    matrix, (low, high) = weights.constant(weight, "weights"), given.limits
    largest_input = -low if is_wide(given) else high - low + 1
    steps = weights.row_steps(matrix)
    while (
        np.abs(weights.rounded(matrix, steps), dtype=int).sum(1).max() * largest_input > INT32_MAX
    ):
        steps = steps * 2
    in_steps = weights.constant(bias, "biases").value.double() / HIDDEN_STATE.scale
    return Weights(
        weights.rounded(matrix, steps),
        in_steps.round().clamp(-GATE_INPUT_LIMIT, GATE_INPUT_LIMIT).int().numpy(),
        *weights.multipliers(steps * given.scale / HIDDEN_STATE.scale),
    )


def _state(builder: Builder, given: Any, to: Quantization) -> Value | None:
    if isinstance(given, Constant) and not given.value.any():
        return None
    if not isinstance(given, Stored | Constant):
        raise NotConvertible("its state is not quantised; prepare the model with CortexMQuantizer")
    return builder.place(builder.requantize(given, to))


def _remainder(builder: Builder, accumulating: Value | None) -> State | None:
    """It lasts between calls only in a model that has state anyway."""
    if accumulating is None or accumulating.is_constant or not builder.has_state:
        return None
    value = Value(accumulating.shape, torch.int16)
    name = f"{builder.module or 'forward'}, remainder"
    builder.graph.states.append(State(name, value, value, torch.zeros(value.shape).short()))
    return builder.graph.states[-1]


@converter("float_lstm", "float_gru")
def _recurrent(builder: Builder, node: Node, a: SimpleNamespace) -> list[Stored | Pending]:
    x, fine = builder.operand(a.input), builder.state_format
    is_lstm = aten.name_of(node) == "float_lstm"
    given = [a.hidden, a.cell] if is_lstm else [a.hidden]
    formats = [fine.instead_of(usual) if fine else usual for usual in STATES[: len(given)]]
    hidden = formats[0]
    # The states' readers may come first, so the layer is placed now and given its scale later.
    provisional = Quantization(1 / 128, 0)
    operator: Recurrent = (Lstm if is_lstm else Gru)(
        from_input=_projection(a.input_weight, a.input_bias, x.quantization),
        from_hidden=_projection(a.hidden_weight, a.hidden_bias, hidden),
        input_zero_point=x.quantization.zero_point,
        output=Scaling.to(provisional, hidden.scale, provisional.limits),
        reverse=a.reverse,
    )
    sequence = builder.place(x)
    initial = [_state(builder, state, to) for state, to in zip(given, formats, strict=True)]
    remainder = None
    if fine:
        operator = (FineLstm if is_lstm else FineGru)(**vars(operator), format=fine)
        remainder = _remainder(builder, initial[-1])
        initial.append(remainder.value if remainder else None)
    layer = builder.producers[builder.emit(operator, sequence, *initial, to=provisional)]
    last = layer.outputs[1 : 1 + len(formats)]
    for value, to in zip(last, formats, strict=True):
        value.quantization = to
    if remainder:
        remainder.updated = layer.outputs[-1]

    def build(to: Quantization, clamp: Clamp) -> Stored:
        output = Scaling.to(to, hidden.scale, clamp)
        layer.operator = replace(operator, output=output, dtype=to.dtype)
        layer.output.quantization, layer.output.dtype = to, to.dtype
        return Stored.of(layer.output)

    return [Pending(build), *map(Stored.of, last)]
