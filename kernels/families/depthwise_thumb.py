"""3x3 depthwise convolution for cores with neither DSP nor Helium, one channel after another."""

from dataclasses import replace
from functools import partial

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Cost,
    Fields,
    Reading,
    Slot,
    Strides,
    Tiling,
    window_fields,
)
from cortex_m.kernels.costs import Counts, as_usual
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.rescale import (
    LARGEST_TILE,
    RESCALE,
    THUMB_SOURCES,
    rescale_counts,
    rescale_fields,
)
from cortex_m.kernels.formulas import Reference, Term, all_of, implies, it
from cortex_m.kernels.interface import (
    INT8,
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
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import even_splits, parts_of, whole_windows
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.ops.geometry import Axis, Window
from cortex_m.targets import Target

# ---- The interface ----

CHANNEL_RUN = Structure(
    "cm_channel_run",
    [
        WorkingPointer("sums", "int32_t", note="[row][column]"),
        Int("start", note="of the first middle row, in bytes from the input"),
        Int("above", note="bytes up to the row above a middle one, or 0 if that is padding"),
        Int("below", note="likewise"),
        Int("rows"),
        Int("row_step", note="bytes from one middle row to the next"),
        Int("row_bytes", note="the columns that a row has, times their stride"),
        Int("column_stride"),
        Int("pads_left", note="columns: 0 or 1"),
        Int("pads_right"),
        Int("zero_point"),
    ],
    assembly_prefix="CHANNEL_RUN",
    note="Rows of 3x3 windows in one channel. The sums are of inputs less the zero point.",
)

CHANNEL_FN = RoutineKind(
    "cm_channel_fn",
    "const cm_channel_run *run, const int8_t *input, const int8_t *weights",
    {"stride": "along a row", "skips": "1 if it needs a zero point of -128, and skips such inputs"},
    table="CHANNEL_FILTERS",
)

CHANNEL_FILTERS = {
    (stride, skips): Routine(
        f"cm_thumb_3x3_s{stride}{'_skipping' * skips}",
        CHANNEL_FN,
        {"stride": stride, "skips": int(skips)},
        sources=["portable/depthwise_thumb.S", *THUMB_SOURCES],
        isa="portable",
    )
    for stride in (1, 2)
    for skips in (False, True)
}


def _has_middle_inside(axis: Reference) -> Term:
    pads_one = (axis.padding <= 1) & (shared.padding_after(axis) <= 1)
    return all_of(axis.kernel == 3, axis.dilation == 1, pads_one)


_window = it.window
BY_CHANNEL_LAYER = Structure(
    "cm_depthwise_by_channel_layer",
    [
        Inline("window", shared.WINDOW),
        Array("weights", INT8, 9 * _window.output_channels),
        RoutinePointer("filter", CHANNEL_FN),
        Inline("rescale", RESCALE, {"channels": _window.output_channels}),
        count("tile_rows", most=LARGEST_TILE),
        count("tile_columns", most=LARGEST_TILE),
    ],
    requires=[
        Requires(
            all_of(
                _has_middle_inside(_window.y),
                _has_middle_inside(_window.x),
                _window.x.stride == it.filter.stride,
                _window.output_channels == _window.input_channels,
                implies(it.filter.skips, _window.input_zero_point == -128),
            ),
            "the filter is for another window",
        ),
        Requires(
            (it.tile_rows == 1) | (it.tile_columns == _window.x.output),
            "a tile of several rows does not span them",
        ),
    ],
)

BY_CHANNEL = Function(
    "cm_depthwise_by_channel",
    BY_CHANNEL_LAYER,
    [
        shared.window_input(),
        shared.window_output(),
        Scratch(4 * it.tile_rows * it.tile_columns),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["portable/depthwise_by_channel.c"],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
)


# ---- From layers to calls ----

_MOST_PIXELS = 256


def _fits(axis: Axis) -> bool:
    after = (axis.output - 1) * axis.stride + axis.span - axis.padding - axis.input
    return axis.kernel == axis.span == 3 and max(axis.padding, after) <= 1


def _tilings(window: Window) -> list[Tiling]:
    width = window.x.output
    sizes = [(1, columns) for columns in even_splits(width, 1, _MOST_PIXELS)]
    sizes += [(rows, width) for rows in even_splits(window.y.output, 1, _MOST_PIXELS // width)[1:]]
    return [
        Tiling(4 * rows * columns, {"tile_rows": rows, "tile_columns": columns}, rows * columns)
        for rows, columns in sizes
    ]


def _count(
    window: Window, micro: Routine, target: Target, rescale: Fields, tiling: Tiling, rows: int
) -> Counts:
    y, x, channels, name = window.y, window.x, window.output_channels, micro.short_name
    tall, across = tiling.fields["tile_rows"], parts_of(x.output, tiling.fields["tile_columns"])
    images, rest = divmod(rows, y.output)
    bands = images * parts_of(y.output, tall) + parts_of(rest, tall)
    padded_rows = rows * (1 - len(whole_windows(y)) / y.output)
    tiles, runs = across * bands, across * min(rows, bands + padded_rows)
    padded_columns = x.output - len(whole_windows(x))
    counts: Counts = {
        "depthwise_by_channel.call": 1,
        "depthwise_by_channel.tile": tiles,
        "depthwise_by_channel.row": across * rows,
        "depthwise_by_channel.channel": tiles * channels,
        f"{name}.call": runs * channels,
        f"{name}.row": across * rows * channels,
        f"{name}.padded_output": rows * padded_columns * channels,
        f"{name}.output": rows * (x.output - padded_columns) * channels,
    }
    counts |= rescale_counts(target, rescale, tiles * channels, 1, rows * x.output * channels, 1)
    return as_usual(counts, name) if micro["skips"] else counts


@kernel(DepthwiseConv2d)
def depthwise_by_channel(op: DepthwiseConv2d, layer: Layer, target: Target) -> Call | None:
    window = op.window(layer.input.shape)
    micro = CHANNEL_FILTERS.get((window.x.stride, op.input_zero_point == -128))
    is_plain = op.widths(layer.input).are_plain and op.channels == window.input_channels
    if not (
        target.isa == "portable" and micro and is_plain and all(map(_fits, (window.y, window.x)))
    ):
        return None
    # The micro-kernel takes the zero point out itself.
    rescale = rescale_fields(replace(op, input_zero_point=0), 1, target, by_channel=True)

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "weights": op.weights.matrix.ravel(),
            "filter": micro,
            "rescale": rescale,
            **tiling.fields,
        }

    return Call(
        layer=layer,
        function=BY_CHANNEL,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=micro.short_name,
        readings=[Reading(layer.input, window, channelwise=True)],
        tilings=_tilings(window),
        needs_room=True,
        cost=Cost(target, partial(_count, window, micro, target, rescale)),
    )
