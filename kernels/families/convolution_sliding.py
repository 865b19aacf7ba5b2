"""Convolution of int16 by windows three wide at stride 1. Sharing columns saves Helium loads."""

from functools import partial

import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Cost,
    Fields,
    Reading,
    Slot,
    Strides,
    TileSizes,
    Tiling,
    window_fields,
)
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.copying import copy_counts, fill_counts
from cortex_m.kernels.families import shared, wide
from cortex_m.kernels.families.rescale import LARGEST_TILE
from cortex_m.kernels.formulas import all_of, it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    Array,
    Define,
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
from cortex_m.kernels.packing import WideLayout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import MOST_PIXELS, even_splits, mean_taps, parts_of, whole_windows
from cortex_m.ops.convolution import Conv2d, Widths
from cortex_m.ops.geometry import Window
from cortex_m.targets import Target

# ---- The interface ----

SLIDING_PLANE = Define("CM_SLIDING_PLANE", 16, note="Input channels that are staged together.")

SLIDING = Structure(
    "cm_sliding",
    [
        WorkingPointer("staged", "const int8_t", note="int16: [plane][column][CM_SLIDING_PLANE]"),
        Int("pitch", note="bytes between planes"),
        WorkingPointer("weights", "const int8_t"),
        Int("depth", note="that is staged: whole planes of three columns"),
        Int("full_depth", note="of a channel's weights"),
        WorkingPointer("sums", "int32_t"),
        Int("sums_stride", note="in sums"),
        Int("pixels", note="rounded up to 4, as for cm_gemm"),
        Int("channels", note="rounded up to 2"),
    ],
    assembly_prefix="SLIDING",
    note="A row of windows that are three columns wide and one apart.",
)

SLIDING_FN = RoutineKind("cm_sliding_fn", "const cm_sliding *sliding", {"pixels": "of its tile"})

HELIUM_SLIDING = Routine(
    "cm_helium_sliding_x16w8",
    SLIDING_FN,
    {"pixels": 4},
    sources=["helium/sliding_s16_helium.S", "portable/host_twins_s16.c"],
    isa="helium",
    packing=WideLayout(2, 8, 8),
    note="Its weights' depth runs through [kernel row][eight input channels][column][8].",
)

_window = it.window
_column_bytes = 2 * _window.y.kernel * _window.input_channels

SLIDING_LAYER = Structure(
    "cm_sliding_layer",
    [
        Inline("window", shared.WINDOW),
        Int("output_bytes", 1, 2),
        Array(
            "weights",
            INT8,
            rounded_up(_window.output_channels, 2) * _window.y.kernel * 3 * _window.input_channels,
            alignment=4,
        ),
        RoutinePointer("slide", SLIDING_FN),
        Inline("rescale", wide.WIDE_RESCALE, {"channels": rounded_up(_window.output_channels, 8)}),
        count("tile_pixels", most=LARGEST_TILE),
        count("tile_channels", most=LARGEST_TILE),
        offset("staged_offset", "into scratch, which starts with sums"),
    ],
    requires=[
        shared.HAS_KERNEL,
        wide.strides_hold(2, it.output_bytes),
        Requires(
            all_of(
                _window.x.kernel == 3,
                _window.x.stride == 1,
                _window.x.dilation == 1,
                _window.input_channels % SLIDING_PLANE.value == 0,
                it.rescale.run.sum_words == 1,
            ),
            "the layer does not suit a sliding kernel",
        ),
        Requires(
            all_of(
                it.tile_pixels % it.slide.pixels == 0,
                it.tile_channels % 8 == 0,
                it.staged_offset >= 4 * it.tile_pixels * it.tile_channels,
                it.staged_offset % 4 == 0,
            ),
            "the tiles do not fit their scratch",
        ),
    ],
)

CONV2D_SLIDING = Function(
    "cm_conv2d_sliding",
    SLIDING_LAYER,
    [
        *wide.window_operands(2, it.output_bytes),
        Scratch(it.staged_offset + (it.tile_pixels + 2) * _column_bytes),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/conv2d_sliding.c"],
    uses=[shared.COPY_BLOCK, shared.FILL],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
    note="For an int16 input, int8 weights and one group.",
)


# ---- From layers to calls ----


def _tiling(window: Window, pixels: int, channels: int) -> Tiling:
    staged_offset = 4 * pixels * channels
    column = window.y.kernel * window.input_channels
    return Tiling(
        scratch_bytes=staged_offset + 2 * (pixels + 2) * column,
        fields={"tile_pixels": pixels, "tile_channels": channels, "staged_offset": staged_offset},
        lookback=0,  # a tile is staged whole before any of it is written
    )


def _count_events(
    target: Target, window: Window, rescale: Fields, tiling: Tiling, rows: int
) -> Counts:
    x, outputs, rows_inside = window.x, window.output_channels, mean_taps(window.y)
    tile, planes = tiling.fields["tile_pixels"], window.input_channels // SLIDING_PLANE.value
    across, passes = parts_of(x.output, tile), parts_of(outputs, tiling.fields["tile_channels"])
    tiles, sweeps = rows * across, rows * parts_of(x.output, HELIUM_SLIDING["pixels"])
    blocks, whole = sweeps * parts_of(outputs, 2), whole_windows(x)
    column_bytes, columns = 2 * SLIDING_PLANE.value, max(x.input + 2 * (across - 1), 1) / across
    fills = rows * min(across, (whole.start > 0) + (whole.stop < x.output))
    counts = fill_counts(fills, rows_inside * planes * (tile + 2) * column_bytes)
    add_counts(counts, copy_counts(target, planes, columns, column_bytes, 0), tiles * rows_inside)
    return {
        **counts,
        **wide.rescale_counts(target, rescale, tiles, passes, rows * x.output, outputs),
        "sliding.call": 1,
        "sliding.tile": tiles,
        "sliding.pass": tiles * passes,
        "sliding.sweep": sweeps * passes,
        "sliding.block": blocks,
        "sliding.block_plane": blocks * rows_inside * planes,
    }


@kernel(Conv2d)
def sliding_convolution(op: Conv2d, layer: Layer, target: Target) -> Call | None:
    window, widths = op.window(layer.input.shape), op.widths(layer.input)
    x = window.x
    if (
        target.isa != HELIUM_SLIDING.isa
        or widths != Widths(input=torch.int16, output=widths.output)
        or (x.kernel, x.stride, x.dilation, window.groups) != (3, 1, 1, 1)
        or window.input_channels % SLIDING_PLANE.value
    ):
        return None
    rescale = wide.rescale_fields(op, widths, 1)

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        by_eights = op.weights.matrix.reshape(op.channels, window.y.kernel, 3, -1, 8).swapaxes(2, 3)
        return {
            "window": window_fields(window, layer, strides, 0),
            "output_bytes": widths.output.itemsize,
            "weights": HELIUM_SLIDING.layout.pack(by_eights.reshape(op.channels, -1)),
            "slide": HELIUM_SLIDING,
            "rescale": rescale,
            **tiling.fields,
        }

    return Call(
        layer=layer,
        function=CONV2D_SLIDING,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=HELIUM_SLIDING.short_name,
        readings=[Reading(layer.input, window)],
        tilings=TileSizes(
            partial(_tiling, window),
            even_splits(x.output, HELIUM_SLIDING["pixels"], MOST_PIXELS),
            even_splits(window.output_channels, 8, 512),
        ),
        cost=Cost(target, partial(_count_events, target, window, rescale)),
    )
