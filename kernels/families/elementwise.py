"""Element-wise operators: one walk over the operands, and a span for each operator."""

from dataclasses import asdict
from typing import Any

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Fields,
    Reading,
    Record,
    Slot,
    Strides,
    Symbol,
    Tiling,
    stride_of,
    whole_call,
)
from cortex_m.kernels.costs import cycles, whole_cycles
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.short_add import find_short_form
from cortex_m.ops.elementwise import Add, Lookup, Maximum, Minimum, Mul, PRelu
from cortex_m.ops.geometry import Window
from cortex_m.ops.quantization import Requantize
from cortex_m.targets import Target

_ARITHMETIC = "common/arithmetic_spans.c"


def walk_call(
    layer: Layer, target: Target, span: Symbol, parameters: Any, parts: list[str]
) -> Call:
    a, b = layer.inputs[0], layer.inputs[-1]
    window, broadcasts = Window.of_pixels(a.shape), b.shape != a.shape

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
        per_pixel = int(isinstance(layer.operator, PRelu))
        return {"walk": walk, "span": span, "parameters": parameters, "per_pixel": per_pixel}

    by_rows = [a] if broadcasts else layer.inputs
    return Call(
        layer=layer,
        function="cm_elementwise",
        c_type="cm_elementwise_layer",
        arguments=[a, b if len(layer.inputs) > 1 else None, layer.output, Slot.ROWS],
        describe=describe,
        parts=["common/elementwise.c", *parts],
        kernel=span.name.removeprefix("cm_span_"),
        readings=[Reading(operand, window, elementwise=True) for operand in by_rows],
        cycles=cycles(target, {"walk.element": a.count}),
        restart_cycles=cycles(
            target, {"restart.call": 1, "restart.channel": window.output_channels}
        ),
    )


def add_record(op: Add) -> Record:
    return Record("cm_add_parameters", asdict(find_short_form(op)) | asdict(op))


def add_span(op: Add) -> Symbol:
    return Symbol("cm_span_add_short" if find_short_form(op) else "cm_span_add_long")


def add_parts(op: Add) -> list[str]:
    return ["add" if find_short_form(op) else _ARITHMETIC]


@kernel(Add)
def _add(op: Add, layer: Layer, target: Target) -> Call:
    return walk_call(layer, target, add_span(op), add_record(op), add_parts(op))


def mul_record(op: Mul) -> Record:
    return Record("cm_mul_parameters", asdict(op))


@kernel(Mul)
def _mul(op: Mul, layer: Layer, target: Target) -> Call:
    return walk_call(layer, target, Symbol("cm_span_mul"), mul_record(op), [_ARITHMETIC])


@kernel(Minimum, Maximum)
def _extreme(op: Minimum | Maximum, layer: Layer, target: Target) -> Call:
    span = Symbol("cm_span_min" if isinstance(op, Minimum) else "cm_span_max")
    return walk_call(layer, target, span, Symbol("NULL"), ["bytes"])


@kernel(Lookup)
def _lookup(op: Lookup, layer: Layer, target: Target) -> Call:
    return walk_call(layer, target, Symbol("cm_span_lookup"), op.table.numpy(), ["bytes"])


@kernel(PRelu)
def _prelu(op: PRelu, layer: Layer, target: Target) -> Call:
    record = Record("cm_prelu_parameters", vars(op) | {"slopes": op.slopes.numpy()})
    return walk_call(layer, target, Symbol("cm_span_prelu"), record, [_ARITHMETIC])


@kernel(Requantize)
def _requantize(op: Requantize, layer: Layer, target: Target) -> Call:
    fields = {
        "count": layer.input.count,
        "input_bytes": layer.input.dtype.itemsize,
        "output_bytes": op.dtype.itemsize,
        "input_zero_point": op.input_zero_point,
        "output": asdict(op.output),
    }
    structure, cost = Record("cm_requantize_layer", fields), whole_cycles(target, layer)
    return whole_call(layer, "cm_requantize", structure, ["common/requantize.c"], cost)
