"""Depthwise convolution of up to 3x3 on Helium, from squares of 4x4 inputs."""

from functools import partial

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Reading, Slot, Strides, Tiling, window_fields
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.copying import fill_counts
from cortex_m.kernels.counting.pipelined import pairs_counts, row_counts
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
from cortex_m.kernels.formulas import all_of, implies, it, rounded_up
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
from cortex_m.kernels.tiles import even_splits, parts_of, sizes_of_parts
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

_READ_AHEAD = 32  # bytes of weights
_COLUMN_BYTES = 64  # of staged words, or of a pixel's sums
_COLUMNS_READ_PAST = 3  # a strip's windows' first columns

SQUARES = Structure(
    "cm_squares",
    [
        *(WorkingPointer(f"row{row}", "const int8_t") for row in range(4)),
        Int("step0", note="between the row's pixels; 0 for a row of zero points"),
        *(Int(f"step{row}") for row in range(1, 4)),
        Int("first_channel", note="into the rows"),
        Int("channels", note="up to 16"),
        Int("zero_point"),
        WorkingPointer("staged", "int8_t"),
        WorkingPointer("sums", "int32_t", note="[column][row][16], in units"),
        Int("tiles"),
        WorkingPointer("weights", "const int8_t"),
        Int("left", note="columns of padding"),
        Int("inside", note="columns of the rows"),
        Int("right"),
    ],
    assembly_prefix="SQUARES",
    note="A strip of windows: two rows of them at stride 1, and one at stride 2.",
)

SQUARES_FN = RoutineKind(
    "cm_squares_fn",
    "const cm_squares *strip",
    {"stride": "along a row", "columns": "of its tile"},
    table="SQUARES",
)

_COLUMNS = Layout(2, 1, 16, "columns")
SQUARE_FILTERS = [
    Routine(
        f"cm_helium_squares_s{stride}_w{columns}",
        SQUARES_FN,
        {"stride": stride, "columns": columns},
        sources=["helium/squares_helium.S", "portable/host_twins_depthwise.c"],
        isa="helium",
        packing=_COLUMNS,
    )
    for stride, columns in ((1, 6), (1, 5), (1, 4), (2, 6), (2, 3))
]

_window, _x, _y = it.window, it.window.x, it.window.y
_channels = rounded_up(_window.output_channels, UNIT)
_staged_columns = it.strip_pixels * _x.stride + _COLUMNS_READ_PAST

SQUARES_LAYER = Structure(
    "cm_squares_layer",
    [
        Inline("window", shared.WINDOW),
        Array("weights", INT8, 16 * _channels + 4 + _READ_AHEAD, alignment=4),
        Array("bias", INT32, _channels),
        RoutinePointer("filter", SQUARES_FN),
        RoutinePointer("finish_pairs", FINISH_PAIRS_FN),
        finish_field(it.finish_pairs.per_channel, _channels),
        count("tile_pixels", note="the micro-kernel's columns"),
        count("strip_pixels", most=LARGEST_TILE),
        offset("staged_offset", "this and the next are into scratch, which starts with sums"),
        offset("zero_points_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        Requires(_window.output_channels == _window.input_channels, "the channels differ"),
        Requires(
            all_of(
                _y.kernel <= 3,
                _x.kernel <= 3,
                _x.dilation == 1,
                _x.stride == it.filter.stride,
                implies(_x.stride == 1, (_y.stride == 1) & (_y.dilation == 1)),
                it.tile_pixels == it.filter.columns,
            ),
            "the window does not suit its micro-kernel",
        ),
        Requires(
            all_of(
                it.strip_pixels % it.tile_pixels == 0,
                it.staged_offset % 4 == 0,
                it.staged_offset >= 2 * _COLUMN_BYTES // _x.stride * it.strip_pixels,
                it.zero_points_offset >= it.staged_offset + _COLUMN_BYTES * _staged_columns,
            ),
            "the strips do not fit their scratch",
        ),
    ],
)

DEPTHWISE_SQUARES = Function(
    "cm_depthwise_squares",
    SQUARES_LAYER,
    [
        shared.window_input(),
        shared.window_output(),
        Scratch(it.zero_points_offset + _window.input_channels),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/depthwise_squares.c"],
    uses=[shared.FILL],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
)


# ---- From layers to calls ----

_MOST_PIXELS = 24  # of a strip
_WIDEST_WHOLE_STRIP = 12


def _packed(op: DepthwiseConv2d, window: Window) -> Bytes:
    taps = op.weights.matrix.reshape(-1, window.y.kernel, window.x.kernel)
    square = np.pad(taps, ((0, 0), (0, 3 - window.y.kernel), (0, 3 - window.x.kernel)))
    return np.pad(_COLUMNS.pack(in_units(square.reshape(-1, 9))), (0, _READ_AHEAD))


def _tiling(window: Window, pixels: int) -> Tiling:
    x = window.x
    staged_offset = 2 * _COLUMN_BYTES // x.stride * pixels
    zero_points_offset = staged_offset + _COLUMN_BYTES * (pixels * x.stride + _COLUMNS_READ_PAST)
    # A strip is read before it is written, but for its other channels and the rest of its top row.
    is_read_whole = window.input_channels <= 16 and (x.stride == 2 or pixels >= x.output)
    return Tiling(
        scratch_bytes=zero_points_offset + window.input_channels,
        fields={
            "strip_pixels": pixels,
            "staged_offset": staged_offset,
            "zero_points_offset": zero_points_offset,
        },
        lookback=0 if is_read_whole else min(pixels, x.output) + x.output * (x.stride == 1),
    )


def _counts(window: Window, micro: Routine, finish: Routine, tiling: Tiling, rows: int) -> Counts:
    x, name = window.x, micro.short_name.removeprefix("helium_")
    lines = rows
    if x.stride == 1:
        lines = sum(
            parts_of(size, 2) * times for size, times in sizes_of_parts(rows, window.y.output)
        )
    counts = fill_counts(1, window.input_channels) | {"depthwise_squares.call": 1}
    first = 0
    for pixels, times in sizes_of_parts(x.output, tiling.fields["strip_pixels"]):
        groups, units = parts_of(window.input_channels, 16), parts_of(window.input_channels, UNIT)
        tiles, columns = parts_of(pixels, micro["columns"]), (pixels - 1) * x.stride + x.kernel
        starts = [(first + i * pixels) * x.stride - x.padding for i in range(times)]
        inside = sum(max(0, min(at + columns, x.input) - max(at, 0)) for at in starts) / times
        each: Counts = {
            "depthwise_squares.strip": 1,
            "depthwise_squares.group": groups,
            "depthwise_squares.column": groups * inside,
            "depthwise_squares.padding": groups * (columns - inside),
            "depthwise_squares.tile": groups * tiles,
            f"{name}.unit": units * tiles,
        }
        finishing = pairs_counts if x.stride == 1 else row_counts
        add_counts(counts, each | finishing(finish, pixels, window.input_channels), lines * times)
        first += pixels * times
    return counts


def _call(
    op: DepthwiseConv2d, layer: Layer, target: Target, finishing: Finishing, micro: Routine
) -> Call:
    window, finish = op.window(layer.input.shape), FINISH_PAIRS[finishing.form]

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "weights": _packed(op, window),
            "bias": in_units(raw_bias(op)),
            "filter": micro,
            "finish_pairs": finish,
            "finish": finishing.fields,
            "tile_pixels": micro["columns"],
            **tiling.fields,
        }

    # Two rows may be written over their input only a whole width at a time.
    width, sizes = window.x.output, even_splits(window.x.output, micro["columns"], _MOST_PIXELS)
    is_whole = window.x.stride == 1 and width <= _WIDEST_WHOLE_STRIP
    if is_whole:
        sizes = [round_up(width, micro["columns"])]
    return Call(
        layer=layer,
        function=DEPTHWISE_SQUARES,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=micro.short_name,
        readings=[Reading(layer.input, window, channelwise=is_whole or window.x.stride == 2)],
        tilings=[_tiling(window, pixels) for pixels in sizes],
        cost=Cost(target, partial(_counts, window, micro, finish)),
        needs_room=True,
    )


@kernel(DepthwiseConv2d)
def depthwise_by_squares(op: DepthwiseConv2d, layer: Layer, target: Target) -> list[Call]:
    if target.isa != "helium" or not op.widths(layer.input).are_plain:
        return []
    window, finishing = op.window(layer.input.shape), Finishing.of(op)
    x, y = window.x, window.y
    is_small = max(x.kernel, y.kernel) <= 3 and x.dilation == 1
    shares_rows = x.stride > 1 or y.stride == y.dilation == 1
    if not (finishing and is_small and shares_rows and op.channels == window.input_channels):
        return []
    filters = [micro for micro in SQUARE_FILTERS if micro["stride"] == x.stride]
    filters.sort(key=lambda micro: -x.output % micro["columns"])  # the least waste wins a tie
    return [_call(op, layer, target, finishing, micro) for micro in filters]
