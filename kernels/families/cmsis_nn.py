"""Calls of CMSIS-NN in place of ours, for the layers that it computes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels import cmsis_nn_limits as limits
from cortex_m.kernels.calls import (
    Call,
    Fields,
    Slot,
    Tiling,
    fixed_cost,
    is_narrow,
    whole_call,
    window_fields,
)
from cortex_m.kernels.checking import fault_in
from cortex_m.kernels.families import elementwise, normalization, shared
from cortex_m.kernels.families.elementwise import add_fields, mul_fields, walk_call
from cortex_m.kernels.families.normalization import row_fields
from cortex_m.kernels.families.pooling import counted_padding
from cortex_m.kernels.formulas import (
    Formula,
    Reference,
    Term,
    all_of,
    choose,
    given,
    implies,
    it,
    larger,
)
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    Array,
    Function,
    Inline,
    Int,
    Reads,
    Requires,
    Routine,
    Scratch,
    Structure,
    Writes,
    count,
    flag,
    int8_value,
    offset,
)
from cortex_m.kernels.registry import CMSIS_NN, kernel
from cortex_m.ops.convolution import DepthwiseConv2d, Linear, Weighted
from cortex_m.ops.elementwise import Add, Mul
from cortex_m.ops.geometry import Window
from cortex_m.ops.normalization import Softmax, softmax_input_scaling
from cortex_m.ops.pooling import AvgPool2d, Pool
from cortex_m.targets import Target

# ---- The interface ----

_SOURCES = ("cmsis_nn/forward_cmsis_nn.c", "cmsis_nn/cm_cmsis_nn.h")

_window = it.window
_y, _x = _window.y, _window.x
_channels = choose(given.weight_count, _window.output_channels, 0)
_scales = choose(it.per_channel, _channels, _channels > 0)

_depth = _y.kernel * _x.kernel * (_window.input_channels // it.groups)
_LARGEST_DIMENSION = (1 << 15) - 1


def _is_ordinary(axis: Reference) -> Term:
    """Whether its sizes fit 16 bits, every window meets the input, and none is left out."""
    sizes = (axis.input, axis.output, axis.stride, shared.span(axis))
    after = shared.padding_after(axis)
    return all_of(
        larger(axis.padding, after) < shared.span(axis),
        after + axis.stride > 0,
        *(size <= _LARGEST_DIMENSION for size in sizes),
    )


CMSIS_NN_LAYER = Structure(
    "cm_cmsis_nn_layer",
    [
        Inline("window", shared.WINDOW),
        count("batches", most=_LARGEST_DIMENSION),
        count("groups"),
        offset("scratch_bytes"),
        Array("weights", INT8, given.weight_count),
        Array("bias", INT32, _channels),
        Array("multiplier", INT32, _scales, low=0),
        Array("shift", INT32, _scales, shared.LOWEST_SHIFT, shared.HIGHEST_SHIFT),
        flag("per_channel"),
        int8_value("output_zero_point"),
        int8_value("output_min"),
        int8_value("output_max"),
    ],
    requires=[
        shared.HAS_KERNEL,
        Requires(
            (_window.input_stride == _window.input_channels)
            & (_window.output_stride == _window.output_channels),
            "CMSIS-NN takes dense tensors",
        ),
        Requires(
            (_window.input_channels % it.groups == 0) & (_window.output_channels % it.groups == 0),
            "the groups do not divide the channels",
        ),
        Requires(
            all_of(
                _is_ordinary(_y),
                _is_ordinary(_x),
                larger(_depth, _window.output_channels) <= _LARGEST_DIMENSION,
            ),
            "CMSIS-NN cannot take such a window",
        ),
    ],
)


def _function(
    name: str, weight_count: Formula, requires: Sequence[Requires], has_scratch: bool = True
) -> Function:
    return Function(
        f"cm_cmsis_nn_{name}",
        CMSIS_NN_LAYER,
        [
            Reads("input", INT8, it.batches * _y.input * _x.input * _window.input_channels),
            Writes("output", INT8, it.batches * _y.output * _x.output * _window.output_channels),
            Scratch(it.scratch_bytes),
        ],
        given={"weight_count": weight_count},
        sources=_SOURCES,
        requires=requires,
        confirmed_by=f"cm_cmsis_nn_{name}_fits" if has_scratch else "",
        library="cmsis-nn",
    )


_SCALED_BY_CHANNEL = Requires(
    implies(_window.output_channels > 1, it.per_channel), "each channel needs a scale"
)
_takes_one_row_path = all_of(
    _y.input == 1,
    _y.kernel == 1,
    _x.dilation == 1,
    it.groups == 1,
    _x.kernel > 1,
    _x.stride * _window.input_channels % 4 == 0,
)
_suits_one_row_path = all_of(
    shared.padding_after(_x) == _x.padding, _x.padding % _x.stride == 0, _x.input >= _x.kernel
)
_suits_3x3_path = all_of(*((shared.padding_after(a) <= 1) & (a.input > 1) for a in (_y, _x)))
_POOLS = Requires(
    all_of(_window.input_channels == _window.output_channels, _y.dilation == 1, _x.dilation == 1),
    "the window is dilated, or the channels differ",
)

CONV2D = _function(
    "conv2d",
    _window.output_channels * _depth,
    [
        _SCALED_BY_CHANNEL,
        Requires(
            implies(_takes_one_row_path, _suits_one_row_path),
            "one row must have equal padding, that the stride divides",
        ),
    ],
)
DEPTHWISE_CONV2D = _function(
    "depthwise_conv2d",
    _window.output_channels * _depth,
    [
        _SCALED_BY_CHANNEL,
        Requires(it.groups == _window.input_channels, "each channel must be a group"),
        Requires(
            implies((_y.kernel == 3) & (_x.kernel == 3), _suits_3x3_path),
            "a 3x3 window may be padded by at most one element",
        ),
    ],
)
LINEAR = _function(
    "linear",
    _window.output_channels * _window.input_channels,
    [Requires(_y.output == _y.input, "the layer is not a linear one")],
    has_scratch=False,
)
MAX_POOL2D = _function("max_pool2d", 0, [_POOLS], has_scratch=False)
AVG_POOL2D = _function("avg_pool2d", 0, [_POOLS])

SPAN_ADD = Routine(
    "cm_cmsis_nn_span_add",
    elementwise.SPAN_FN,
    {"reads_b": 1, "adds": 1},
    parameters=elementwise.ADD_PARAMETERS,
    sources=_SOURCES,
    library="cmsis-nn",
)
SPAN_MUL = Routine(
    "cm_cmsis_nn_span_mul",
    elementwise.SPAN_FN,
    {"reads_b": 1},
    parameters=elementwise.MUL_PARAMETERS,
    sources=_SOURCES,
    library="cmsis-nn",
)

# With longer rows of equal values, its last shift passes 31 bits.
_LONGEST_SOFTMAX = 511

SOFTMAX_LAYER = Structure(
    "cm_cmsis_nn_softmax_layer",
    [
        count("rows"),
        count("length", most=_LONGEST_SOFTMAX),
        shared.MULTIPLIER,
        Int("shift", 0, 31),
        Int("largest_difference", 0),
    ],
)
SOFTMAX = Function(
    "cm_cmsis_nn_softmax",
    SOFTMAX_LAYER,
    normalization.ROWS_IN_AND_OUT,
    sources=_SOURCES,
    library="cmsis-nn",
)


# ---- From layers to calls ----

KERNEL = "cmsis_nn"
_WINDOWED = {f.name: f for f in (CONV2D, DEPTHWISE_CONV2D, LINEAR, MAX_POOL2D, AVG_POOL2D)}


def _forwarded(call: Call) -> Call | None:
    """If it meets its description. The library promises no order of reads and writes."""
    if fault_in(call.function, call.describe({}, call.tilings[0])):
        return None
    return replace(call, kernel=KERNEL, overlaps=False)


def _windowed(
    layer: Layer, target: Target, window: Window, zero_point: int, own: Fields
) -> Call | None:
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
        function=_WINDOWED[f"cm_cmsis_nn_{layer.operator.name}"],
        arguments=[layer.input, layer.output, Slot.SCRATCH],
        describe=lambda *_: fields,
        cost=fixed_cost(target, {}),
        tilings=(Tiling(scratch),),
    )
    return _forwarded(call)


@kernel(Weighted, library=CMSIS_NN)
def _weighted(op: Weighted, layer: Layer, target: Target) -> Call | None:
    window, weights = op.window(layer.input.shape), op.weights
    if op.add or not op.widths(layer.input).are_plain:
        return None
    if weights.largest_sum() << max(int(weights.shift.max()), 0) >= 1 << 30:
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
    if not is_narrow(layer) or max(counted_padding(op)) > 0 or has_divisor:
        return None
    return _windowed(layer, target, window, 0, {"output_min": -128, "output_max": 127})


@kernel(Add, library=CMSIS_NN)
def _add(op: Add, layer: Layer, target: Target) -> Call | None:
    if op.a.sign < 0 or op.b.sign < 0 or op.output.shift > 0:
        return None
    return _forwarded(walk_call(layer, target, SPAN_ADD, add_fields(op)))


@kernel(Mul, library=CMSIS_NN)
def _mul(op: Mul, layer: Layer, target: Target) -> Call | None:
    if not is_narrow(layer) or op.output.shift > 14:  # its left shift does not saturate
        return None
    return _forwarded(walk_call(layer, target, SPAN_MUL, mul_fields(op)))


@kernel(Softmax, library=CMSIS_NN)
def _softmax(op: Softmax, layer: Layer, target: Target) -> Call | None:
    multiplier, shift, largest = softmax_input_scaling(op.input_scale)
    fields = {"multiplier": multiplier, "shift": shift, "largest_difference": largest}
    return _forwarded(
        whole_call(layer, SOFTMAX, row_fields(layer) | fields, fixed_cost(target, {}))
    )
