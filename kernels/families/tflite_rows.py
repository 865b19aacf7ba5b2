"""Softmax, log-softmax and L2 normalisation, as TensorFlow Lite Micro rounds them."""

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, whole_call
from cortex_m.kernels.families import pooling_wide, shared
from cortex_m.kernels.families.normalization import ROWS_IN_AND_OUT, row_cost, row_fields
from cortex_m.kernels.formulas import it
from cortex_m.kernels.interface import (
    INT16,
    INT32,
    Array,
    Function,
    Int,
    Reads,
    Structure,
    Writes,
    count,
    int8_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops.tflite import rows
from cortex_m.ops.tflite.rows import (
    TfliteL2Norm,
    TfliteLogSoftmax,
    TfliteSoftmax8To16,
    TfliteSoftmax16,
)
from cortex_m.targets import Target

# ---- The interface ----

_SOURCES = ["common/tflite_rows.c"]
_USES = [shared.REGION_MAX, pooling_wide.REGION_MAX, pooling_wide.REGION_SUM]  # by that file
_WIDE_OUTPUT = Writes("output", INT16, 2 * it.rows * it.length)

SOFTMAX_16 = Function(
    "cm_tflite_softmax_16",
    Structure(
        "cm_tflite_softmax_16_layer",
        [
            Array("exponentials", INT16, rows.KNOT_COUNT, low=0, note="from -10 to 0, in Q15"),
            Array("reciprocals", INT16, rows.KNOT_COUNT, low=0, note="from 1 to 2"),
            count("rows"),
            count("length", most=rows.LONGEST_INT16_SOFTMAX),
            shared.MULTIPLIER,
            shared.SHIFT,
        ],
    ),
    [Reads("input", INT16, 2 * it.rows * it.length), _WIDE_OUTPUT],
    sources=_SOURCES,
    uses=_USES,
)

SOFTMAX_8_LAYER = Structure(
    "cm_tflite_softmax_8_layer",
    [
        Array("exponentials", INT32, it.exponential_count, low=0, note="as a cm_softmax_layer's"),
        count("exponential_count"),
        count("rows"),
        count("length", most=rows.LONGEST_INT8_SOFTMAX),
        Int("reach", 0, 255, note="this and the rest are for log-softmax alone"),
        shared.MULTIPLIER,
        shared.SHIFT,
    ],
)
SOFTMAX_8_TO_16, LOG_SOFTMAX = (
    Function(name, SOFTMAX_8_LAYER, operands, sources=_SOURCES, uses=_USES)
    for name, operands in (
        ("cm_tflite_softmax_8_to_16", (ROWS_IN_AND_OUT[0], _WIDE_OUTPUT)),
        ("cm_tflite_log_softmax", ROWS_IN_AND_OUT),
    )
)

L2_NORM = Function(
    "cm_tflite_l2_norm",
    Structure(
        "cm_tflite_l2_norm_layer",
        [count("rows"), count("length", most=rows.LONGEST_L2), int8_value("input_zero_point")],
    ),
    ROWS_IN_AND_OUT,
    sources=_SOURCES,
    uses=_USES,
)


# ---- From layers to calls ----


def _call(layer: Layer, target: Target, function: Function, fields: Fields) -> Call:
    cost = row_cost(layer, target, function)
    return whole_call(layer, function, fields | row_fields(layer), cost)


@kernel(TfliteSoftmax16)
def _softmax_16(op: TfliteSoftmax16, layer: Layer, target: Target) -> Call:
    tables = {
        "exponentials": rows.exponential_knots().numpy(),
        "reciprocals": rows.reciprocal_knots().numpy(),
    }
    return _call(layer, target, SOFTMAX_16, vars(op) | tables)


@kernel(TfliteSoftmax8To16, TfliteLogSoftmax)
def _softmax_8(op: TfliteSoftmax8To16 | TfliteLogSoftmax, layer: Layer, target: Target) -> Call:
    table = {"exponentials": op.exponentials.numpy(), "exponential_count": len(op.exponentials)}
    function = LOG_SOFTMAX if isinstance(op, TfliteLogSoftmax) else SOFTMAX_8_TO_16
    return _call(layer, target, function, vars(op) | table)


@kernel(TfliteL2Norm)
def _l2_norm(op: TfliteL2Norm, layer: Layer, target: Target) -> Call:
    return _call(layer, target, L2_NORM, vars(op))
