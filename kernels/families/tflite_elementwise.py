"""Element-wise operators, as TensorFlow Lite Micro rounds them."""

from dataclasses import asdict

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, fixed_cost, is_narrow, whole_call
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.families.elementwise import ADDEND, SPAN_FN, walk_call
from cortex_m.kernels.families.elementwise_wide import wide_spans, wide_walk_call
from cortex_m.kernels.families.shared import MULTIPLIER, SCALING, SHIFT
from cortex_m.kernels.formulas import it
from cortex_m.kernels.interface import (
    INT16,
    INT32,
    VOID,
    Array,
    Function,
    Inline,
    Int,
    Reads,
    Requires,
    Routine,
    Structure,
    Writes,
    count,
    int8_value,
    int16_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops.tflite.elementwise import (
    LARGEST_SIGMOID_MULTIPLIER,
    TfliteAdd,
    TfliteDiv,
    TfliteInt32,
    TfliteLeaky,
    TflitePRelu,
    TfliteSigmoid,
    byte_reciprocals,
    sigmoid_knots,
)
from cortex_m.targets import Target

# ---- The interface ----

_SOURCES = ["common/tflite_elementwise.c"]

ADD_PARAMETERS = Structure(
    "cm_tflite_add_parameters",
    [Inline("a", ADDEND), Inline("b", ADDEND), Inline("output", SCALING)],
    note="An operand's sign applies after it is rounded.",
)
DIV_PARAMETERS = Structure(
    "cm_tflite_div_parameters",
    [
        Array("reciprocals", INT32, 128, low=0, note="128 / (128 + i) in Q31"),
        int8_value("a_zero_point"),
        int8_value("b_zero_point"),
        Inline("output", SCALING),
    ],
)
SLOPES = Structure(
    "cm_tflite_slopes",
    [
        int16_value("input_zero_point"),
        Inline("output", SCALING),
        MULTIPLIER,
        SHIFT,
        Int("sign", -1, 1),
        Int("factor", -128, 128, note="b is added to it, if there is one"),
    ],
    note="What lies below the zero point becomes sign * scale(x * factor), in place of the "
    "output's own scaling.",
)
SIGMOID_KNOTS = Array("knots", INT16, 257, low=0, note="sigmoid(i / 24) - 1/2 in Q16")
SIGMOID_PARAMETERS = Structure(
    "cm_tflite_sigmoid_parameters",
    [SIGMOID_KNOTS, Int("multiplier", 0, LARGEST_SIGMOID_MULTIPLIER), Int("shift", 0, 31)],
)

SPAN_ADD, SPAN_SQUARE, SPAN_PRELU = (
    Routine(f"cm_span_tflite_{name}", SPAN_FN, {"reads_b": 1}, parameters=given, sources=_SOURCES)
    for name, given in (("add", ADD_PARAMETERS), ("square", ADD_PARAMETERS), ("prelu", SLOPES))
)
SPAN_DIV = Routine(
    "cm_span_tflite_div", SPAN_FN, {"reads_b": 1}, parameters=DIV_PARAMETERS, sources=_SOURCES
)
ADD, SQUARE = (
    wide_spans(f"tflite_{name}", [(2, 2, 2)], ADD_PARAMETERS, _SOURCES)
    for name in ("add", "square")
)
LEAKY = wide_spans("tflite_leaky", [(2, 1), (2, 2)], SLOPES, _SOURCES)
PRELU = wide_spans("tflite_prelu", [(2, 1, 2)], SLOPES, _SOURCES)
SIGMOID, TANH = (
    wide_spans(f"tflite_{name}", [(2, 2)], SIGMOID_PARAMETERS, _SOURCES)
    for name in ("sigmoid", "tanh")
)

INT32_LAYER = Structure(
    "cm_tflite_int32_layer",
    [
        count("count"),
        count("input_bytes", most=4, note="of an element"),
        count("output_bytes", most=4),
        int16_value("input_zero_point", "unless the input is int32"),
        MULTIPLIER,
        SHIFT,
        Int("min", note="this and the next apply before the zero point is added"),
        Int("max"),
        Int("output_zero_point", -32768, 32768),
    ],
    requires=[Requires((it.input_bytes != 3) & (it.output_bytes != 3), "no type has 3 bytes")],
)
TO_OR_FROM_INT32 = Function(
    "cm_tflite_int32",
    INT32_LAYER,
    [
        Reads("input", VOID, it.count * it.input_bytes, alignment=it.input_bytes),
        Writes("output", VOID, it.count * it.output_bytes, alignment=it.output_bytes),
    ],
    sources=_SOURCES,
    tolerates_overlap=True,
)


# ---- From layers to calls ----


@kernel(TfliteAdd)
def _add(op: TfliteAdd, layer: Layer, target: Target) -> Call | None:
    fields = {"a": asdict(op.a), "b": asdict(op.b), "output": asdict(op.output)}
    if is_narrow(layer):
        return walk_call(layer, target, SPAN_SQUARE if op.squares else SPAN_ADD, fields)
    return wide_walk_call(layer, target, SQUARE if op.squares else ADD, fields)


@kernel(TfliteDiv)
def _div(op: TfliteDiv, layer: Layer, target: Target) -> Call:
    fields = asdict(op) | {"reciprocals": byte_reciprocals().numpy()}
    return walk_call(layer, target, SPAN_DIV, fields)


@kernel(TfliteLeaky)
def _leaky(op: TfliteLeaky, layer: Layer, target: Target) -> Call | None:
    return wide_walk_call(layer, target, LEAKY, asdict(op.slopes) | {"factor": op.factor})


@kernel(TflitePRelu)
def _prelu(op: TflitePRelu, layer: Layer, target: Target) -> Call | None:
    fields = asdict(op.slopes) | {"factor": -op.b_zero_point}
    if is_narrow(layer):
        return walk_call(layer, target, SPAN_PRELU, fields)
    return wide_walk_call(layer, target, PRELU, fields)


@kernel(TfliteSigmoid)
def _sigmoid(op: TfliteSigmoid, layer: Layer, target: Target) -> Call | None:
    fields = {"knots": sigmoid_knots().numpy(), "multiplier": op.multiplier, "shift": op.shift}
    return wide_walk_call(layer, target, TANH if op.is_tanh else SIGMOID, fields)


@kernel(TfliteInt32)
def _int32(op: TfliteInt32, layer: Layer, target: Target) -> Call:
    fields = {
        "count": layer.input.count,
        "input_bytes": layer.input.dtype.itemsize,
        "output_bytes": op.dtype.itemsize,
        "input_zero_point": op.input_zero_point,
        "multiplier": op.multiplier,
        "shift": op.shift,
        "min": op.scaled_limits[0],
        "max": op.scaled_limits[1],
        "output_zero_point": op.output_zero_point,
    }
    steps = lane_steps(target, layer.input.count)
    counts: Counts = {"tflite_int32.call": 1, "tflite_int32.step": steps}
    return whole_call(layer, TO_OR_FROM_INT32, fields, fixed_cost(target, counts))
