"""Element-wise operators where an operand or the result is int16."""

from dataclasses import asdict, replace
from itertools import product
from typing import Any

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, Strides, Tiling
from cortex_m.kernels.families.elementwise import MUL_PARAMETERS, WALK, mul_fields, walk_call
from cortex_m.kernels.families.shared import pixels_bytes
from cortex_m.kernels.formulas import Formula, Term, all_of, choose, every, given, it, larger
from cortex_m.kernels.interface import (
    INT16,
    INT32,
    LARGEST,
    VOID,
    Array,
    Define,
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
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops import interpolation
from cortex_m.ops.affine import LARGEST_FACTOR, LARGEST_OFFSET, Affine, WideAdd, WidePRelu
from cortex_m.ops.elementwise import Lookup, Maximum, Minimum, Mul
from cortex_m.ops.interpolation import Interpolate
from cortex_m.targets import Target

# ---- The interface ----


def factor(name: str) -> Int:
    return Int(name, -LARGEST_FACTOR, LARGEST_FACTOR)


def element_bytes(name: str) -> Int:
    return count(name, most=2, note="of an element")


NARROWING = Structure(
    "cm_narrowing",
    [
        Int("offset", -LARGEST_OFFSET, LARGEST_OFFSET),
        Int("shift", 0, 31),
        int16_value("min"),
        int16_value("max"),
    ],
    assembly_prefix="NARROWING",
    note="From a weighted sum to an output: clamp((sum + offset) >> shift).",
)
AFFINE_PARAMETERS = Structure(
    "cm_affine_parameters", [factor("factor"), Inline("output", NARROWING)]
)
ADD_PARAMETERS = Structure(
    "cm_wide_add_parameters", [factor("a_factor"), factor("b_factor"), Inline("output", NARROWING)]
)
PRELU_PARAMETERS = Structure(
    "cm_wide_prelu_parameters",
    [
        Array("negative_factors", INT32, given.longest_span, -LARGEST_FACTOR, LARGEST_FACTOR),
        factor("positive_factor"),
        int8_value("input_zero_point", "of an int8 input"),
        Inline("output", NARROWING),
    ],
)

SEGMENT_BITS = Define("CM_SEGMENT_BITS", interpolation.SEGMENT_BITS, note="See cm_segments.")


def _page_is_inside(page: Term) -> Formula:
    first, segments = page // (1 << SEGMENT_BITS.value), page % (1 << SEGMENT_BITS.value)
    return first + larger(segments, 1) < it.knot_count


SEGMENTS = Structure(
    "cm_segments",
    [
        Array("pages", INT32, it.page_count, low=0),
        Array("knots", INT16, it.knot_count, note="with 8 fraction bits if the result is int8"),
        count("page_count", most=interpolation.MOST_PAGES),
        count("knot_count"),
    ],
    requires=[
        Requires(
            every(it.page_count, lambda i: _page_is_inside(it.pages[i])), "a page leaves its knots"
        )
    ],
    note="The inputs are cut into equal pages, and each page into equal segments between knots. A "
    "page is its first knot << CM_SEGMENT_BITS, plus its number of segments.",
)

SPAN_FN = RoutineKind(
    "cm_wide_span_fn",
    "const void *parameters, const void *a, const void *b, void *output, int32_t count",
    {"a_bytes": "of an element", "b_bytes": "or 0 without b", "output_bytes": "of an element"},
    note="An element-wise span, named for the types of its operands and then its result. `output` "
    "may be an input that is as wide.",
)

Widths = tuple[int, ...]  # the bytes of an element of each operand, and then of the result


def wide_mixes(operands: int) -> list[Widths]:
    return [widths for widths in product((1, 2), repeat=operands + 1) if 2 in widths]


def types_in_name(widths: Widths) -> str:
    return "_".join(f"s{8 * width}" for width in widths)


def widths_of(layer: Layer) -> Widths:
    return tuple(value.dtype.itemsize for value in (*layer.inputs, layer.output))


def wide_spans(
    name: str, mixes: list[Widths], parameters: Structure | Array | None, sources: list[str]
) -> dict[Widths, Routine]:
    def span(widths: Widths) -> Routine:
        a, *b, output = widths
        return Routine(
            f"cm_wide_span_{name}_{types_in_name(widths)}",
            SPAN_FN,
            {"a_bytes": a, "b_bytes": sum(b), "output_bytes": output},
            parameters=parameters,
            sources=sources,
        )

    return {widths: span(widths) for widths in mixes}


_ARITHMETIC = [
    "portable/arithmetic_wide_portable.c",
    "dsp/cm_dsp.h",
    "helium/arithmetic_wide_helium.S",
]
_TABLES = ["portable/tables_wide_portable.c", "helium/tables_wide_helium.S"]
AFFINE = wide_spans("affine", wide_mixes(1), AFFINE_PARAMETERS, _ARITHMETIC)
ADD = wide_spans("add", wide_mixes(2), ADD_PARAMETERS, _ARITHMETIC)
MUL = wide_spans("mul", wide_mixes(2), MUL_PARAMETERS, _ARITHMETIC)
MIN, MAX = (wide_spans(name, [(2, 2, 2)], None, _ARITHMETIC) for name in ("min", "max"))
PRELU = wide_spans("prelu", wide_mixes(1), PRELU_PARAMETERS, ["common/prelu_wide.c"])
LOOKUP = wide_spans("lookup", [(1, 2)], Array("table", INT16, 256), _TABLES)
INTERPOLATE = wide_spans("interpolate", [(2, 1), (2, 2)], SEGMENTS, _TABLES)

_walk = it.walk
_b_alignment = larger(it.b_bytes, 1)
ELEMENTWISE_LAYER = Structure(
    "cm_wide_elementwise_layer",
    [
        Inline("walk", WALK, note="its strides are in bytes"),
        RoutinePointer("span", SPAN_FN),
        Parameters(
            "parameters",
            routine="span",
            given={"longest_span": choose(it.per_pixel, _walk.channels, 4 * LARGEST)},
        ),
        flag("per_pixel", "1 if a span must not run on into the next pixel"),
        element_bytes("a_bytes"),
        Int("b_bytes", 0, 2),
        element_bytes("output_bytes"),
    ],
    requires=[
        Requires(
            all_of(
                it.a_bytes == it.span.a_bytes,
                it.b_bytes == it.span.b_bytes,
                it.output_bytes == it.span.output_bytes,
            ),
            "the span is for other types",
        ),
        Requires(
            all_of(
                _walk.a_stride % it.a_bytes == 0,
                _walk.b_stride % _b_alignment == 0,
                _walk.b_row_stride % _b_alignment == 0,
                _walk.output_stride % it.output_bytes == 0,
            ),
            "a stride splits an element",
        ),
        Requires(_walk.output_stride >= _walk.channels * it.output_bytes, "pixels overlap"),
    ],
)

_pixels = given.rows * _walk.width
_a_extent = pixels_bytes(_pixels, _walk.a_stride, _walk.channels * it.a_bytes)
_b_row = pixels_bytes(_walk.width, _walk.b_stride, _walk.channels * it.b_bytes)
_b_extent = choose(it.b_bytes, pixels_bytes(given.rows, _walk.b_row_stride, _b_row), 0)
_output_extent = pixels_bytes(_pixels, _walk.output_stride, _walk.channels * it.output_bytes)
ELEMENTWISE = Function(
    "cm_elementwise_wide",
    ELEMENTWISE_LAYER,
    [
        Reads("a", VOID, _a_extent, alignment=it.a_bytes),
        Reads("b", VOID, _b_extent, alignment=_b_alignment),
        Writes("output", VOID, _output_extent, alignment=it.output_bytes),
        count("rows"),
    ],
    sources=["common/elementwise_wide.c"],
    tolerates_overlap=True,
    note="`b` is NULL for a span of one operand.",
)


# ---- From layers to calls ----


def wide_walk_call(
    layer: Layer, target: Target, spans: dict[Widths, Routine], parameters: Any
) -> Call | None:
    if (span := spans.get(widths_of(layer))) is None:
        return None
    walk = walk_call(layer, target, span, parameters)

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return walk.describe(strides, tiling) | dict(span.properties)

    return replace(
        walk,
        function=ELEMENTWISE,
        describe=describe,
        kernel=span.name.removeprefix("cm_wide_span_"),
    )


@kernel(Affine)
def _affine(op: Affine, layer: Layer, target: Target) -> Call | None:
    fields = {"factor": op.factor, "output": asdict(op.output)}
    return wide_walk_call(layer, target, AFFINE, fields)


@kernel(WideAdd)
def _add(op: WideAdd, layer: Layer, target: Target) -> Call | None:
    fields = {"a_factor": op.a_factor, "b_factor": op.b_factor, "output": asdict(op.output)}
    return wide_walk_call(layer, target, ADD, fields)


@kernel(Mul)
def _mul(op: Mul, layer: Layer, target: Target) -> Call | None:
    return wide_walk_call(layer, target, MUL, mul_fields(op))


@kernel(Minimum, Maximum)
def _extreme(op: Minimum | Maximum, layer: Layer, target: Target) -> Call | None:
    return wide_walk_call(layer, target, MIN if isinstance(op, Minimum) else MAX, None)


@kernel(WidePRelu)
def _prelu(op: WidePRelu, layer: Layer, target: Target) -> Call | None:
    fields = {
        "negative_factors": op.negative_factors.numpy(),
        "positive_factor": op.positive_factor,
        "input_zero_point": op.input_zero_point,
        "output": asdict(op.output),
    }
    return wide_walk_call(layer, target, PRELU, fields)


@kernel(Lookup)
def _lookup(op: Lookup, layer: Layer, target: Target) -> Call | None:
    return wide_walk_call(layer, target, LOOKUP, op.table.numpy())


@kernel(Interpolate)
def _interpolate(op: Interpolate, layer: Layer, target: Target) -> Call | None:
    fields = {
        "pages": op.pages.numpy(),
        "knots": op.knots.numpy(),
        "page_count": len(op.pages),
        "knot_count": len(op.knots),
    }
    return wide_walk_call(layer, target, INTERPOLATE, fields)
