"""Pooling, reduction and resizing."""

from cortex_m.codegen.calls import (
    Call,
    Fields,
    Slot,
    Strides,
    lowering,
    plain_call,
    scaling_fields,
    window_fields,
)
from cortex_m.kernels.contracts import Reading
from cortex_m.kernels.tiling import Tiling
from cortex_m.ops import pooling
from cortex_m.ops.program import Layer


@lowering(pooling.max_pool2d, pooling.avg_pool2d)
def _pool(layer: Layer, isa: str) -> Call:
    a, window = layer.arguments, pooling.window_of(layer.arguments)
    bottom, right = getattr(a, "counted_padding", (-1, -1))

    def describe(strides: Strides, _: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, getattr(a, "zero_point", 0)),
            "counted_bottom": bottom,
            "counted_right": right,
            "divisor": getattr(a, "divisor", 0),
        }

    return Call(
        layer,
        f"cm_{layer.operator.name}",
        "cm_pool_layer",
        [a.input, layer.outputs[0], Slot.FIRST_ROW, Slot.ROWS],
        describe,
        ["common/pool.c", "region"],
        readings=[(a.input, Reading(window))],
        work=2 * a.input.count,
    )


@lowering(pooling.sum, pooling.argmax)
def _reduce(layer: Layer, isa: str) -> Call:
    a = layer.arguments
    fields: Fields = dict(zip(("outer", "count", "inner"), a.input.shape, strict=True))
    if layer.operator is pooling.sum:
        fields |= {"input_zero_point": a.input_zero_point, "output": scaling_fields(a.output)}
    parts = ["common/reduce.c", "region"]
    return plain_call(layer, f"cm_{layer.operator.name}", "cm_reduce_layer", fields, parts)


@lowering(pooling.resize_bilinear)
def _resize(layer: Layer, isa: str) -> Call:
    a = layer.arguments
    sizes = ("batches", "input_height", "input_width", "channels")
    fields = {
        "row_taps": a.row_taps,
        "column_taps": a.column_taps,
        **dict(zip(sizes, a.input.shape, strict=True)),
        "output_height": len(a.row_taps),
        "output_width": len(a.column_taps),
    }
    return plain_call(layer, "cm_resize_bilinear", "cm_resize_layer", fields, ["common/resize.c"])
