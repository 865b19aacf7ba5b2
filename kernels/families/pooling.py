"""Pooling, reduction and resizing."""

from dataclasses import asdict

import torch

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
    whole_call,
    window_fields,
)
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.counting.regions import region_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.formulas import (
    Formula,
    Reference,
    Term,
    all_of,
    divided_up,
    every,
    implies,
    it,
    larger,
)
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    INT32,
    LARGEST,
    Array,
    Define,
    Function,
    Inline,
    Int,
    Reads,
    Requires,
    Structure,
    Writes,
    count,
    int8_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import mean_taps
from cortex_m.ops.geometry import Pair
from cortex_m.ops.pooling import Argmax, AvgPool2d, MaxPool2d, Pool, ResizeBilinear, Sum
from cortex_m.targets import Target

# ---- The interface ----

_LONGEST_SUM = 1 << 23


def windows_meet_input(axis: Reference) -> Term:
    def meets(output: Term) -> Formula:
        start = output * axis.stride - axis.padding
        first_tap = larger(divided_up(-start, axis.dilation), 0)
        return (first_tap < axis.kernel) & (start + first_tap * axis.dilation < axis.input)

    return implies(axis.kernel, every(axis.output, meets))


_window = it.window
POOL_LAYER = Structure(
    "cm_pool_layer",
    [
        Inline("window", shared.WINDOW),
        Int("counted_bottom", -1, LARGEST, note="the padding that counts, or -1 if none does"),
        Int("counted_right", -1, LARGEST),
        Int("divisor", 0, _LONGEST_SUM, note="replaces the count unless it is 0"),
    ],
    requires=[
        Requires(_window.input_channels == _window.output_channels, "the channels differ"),
        Requires(
            larger(_window.y.kernel, 1) * larger(_window.x.kernel, 1) < _LONGEST_SUM,
            "the window is too large",
        ),
        Requires(
            windows_meet_input(_window.y) & windows_meet_input(_window.x),
            "a window holds only padding",
        ),
    ],
    note="An axis whose kernel is 0 is adaptive: its windows divide the input as PyTorch's do.",
)

MAX_POOL2D, AVG_POOL2D = (
    Function(
        f"cm_{name}_pool2d",
        POOL_LAYER,
        [shared.window_input(), shared.window_output(), *shared.ROW_ARGUMENTS],
        sources=["common/pool.c"],
        uses=[shared.REGION_MAX, shared.REGION_SUM],
        requires=[shared.ROWS_IN_RANGE],
        tolerates_overlap=True,
    )
    for name in ("max", "avg")
)

REDUCE_LAYER = Structure(
    "cm_reduce_layer",
    [
        count("outer"),
        count("count", most=_LONGEST_SUM),
        count("inner"),
        int8_value("input_zero_point"),
        Inline("output", shared.SCALING),
    ],
    note="Reduces the middle axis of [outer][count][inner].",
)
SUM, ARGMAX = (
    Function(
        name,
        REDUCE_LAYER,
        [
            Reads("input", INT8, it.outer * it.count * it.inner),
            Writes("output", result, it.outer * it.inner * result.bytes),
        ],
        sources=["common/reduce.c"],
        uses=[shared.REGION_SUM],
    )
    for name, result in (("cm_sum", INT8), ("cm_argmax", INT16))
)

RESIZE_BITS = Define("CM_RESIZE_BITS", 11, note="Fraction bits of the weights of a resize.")


def taps_inside(taps: Reference, outputs: Formula, inputs: Formula, bits: Define) -> Term:
    return every(
        outputs,
        lambda i: all_of(
            taps[3 * i] < inputs,
            taps[3 * i + 1] < inputs,
            taps[3 * i + 2] <= 1 << bits.value,
        ),
    )


def taps_fit(bits: Define) -> Requires:
    return Requires(
        taps_inside(it.row_taps, it.output_height, it.input_height, bits)
        & taps_inside(it.column_taps, it.output_width, it.input_width, bits),
        "a tap is out of range",
    )


RESIZE_LAYER = Structure(
    "cm_resize_layer",
    [
        Array("row_taps", INT32, 3 * it.output_height, low=0),
        Array("column_taps", INT32, 3 * it.output_width, low=0),
        count("batches"),
        count("input_height"),
        count("input_width"),
        count("output_height"),
        count("output_width"),
        count("channels"),
    ],
    requires=[taps_fit(RESIZE_BITS)],
    note="Each output row and column has {first input, second input, weight of the second}.",
)
RESIZE_BILINEAR, RESIZE_TIES_AWAY = (
    Function(
        name,
        RESIZE_LAYER,
        [
            Reads("input", INT8, it.batches * it.input_height * it.input_width * it.channels),
            Writes("output", INT8, it.batches * it.output_height * it.output_width * it.channels),
        ],
        sources=["common/resize.c"],
    )
    for name in ("cm_resize_bilinear", "cm_resize_bilinear_ties_away")
)


# ---- From layers to calls ----


def counted_padding(op: Pool) -> Pair:
    """(bottom, right), or -1 where padding does not count."""
    return op.sliding.after if isinstance(op, AvgPool2d) and op.counts_padding else (-1, -1)


def pool_call(op: Pool, layer: Layer, target: Target, function: Function) -> Call:
    window, (bottom, right) = op.window(layer.input.shape), counted_padding(op)
    zero_point, divisor = (op.zero_point, op.divisor) if isinstance(op, AvgPool2d) else (0, 0)

    def describe(strides: Strides, _: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, zero_point),
            "counted_bottom": bottom,
            "counted_right": right,
            "divisor": divisor,
        }

    def count_events(_: Tiling, rows: int) -> Counts:
        name, channels, is_wide = function.short_name, window.input_channels, not is_narrow(layer)
        pixels, inside = rows * window.x.output, (mean_taps(window.y), mean_taps(window.x))
        counts: Counts = {f"{name}.call": 1, f"{name}.row": rows, f"{name}.pixel": pixels}
        if isinstance(op, AvgPool2d):
            counts[f"{name}.mean"] = pixels * (
                lane_steps(target, channels) if is_wide else channels
            )
        routine = ("sum" if isinstance(op, AvgPool2d) else "max") + "_s16" * is_wide
        return counts | region_counts(target, routine, pixels, *inside, channels)

    return Call(
        layer=layer,
        function=function,
        arguments=[layer.input, layer.output, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        readings=[Reading(layer.input, window)],
        cost=Cost(target, count_events),
    )


@kernel(MaxPool2d, AvgPool2d)
def _pool(op: Pool, layer: Layer, target: Target) -> Call | None:
    function = AVG_POOL2D if isinstance(op, AvgPool2d) else MAX_POOL2D
    return pool_call(op, layer, target, function) if is_narrow(layer) else None


def reduce_fields(op: Sum | Argmax, layer: Layer) -> Fields:
    outer, count, inner = layer.input.shape
    fields: Fields = {"outer": outer, "count": count, "inner": inner}
    if isinstance(op, Sum):
        fields |= {"input_zero_point": op.input_zero_point, "output": asdict(op.output)}
    return fields


@kernel(Sum, Argmax)
def _reduce(op: Sum | Argmax, layer: Layer, target: Target) -> Call | None:
    if not (is_narrow(layer) if isinstance(op, Sum) else layer.input.dtype == torch.int8):
        return None
    fields = reduce_fields(op, layer)
    outer, length, inner = layer.input.shape
    steps = lane_steps(target, inner)
    counts: Counts = {f"{op.name}.call": 1, f"{op.name}.output": outer * steps}
    if isinstance(op, Sum):
        counts |= region_counts(target, "sum", outer, 1, length, inner)
    elif target.isa == "helium" and inner == 1:
        counts["argmax.step_along"] = outer * lane_steps(target, length)
    else:
        counts["argmax.element"] = outer * length * steps
    function = SUM if isinstance(op, Sum) else ARGMAX
    return whole_call(layer, function, fields, fixed_cost(target, counts))


def resize_fields(op: ResizeBilinear, layer: Layer) -> Fields:
    batches, height, width, channels = layer.input.shape
    return {
        "row_taps": op.row_taps.numpy(),
        "column_taps": op.column_taps.numpy(),
        "batches": batches,
        "input_height": height,
        "input_width": width,
        "output_height": len(op.row_taps),
        "output_width": len(op.column_taps),
        "channels": channels,
    }


def resize_cost(layer: Layer, target: Target, function: Function) -> Cost:
    (batches, height, width, channels), name = layer.output.shape, function.short_name
    pixels = batches * height * width
    counts: Counts = {
        f"{name}.call": 1,
        f"{name}.row": batches * height,
        f"{name}.pixel": pixels,
        f"{name}.step": pixels * lane_steps(target, channels),
    }
    return fixed_cost(target, counts)


@kernel(ResizeBilinear)
def _resize(op: ResizeBilinear, layer: Layer, target: Target) -> Call | None:
    if not is_narrow(layer):
        return None
    fields = resize_fields(op, layer)
    function = RESIZE_TIES_AWAY if op.ties_away else RESIZE_BILINEAR
    return whole_call(layer, function, fields, resize_cost(layer, target, function))
