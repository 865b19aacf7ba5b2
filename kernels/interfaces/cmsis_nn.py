"""The functions that forward a layer to Arm's CMSIS-NN."""

from collections.abc import Sequence

from cortex_m.kernels.formulas import Formula, all_of, choose, given, implies, it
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
from cortex_m.kernels.interfaces import elementwise, normalization, shared

_SOURCES = ("cmsis_nn/forward_cmsis_nn.c", "cmsis_nn/cm_cmsis_nn.h")

_window = it.window
_y, _x = _window.y, _window.x
_channels = choose(given.weight_count, _window.output_channels, 0)
_scales = choose(it.per_channel, _channels, _channels > 0)

CMSIS_NN_LAYER = Structure(
    "cm_cmsis_nn_layer",
    [
        Inline("window", shared.WINDOW),
        count("batches"),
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
    ],
)


def _forwarded(name: str, weight_count: Formula, requires: Sequence[Requires]) -> Function:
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
        library="cmsis-nn",
    )


_taps = _y.kernel * _x.kernel
_SCALED_BY_CHANNEL = Requires(
    implies(_window.output_channels > 1, it.per_channel), "each channel needs a scale"
)
_SAME_CHANNELS = Requires(_window.input_channels == _window.output_channels, "the channels differ")

CONV2D = _forwarded(
    "conv2d",
    _window.output_channels * _taps * (_window.input_channels // it.groups),
    [
        _SCALED_BY_CHANNEL,
        Requires(
            (_window.input_channels % it.groups == 0) & (_window.output_channels % it.groups == 0),
            "the groups do not divide the channels",
        ),
    ],
)
DEPTHWISE_CONV2D = _forwarded(
    "depthwise_conv2d",
    _window.output_channels * _taps,
    [
        _SCALED_BY_CHANNEL,
        Requires(
            _window.output_channels % _window.input_channels == 0, "the channels do not divide"
        ),
    ],
)
LINEAR = _forwarded(
    "linear",
    _window.output_channels * _window.input_channels,
    [Requires(all_of(_y.output == _y.input, it.batches == 1), "the layer is not a linear one")],
)
MAX_POOL2D = _forwarded("max_pool2d", 0, [_SAME_CHANNELS])
AVG_POOL2D = _forwarded("avg_pool2d", 0, [_SAME_CHANNELS])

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

SOFTMAX_LAYER = Structure(
    "cm_cmsis_nn_softmax_layer",
    [
        count("rows"),
        count("length"),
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
