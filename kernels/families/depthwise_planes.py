"""Depthwise convolution of any shape on Helium, from a plane of inputs for each channel."""

from functools import partial

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Reading, Slot, Strides, Tiling, window_fields
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.copying import fill_counts
from cortex_m.kernels.counting.pipelined import row_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.finishing import (
    FINISH_PAIRS,
    FINISH_PAIRS_FN,
    UNIT,
    Finishing,
    finish_field,
    in_units,
    raw_bias,
)
from cortex_m.kernels.families.rescale import LARGEST_TILE
from cortex_m.kernels.formulas import Formula, Reference, all_of, choose, it, larger, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    Array,
    Function,
    Inline,
    Int,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Scratch,
    Structure,
    WorkingPointer,
    count,
    offset,
)
from cortex_m.kernels.packing import Bytes, Layout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import MOST_PIXELS, even_splits, mean_taps, parts_of, sizes_of_parts
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.ops.geometry import Axis, Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

PLANES = Structure(
    "cm_planes",
    [
        WorkingPointer("input", "const int8_t"),
        WorkingPointer("offsets", "const int32_t", note="of each position; four more are read"),
        WorkingPointer("planes", "int8_t"),
        Int("pitch", note="a plane's positions: a multiple of 4"),
        WorkingPointer("sums", "int32_t", note="[pixel][16], in units"),
        Int("channels", note="up to 16"),
        WorkingPointer("weights", "const int8_t"),
        Int("step", note="positions between neighbouring windows"),
        Int("pixels"),
        Int("padding", note="the offset that stands for the zero point"),
        Int("zero_point"),
    ],
    note="A strip of windows, each of which is a run of its positions.",
)

PLANES_FN = RoutineKind(
    "cm_planes_fn", "const cm_planes *strip", {"depth": "of a window, once padded"}, table="PLANES"
)

_PAIRS = Layout(2, 16, 16)
PLANE_FILTERS = {
    depth: Routine(
        f"cm_helium_planes_k{depth}",
        PLANES_FN,
        {"depth": depth},
        sources=["helium/planes_helium.S", "portable/host_twins_depthwise.c"],
        isa="helium",
        packing=_PAIRS,
    )
    for depth in (16, 32, 48, 64)
}


def _positions(pixels: Formula) -> Formula:
    def along(axis: Reference, across: Reference) -> Formula:
        return ((pixels - 1) * axis.stride + shared.span(axis)) * across.kernel

    return choose(_window.x.output == 1, along(_window.y, _window.x), along(_window.x, _window.y))


_window = it.window
_channels = rounded_up(_window.output_channels, UNIT)
_pitch = rounded_up(_positions(it.strip_pixels), 4)

PLANES_LAYER = Structure(
    "cm_planes_layer",
    [
        Inline("window", shared.WINDOW),
        Array("weights", INT8, _channels * it.depth, alignment=4),
        Array("bias", INT32, _channels),
        count("depth"),
        RoutinePointer("filter", PLANES_FN),
        RoutinePointer("finish_pairs", FINISH_PAIRS_FN),
        finish_field(it.finish_pairs.per_channel, _channels),
        count("strip_pixels", most=LARGEST_TILE),
        offset("planes_offset", "this and the rest are into scratch, which starts with sums"),
        offset("offsets_offset"),
        offset("zero_points_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        Requires(_window.output_channels == _window.input_channels, "the channels differ"),
        Requires(
            (it.depth == it.filter.depth) & (it.depth == rounded_up(_positions(1), 16)),
            "the weights do not match their packing",
        ),
        Requires(
            all_of(
                it.planes_offset % 4 == 0,
                it.offsets_offset % 4 == 0,
                it.planes_offset >= 64 * it.strip_pixels,
                it.offsets_offset >= it.planes_offset + 16 * _pitch,
                it.zero_points_offset >= it.offsets_offset + 4 * _pitch,
            ),
            "the strips do not fit their scratch",
        ),
    ],
)

# The micro-kernels read on past the sums, the planes and the offsets, by up to this much in all.
_READ_PAST = 112

DEPTHWISE_PLANES = Function(
    "cm_depthwise_planes",
    PLANES_LAYER,
    [
        shared.window_input(),
        shared.window_output(),
        Scratch(it.zero_points_offset + larger(_window.input_channels, _READ_PAST)),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/depthwise_planes.c"],
    uses=[shared.FILL],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def _axes(window: Window) -> tuple[Axis, Axis]:
    """Along a line, and across it."""
    return (window.y, window.x) if window.x.output == 1 else (window.x, window.y)


def _strip_positions(window: Window, pixels: int) -> int:
    along, across = _axes(window)
    return ((pixels - 1) * along.stride + along.span) * across.kernel


def _packed(op: DepthwiseConv2d, window: Window) -> Bytes:
    """Column by column, with zeros for the columns that a dilation steps over."""
    along, across = _axes(window)
    taps = op.weights.matrix.reshape(-1, window.y.kernel, window.x.kernel)
    spread = np.zeros((op.channels, along.span, across.kernel), np.int8)
    spread[:, :: along.dilation] = taps if window.x.output == 1 else taps.swapaxes(1, 2)
    return _PAIRS.pack(in_units(spread.reshape(op.channels, -1)))


def _tiling(window: Window, pixels: int) -> Tiling:
    pitch, planes_offset = round_up(_strip_positions(window, pixels), 4), 64 * pixels
    zero_points_offset = planes_offset + 20 * pitch
    return Tiling(
        scratch_bytes=zero_points_offset + max(window.input_channels, _READ_PAST),
        fields={
            "strip_pixels": pixels,
            "planes_offset": planes_offset,
            "offsets_offset": planes_offset + 16 * pitch,
            "zero_points_offset": zero_points_offset,
        },
        lookback=0 if window.input_channels <= 16 else pixels,
    )


def _counts(window: Window, micro: Routine, finish: Routine, tiling: Tiling, rows: int) -> Counts:
    channels, (along, across) = window.input_channels, _axes(window)
    groups, units = parts_of(channels, 16), parts_of(channels, UNIT)
    name, listed_rows = micro.short_name.removeprefix("helium_"), mean_taps(across)
    lines = [(window.x.output, rows)]
    if window.x.output == 1:
        lines = sizes_of_parts(rows, window.y.output)
    counts = fill_counts(1, channels) | {"planes.call": 1}
    for length, alike in lines:
        for pixels, times in sizes_of_parts(length, tiling.fields["strip_pixels"]):
            positions = _strip_positions(window, pixels)
            quads = parts_of(positions, 4)
            each: Counts = {
                "planes.strip": 1,
                "planes.listed_row": listed_rows,
                "planes.listed": listed_rows * min(positions // across.kernel, along.input),
                "planes.group": groups,
                "planes.quad": groups * quads,
                "planes.scattered": units * quads,
                f"{name}.unit": units,
                f"{name}.pixel": units * pixels,
            }
            add_counts(counts, each | row_counts(finish, pixels, channels), alike * times)
    return counts


@kernel(DepthwiseConv2d)
def depthwise_by_planes(op: DepthwiseConv2d, layer: Layer, target: Target) -> Call | None:
    if target.isa != "helium" or not op.widths(layer.input).are_plain:
        return None
    window, finishing = op.window(layer.input.shape), Finishing.of(op)
    micro = PLANE_FILTERS.get(round_up(_strip_positions(window, 1), 16))
    if not (finishing and micro and op.channels == window.input_channels):
        return None
    finish = FINISH_PAIRS[finishing.form]

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "weights": _packed(op, window),
            "bias": in_units(raw_bias(op)),
            "depth": micro["depth"],
            "filter": micro,
            "finish_pairs": finish,
            "finish": finishing.fields,
            **tiling.fields,
        }

    sizes = even_splits(_axes(window)[0].output, 2, MOST_PIXELS)
    return Call(
        layer=layer,
        function=DEPTHWISE_PLANES,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=micro.short_name,
        readings=[Reading(layer.input, window, channelwise=True)],
        tilings=[_tiling(window, pixels) for pixels in sizes],
        cost=Cost(target, partial(_counts, window, micro, finish)),
        needs_room=True,
    )
