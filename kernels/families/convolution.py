"""Convolutions and linear layers, as matrix products: gather patches, multiply, rescale."""

from collections.abc import Callable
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
    stride_of,
    window_fields,
)
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.counting.convolution import ConvolutionCounter
from cortex_m.kernels.counting.copying import Staging
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.elementwise import (
    ADD_PARAMETERS,
    SPAN_FN,
    add_fields,
    add_span,
    span_counts,
)
from cortex_m.kernels.families.rescale import LARGEST_TILE, RESCALE, rescale_counts, rescale_fields
from cortex_m.kernels.formulas import all_of, choose, implies, it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    Array,
    Function,
    Inline,
    Int,
    Pointer,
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
from cortex_m.kernels.tiles import (
    MOST_PIXELS,
    even_splits,
)
from cortex_m.ops.convolution import Conv2d, Linear, Weighted
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

GEMM = Structure(
    "cm_gemm",
    [
        WorkingPointer("patches", "const int8_t"),
        Int("patch_stride"),
        WorkingPointer("weights", "const int8_t"),
        Int("depth", note="padded, with zero weights, to the micro-kernel's multiple"),
        WorkingPointer("sums", "int32_t"),
        Int("sums_stride", note="in sums"),
        Int("pixels"),
        Int("channels"),
        WorkingPointer("work", "void"),
    ],
    assembly_prefix="GEMM",
    note="sums[pixel][channel] = patches[pixel] . weights[channel]. A micro-kernel rounds `pixels` "
    "and `channels` up to its tile, and reads and writes that far.",
)

GEMM_FN = RoutineKind(
    "cm_gemm_fn",
    "const cm_gemm *gemm",
    {
        "pixels": "of its tile",
        "channels": "of its tile",
        "depth_multiple": "that the depth is padded to",
        "only_depth": "or 0 for any",
        "work_per_depth": "bytes",
        "least_depth": "once padded",
        **shared.NIBBLES,
    },
    table="GEMMS",
)


def _gemm(
    isa: Literal["portable", "dsp", "helium"],
    shape: str,
    suffix: str,
    packing: Layout,
    **properties: int,
) -> Routine:
    tile = {"channels": packing.channels, "depth_multiple": packing.depth_multiple}
    sources = [f"{isa}/{shape}_{isa}.S", "portable/host_twins.c"]
    return Routine(
        f"cm_{isa}_{shape}{suffix}",
        GEMM_FN,
        {"pixels": 1} | tile | properties,
        sources=["portable/gemm_portable.c"] if isa == "portable" else sources,
        isa=isa,
        packing=packing,
    )


GEMMS = [
    _gemm("portable", "gemm", "", Layout(4, 1, 4, encoding="unsigned")),
    _gemm("dsp", "gemm", "", Layout(2, 4, 4, "paired", "borrowed"), pixels=3, work_per_depth=6),
    _gemm("dsp", "gemm", "_exact", Layout(2, 4, 4, "paired"), pixels=3, work_per_depth=6),
    _gemm("dsp", "gemv", "", Layout(4, 4, 8, "paired", "borrowed")),
    _gemm("dsp", "gemv", "_exact", Layout(4, 4, 8, "paired")),
    _gemm("helium", "gemm", "", Layout(2, 16, 16), pixels=3, least_depth=32),
    *(
        _gemm("helium", "gemm", f"_k{depth}", Layout(2, 16, 16), pixels=3, only_depth=depth)
        for depth in (16, 32, 48, 64, 80, 96, 128, 144, 256, 288)
    ),
    _gemm("helium", "gemv", "", Layout(4, 16, 16)),
    *(
        _gemm("helium", "gemv", f"_k{depth}", Layout(4, 16, 16), only_depth=depth)
        for depth in (64, 128)
    ),
]

_window, _kernel = it.window, it.gemm
_products = _window.y.kernel * _window.x.kernel * it.group_inputs
_group_weights = rounded_up(it.group_outputs, _kernel.channels) * it.depth
_reads_all_in_place = all_of(it.pointwise, _kernel.pixels == 1, it.depth == _products)

CONV2D_LAYER = Structure(
    "cm_conv2d_layer",
    [
        Inline("window", shared.WINDOW),
        count("groups"),
        count("group_inputs"),
        count("group_outputs"),
        Array("weights", INT8, it.groups * it.group_weight_bytes, alignment=4),
        count("depth"),
        count("group_weight_bytes"),
        RoutinePointer("gemm", GEMM_FN),
        count("gemm_pixels", note="the micro-kernel's tile"),
        Inline("rescale", RESCALE, {"channels": it.groups * rounded_up(it.group_outputs, 8)}),
        Pointer(
            "add", ADD_PARAMETERS, optional=True, note="if not NULL: output = add(result, residual)"
        ),
        RoutinePointer("add_span", SPAN_FN, optional=True),
        offset("residual_stride"),
        flag("pointwise", "1 if each input pixel is its own patch"),
        count("tile_pixels", most=LARGEST_TILE),
        count("tile_channels", most=LARGEST_TILE),
        offset("gathered_pixels"),
        offset("patches_offset", "this and the rest are into scratch, which starts with sums"),
        offset("work_offset"),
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
                it.depth == rounded_up(_products, _kernel.depth_multiple),
                it.depth >= _kernel.least_depth,
                implies(_kernel.only_depth, it.depth == _kernel.only_depth),
                it.group_weight_bytes == shared.weight_bytes(_group_weights, _kernel.nibbles),
                it.gemm_pixels == _kernel.pixels,
            ),
            "the weights do not match their packing",
        ),
        Requires(implies(it.add, it.add_span.adds), "a residual needs a span that adds"),
        Requires(
            implies(it.pointwise, shared.is_identity(_window.y) & shared.is_identity(_window.x)),
            "the window is not pointwise",
        ),
        Requires(
            all_of(
                it.tile_pixels % _kernel.pixels == 0,
                it.tile_channels % 8 == 0,
                it.gathered_pixels % _kernel.pixels == 0,
                it.gathered_pixels <= it.tile_pixels,
                (it.gathered_pixels > 0) | _reads_all_in_place,
                it.patches_offset >= 4 * it.tile_pixels * it.tile_channels,
                it.work_offset >= it.patches_offset + it.gathered_pixels * it.depth,
                it.work_offset % 4 == 0,
                it.result_offset >= it.work_offset + _kernel.work_per_depth * it.depth,
            ),
            "the tiles do not fit their scratch",
        ),
    ],
)

_SCRATCH = Scratch(it.result_offset + it.add * it.tile_pixels * it.tile_channels)

CONV2D = Function(
    "cm_conv2d",
    CONV2D_LAYER,
    [
        shared.window_input(),
        Reads("residual", INT8, choose(it.add, shared.output_rows_bytes(it.residual_stride), 0)),
        shared.window_output(),
        _SCRATCH,
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/conv2d.c"],
    uses=[shared.COPY_BLOCK, shared.FILL],
    requires=[shared.ROWS_IN_RANGE, shared.takes_one_pass(_kernel.nibbles, it.group_outputs)],
    tolerates_overlap=True,
)


def _linear_row(name: str, *requires: Requires) -> Function:
    return Function(
        f"cm_{name}",
        CONV2D_LAYER,
        [Reads("input", INT8, it.group_inputs), Writes("output", INT8, it.group_outputs), _SCRATCH],
        sources=[f"common/{name}.c"],
        uses=[shared.COPY_BLOCK],
        requires=[
            Requires(
                all_of(it.pointwise, it.groups == 1, _kernel.pixels == 1, ~it.add),
                "the layer is not a plain linear one",
            ),
            *requires,
        ],
        tolerates_overlap=True,
        note="cm_conv2d with less to set up, for one pixel that is its own patch, one group and "
        "no residual.",
    )


LINEAR_ROW = _linear_row(
    "linear_row",
    Requires(_kernel.work_per_depth == 0, "the micro-kernel needs room to work in"),
    Requires(~_kernel.nibbles, "the micro-kernel is for 4-bit weights"),
)
LINEAR_ROW_W4 = _linear_row(
    "linear_row_w4", Requires(_kernel.nibbles == 1, "the micro-kernel is for int8 weights")
)


# ---- From layers to calls ----


def can_borrow(matrix: Bytes) -> bool:
    """Whether every sum fits the 24 bits, and every weight the byte, that borrowing leaves."""
    wide = matrix.astype(np.int32)
    return bool(wide.min() > -128 and np.abs(wide).sum(axis=1).max() * 128 < 1 << 23)


def gemms_for_shape(gemms: list[Routine], window: Window) -> list[Routine]:
    """Those of these that are worth weighing for the layer, with any made for its depth first."""
    widest = max(gemm["pixels"] for gemm in gemms)
    if window.pixels == 1:  # as `cm_linear_row` needs
        gemms = [gemm for gemm in gemms if gemm["pixels"] == 1]
    elif window.pixels % widest == 0 or window.pixels > MOST_PIXELS // 2:
        # A narrower tile fetches the weights more often, and the timing rules charge nothing for
        # reading flash. So it competes only where the widest would run partly empty.
        gemms = [gemm for gemm in gemms if gemm["pixels"] == widest]

    def takes_depth(gemm: Routine) -> bool:
        depth = gemm.layout.padded_depth(window.depth)
        return gemm["only_depth"] in (0, depth) and depth >= gemm.properties.get("least_depth", 0)

    return sorted(filter(takes_depth, gemms), key=lambda gemm: not gemm["only_depth"])


def int8_gemms(isa: str, window: Window, matrix: Bytes) -> list[Routine]:
    gemms = gemms_for_shape([gemm for gemm in GEMMS if gemm.isa == isa], window)
    exact = [gemm for gemm in gemms if gemm.layout.encoding != "borrowed"]
    return gemms if exact == gemms or can_borrow(matrix) else exact


def _tiling(gemm: Routine, window: Window, fused_add: bool, pixels: int, channels: int) -> Tiling:
    depth, outputs = gemm.layout.padded_depth(window.depth), window.output_channels // window.groups
    gathered = pixels
    if window.is_pointwise:  # only the last few pixels are copied, if any
        gathered = 0 if gemm["pixels"] == 1 and depth == window.depth else gemm["pixels"]
    patches_offset = 4 * pixels * channels
    work_offset = patches_offset + round_up(gathered * depth, 4)
    result_offset = work_offset + gemm["work_per_depth"] * depth
    return Tiling(
        scratch_bytes=result_offset + pixels * channels * fused_add,
        fields={
            "tile_pixels": pixels,
            "tile_channels": channels,
            "gathered_pixels": gathered,
            "patches_offset": patches_offset,
            "work_offset": work_offset,
            "result_offset": result_offset,
        },
        # A tile is read whole before it is written, unless its channels take several passes.
        lookback=0 if channels >= outputs and window.groups == 1 else pixels,
    )


def tile_sizes(
    make: Callable[[int, int], Tiling], gemm: Routine, window: Window, one_pass: bool
) -> TileSizes:
    step, outputs = gemm["pixels"], window.output_channels // window.groups
    pixels = range(step, min(MOST_PIXELS, round_up(window.pixels, step)) + 1, step)
    channels = [round_up(outputs, 8)] if one_pass else even_splits(outputs, 8, 512)
    return TileSizes(make, pixels, channels)


def gemm_call(op: Weighted, layer: Layer, target: Target, gemm: Routine, rescale: Fields) -> Call:
    (x, residual), window = layer.operands, op.window(layer.input.shape)
    depth = gemm.layout.padded_depth(window.depth)

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        groups = [gemm.layout.pack(part) for part in np.split(op.weights.matrix, window.groups)]
        fields = {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "weights": np.concatenate(groups),
            "rescale": rescale,
            **tiling.fields,
            "groups": window.groups,
            "group_inputs": window.input_channels // window.groups,
            "group_outputs": window.output_channels // window.groups,
            "depth": depth,
            "group_weight_bytes": len(groups[0]),
            "gemm": gemm,
            "gemm_pixels": gemm["pixels"],
            "pointwise": int(window.is_pointwise),
        }
        if op.add and residual:
            fields["add"], fields["add_span"] = add_fields(op.add), add_span(op.add)
            fields["residual_stride"] = stride_of(residual, strides)
        return fields

    is_one_row = window.pixels == window.groups == 1 and window.is_pointwise
    function, readings = CONV2D, [Reading(layer.input, window)]
    arguments = [x, residual, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS]
    if op.add and residual:
        same = Window.of_pixels(window.output_shape)
        readings.append(Reading(residual, same, elementwise=True, ordered=False))
    elif is_one_row and (op.has_nibbles or not gemm["work_per_depth"]):
        function = LINEAR_ROW_W4 if op.has_nibbles else LINEAR_ROW
        arguments = [x, layer.output, Slot.SCRATCH]
    one_pass = op.has_nibbles and function is CONV2D
    add = add_span(op.add) if op.add else None

    def finishing(tiles: int, passes: int, pixels: int, channels: int) -> Counts:
        counts = rescale_counts(target, rescale, tiles, passes, pixels, channels)
        if add:
            spans = tiles if window.groups == passes == 1 else passes * pixels
            counts["residual.pass"], counts["residual.span"] = tiles * passes, spans
            counts |= span_counts(target, add, spans, pixels * channels / spans)
        return counts

    counter = ConvolutionCounter(function.short_name, window, gemm, Staging(target), finishing)
    return Call(
        layer=layer,
        function=function,
        arguments=arguments,
        describe=describe,
        kernel=gemm.short_name,
        readings=readings,
        tilings=tile_sizes(partial(_tiling, gemm, window, add is not None), gemm, window, one_pass),
        cost=Cost(target, counter),
    )


@kernel(Conv2d, Linear)
def matrix_product(op: Weighted, layer: Layer, target: Target) -> list[Call]:
    if not op.widths(layer.input).are_plain:
        return []
    window = op.window(layer.input.shape)
    rescale = rescale_fields(op, window.groups, target)
    gemms = int8_gemms(target.isa, window, op.weights.matrix)
    return [gemm_call(op, layer, target, gemm, rescale) for gemm in gemms]
