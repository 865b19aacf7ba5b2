"""Depthwise convolution: stage a tile of one row's windows with their padding, filter, rescale."""

from functools import partial
from typing import Literal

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
from cortex_m.kernels.counting.copying import Staging
from cortex_m.kernels.counting.depthwise import DepthwiseCounter
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.rescale import LARGEST_TILE, RESCALE, rescale_counts, rescale_fields
from cortex_m.kernels.formulas import all_of, choose, implies, it, rounded_up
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
    offset,
)
from cortex_m.kernels.packing import Bytes, Layout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import (
    MOST_PIXELS,
    even_splits,
)
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

FILTER = Structure(
    "cm_filter",
    [
        WorkingPointer("staged", "const int8_t", note="[kernel row][column][block]"),
        Int("pitch", note="bytes between kernel rows: a multiple of 16"),
        WorkingPointer("weights", "const int8_t"),
        WorkingPointer("sums", "int32_t", note="[pixel][block]"),
        Int("block", note="channels a staged column has room for: a multiple of 8"),
        Int("step", note="bytes between the windows of neighbouring pixels"),
        Int("pixels", note="rounded up to the micro-kernel's tile, as for cm_gemm"),
        Int("channels", note="likewise"),
        WorkingPointer("tap_offsets", "const int32_t", note="where each tap lies in a window"),
        Int("taps", note="padded, with zero weights, to the micro-kernel's multiple"),
    ],
    assembly_prefix="FILTER",
    note="A depthwise filter over one row of windows, which is staged with its padding.",
)

FILTER_FN = RoutineKind(
    "cm_filter_fn",
    "const cm_filter *filter",
    {
        "pixels": "of its tile",
        "tap_multiple": "that the taps are padded to",
        "only_3x3_stride": "or 0 for any window",
        "interleaves": "1 if it does so in `sums`, and needs pitch + block of them",
        "channels": "of its tile",
    },
    table="FILTERS",
)


def _filter(
    isa: Literal["dsp", "helium"] | None, suffix: str, packing: Layout, **properties: int
) -> Routine:
    tile = {"channels": packing.channels, "tap_multiple": packing.depth_multiple}
    sources = [f"{isa}/filter_{isa}.S", "portable/host_twins.c"]
    return Routine(
        f"cm_{isa or 'portable'}_filter{suffix}",
        FILTER_FN,
        {"pixels": 1} | tile | properties,
        sources=sources if isa else ["portable/filter_portable.c"],
        isa=isa,
        packing=packing,
    )


FILTERS = [
    _filter(None, "", Layout(4, 1, 1)),
    _filter("dsp", "", Layout(4, 1, 1)),
    *(_filter("dsp", f"_3x3_s{s}", Layout(1, 1, 12), only_3x3_stride=s) for s in (1, 2)),
    _filter("helium", "", Layout(8, 1, 2), pixels=2),
    *(
        _filter(
            "helium", f"_3x3_s{s}", Layout(2, 1, 16, "columns"), only_3x3_stride=s, interleaves=1
        )
        for s in (1, 2)
    ),
]

_window, _x, _kernel = it.window, it.window.x, it.filter
_is_3x3 = all_of(_window.y.kernel == 3, _x.kernel == 3, _x.dilation == 1)
_columns = (it.tile_pixels - 1) * _x.stride + shared.span(_x)
_sums = choose(_kernel.interleaves, it.pitch + it.tile_channels, it.tile_pixels * it.tile_channels)
_staged_end = it.staged_offset + _window.y.kernel * it.pitch

DEPTHWISE_LAYER = Structure(
    "cm_depthwise_layer",
    [
        Inline("window", shared.WINDOW),
        count("depth_multiplier"),
        Array(
            "weights",
            INT8,
            rounded_up(_window.output_channels, _kernel.channels) * it.taps
            + 4 * _kernel.interleaves,
            alignment=4,
        ),
        count("taps"),
        RoutinePointer("filter", FILTER_FN),
        Inline("rescale", RESCALE, {"channels": rounded_up(_window.output_channels, 8)}),
        count("tile_pixels", most=LARGEST_TILE),
        count("tile_channels", most=LARGEST_TILE),
        count("pitch"),
        offset("staged_offset", "this and the next are into scratch, which starts with sums"),
        offset("taps_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        Requires(
            _window.output_channels == _window.input_channels * it.depth_multiplier,
            "the channels do not divide",
        ),
        Requires(
            (it.taps == rounded_up(_window.y.kernel * _x.kernel, _kernel.tap_multiple))
            & implies(_kernel.only_3x3_stride, _is_3x3 & (_x.stride == _kernel.only_3x3_stride)),
            "the weights do not match their packing",
        ),
        Requires(
            all_of(
                it.tile_pixels % _kernel.pixels == 0,
                it.tile_channels % 8 == 0,
                it.pitch >= _columns * it.tile_channels,
                it.pitch % 16 == 0,
                it.staged_offset >= 4 * _sums,
                it.taps_offset % 4 == 0,
                choose(_kernel.only_3x3_stride, it.taps_offset == 0, it.taps_offset >= _staged_end),
            ),
            "the tiles do not fit their scratch",
        ),
    ],
)

DEPTHWISE_CONV2D = Function(
    "cm_depthwise_conv2d",
    DEPTHWISE_LAYER,
    [
        shared.window_input(),
        shared.window_output(),
        Scratch(choose(it.taps_offset, it.taps_offset + 4 * it.taps, _staged_end)),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/depthwise.c"],
    uses=[shared.COPY_BLOCK, shared.FILL],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def int8_filters(isa: str, window: Window, matrix: Bytes) -> list[Routine]:
    """From the most specialised."""
    is_3x3 = (window.y.kernel, window.x.kernel, window.x.dilation) == (3, 3, 1)

    def applies(micro: Routine) -> bool:
        if micro["only_3x3_stride"]:
            return is_3x3 and window.x.stride == micro["only_3x3_stride"]
        return micro.isa != "helium" or matrix.min() > -128  # two such products overflow 16 bits

    return [micro for micro in reversed(FILTERS) if micro.isa in (None, isa) and applies(micro)]


def _tiling(micro: Routine, window: Window, pixels: int, channels: int) -> Tiling:
    x, outputs = window.x, window.output_channels
    tap_offsets = 0 if micro["only_3x3_stride"] else micro.layout.padded_depth(window.taps)
    pitch = round_up(((pixels - 1) * x.stride + x.span) * channels, 16)
    staged_offset = 4 * (pitch + channels if micro["interleaves"] else pixels * channels)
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
    window = op.window(layer.input.shape)
    taps, multiplier = micro.layout.padded_depth(window.taps), op.channels // window.input_channels

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "weights": micro.layout.pack(op.weights.matrix),
            "rescale": rescale,
            **tiling.fields,
            "depth_multiplier": multiplier,
            "taps": taps,
            "filter": micro,
        }

    finishing = partial(rescale_counts, target, rescale)
    return Call(
        layer=layer,
        function=DEPTHWISE_CONV2D,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=micro.short_name,
        readings=[Reading(layer.input, window, channelwise=multiplier == 1)],
        tilings=TileSizes(
            partial(_tiling, micro, window),
            even_splits(window.x.output, micro["pixels"], MOST_PIXELS),
            even_splits(window.output_channels, 8, 256),
        ),
        cost=Cost(target, DepthwiseCounter("depthwise", window, micro, Staging(target), finishing)),
    )


@kernel(DepthwiseConv2d)
def staged_depthwise(op: DepthwiseConv2d, layer: Layer, target: Target) -> list[Call]:
    if not op.widths(layer.input).are_plain:
        return []
    rescale = rescale_fields(op, 1, target)
    filters = int8_filters(target.isa, op.window(layer.input.shape), op.weights.matrix)
    return [_call(op, layer, target, micro, rescale) for micro in filters]
