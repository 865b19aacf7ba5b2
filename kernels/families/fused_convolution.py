"""Convolutions and linear layers on DSP cores, as matrix products that rescale their own sums."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Slot, Strides, Tiling, window_fields
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.convolution import gathering_counts
from cortex_m.kernels.counting.copying import Staging, copy_counts
from cortex_m.kernels.families import fused, shared
from cortex_m.kernels.families.convolution import can_borrow
from cortex_m.kernels.families.fused import Fused
from cortex_m.kernels.families.rescale import LARGEST_TILE
from cortex_m.kernels.formulas import all_of, choose, implies, it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    Array,
    Function,
    Inline,
    Int,
    Reads,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Scratch,
    Structure,
    WorkingPointer,
    Writes,
    count,
    flag,
    offset,
)
from cortex_m.kernels.packing import Bytes, Layout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import MOST_PIXELS, parts_of, sizes_of_parts, whole_windows
from cortex_m.ops.convolution import Conv2d, Linear, Weighted
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

FUSED = Structure(
    "cm_fused",
    [
        Int("patch_stride", note="the assembly loads the first six together"),
        Int("output_stride"),
        Int("channels"),
        Int("depth", note="a multiple of 4"),
        WorkingPointer("work", "void", note="4 * depth + 8 bytes, for a tile of two pixels"),
        WorkingPointer("weights", "const int8_t"),
        WorkingPointer("patches", "const int8_t"),
        WorkingPointer("output", "int8_t"),
        Int("pixels"),
        Int("multiplier", note="this and the next, unless each channel has its own"),
        Int("shift"),
        Int("offset"),
    ],
    assembly_prefix="FUSED",
    note="output[pixel][channel] = rescale(patches[pixel] . weights[channel]), for exactly these "
    "pixels and channels. families/fused.py gives the rescaling.",
)
FUSED_FN = RoutineKind(
    "cm_fused_fn",
    "const cm_fused *gemm",
    {
        "pixels": "of its tile",
        "is_signed": "1 if it is right below the zero point too; with neither, its shift is fixed",
        "own_scales": "1 if each channel's scale is among the weights",
    },
    table="FUSED_GEMMS",
)

_SHAPES = {1: "single", 2: "pair"}
# By pixels, whether it is ordered for dual issue, whether it is signed, and whether it has scales.
FUSED_GEMMS = {
    (pixels, dual, signed, scales): Routine(
        f"cm_fused_{_SHAPES[pixels]}{'_dual' * dual}{'_signed' * signed}{'_scales' * scales}",
        FUSED_FN,
        {"pixels": pixels, "is_signed": signed, "own_scales": scales},
        sources=[f"dsp/fused_{_SHAPES[pixels]}_dsp.S", "dsp/cm_fused.inc", fused.TWINS],
        isa="dsp",
    )
    for pixels, dual, signed, scales in product(_SHAPES, *[(False, True)] * 3)
}

_window, _kernel, _last = it.window, it.multiply, it.multiply_last
_products = _window.y.kernel * _window.x.kernel * it.group_inputs
_block_bytes = 4 * it.depth + choose(_kernel.own_scales, 36, 16)

CONV2D_FUSED_LAYER = Structure(
    "cm_conv2d_fused_layer",
    [
        Inline("window", shared.WINDOW),
        count("groups"),
        count("group_inputs"),
        count("group_outputs"),
        Array("weights", INT8, it.groups * it.group_weight_bytes, alignment=4),
        count("depth"),
        count("group_weight_bytes"),
        RoutinePointer("multiply", FUSED_FN),
        RoutinePointer("multiply_last", FUSED_FN, optional=True, note="for an odd pixel"),
        shared.MULTIPLIER,
        Int("shift", 0, fused.LONGEST_SHIFT),
        Int("offset", -255, 255),
        Inline("finishing", fused.FINISHING),
        flag("pointwise", "1 if each input pixel is its own patch"),
        count("tile_pixels", most=LARGEST_TILE),
        offset("gathered_pixels"),
        offset("patches_offset", "this and the next are into scratch, which starts with work"),
        offset("result_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        Requires(
            (it.groups * it.group_inputs == _window.input_channels)
            & (it.groups * it.group_outputs == _window.output_channels),
            "the groups do not divide the channels",
        ),
        Requires(
            all_of(
                it.depth == rounded_up(_products, 4),
                it.group_weight_bytes == rounded_up(it.group_outputs, 4) // 4 * _block_bytes,
                implies(_last, (_last.pixels == 1) & (_last.own_scales == _kernel.own_scales)),
            ),
            "the weights do not match their packing",
        ),
        Requires(
            implies(it.pointwise, shared.is_identity(_window.y) & shared.is_identity(_window.x)),
            "the window is not pointwise",
        ),
        Requires(
            all_of(
                (it.gathered_pixels > 0) | (it.pointwise & (it.depth == _products)),
                it.patches_offset >= (_kernel.pixels - 1) * (4 * it.depth + 8),
                it.result_offset >= it.patches_offset + it.gathered_pixels * it.depth,
            ),
            "the tiles do not fit their scratch",
        ),
    ],
)

CONV2D_FUSED = Function(
    "cm_conv2d_fused",
    CONV2D_FUSED_LAYER,
    [
        shared.window_input(),
        fused.RESIDUAL,
        shared.window_output(),
        Scratch(it.result_offset + it.finishing.add * it.tile_pixels * it.group_outputs),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/conv2d_fused.c"],
    uses=[shared.COPY_BLOCK, shared.FILL, fused.CLAMP_PIXELS, fused.ADD_RESIDUAL],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
)

LINEAR_FUSED = Function(
    "cm_linear_fused",
    CONV2D_FUSED_LAYER,
    [Reads("input", INT8, it.depth), Writes("output", INT8, it.group_outputs)],
    sources=["common/linear_fused.c"],
    uses=[fused.CLAMP_PIXELS],
    requires=[Requires(_kernel.pixels == 1, "the layer is not a plain linear one")],
    tolerates_overlap=True,
    note="The same with less to set up, for one pixel that is its own patch, one group and no "
    "residual.",
)


# ---- From layers to calls ----

_PAIRED = Layout(2, 4, 4, "paired", "borrowed")
_MOST_LEAD = 7  # for the odd sums' factor to fit an int16
_DEPTH_OF_A_PASS = 32  # of a micro-kernel's unrolled loop


def _packed(constants: Fused, channels: slice) -> Bytes:
    """For each four channels: their weights, and then what portable/fused_twins.c lists."""

    def by_block(values: np.ndarray) -> np.ndarray:
        own = values[channels]
        padded = np.pad(own, [(0, -len(own) % 4)] + [(0, 0)] * (own.ndim - 1))
        return padded.reshape(-1, 4, *own.shape[1:])

    matrix, words = by_block(constants.matrix), by_block(constants.bias)
    blocks = len(matrix)
    # A word holds two channels at two k, and the block's two words for those k are neighbours.
    pairs = _PAIRED.pack(matrix.reshape(4 * blocks, -1)).reshape(blocks, 2, -1, 4)
    if constants.has_own_scales:
        words = np.stack([words, by_block(constants.multiplier)], -1).reshape(blocks, 8)
        shifts = by_block(constants.shift).astype(np.int8).view(np.int32)
        words = np.hstack([words[:, :2], shifts, words[:, 2:]])
    return np.hstack([pairs.swapaxes(1, 2).reshape(blocks, -1), words.view(np.int8)]).ravel()


def _has_whole_rows(window: Window) -> bool:
    """As in the C, for a dense input."""
    x = window.x
    is_row = (x.output, x.padding, x.kernel, x.dilation) == (1, 0, x.input, 1)
    return is_row and window.y.dilation == window.groups == 1 and window.depth % 4 == 0


@dataclass(frozen=True)
class _Choice:
    """Of micro-kernels for one layer."""

    op: Weighted
    layer: Layer
    window: Window
    target: Target
    constants: Fused
    pixels: int
    is_dual: bool
    has_last: bool = False

    def routine(self, pixels: int) -> Routine:
        constants = self.constants
        return FUSED_GEMMS[pixels, self.is_dual, constants.is_signed, constants.has_own_scales]

    @property
    def depth(self) -> int:
        return round_up(self.window.depth, 4)

    @property
    def outputs(self) -> int:
        return self.window.output_channels // self.window.groups

    @property
    def is_one_row(self) -> bool:
        window = self.window
        is_plain = window.is_pointwise and self.depth == window.depth and not self.op.add
        return is_plain and window.pixels == window.groups == 1

    def tiling(self, pixels: int) -> Tiling:
        window, gathered = self.window, pixels
        if window.is_pointwise:
            gathered = self.pixels * (self.depth != window.depth)
        elif _has_whole_rows(window):  # unless the input turns out to have gaps
            gathered = self.pixels
        patches_offset = (self.pixels - 1) * (4 * self.depth + 8)
        result_offset = patches_offset + gathered * self.depth
        # Two pixels are read whole before they are written, and one is not.
        lookback = int(self.pixels == 1 or self.has_last)
        return Tiling(
            scratch_bytes=result_offset + pixels * self.outputs * bool(self.op.add),
            fields={
                "tile_pixels": pixels,
                "gathered_pixels": gathered,
                "patches_offset": patches_offset,
                "result_offset": result_offset,
            },
            lookback=lookback if window.groups == 1 else pixels,
        )

    def tilings(self) -> list[Tiling]:
        window = self.window
        is_in_place = window.is_pointwise or _has_whole_rows(window)
        if is_in_place and window.groups == 1 and not self.op.add:
            return [self.tiling(LARGEST_TILE)]
        most = min(MOST_PIXELS, round_up(window.pixels, self.pixels))
        return [self.tiling(pixels) for pixels in range(self.pixels, most + 1, self.pixels)]

    def _product_counts(self, tile_pixels: int, pixels: int) -> Counts:
        """Of one call of a micro-kernel."""
        name = f"fused_{_SHAPES[tile_pixels]}{'_dual' * self.is_dual}"
        sweeps = parts_of(pixels, tile_pixels)
        blocks = sweeps * parts_of(self.outputs, 4)
        counts = {
            "call": 1,
            "sweep": sweeps,
            "sweep_depth": sweeps * self.depth * (tile_pixels > 1),
            "block": blocks,
            "block_depth": blocks * self.depth,
            "block_loop": blocks * (parts_of(self.depth, _DEPTH_OF_A_PASS) - 1),
            "signed_block": blocks * self.constants.is_signed,
            "scaled_block": blocks * self.constants.has_own_scales,
        }
        return {f"{name}.{event}": times for event, times in counts.items()}

    def _tiles(self, tiling: Tiling, rows: int) -> tuple[list[tuple[int, float]], Counts]:
        """Their sizes, each with how many have it, and the events of bringing their patches."""
        window, pixels = self.window, rows * self.window.x.output
        tile, gathered = tiling.fields["tile_pixels"], tiling.fields["gathered_pixels"]
        counts: Counts = {}
        if window.is_pointwise:
            copied = min(pixels, parts_of(self.depth - window.depth, window.input_channels))
            copies = sizes_of_parts(copied, gathered or 1)
            for size, times in copies:
                each = copy_counts(self.target, 1, size, window.depth, window.depth)
                add_counts(counts, each, times)
            return [*sizes_of_parts(pixels - copied, tile), *copies], counts
        tiles: list[tuple[int, float]] = [*sizes_of_parts(pixels, gathered)]
        if _has_whole_rows(window):
            y, inside = window.y, whole_windows(window.y)
            borders = round_up(inside.start, gathered), y.output - inside.stop
            share = rows / y.output
            outside = min(y.output, sum(borders))
            tiles = [(size, n * share) for x in borders for size, n in sizes_of_parts(x, gathered)]
            run = min(rows, y.output - outside, tile)
            tiles += [(run, (y.output - outside) * share / run)] if run else []
            counts["conv2d_fused.whole_rows"] = sum(times for _, times in tiles)
            pixels = round(outside * share)
        staging, gathered_rows = Staging(self.target), pixels / window.x.output
        counts["conv2d_fused.gathered_tile"] = parts_of(pixels, gathered)
        counts |= gathering_counts(
            "conv2d_fused", window, staging, self.depth, gathered, gathered_rows
        )
        return tiles, counts

    def counts(self, tiling: Tiling, rows: int) -> Counts:
        if self.is_one_row:
            clamping = fused.clamp_counts(self.op.clamp, 1, 1, self.outputs)
            return {"linear_fused.call": 1} | self._product_counts(1, 1) | clamping
        tiles, group = self._tiles(tiling, rows)
        for size, times in tiles:
            last = size % 2 * self.has_last
            for tile_pixels, pixels in ((self.pixels, size - last), (1, last)):
                if pixels:
                    add_counts(group, self._product_counts(tile_pixels, pixels), times)
            runs = size if self.window.groups > 1 else 1
            each = fused.finishing_counts(self.op, self.target, 1, runs, size * self.outputs)
            add_counts(group, each | {"conv2d_fused.tile": 1}, times)
        counts: Counts = {"conv2d_fused.call": 1}
        add_counts(counts, group, self.window.groups)
        return counts


def _describe(choice: _Choice, strides: Strides, tiling: Tiling) -> Fields:
    op, layer, window, constants = choice.op, choice.layer, choice.window, choice.constants
    starts = range(0, window.output_channels, choice.outputs)
    groups = [_packed(constants, slice(start, start + choice.outputs)) for start in starts]
    return {
        "window": window_fields(window, layer, strides, op.input_zero_point),
        "groups": window.groups,
        "group_inputs": window.input_channels // window.groups,
        "group_outputs": choice.outputs,
        "weights": np.concatenate(groups),
        "depth": choice.depth,
        "group_weight_bytes": len(groups[0]),
        "multiply": choice.routine(choice.pixels),
        "multiply_last": choice.routine(1) if choice.has_last else None,
        "multiplier": int(constants.multiplier[0]),
        "shift": int(constants.shift[0]),
        "offset": constants.offset,
        "finishing": fused.finishing_fields(op, layer, strides),
        "pointwise": int(window.is_pointwise),
        **tiling.fields,
    }


def _call(choice: _Choice) -> Call:
    layer, function = choice.layer, CONV2D_FUSED
    arguments = [*layer.operands, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS]
    if choice.is_one_row:
        function, arguments = LINEAR_FUSED, [layer.input, layer.output]
    return Call(
        layer=layer,
        function=function,
        arguments=arguments,
        describe=partial(_describe, choice),
        kernel=choice.routine(choice.pixels).short_name,
        readings=fused.readings_of(layer, choice.window),
        tilings=choice.tilings(),
        cost=Cost(choice.target, choice.counts),
        needs_room=True,
    )


@kernel(Conv2d, Linear)
def fused_product(op: Weighted, layer: Layer, target: Target) -> list[Call]:
    constants = fused.fused_constants(op, layer, target)
    if not (constants and can_borrow(constants.matrix)):
        return []
    if not constants.has_own_scales:
        constants = constants.for_fixed_shift(_MOST_LEAD)
    window = op.window(layer.input.shape)
    shapes = [(1, False)] if window.pixels == 1 else [(2, False)]
    if 1 < window.pixels < MOST_PIXELS and window.pixels % 2:
        shapes.append((2, True))
    return [
        _call(_Choice(op, layer, window, target, constants, pixels, is_dual, has_last))
        for (pixels, has_last), is_dual in product(shapes, (False, True))
    ]
