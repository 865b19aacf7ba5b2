"""Convolutions and linear layers, as matrix products: gather patches, multiply, rescale."""

from functools import lru_cache

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Fields,
    Reading,
    Slot,
    Strides,
    Symbol,
    Tiling,
    stride_of,
    window_fields,
    worth_having,
)
from cortex_m.kernels.costs import cycles
from cortex_m.kernels.families.elementwise import add_parts, add_record, add_span
from cortex_m.kernels.families.rescale import rescale_fields
from cortex_m.kernels.micro import MicroKernel, choose_gemm
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import MOST_PIXELS, even_splits, parts_of
from cortex_m.ops.convolution import Conv2d, Linear, Weighted
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target


def _tiling(
    target: Target, gemm: MicroKernel, window: Window, fused_add: bool, pixels: int, channels: int
) -> Tiling:
    depth, outputs = gemm.layout.padded_depth(window.depth), window.output_channels // window.groups
    gathered = pixels
    if window.is_pointwise:  # only the last few pixels are copied, if any
        gathered = 0 if gemm.pixels == 1 and depth == window.depth else gemm.pixels
    patches_offset = 4 * pixels * channels
    work_offset = patches_offset + round_up(gathered * depth, 4)
    result_offset = work_offset + gemm.work_per_depth * depth

    tiles, passes = parts_of(window.pixels, pixels) * window.groups, parts_of(outputs, channels)
    counts = {
        "gather.tile": tiles * (not window.is_pointwise),
        "micro.call": tiles * passes,
        "gemm.channel": tiles * outputs,
        # Every pass over the channels takes in its pixels afresh.
        "gemm.pixel": passes * window.pixels,
        "gemm.reloaded": passes * window.pixels * depth,
    }
    return Tiling(
        scratch_bytes=result_offset + pixels * channels * fused_add,
        cycles=cycles(target, counts),
        fields={
            "tile_pixels": pixels,
            "tile_channels": channels,
            "gathered_pixels": gathered,
            "patches_offset": patches_offset,
            "work_offset": work_offset,
            "result_offset": result_offset,
        },
        # A tile is read whole before it is written, unless its channels take several passes.
        lookback=0 if passes * window.groups == 1 else pixels,
    )


@lru_cache(maxsize=4096)
def _tilings(
    target: Target, gemm: MicroKernel, window: Window, fused_add: bool
) -> tuple[Tiling, ...]:
    most = min(MOST_PIXELS, round_up(window.pixels, gemm.pixels))
    return worth_having(
        [
            _tiling(target, gemm, window, fused_add, pixels, channels)
            for pixels in range(gemm.pixels, most + 1, gemm.pixels)
            for channels in even_splits(window.output_channels // window.groups, 8, 512)
        ]
    )


@kernel(Conv2d, Linear)
def matrix_product(op: Weighted, layer: Layer, target: Target) -> Call:
    (x, residual), window = layer.operands, op.window(layer.input.shape)
    gemm = choose_gemm(target.isa, window, op.weights.matrix)
    depth = gemm.layout.padded_depth(window.depth)
    groups = [gemm.layout.pack(part) for part in np.split(op.weights.matrix, window.groups)]
    constants = {"weights": np.concatenate(groups), "rescale": rescale_fields(op, window.groups)}

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        fields = {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            **constants,
            **tiling.fields,
            "groups": window.groups,
            "group_inputs": window.input_channels // window.groups,
            "group_outputs": window.output_channels // window.groups,
            "depth": depth,
            "group_weight_bytes": len(groups[0]),
            "gemm": Symbol(f"cm_{gemm.name}"),
            "gemm_pixels": gemm.pixels,
            "pointwise": int(window.is_pointwise),
        }
        if op.add and residual:
            fields["add"], fields["add_span"] = add_record(op.add), add_span(op.add)
            fields["residual_stride"] = stride_of(residual, strides)
        return fields

    outputs = layer.output.count
    call = Call(
        layer=layer,
        function="cm_conv2d",
        c_type="cm_conv2d_layer",
        arguments=[x, residual, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        parts=["common/conv2d.c", gemm.family, "copy", "rescale"],
        kernel=gemm.name,
        readings=[Reading(layer.input, window)],
        tilings=_tilings(target, gemm, window, op.add is not None),
        cycles=cycles(target, {"gemm.product": outputs * depth, "rescale.output": outputs}),
        restart_cycles=cycles(target, {"restart.call": 1, "restart.channel": op.channels}),
        tile_multiple=gemm.pixels,
    )
    if op.add and residual:
        same = Window.of_pixels(window.output_shape)
        call.readings.append(Reading(residual, same, elementwise=True, ordered=False))
        call.parts += add_parts(op.add)
    elif window.pixels == window.groups == 1 and window.is_pointwise:
        call.function, call.parts[0] = "cm_linear_row", "common/linear_row.c"
        call.arguments = [x, layer.output, Slot.SCRATCH]
    return call
