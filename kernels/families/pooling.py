"""Pooling, reduction and resizing."""

from dataclasses import asdict

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Fields,
    Reading,
    Record,
    Slot,
    Strides,
    Tiling,
    whole_call,
    window_fields,
)
from cortex_m.kernels.costs import cycles, whole_cycles
from cortex_m.kernels.registry import kernel
from cortex_m.ops.geometry import Pair
from cortex_m.ops.pooling import Argmax, AvgPool2d, MaxPool2d, Pool, ResizeBilinear, Sum
from cortex_m.targets import Target


def counted_padding(op: Pool) -> Pair:
    """(bottom, right), or -1 where padding does not count."""
    return op.sliding.after if isinstance(op, AvgPool2d) and op.counts_padding else (-1, -1)


@kernel(MaxPool2d, AvgPool2d)
def _pool(op: Pool, layer: Layer, target: Target) -> Call:
    window, (bottom, right) = op.window(layer.input.shape), counted_padding(op)
    zero_point, divisor = (op.zero_point, op.divisor) if isinstance(op, AvgPool2d) else (0, 0)

    def describe(strides: Strides, _: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, zero_point),
            "counted_bottom": bottom,
            "counted_right": right,
            "divisor": divisor,
        }

    return Call(
        layer=layer,
        function=f"cm_{op.name}",
        c_type="cm_pool_layer",
        arguments=[layer.input, layer.output, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        parts=["common/pool.c", "region"],
        readings=[Reading(layer.input, window)],
        cycles=cycles(target, {"pool.element": layer.input.count}),
        restart_cycles=cycles(
            target, {"restart.call": 1, "restart.channel": window.output_channels}
        ),
    )


@kernel(Sum, Argmax)
def _reduce(op: Sum | Argmax, layer: Layer, target: Target) -> Call:
    outer, count, inner = layer.input.shape
    fields = {"outer": outer, "count": count, "inner": inner, **asdict(op)}
    structure, parts = Record("cm_reduce_layer", fields), ["common/reduce.c", "region"]
    return whole_call(layer, f"cm_{op.name}", structure, parts, whole_cycles(target, layer))


@kernel(ResizeBilinear)
def _resize(op: ResizeBilinear, layer: Layer, target: Target) -> Call:
    batches, height, width, channels = layer.input.shape
    fields = {
        "row_taps": op.row_taps.numpy(),
        "column_taps": op.column_taps.numpy(),
        "batches": batches,
        "input_height": height,
        "input_width": width,
        "output_height": len(op.row_taps),
        "output_width": len(op.column_taps),
        "channels": channels,
    }
    structure, parts = Record("cm_resize_layer", fields), ["common/resize.c"]
    return whole_call(layer, "cm_resize_bilinear", structure, parts, whole_cycles(target, layer))
