"""Element-wise operators: one walk over the operands, and a span for each operator."""

from dataclasses import asdict
from typing import Any

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Cost,
    Fields,
    Reading,
    Slot,
    Strides,
    Tiling,
    fixed_cost,
    is_narrow,
    stride_of,
    whole_call,
)
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.families.shared import MULTIPLIER, SCALING, SHIFT, pixels_bytes
from cortex_m.kernels.formulas import choose, given, it
from cortex_m.kernels.interface import (
    FLOAT,
    INT8,
    INT32,
    LARGEST,
    VOID,
    Array,
    Define,
    Float,
    Function,
    Inline,
    Int,
    Parameters,
    Reads,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Structure,
    Writes,
    count,
    flag,
    int8_value,
    int16_value,
    offset,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.short_add import find_short_form
from cortex_m.ops.affine import WidePRelu
from cortex_m.ops.elementwise import Add, Lookup, Maximum, Minimum, Mul, PRelu
from cortex_m.ops.geometry import Window
from cortex_m.ops.quantization import Requantize
from cortex_m.targets import Target

# ---- The interface ----

ADD_LEFT_SHIFT = Define("CM_ADD_LEFT_SHIFT", 20)

ADDEND = Structure("cm_addend", [int8_value("zero_point"), Int("sign", -1, 1), MULTIPLIER, SHIFT])
ADD_PARAMETERS = Structure(
    "cm_add_parameters",
    [
        Int("a_factor"),
        Int("b_factor"),
        Int("offset"),
        Int("shift", 0, 24),
        Inline("a", ADDEND),
        Inline("b", ADDEND),
        Inline("output", SCALING),
    ],
    note="The short form is saturate((a * a_factor + b * b_factor + offset) >> shift). The "
    "compiler sets a shift above 0 only after it has compared that with the long form on all "
    "65,536 pairs.",
)
MUL_PARAMETERS = Structure(
    "cm_mul_parameters",
    [int8_value("a_zero_point"), int8_value("b_zero_point"), Inline("output", SCALING)],
)
PRELU_PARAMETERS = Structure(
    "cm_prelu_parameters",
    [
        Array(
            "slopes",
            INT32,
            given.longest_span,
            note="for inputs below the zero point: one per element of the span",
        ),
        Int("positive_slope"),
        Int("shift", 1, 31),
        int8_value("input_zero_point"),
        int8_value("output_zero_point"),
    ],
)

SPAN_FN = RoutineKind(
    "cm_span_fn",
    "const void *parameters, const int8_t *a, const int8_t *b, int8_t *output, int32_t count",
    {"reads_b": "1 if it has two operands", "adds": "1 if it takes cm_add_parameters"},
    note="An element-wise span. `output` may be an input, or start before it.",
)

_ARITHMETIC = ["common/arithmetic_spans.c"]
_BYTES = ["portable/bytes_portable.c", "helium/bytes_helium.S"]
SPAN_ADD_SHORT = Routine(
    "cm_span_add_short",
    SPAN_FN,
    {"reads_b": 1, "adds": 1},
    parameters=ADD_PARAMETERS,
    sources=["portable/add_portable.c", "dsp/add_dsp.S", "helium/add_helium.S"],
)
SPAN_ADD_LONG = Routine(
    "cm_span_add_long",
    SPAN_FN,
    {"reads_b": 1, "adds": 1},
    parameters=ADD_PARAMETERS,
    sources=_ARITHMETIC,
)
SPAN_MUL = Routine(
    "cm_span_mul", SPAN_FN, {"reads_b": 1}, parameters=MUL_PARAMETERS, sources=_ARITHMETIC
)
SPAN_MIN = Routine("cm_span_min", SPAN_FN, {"reads_b": 1}, sources=_BYTES)
SPAN_MAX = Routine("cm_span_max", SPAN_FN, {"reads_b": 1}, sources=_BYTES)
SPAN_LOOKUP = Routine(
    "cm_span_lookup",
    SPAN_FN,
    parameters=Array("table", INT8, 256),
    sources=_BYTES,
    note="Its table is indexed by (uint8_t)a.",
)
SPAN_PRELU = Routine("cm_span_prelu", SPAN_FN, parameters=PRELU_PARAMETERS, sources=_ARITHMETIC)

WALK = Structure(
    "cm_walk",
    [
        count("width"),
        count("channels"),
        offset("a_stride"),
        offset("b_stride"),
        count("output_stride"),
        offset("b_row_stride", "a stride of 0 broadcasts b"),
    ],
    requires=[Requires(it.output_stride >= it.channels, "pixels overlap")],
)
ELEMENTWISE_LAYER = Structure(
    "cm_elementwise_layer",
    [
        Inline("walk", WALK),
        RoutinePointer("span", SPAN_FN),
        Parameters(
            "parameters",
            routine="span",
            given={"longest_span": choose(it.per_pixel, it.walk.channels, 4 * LARGEST)},
        ),
        flag("per_pixel", "1 if a span must not run on into the next pixel"),
    ],
)

_walk = it.walk
_pixels = given.rows * _walk.width
_b_row = pixels_bytes(_walk.width, _walk.b_stride, _walk.channels)
ELEMENTWISE = Function(
    "cm_elementwise",
    ELEMENTWISE_LAYER,
    [
        Reads("a", INT8, pixels_bytes(_pixels, _walk.a_stride, _walk.channels)),
        Reads("b", INT8, it.span.reads_b * pixels_bytes(given.rows, _walk.b_row_stride, _b_row)),
        Writes("output", INT8, pixels_bytes(_pixels, _walk.output_stride, _walk.channels)),
        count("rows"),
    ],
    sources=["common/elementwise.c"],
    tolerates_overlap=True,
    note="`b` is NULL for a span of one operand.",
)

REQUANTIZE_LAYER = Structure(
    "cm_requantize_layer",
    [
        count("count"),
        count("input_bytes", most=2, note="of an element"),
        count("output_bytes", most=2),
        int16_value("input_zero_point"),
        Inline("output", SCALING),
    ],
)
REQUANTIZE = Function(
    "cm_requantize",
    REQUANTIZE_LAYER,
    [
        Reads("input", VOID, it.count * it.input_bytes, alignment=it.input_bytes),
        Writes("output", VOID, it.count * it.output_bytes, alignment=it.output_bytes),
    ],
    sources=["common/requantize.c"],
    tolerates_overlap=True,
)

QUANTIZE_LAYER = Structure(
    "cm_quantize_layer",
    [count("count"), count("bytes", most=2), Float("scale"), int16_value("zero_point")],
    note="For the only two kernels that use floating point: the boundary of a .pte with float "
    "inputs.",
)
QUANTIZE = Function(
    "cm_quantize",
    QUANTIZE_LAYER,
    [
        Reads("input", FLOAT, 4 * it.count),
        Writes("output", VOID, it.count * it.bytes, alignment=it.bytes),
    ],
    sources=["common/quantize.c"],
)
DEQUANTIZE = Function(
    "cm_dequantize",
    QUANTIZE_LAYER,
    [
        Reads("input", VOID, it.count * it.bytes, alignment=it.bytes),
        Writes("output", FLOAT, 4 * it.count),
    ],
    sources=["common/quantize.c"],
)


# ---- From layers to calls ----


_SCALAR_SPANS = ("cm_span_tflite_div",)


def span_counts(target: Target, span: Routine, spans: float, elements: float) -> Counts:
    """Of `spans` calls, each on that many elements."""
    lanes = 1
    if target.isa == "helium" and span.name not in _SCALAR_SPANS:
        lanes = 16 if span in (SPAN_MIN, SPAN_MAX, SPAN_LOOKUP) else 8 if span.isa else 4
    name = span.short_name
    return {f"{name}.call": spans, f"{name}.step": spans * -(-elements // lanes)}


def walk_call(layer: Layer, target: Target, span: Routine, parameters: Any) -> Call:
    a, b = layer.inputs[0], layer.inputs[-1]
    window, broadcasts = Window.of_pixels(a.shape), b.shape != a.shape
    per_pixel = int(isinstance(layer.operator, PRelu | WidePRelu))

    def describe(strides: Strides, _: Tiling) -> Fields:
        b_stride = stride_of(b, strides)
        b_row_stride = b_stride * window.x.output
        if broadcasts:
            rows, width, _channels = b.shape
            b_row_stride = b_stride * width if rows > 1 else 0
            b_stride = b_stride if width > 1 else 0
        walk = {
            "width": window.x.output,
            "channels": window.output_channels,
            "a_stride": stride_of(a, strides),
            "b_stride": b_stride,
            "output_stride": stride_of(layer.output, strides),
            "b_row_stride": b_row_stride,
        }
        return {"walk": walk, "span": span, "parameters": parameters, "per_pixel": per_pixel}

    def count_events(_: Tiling, rows: int) -> Counts:
        width, walked_rows = window.x.output, rows
        if per_pixel or (broadcasts and b.shape[1] == 1):
            spans = rows * width
        elif broadcasts:
            spans = rows
        else:
            spans = walked_rows = 1
        elements = rows * width * window.output_channels // spans
        walk = {"walk.call": 1, "walk.row": walked_rows, "walk.span": spans}
        return walk | span_counts(target, span, spans, elements)

    by_rows = [a] if broadcasts else layer.inputs
    return Call(
        layer=layer,
        function=ELEMENTWISE,
        arguments=[a, b if len(layer.inputs) > 1 else None, layer.output, Slot.ROWS],
        describe=describe,
        kernel=span.name.removeprefix("cm_span_"),
        readings=[Reading(operand, window, elementwise=True) for operand in by_rows],
        cost=Cost(target, count_events),
    )


def add_fields(op: Add) -> Fields:
    return asdict(find_short_form(op)) | asdict(op)


def add_span(op: Add) -> Routine:
    return SPAN_ADD_SHORT if find_short_form(op) else SPAN_ADD_LONG


@kernel(Add)
def _add(op: Add, layer: Layer, target: Target) -> Call:
    return walk_call(layer, target, add_span(op), add_fields(op))


def mul_fields(op: Mul) -> Fields:
    zero_points = {"a_zero_point": op.a_zero_point, "b_zero_point": op.b_zero_point}
    return zero_points | {"output": asdict(op.output)}


@kernel(Mul)
def _mul(op: Mul, layer: Layer, target: Target) -> Call | None:
    return walk_call(layer, target, SPAN_MUL, mul_fields(op)) if is_narrow(layer) else None


@kernel(Minimum, Maximum)
def _extreme(op: Minimum | Maximum, layer: Layer, target: Target) -> Call | None:
    if not is_narrow(layer):
        return None
    return walk_call(layer, target, SPAN_MIN if isinstance(op, Minimum) else SPAN_MAX, None)


@kernel(Lookup)
def _lookup(op: Lookup, layer: Layer, target: Target) -> Call | None:
    if not is_narrow(layer):
        return None
    return walk_call(layer, target, SPAN_LOOKUP, op.table.numpy().view("int8"))


@kernel(PRelu)
def _prelu(op: PRelu, layer: Layer, target: Target) -> Call:
    return walk_call(layer, target, SPAN_PRELU, vars(op) | {"slopes": op.slopes.numpy()})


@kernel(Requantize)
def _requantize(op: Requantize, layer: Layer, target: Target) -> Call:
    fields = {
        "count": layer.input.count,
        "input_bytes": layer.input.dtype.itemsize,
        "output_bytes": op.dtype.itemsize,
        "input_zero_point": op.input_zero_point,
        "output": asdict(op.output),
    }
    steps = lane_steps(target, layer.input.count)
    counts: Counts = {"requantize.call": 1, "requantize.element": steps}
    return whole_call(layer, REQUANTIZE, fields, fixed_cost(target, counts))
