"""Convolutions and linear layers whose input, weights or output is int16."""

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
    Tiling,
    window_fields,
)
from cortex_m.kernels.counting.convolution import ConvolutionCounter
from cortex_m.kernels.families import shared, wide
from cortex_m.kernels.families.convolution import GEMM_FN, gemms_for_shape, int8_gemms, tile_sizes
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
    flag,
    offset,
)
from cortex_m.kernels.packing import WideLayout
from cortex_m.kernels.registry import kernel
from cortex_m.ops.convolution import Conv2d, Linear, Weighted, Widths
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

WIDE_GEMM_FN = RoutineKind(
    "cm_wide_gemm_fn",
    "const cm_gemm *gemm",
    {
        "pixels": "of its tile",
        "channels": "of its tile",
        "weight_bytes": "1 or 2",
        "sum_words": wide.SUM_WORDS,
        "depth_multiple": "that the depth is padded to",
        "only_depth": "or 0 for any",
        "work_per_depth": "bytes",
        **shared.NIBBLES,
    },
    table="WIDE_GEMMS",
    note="For int16 patches. Its name gives the bits of its inputs (x) and of its weights (w).",
)

_Isa = Literal["portable", "dsp", "helium"]


def _packing(isa: _Isa, shape: str, weight_bytes: int, sum_words: int) -> WideLayout:
    if isa == "portable":
        if weight_bytes == 1:
            return WideLayout(4, 1, 4, encoding="unsigned")
        return WideLayout(4 if sum_words == 1 else 1, 1, 4, weight_bytes=2)
    channels = 4 if shape == "gemv" else 2
    if isa == "helium":
        return WideLayout(channels, 8, 8, weight_bytes=weight_bytes)
    depth_multiple = 8 if shape == "gemv" else 4
    if weight_bytes == 1:
        return WideLayout(channels, 2, depth_multiple, arrangement="alternating")
    return WideLayout(channels, 2, depth_multiple, weight_bytes=2)


def _gemm_name(isa: str, shape: str, weight_bytes: int, sum_words: int, only_depth: int = 0) -> str:
    suffix = "_long" * (sum_words == 2) + f"_k{only_depth}" * (only_depth > 0)
    return f"cm_{isa}_{shape}_x16w{8 * weight_bytes}{suffix}"


def _gemm(isa: _Isa, shape: str, weight_bytes: int, sum_words: int, only_depth: int = 0) -> Routine:
    packing = _packing(isa, shape, weight_bytes, sum_words)
    pixels = 1 if isa == "portable" or shape == "gemv" else 3 if sum_words == 1 else 2
    sources = [f"{isa}/gemm_s16_{isa}.S", "portable/host_twins_s16.c"]
    return Routine(
        _gemm_name(isa, shape, weight_bytes, sum_words, only_depth),
        WIDE_GEMM_FN,
        {
            "pixels": pixels,
            "channels": packing.channels,
            "weight_bytes": weight_bytes,
            "sum_words": sum_words,
            "depth_multiple": packing.depth_multiple,
            "only_depth": only_depth,
            "work_per_depth": 2 * pixels if (isa, shape) == ("dsp", "gemm") else 0,
        },
        sources=["portable/gemm_s16_portable.c"] if isa == "portable" else sources,
        isa=isa,
        packing=packing,
    )


_SHAPES: dict[_Isa, tuple[str, ...]] = {
    "portable": ("gemm",),
    "dsp": ("gemm", "gemv"),
    "helium": ("gemm", "gemv"),
}
WIDE_GEMMS = [
    *(
        _gemm(isa, shape, weight_bytes, sum_words)
        for isa, shapes in _SHAPES.items()
        for shape in shapes
        for weight_bytes in (1, 2)
        for sum_words in (1, 2)
    ),
    *(_gemm("helium", "gemm", 1, 1, depth) for depth in (16, 32, 64)),
]


def _kernel(name: str) -> Term:
    """A property of whichever micro-kernel the layer has."""
    return choose(it.gemm, getattr(it.gemm, name), getattr(it.int8_gemm, name))


_window, _widths = it.window, it.widths
_products = _window.y.kernel * _window.x.kernel * it.group_inputs
_group_weights = rounded_up(it.group_outputs, _kernel("channels")) * it.depth
_reads_all_in_place = all_of(
    it.pointwise, it.gemm_pixels == 1, it.depth == _products, _widths.input == _widths.staged
)

WIDE_CONV2D_LAYER = Structure(
    "cm_wide_conv2d_layer",
    [
        Inline("window", shared.WINDOW),
        Inline("widths", wide.WIDTHS),
        count("groups"),
        count("group_inputs"),
        count("group_outputs"),
        Array("weights", INT8, it.groups * it.group_weight_bytes, alignment=4),
        count("depth"),
        count("group_weight_bytes"),
        RoutinePointer("gemm", WIDE_GEMM_FN, optional=True),
        RoutinePointer("int8_gemm", GEMM_FN, optional=True, note="instead, for int8 by int8"),
        count("gemm_pixels", note="the micro-kernel's tile"),
        Inline(
            "rescale", wide.WIDE_RESCALE, {"channels": it.groups * rounded_up(it.group_outputs, 8)}
        ),
        flag("pointwise", "1 if each input pixel is its own patch"),
        count("tile_pixels", most=LARGEST_TILE),
        count("tile_channels", most=LARGEST_TILE),
        offset("gathered_pixels"),
        offset("patches_offset", "this and the next are into scratch, which starts with sums"),
        offset("work_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        wide.strides_hold(_widths.input, _widths.output),
        Requires(
            all_of(
                it.gemm + it.int8_gemm == 1,
                _widths.staged == 1 + it.gemm,
                _widths.weight == choose(it.gemm, it.gemm.weight_bytes, 1),
                it.rescale.run.sum_words == choose(it.gemm, it.gemm.sum_words, 1),
            ),
            "the micro-kernel does not suit the elements",
        ),
        Requires(
            (it.groups * it.group_inputs == _window.input_channels)
            & (it.groups * it.group_outputs == _window.output_channels),
            "the groups do not divide the channels",
        ),
        Requires(
            all_of(
                it.depth == rounded_up(_products, _kernel("depth_multiple")),
                it.depth >= it.int8_gemm.least_depth,
                implies(_kernel("only_depth"), it.depth == _kernel("only_depth")),
                it.group_weight_bytes
                == shared.weight_bytes(_group_weights, _kernel("nibbles")) * _widths.weight,
                it.gemm_pixels == _kernel("pixels"),
            ),
            "the weights do not match their packing",
        ),
        Requires(
            implies(it.pointwise, shared.is_identity(_window.y) & shared.is_identity(_window.x)),
            "the window is not pointwise",
        ),
        Requires(
            all_of(
                it.tile_pixels % it.gemm_pixels == 0,
                it.tile_channels % 8 == 0,
                it.gathered_pixels % it.gemm_pixels == 0,
                it.gathered_pixels <= it.tile_pixels,
                (it.gathered_pixels > 0) | _reads_all_in_place,
                it.patches_offset >= wide.SUM_BYTES * it.tile_pixels * it.tile_channels,
                it.patches_offset % 4 == 0,
                it.work_offset
                >= it.patches_offset + it.gathered_pixels * it.depth * _widths.staged,
                it.work_offset % 4 == 0,
            ),
            "the tiles do not fit their scratch",
        ),
    ],
)

CONV2D_WIDE = Function(
    "cm_conv2d_wide",
    WIDE_CONV2D_LAYER,
    [
        *wide.window_operands(_widths.input, _widths.output),
        Scratch(it.work_offset + _kernel("work_per_depth") * it.depth),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/conv2d_wide.c"],
    uses=[shared.COPY_BLOCK, shared.FILL, wide.WIDEN_BLOCK],
    requires=[shared.ROWS_IN_RANGE, shared.takes_one_pass(_kernel("nibbles"), it.group_outputs)],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def _gemms(isa: str, window: Window, widths: Widths, matrix: np.ndarray) -> list[Routine]:
    if wide.multiplies_int8(widths):
        return int8_gemms(isa, window, matrix)
    needed = isa, widths.weights.itemsize, wide.sum_words(widths)
    gemms = [x for x in WIDE_GEMMS if (x.isa, x["weight_bytes"], x["sum_words"]) == needed]
    return gemms_for_shape(gemms, window)


def _tiling(gemm: Routine, window: Window, widths: Widths, pixels: int, channels: int) -> Tiling:
    depth = round_up(window.depth, gemm["depth_multiple"])
    outputs = window.output_channels // window.groups
    gathered = pixels
    if _reads_in_place(window, widths):  # only the last few pixels are copied, if any
        gathered = 0 if gemm["pixels"] == 1 and depth == window.depth else gemm["pixels"]
    patches_offset = 4 * wide.sum_words(widths) * pixels * channels
    work_offset = patches_offset + round_up(gathered * depth * wide.staged_bytes(widths), 4)
    return Tiling(
        scratch_bytes=work_offset + gemm["work_per_depth"] * depth,
        fields={
            "tile_pixels": pixels,
            "tile_channels": channels,
            "gathered_pixels": gathered,
            "patches_offset": patches_offset,
            "work_offset": work_offset,
        },
        lookback=0 if channels >= outputs and window.groups == 1 else pixels,
    )


def _reads_in_place(window: Window, widths: Widths) -> bool:
    return window.is_pointwise and widths.input.itemsize == wide.staged_bytes(widths)


def wide_call(op: Weighted, layer: Layer, target: Target, gemm: Routine, rescale: Fields) -> Call:
    window, widths = op.window(layer.input.shape), op.widths(layer.input)

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        groups = [gemm.layout.pack(part) for part in np.split(op.weights.matrix, window.groups)]
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "widths": wide.widths_fields(widths, widths.weights.itemsize),
            "groups": window.groups,
            "group_inputs": window.input_channels // window.groups,
            "group_outputs": window.output_channels // window.groups,
            "weights": np.concatenate(groups),
            "depth": gemm.layout.padded_depth(window.depth),
            "group_weight_bytes": len(groups[0]),
            "int8_gemm" if wide.multiplies_int8(widths) else "gemm": gemm,
            "gemm_pixels": gemm["pixels"],
            "rescale": rescale,
            "pointwise": int(window.is_pointwise),
            **tiling.fields,
        }

    staging, finishing = wide.staging(target, widths), partial(wide.rescale_counts, target, rescale)
    return Call(
        layer=layer,
        function=CONV2D_WIDE,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=gemm.short_name,
        readings=[Reading(layer.input, window)],
        tilings=tile_sizes(partial(_tiling, gemm, window, widths), gemm, window, op.has_nibbles),
        cost=Cost(target, ConvolutionCounter("conv2d_wide", window, gemm, staging, finishing)),
    )


@kernel(Conv2d, Linear)
def wide_matrix_product(op: Weighted, layer: Layer, target: Target) -> list[Call]:
    window, widths = op.window(layer.input.shape), op.widths(layer.input)
    if widths.are_plain:
        return []
    rescale = wide.rescale_fields(op, widths, window.groups)
    gemms = _gemms(target.isa, window, widths, op.weights.matrix)
    return [wide_call(op, layer, target, gemm, rescale) for gemm in gemms]
