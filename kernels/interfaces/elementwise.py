"""Element-wise operators, and changes of scale and type."""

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
from cortex_m.kernels.interfaces.shared import MULTIPLIER, SCALING, SHIFT, pixels_bytes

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
