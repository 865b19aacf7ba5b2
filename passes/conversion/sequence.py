"""Matrix products of activations, and recurrent layers."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.kernels.weights import choose_rescale
from cortex_m.ops import aten, sequence
from cortex_m.ops.arithmetic import INT32_MAX, Quantization
from cortex_m.ops.program import Layer, Value
from cortex_m.passes.conversion import weights
from cortex_m.passes.conversion.builder import Builder, scaling
from cortex_m.passes.conversion.convolution import linear, moved
from cortex_m.passes.conversion.registry import converter
from cortex_m.passes.conversion.values import Constant, NotConvertible, Pending, Stored

_LARGEST_PRODUCT = 255 * 255


@converter(
    "mm",
    "bmm",
    written_as="`matmul`, `bmm`, `einsum`, `scaled_dot_product_attention`, `MultiheadAttention`, "
    "`TransformerEncoderLayer`",
    runs_as="`matmul`, with `linear` and `softmax`",
)
def _matmul(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    if isinstance(a.mat2, Constant) and a.mat2.value.dim() == 2:
        return linear(builder, builder.operand(a.self), moved(a.mat2, torch.t), None)
    x, y, module = builder.operand(a.self), builder.operand(a.mat2), builder.module
    depth = x.shape[-1]
    if depth * _LARGEST_PRODUCT > INT32_MAX:
        raise NotConvertible(f"it sums more than {INT32_MAX // _LARGEST_PRODUCT} products")
    rows = builder.place(x, None, (-1, *x.shape[-2:]))
    columns = builder.place(y.with_index(y.index.mT), None, (-1, y.shape[-1], depth))

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        builder.module = module
        output = scaling(x.quantization.scale * y.quantization.scale, to, clamp)
        shift = np.array(output[1:2], np.int8)
        value = builder.emit(
            sequence.matmul,
            a=rows,
            b=columns,
            a_zero_point=x.quantization.zero_point,
            b_zero_point=y.quantization.zero_point,
            output=output,
            rescale=int(choose_rescale(shift, depth * _LARGEST_PRODUCT, to.zero_point, clamp)),
        )
        result = Stored.of(value, to)
        return result.with_index(result.index.reshape(aten.shape_of(node)))

    return Pending(build)


def _projection(side: str, a: SimpleNamespace, given: Quantization) -> dict[str, Tensor]:
    matrix = weights.constant(getattr(a, f"{side}_weight"), "weights")
    bias = weights.constant(getattr(a, f"{side}_bias"), "biases").value.double()
    steps, largest_input = weights.row_steps(matrix), given.limits[1] - given.limits[0]
    largest_input //= given.dtype.itemsize  # the state is symmetric
    while (
        weights.rounded(matrix.value, steps).long().abs().sum(1).max() * (largest_input + 1)
        > INT32_MAX
    ):
        steps = steps * 2
    multiplier, shift = weights.multipliers(steps * given.scale / sequence.HIDDEN_STATE.scale)
    limit = sequence.GATE_INPUT_LIMIT
    return {
        f"{side}_weight": weights.rounded(matrix.value, steps).contiguous(),
        f"{side}_bias": (bias / sequence.HIDDEN_STATE.scale).round().clamp(-limit, limit).int(),
        f"{side}_multiplier": multiplier,
        f"{side}_shift": shift,
    }


def _state(builder: Builder, given: Any, to: Quantization) -> Value | None:
    if isinstance(given, Constant) and not given.value.any():
        return None
    if not isinstance(given, Stored | Constant):
        raise NotConvertible("its state is not quantised; prepare the model with CortexMQuantizer")
    return builder.place(builder.requantize(given, to))


@converter(
    "float_lstm",
    "float_gru",
    written_as="`LSTM`, `GRU`, `LSTMCell`, `GRUCell`",
    runs_as="`lstm`, `gru`",
    notes="Stacked and bidirectional, with state passed in and out as int16. The hidden state "
    "saturates at ±8 and the cell state at ±32. No `proj_size`.",
)
def _recurrent(builder: Builder, node: Node, a: SimpleNamespace) -> list[Stored | Pending]:
    x, kinds = builder.operand(a.input), {"hidden": sequence.HIDDEN_STATE}
    if hasattr(a, "cell"):
        kinds["cell"] = sequence.CELL_STATE
    # The states' readers may come first, so the layer is placed now and given its scale later.
    layer = Layer.create(
        sequence.lstm if "cell" in kinds else sequence.gru,
        input=builder.place(x),
        **{name: _state(builder, getattr(a, name), to) for name, to in kinds.items()},
        **_projection("input", a, x.quantization),
        **_projection("hidden", a, sequence.HIDDEN_STATE),
        sigmoid=sequence.sigmoid_table(),
        input_zero_point=x.quantization.zero_point,
        output=scaling(sequence.HIDDEN_STATE.scale, Quantization(1 / 128, 0), (-128, 127)),
        reverse=int(a.reverse),
    )
    builder.append(layer)

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        layer.arguments.output = scaling(sequence.HIDDEN_STATE.scale, to, clamp)
        return Stored.of(layer.outputs[0], to)

    states = zip(layer.outputs[1:], kinds.values(), strict=True)
    return [Pending(build), *(Stored.of(value, to) for value, to in states)]
