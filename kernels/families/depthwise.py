"""Depthwise convolution: stage a tile of one row's windows with their padding, filter, rescale."""

from functools import lru_cache

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Fields,
    Reading,
    Slot,
    Strides,
    Symbol,
    Tiling,
    window_fields,
    worth_having,
)
from cortex_m.kernels.costs import cycles
from cortex_m.kernels.families.rescale import rescale_fields
from cortex_m.kernels.micro import MicroKernel, choose_filter
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import MOST_PIXELS, even_splits, parts_of
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target


def _tiling(
    target: Target, micro: MicroKernel, window: Window, pixels: int, channels: int
) -> Tiling:
    x, outputs = window.x, window.output_channels
    tap_offsets = micro.layout.padded_depth(window.taps) if micro.needs_tap_offsets else 0
    pitch = round_up(((pixels - 1) * x.stride + x.span) * channels, 16)
    staged_offset = 4 * (pitch + channels if micro.interleaves else pixels * channels)
    staged_end = staged_offset + window.y.kernel * pitch

    tiles = window.batch * window.y.output * parts_of(x.output, pixels)
    passes = parts_of(outputs, channels)
    # Staging part of the channels is slower, and slower still in part of a vector.
    scattered = 0 if channels == outputs else 0.5 + (channels % 16 != 0)
    counts = {
        "gather.tile": tiles,
        "micro.call": 2 * tiles * passes,
        "filter.channel": tiles * outputs,
        "filter.scattered": scattered * window.pixels * outputs,
    }
    return Tiling(
        scratch_bytes=staged_end + 4 * tap_offsets,
        cycles=cycles(target, counts),
        fields={
            "tile_pixels": pixels,
            "tile_channels": channels,
            "pitch": pitch,
            "staged_offset": staged_offset,
            "taps_offset": staged_end if tap_offsets else 0,
        },
        lookback=0 if passes == 1 else pixels,
    )


@lru_cache(maxsize=4096)
def _tilings(target: Target, micro: MicroKernel, window: Window) -> tuple[Tiling, ...]:
    return worth_having(
        [
            _tiling(target, micro, window, pixels, channels)
            for pixels in even_splits(window.x.output, micro.pixels, MOST_PIXELS)
            for channels in even_splits(window.output_channels, 8, 256)
        ]
    )


@kernel(DepthwiseConv2d)
def staged_depthwise(op: DepthwiseConv2d, layer: Layer, target: Target) -> Call:
    window = op.window(layer.input.shape)
    micro = choose_filter(target.isa, window, op.weights.matrix)
    taps, multiplier = micro.layout.padded_depth(window.taps), op.channels // window.input_channels
    constants = {"weights": micro.layout.pack(op.weights.matrix), "rescale": rescale_fields(op, 1)}

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            **constants,
            **tiling.fields,
            "depth_multiplier": multiplier,
            "taps": taps,
            "filter": Symbol(f"cm_{micro.name}"),
        }

    source = micro.family if micro.isa == target.isa else "portable/filter_portable.c"
    outputs = layer.output.count
    return Call(
        layer=layer,
        function="cm_depthwise_conv2d",
        c_type="cm_depthwise_layer",
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        parts=["common/depthwise.c", source, "copy", "rescale"],
        kernel=micro.name,
        readings=[Reading(layer.input, window, channelwise=multiplier == 1)],
        tilings=_tilings(target, micro, window),
        cycles=cycles(target, {"filter.product": outputs * taps, "rescale.output": outputs}),
        restart_cycles=cycles(target, {"restart.call": 1, "restart.channel": op.channels}),
        tile_multiple=micro.pixels,
    )
