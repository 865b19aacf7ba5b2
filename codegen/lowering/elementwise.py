"""Element-wise operators."""

from collections.abc import Sequence
from math import prod
from typing import Any

from cortex_m.codegen.calls import (
    Call,
    Fields,
    Record,
    Slot,
    Strides,
    Symbol,
    lowering,
    plain_call,
    scaling_fields,
)
from cortex_m.kernels.contracts import Reading
from cortex_m.kernels.geometry import Axis, Window
from cortex_m.kernels.tiling import Tiling
from cortex_m.ops import elementwise, quantization
from cortex_m.ops.program import Layer

_ARITHMETIC = "common/arithmetic_spans.c"


def pixel_window(shape: Sequence[int]) -> Window:
    """A tensor of any rank as rows of pixels. A matrix is an image one pixel wide."""
    *outer, width, channels = (1, *shape[:-1], 1, *(shape[-1:] or [1])) if len(shape) < 3 else shape
    rows = prod(outer)
    return Window(1, Axis(rows, rows), Axis(width, width), channels, channels)


def add_fields(add: Sequence[int]) -> Fields:
    addend = ("zero_point", "sign", "multiplier", "shift")
    return {
        **dict(zip(("a_factor", "b_factor", "offset", "shift"), add[:4], strict=True)),
        "a": dict(zip(addend, add[4:8], strict=True)),
        "b": dict(zip(addend, add[8:12], strict=True)),
        "output": scaling_fields(list(add[12:])),
    }


def add_span(add: Sequence[int]) -> Symbol:
    return Symbol("cm_span_add_short" if add[3] else "cm_span_add_long")


def add_parts(add: Sequence[int]) -> list[str]:
    return ["add" if add[3] else _ARITHMETIC]


def walk_call(layer: Layer, span: Symbol, parameters: Any, parts: list[str]) -> Call:
    first, second = layer.inputs[0], layer.inputs[-1]
    window, per_pixel = pixel_window(first.shape), layer.operator is elementwise.prelu
    width, channels = window.x.output, window.output_channels
    broadcasts = second.shape != first.shape

    def describe(strides: Strides, _: Tiling) -> Fields:
        b_stride = strides.get(second, channels)
        b_row_stride = b_stride * width
        if broadcasts:
            b_stride = channels * (second.shape[1] > 1)
            b_row_stride = second.shape[1] * channels * (second.shape[0] > 1)
        walk = {
            "width": width,
            "channels": channels,
            "a_stride": strides.get(first, channels),
            "b_stride": b_stride,
            "output_stride": strides.get(layer.outputs[0], channels),
            "b_row_stride": b_row_stride,
        }
        return {"walk": walk, "span": span, "parameters": parameters, "per_pixel": int(per_pixel)}

    operands = layer.inputs[: 1 if broadcasts else 2]
    return Call(
        layer,
        "cm_elementwise",
        "cm_elementwise_layer",
        [first, second if len(layer.inputs) > 1 else None, layer.outputs[0], Slot.ROWS],
        describe,
        ["common/elementwise.c", *parts],
        span.name.removeprefix("cm_span_"),
        [(operand, Reading(window, elementwise=True)) for operand in operands],
        work=4 * first.count,
    )


def add_record(layer: Layer) -> Record:
    a = layer.arguments
    return Record(
        "cm_add_parameters", add_fields([*a.short_form, *a.a_addend, *a.b_addend, *a.output])
    )


@lowering(elementwise.add)
def _add(layer: Layer, isa: str) -> Call:
    short_form = layer.arguments.short_form
    return walk_call(layer, add_span(short_form), add_record(layer), add_parts(short_form))


def mul_record(layer: Layer) -> Record:
    a = layer.arguments
    zero_points = {"a_zero_point": a.a_zero_point, "b_zero_point": a.b_zero_point}
    return Record("cm_mul_parameters", {**zero_points, "output": scaling_fields(a.output)})


@lowering(elementwise.mul)
def _mul(layer: Layer, isa: str) -> Call:
    return walk_call(layer, Symbol("cm_span_mul"), mul_record(layer), [_ARITHMETIC])


@lowering(elementwise.minimum, elementwise.maximum)
def _extreme(layer: Layer, isa: str) -> Call:
    return walk_call(layer, Symbol(f"cm_span_{layer.operator.name[:3]}"), Symbol("NULL"), ["bytes"])


@lowering(elementwise.lookup)
def _lookup(layer: Layer, isa: str) -> Call:
    return walk_call(layer, Symbol("cm_span_lookup"), layer.arguments.table, ["bytes"])


@lowering(elementwise.prelu)
def _prelu(layer: Layer, isa: str) -> Call:
    fields = {name: value for name, value in vars(layer.arguments).items() if name != "input"}
    record = Record("cm_prelu_parameters", fields)
    return walk_call(layer, Symbol("cm_span_prelu"), record, [_ARITHMETIC])


@lowering(quantization.requantize)
def _requantize(layer: Layer, isa: str) -> Call:
    a = layer.arguments
    fields = {
        "count": a.input.count,
        "input_bytes": a.input.dtype.itemsize,
        "output_bytes": a.bits // 8,
        "input_zero_point": a.input_zero_point,
        "output": scaling_fields(a.output),
    }
    return plain_call(
        layer, "cm_requantize", "cm_requantize_layer", fields, ["common/requantize.c"]
    )
