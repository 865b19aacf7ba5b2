"""Calls of CMSIS-NN in place of ours, for the layers that it computes."""

from collections.abc import Callable

import numpy as np
import torch

from cortex_m.codegen.calls import Call, Fields, Slot, Symbol, plain_call, window_fields
from cortex_m.codegen.lowering.elementwise import add_record, mul_record, walk_call
from cortex_m.kernels import cmsis_nn_limits as limits
from cortex_m.kernels.geometry import Window
from cortex_m.kernels.tiling import Tiling
from cortex_m.ops import convolution, normalization, pooling
from cortex_m.ops.program import Layer, Value

KERNEL = "cmsis_nn"
_PARTS = ["cmsis_nn/forward_cmsis_nn.c", "cmsis_nn/cm_cmsis_nn.h"]


def _windowed(layer: Layer, window: Window, fields: Fields, scratch: int) -> Call:
    zero_point = getattr(layer.arguments, "input_zero_point", 0)
    fields = {
        "window": window_fields(window, layer, {}, zero_point),
        "batches": window.batch,
        "groups": window.groups,
        "scratch_bytes": scratch,
        **fields,
    }
    arguments: list[Value | Slot | None] = [layer.inputs[0], layer.outputs[0], Slot.SCRATCH]
    function = f"cm_cmsis_nn_{layer.operator.name}"
    call = Call(layer, function, "cm_cmsis_nn_layer", arguments, lambda *_: fields, _PARTS)
    call.tilings = (Tiling(scratch, 0, {}),)
    return call


def _weighted(layer: Layer, isa: str) -> Call | None:
    a, name = layer.arguments, layer.operator.name
    window, weights = convolution.window_of(a), convolution.weights_of(a)
    if getattr(a, "add", None) or not limits.computes(name, window, weights):
        return None
    matrix, bias, scales = weights.matrix, weights.bias, (window.output_channels,)
    if name == "linear":
        bias = bias - a.input_zero_point * matrix.sum(axis=1, dtype=np.int32)
        scales = weights.shift.shape
    fields = {
        "weights": torch.tensor(matrix.T if name == "depthwise_conv2d" else matrix),
        "bias": torch.tensor(bias),
        "multiplier": torch.tensor(np.broadcast_to(weights.multiplier, scales)),
        "shift": torch.tensor(np.broadcast_to(weights.shift, scales)).int(),
        "per_channel": int(scales[0] > 1),
        "output_zero_point": a.output_zero_point,
        "output_min": a.clamp[0],
        "output_max": a.clamp[1],
    }
    return _windowed(layer, window, fields, limits.scratch_bytes(name, window, isa))


def _pool(layer: Layer, isa: str) -> Call | None:
    a, window = layer.arguments, pooling.window_of(layer.arguments)
    counts_padding = max(getattr(a, "counted_padding", [0])) > 0 or getattr(a, "divisor", 0)
    if counts_padding or not limits.pools(window):
        return None
    scratch = limits.scratch_bytes(layer.operator.name, window, isa)
    return _windowed(layer, window, {"output_min": -128, "output_max": 127}, scratch)


def _add(layer: Layer, isa: str) -> Call | None:
    a = layer.arguments
    if a.a_addend[1] < 0 or a.b_addend[1] < 0 or a.output[1] > 0:
        return None
    return walk_call(layer, Symbol("cm_cmsis_nn_span_add"), add_record(layer), _PARTS)


def _mul(layer: Layer, isa: str) -> Call | None:
    if layer.arguments.output[1] > 14:  # its left shift does not saturate
        return None
    return walk_call(layer, Symbol("cm_cmsis_nn_span_mul"), mul_record(layer), _PARTS)


def _softmax(layer: Layer, isa: str) -> Call | None:
    x = layer.arguments.input
    multiplier, shift, largest = normalization.softmax_input_scaling(layer.arguments.input_scale)
    if shift < 0 or x.shape[-1] > limits.LONGEST_SOFTMAX:
        return None
    fields = {
        "rows": x.count // x.shape[-1],
        "length": x.shape[-1],
        "multiplier": multiplier,
        "shift": shift,
        "largest_difference": largest,
    }
    return plain_call(layer, "cm_cmsis_nn_softmax", "cm_cmsis_nn_softmax_layer", fields, _PARTS)


_FORWARDED: dict[str, Callable[[Layer, str], Call | None]] = {
    "conv2d": _weighted,
    "depthwise_conv2d": _weighted,
    "linear": _weighted,
    "max_pool2d": _pool,
    "avg_pool2d": _pool,
    "add": _add,
    "mul": _mul,
    "softmax": _softmax,
}


def with_cmsis_nn(ours: Call, isa: str) -> Call:
    forward = _FORWARDED.get(ours.layer.operator.name)
    call = forward(ours.layer, isa) if forward else None
    if call is None:
        return ours
    call.kernel, call.macs, call.work = KERNEL, ours.macs, ours.work
    call.overlaps = False  # the library promises no order of reads and writes
    return call
