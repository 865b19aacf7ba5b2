"""Depthwise convolution whose input, weights or output is int16."""

from functools import partial
from typing import Literal

import numpy as np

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
from cortex_m.kernels.counting.depthwise import DepthwiseCounter
from cortex_m.kernels.families import shared, wide
from cortex_m.kernels.families.depthwise import FILTER_FN, int8_filters
from cortex_m.kernels.families.rescale import LARGEST_TILE
from cortex_m.kernels.formulas import Term, all_of, choose, implies, it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    Array,
    Function,
    Inline,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Scratch,
    Structure,
    count,
    offset,
)
from cortex_m.kernels.packing import WideLayout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import MOST_PIXELS, even_splits
from cortex_m.ops.convolution import DepthwiseConv2d, Widths
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

WIDE_FILTER_FN = RoutineKind(
    "cm_wide_filter_fn",
    "const cm_filter *filter",
    {
        "channels": "of its tile, which is one pixel",
        "tap_multiple": "that the taps are padded to",
        "only_3x3_stride": "or 0 for any window",
        "sum_words": wide.SUM_WORDS,
        "most_taps": "that it is right for, or 0 for any",
    },
    note="For staged int16. A depthwise layer has few weights, so int8 ones are stored as int16.",
)


def _filter(
    isa: Literal["portable", "dsp", "helium"] | None,
    suffix: str,
    packing: WideLayout,
    **properties: int,
) -> Routine:
    tile = {"channels": packing.channels, "tap_multiple": packing.depth_multiple}
    sources = [f"{isa}/depthwise_s16_{isa}.S", "portable/host_twins_s16.c"]
    return Routine(
        f"cm_{isa or 'portable'}_depthwise_x16w16{suffix}",
        WIDE_FILTER_FN,
        {"sum_words": 1} | tile | properties,
        sources=sources if isa in ("dsp", "helium") else ["portable/depthwise_s16_portable.c"],
        isa=isa,
        packing=packing,
    )


def _tap_by_tap(channels: int) -> WideLayout:
    return WideLayout(channels, 1, 1, weight_bytes=2)


_COLUMN_PAIRS = WideLayout(1, 1, 10, weight_bytes=2, arrangement="column pairs")

# From the most specialised.
WIDE_FILTERS = [
    _filter("helium", "", _tap_by_tap(8)),
    _filter("helium", "_long", _tap_by_tap(4), sum_words=2, most_taps=1 << 16),
    *(_filter("dsp", f"_3x3_s{s}", _COLUMN_PAIRS, only_3x3_stride=s) for s in (1, 2)),
    _filter("dsp", "", _tap_by_tap(4)),
    _filter("dsp", "_long", _tap_by_tap(2), sum_words=2),
    _filter("portable", "", _tap_by_tap(4)),
    _filter(None, "_long", _tap_by_tap(2), sum_words=2),  # also for Helium's excess taps
]


def _kernel(name: str) -> Term:
    """A property of whichever micro-kernel the layer has."""
    return choose(it.filter, getattr(it.filter, name), getattr(it.int8_filter, name))


_window, _x, _widths = it.window, it.window.x, it.widths
_is_3x3 = all_of(_window.y.kernel == 3, _x.kernel == 3, _x.dilation == 1)
_only_stride, _interleaves = _kernel("only_3x3_stride"), it.int8_filter.interleaves
_columns = (it.tile_pixels - 1) * _x.stride + shared.span(_x)
_sums = choose(_interleaves, it.pitch + it.tile_channels, it.tile_pixels * it.tile_channels)
_staged_end = it.staged_offset + _window.y.kernel * it.pitch
_weights = rounded_up(_window.output_channels, _kernel("channels")) * it.taps

WIDE_DEPTHWISE_LAYER = Structure(
    "cm_wide_depthwise_layer",
    [
        Inline("window", shared.WINDOW),
        Inline("widths", wide.WIDTHS),
        count("depth_multiplier"),
        Array("weights", INT8, _weights * _widths.weight + 4 * _interleaves, alignment=4),
        count("taps"),
        RoutinePointer("filter", WIDE_FILTER_FN, optional=True),
        RoutinePointer("int8_filter", FILTER_FN, optional=True, note="instead, for int8 by int8"),
        Inline("rescale", wide.WIDE_RESCALE, {"channels": rounded_up(_window.output_channels, 8)}),
        count("tile_pixels", most=LARGEST_TILE),
        count("tile_channels", most=LARGEST_TILE // 2),
        count("pitch"),
        offset("staged_offset", "this and the next are into scratch, which starts with sums"),
        offset("taps_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        wide.strides_hold(_widths.input, _widths.output),
        Requires(
            all_of(
                it.filter + it.int8_filter == 1,
                _widths.staged == 1 + it.filter,
                _widths.weight == _widths.staged,
                it.rescale.run.sum_words == choose(it.filter, it.filter.sum_words, 1),
            ),
            "the micro-kernel does not suit the elements",
        ),
        Requires(
            _window.output_channels == _window.input_channels * it.depth_multiplier,
            "the channels do not divide",
        ),
        Requires(
            all_of(
                it.taps == rounded_up(_window.y.kernel * _x.kernel, _kernel("tap_multiple")),
                implies(it.filter.most_taps, it.taps <= it.filter.most_taps),
                implies(_only_stride, _is_3x3 & (_x.stride == _only_stride)),
            ),
            "the weights do not match their packing",
        ),
        Requires(
            all_of(
                implies(it.int8_filter, it.tile_pixels % it.int8_filter.pixels == 0),
                it.tile_channels % 8 == 0,
                it.pitch >= _columns * it.tile_channels * _widths.staged,
                it.pitch % 16 == 0,
                it.staged_offset >= wide.SUM_BYTES * _sums,
                it.staged_offset % 4 == 0,
                it.taps_offset % 4 == 0,
                choose(_only_stride, it.taps_offset == 0, it.taps_offset >= _staged_end),
            ),
            "the tiles do not fit their scratch",
        ),
    ],
)

DEPTHWISE_CONV2D_WIDE = Function(
    "cm_depthwise_conv2d_wide",
    WIDE_DEPTHWISE_LAYER,
    [
        *wide.window_operands(_widths.input, _widths.output),
        Scratch(choose(it.taps_offset, it.taps_offset + 4 * it.taps, _staged_end)),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/depthwise_wide.c"],
    uses=[shared.COPY_BLOCK, shared.FILL, wide.WIDEN_BLOCK],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def _filters(isa: str, window: Window, widths: Widths, matrix: np.ndarray) -> list[Routine]:
    if wide.multiplies_int8(widths):
        return int8_filters(isa, window, matrix)
    x = window.x
    stride_if_3x3 = x.stride if (window.y.kernel, x.kernel, x.dilation) == (3, 3, 1) else 0
    return [
        routine
        for routine in WIDE_FILTERS
        if routine.isa in (isa, None)
        and routine["sum_words"] == wide.sum_words(widths)
        and routine["only_3x3_stride"] in (0, stride_if_3x3)
        and window.taps <= (routine["most_taps"] or window.taps)
    ]


def _tiling(micro: Routine, window: Window, widths: Widths, pixels: int, channels: int) -> Tiling:
    x, outputs = window.x, window.output_channels
    tap_offsets = 0 if micro["only_3x3_stride"] else round_up(window.taps, micro["tap_multiple"])
    column = channels * wide.staged_bytes(widths)
    pitch = round_up(((pixels - 1) * x.stride + x.span) * column, 16)
    sums = pitch + channels if micro.properties.get("interleaves") else pixels * channels
    staged_offset = 4 * wide.sum_words(widths) * sums
    staged_end = staged_offset + window.y.kernel * pitch
    return Tiling(
        scratch_bytes=staged_end + 4 * tap_offsets,
        fields={
            "tile_pixels": pixels,
            "tile_channels": channels,
            "pitch": pitch,
            "staged_offset": staged_offset,
            "taps_offset": staged_end if tap_offsets else 0,
        },
        lookback=0 if channels >= outputs else pixels,
    )


def _call(
    op: DepthwiseConv2d, layer: Layer, target: Target, micro: Routine, rescale: Fields
) -> Call:
    window, widths = op.window(layer.input.shape), op.widths(layer.input)
    multiplier = op.channels // window.input_channels

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "widths": wide.widths_fields(widths, weight_bytes=wide.staged_bytes(widths)),
            "depth_multiplier": multiplier,
            "weights": micro.layout.pack(op.weights.matrix),
            "taps": micro.layout.padded_depth(window.taps),
            "int8_filter" if wide.multiplies_int8(widths) else "filter": micro,
            "rescale": rescale,
            **tiling.fields,
        }

    staging, finishing = wide.staging(target, widths), partial(wide.rescale_counts, target, rescale)
    channelwise = multiplier == 1 and widths.input == widths.output
    return Call(
        layer=layer,
        function=DEPTHWISE_CONV2D_WIDE,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=micro.short_name,
        readings=[Reading(layer.input, window, channelwise=channelwise)],
        tilings=TileSizes(
            partial(_tiling, micro, window, widths),
            even_splits(window.x.output, micro.properties.get("pixels", 1), MOST_PIXELS),
            even_splits(window.output_channels, 8, 256),
        ),
        cost=Cost(target, DepthwiseCounter("depthwise_wide", window, micro, staging, finishing)),
    )


@kernel(DepthwiseConv2d)
def wide_depthwise(op: DepthwiseConv2d, layer: Layer, target: Target) -> list[Call]:
    window, widths = op.window(layer.input.shape), op.widths(layer.input)
    if widths.are_plain:
        return []
    rescale = wide.rescale_fields(op, widths, 1)
    filters = _filters(target.isa, window, widths, op.weights.matrix)
    return [_call(op, layer, target, micro, rescale) for micro in filters]
