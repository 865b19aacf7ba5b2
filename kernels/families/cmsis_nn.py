"""Calls of CMSIS-NN in place of ours, for the layers that it computes."""

from dataclasses import replace

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels import cmsis_nn_limits as limits
from cortex_m.kernels.calls import (
    Call,
    Fields,
    Record,
    Slot,
    Symbol,
    Tiling,
    whole_call,
    window_fields,
)
from cortex_m.kernels.families.elementwise import add_record, mul_record, walk_call
from cortex_m.kernels.families.normalization import row_fields
from cortex_m.kernels.families.pooling import counted_padding
from cortex_m.kernels.registry import CMSIS_NN, kernel
from cortex_m.ops.convolution import DepthwiseConv2d, Linear, Weighted
from cortex_m.ops.elementwise import Add, Mul
from cortex_m.ops.geometry import Window
from cortex_m.ops.normalization import Softmax, softmax_input_scaling
from cortex_m.ops.pooling import AvgPool2d, Pool
from cortex_m.targets import Target

KERNEL = "cmsis_nn"
_PARTS = ["cmsis_nn/forward_cmsis_nn.c", "cmsis_nn/cm_cmsis_nn.h"]


def _forwarded(call: Call) -> Call:
    """The library promises no order of reads and writes."""
    return replace(call, kernel=KERNEL, overlaps=False)


def _windowed(layer: Layer, target: Target, window: Window, zero_point: int, own: Fields) -> Call:
    scratch = limits.scratch_bytes(layer.operator.name, window, target.isa)
    fields = {
        "window": window_fields(window, layer, {}, zero_point),
        "batches": window.batch,
        "groups": window.groups,
        "scratch_bytes": scratch,
        **own,
    }
    call = Call(
        layer=layer,
        function=f"cm_cmsis_nn_{layer.operator.name}",
        c_type="cm_cmsis_nn_layer",
        arguments=[layer.input, layer.output, Slot.SCRATCH],
        describe=lambda *_: fields,
        parts=_PARTS,
        cycles=0,
        tilings=(Tiling(scratch),),
    )
    return _forwarded(call)


@kernel(Weighted, library=CMSIS_NN)
def _weighted(op: Weighted, layer: Layer, target: Target) -> Call | None:
    window, weights = op.window(layer.input.shape), op.weights
    if op.add or not limits.computes(op.name, window, weights):
        return None
    matrix, bias, scales = weights.matrix, weights.bias, op.channels
    if isinstance(op, Linear):
        bias = bias - op.input_zero_point * matrix.sum(axis=1, dtype=np.int32)
        scales = len(weights.shift)
    fields = {
        "weights": matrix.T if isinstance(op, DepthwiseConv2d) else matrix,
        "bias": bias,
        "multiplier": np.broadcast_to(weights.multiplier, scales),
        "shift": np.broadcast_to(weights.shift, scales).astype(np.int32),
        "per_channel": int(scales > 1),
        "output_zero_point": op.output_zero_point,
        "output_min": op.clamp[0],
        "output_max": op.clamp[1],
    }
    return _windowed(layer, target, window, op.input_zero_point, fields)


@kernel(Pool, library=CMSIS_NN)
def _pool(op: Pool, layer: Layer, target: Target) -> Call | None:
    window = op.window(layer.input.shape)
    has_divisor = isinstance(op, AvgPool2d) and op.divisor
    if max(counted_padding(op)) > 0 or has_divisor or not limits.pools(window):
        return None
    return _windowed(layer, target, window, 0, {"output_min": -128, "output_max": 127})


@kernel(Add, library=CMSIS_NN)
def _add(op: Add, layer: Layer, target: Target) -> Call | None:
    if op.a.sign < 0 or op.b.sign < 0 or op.output.shift > 0:
        return None
    span = Symbol("cm_cmsis_nn_span_add")
    return _forwarded(walk_call(layer, target, span, add_record(op), _PARTS))


@kernel(Mul, library=CMSIS_NN)
def _mul(op: Mul, layer: Layer, target: Target) -> Call | None:
    if op.output.shift > 14:  # its left shift does not saturate
        return None
    span = Symbol("cm_cmsis_nn_span_mul")
    return _forwarded(walk_call(layer, target, span, mul_record(op), _PARTS))


@kernel(Softmax, library=CMSIS_NN)
def _softmax(op: Softmax, layer: Layer, target: Target) -> Call | None:
    multiplier, shift, largest = softmax_input_scaling(op.input_scale)
    if shift < 0 or layer.input.shape[-1] > limits.LONGEST_SOFTMAX:
        return None
    fields = {"multiplier": multiplier, "shift": shift, "largest_difference": largest}
    structure = Record("cm_cmsis_nn_softmax_layer", row_fields(layer) | fields)
    return _forwarded(whole_call(layer, "cm_cmsis_nn_softmax", structure, _PARTS, 0))
