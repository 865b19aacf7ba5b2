"""A depthwise convolution whose window is its whole input, as in each step of a stream."""

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Reading, Slot, Strides, Tiling, stride_of
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.families.rescale import LARGEST_TILE, RESCALE, rescale_counts, rescale_fields
from cortex_m.kernels.families.shared import pixels_bytes
from cortex_m.kernels.formulas import it
from cortex_m.kernels.interface import (
    INT8,
    Array,
    Function,
    Inline,
    Reads,
    Requires,
    Scratch,
    Structure,
    Writes,
    count,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.targets import Target

# ---- The interface ----

_GROUP, _MOST_TAPS = 8, 1 << 16

DEPTHWISE_PIXEL = Function(
    "cm_depthwise_pixel",
    Structure(
        "cm_depthwise_pixel_layer",
        [
            Array("weights", INT8, it.channels * it.taps, note="[channels / 8][taps][8]"),
            count("channels"),
            count("taps", most=_MOST_TAPS),
            count("input_stride"),
            count("tile_channels", most=LARGEST_TILE),
            Inline("rescale", RESCALE, {"channels": it.channels}),
        ],
        requires=[
            Requires(
                (it.channels % _GROUP == 0) & (it.tile_channels % _GROUP == 0),
                "the channels are not a multiple of 8",
            )
        ],
    ),
    [
        Reads("input", INT8, pixels_bytes(it.taps, it.input_stride, it.channels)),
        Writes("output", INT8, it.channels),
        Scratch(4 * it.tile_channels),
    ],
    sources=["common/depthwise_pixel.c"],
    tolerates_overlap=True,
    note="One output pixel, from as many input pixels as there are taps.",
)


# ---- From layers to calls ----


@kernel(DepthwiseConv2d)
def _one_pixel(op: DepthwiseConv2d, layer: Layer, target: Target) -> Call | None:
    x, sliding, channels = layer.input, op.sliding, op.channels
    window = op.window(x.shape)
    is_whole = x.shape == (1, *sliding.kernel, channels) and not any(sliding.before + sliding.after)
    if not (is_whole and op.widths(x).are_plain) or channels % _GROUP or window.taps > _MOST_TAPS:
        return None
    rescale, groups = rescale_fields(op, 1, target), channels // _GROUP

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return {
            "weights": op.weights.matrix.reshape(groups, _GROUP, -1).transpose(0, 2, 1).ravel(),
            "channels": channels,
            "taps": window.taps,
            "input_stride": stride_of(x, strides),
            "rescale": rescale,
            **tiling.fields,
        }

    def count_events(tiling: Tiling, _: int) -> Counts:
        tiles = parts_of(channels, tiling.fields["tile_channels"])
        return rescale_counts(target, rescale, 1, tiles, 1, channels) | {
            "depthwise_pixel.call": 1,
            "depthwise_pixel.tile": tiles,
            "depthwise_pixel.group": groups,
            "depthwise_pixel.tap": groups * window.taps,
        }

    sizes = sorted({min(size, channels) for size in (32, 64, 128)})
    return Call(
        layer=layer,
        function=DEPTHWISE_PIXEL,
        arguments=[x, layer.output, Slot.SCRATCH],
        describe=describe,
        kernel="depthwise_pixel",
        readings=[Reading(x, window)],
        tilings=[Tiling(4 * size, {"tile_channels": size}) for size in sizes],
        cost=Cost(target, count_events),
        overlaps=False,
        needs_room=True,
    )
