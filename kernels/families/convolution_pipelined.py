"""Convolutions and linear layers on Helium's pipelined matrix product."""

from functools import partial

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
from cortex_m.kernels.counting.pipelined import Patches, PipelinedCounter
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.elementwise import (
    ADD_PARAMETERS,
    SPAN_FN,
    add_fields,
    add_span,
    span_counts,
)
from cortex_m.kernels.families.finishing import (
    FINISH_TRIPLES,
    FINISH_TRIPLES_FN,
    UNIT,
    Finishing,
    finish_field,
    in_units,
    raw_bias,
)
from cortex_m.kernels.families.rescale import LARGEST_TILE
from cortex_m.kernels.formulas import (
    Formula,
    Reference,
    all_of,
    choose,
    implies,
    it,
    rounded_up,
    smaller,
)
from cortex_m.kernels.interface import (
    INT8,
    Array,
    Define,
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
    count,
    offset,
)
from cortex_m.kernels.packing import Bytes, Layout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import MOST_PIXELS, even_splits
from cortex_m.ops.convolution import Conv2d, Linear, Weighted
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target

# ---- The interface ----

READ_AHEAD = 24  # bytes of weights, after the last pair's

TRIPLES = Structure(
    "cm_triples",
    [
        WorkingPointer("base", "const int8_t"),
        Int("pixels", note="rounded up to 3, for `offsets` and `sums` too"),
        WorkingPointer("offsets", "const int32_t", note="of each pixel's patch from `base`"),
        Int("depth", note="padded, with zero weights, to a multiple of 16"),
        Int("channels", note="a multiple of 8"),
        WorkingPointer("weights", "const int8_t", note="each pair's follow its two int32 biases"),
        WorkingPointer("sums", "int32_t"),
    ],
    assembly_prefix="TRIPLES",
    note="sums[pixel][channel] = bias[channel] + patch[pixel] . weights[channel].",
)

TRIPLES_FN = RoutineKind(
    "cm_triples_fn",
    "const cm_triples *tile",
    {"only_depth": "or 0 for any from 64 up, or with nibbles any at all", **shared.NIBBLES},
    table="TRIPLES",
)

_PAIRS = Layout(2, 16, 16)
MULTIPLIES = {
    depth: Routine(
        "cm_helium_triples" + f"_k{depth}" * (depth > 0),
        TRIPLES_FN,
        {"only_depth": depth},
        sources=["helium/triples_helium.S", "portable/host_twins_triples.c"],
        isa="helium",
        packing=_PAIRS,
    )
    for depth in (0, 16, 32, 48, 64, 80, 96, 128, 144, 256)
}


def takes_depth(multiply: Reference, depth: Formula) -> Formula:
    """In int8 weights."""
    return ~multiply.nibbles & choose(
        multiply.only_depth, depth == multiply.only_depth, depth >= 64
    )


PATCHES = [Define(f"CM_PATCHES_{patches.name}", patches.value) for patches in Patches]

_window, _x = it.window, it.window.x
_outputs = rounded_up(_window.output_channels, UNIT)
_channel_bytes = shared.weight_bytes(it.depth, it.multiply.nibbles) + 4
_column = _window.y.kernel * it.group_inputs
_strips = smaller((it.tile_pixels - 2) // _x.output + 2, it.tile_pixels)
_staged_bytes = choose(
    it.patches == Patches.IN_STRIPS.value,
    ((it.tile_pixels - _strips) * _x.stride + (_strips - 1) * _x.kernel) * _column + it.depth,
    choose(it.patches == Patches.GATHERED.value, it.tile_pixels, 3 * (it.depth > _column))
    * it.depth,
)

PIPELINED_LAYER = Structure(
    "cm_pipelined_layer",
    [
        Inline("window", shared.WINDOW),
        count("group_inputs", note="the input's channels, since there is one group"),
        count("depth"),
        Array("weights", INT8, _outputs * _channel_bytes + READ_AHEAD, alignment=4),
        RoutinePointer("multiply", TRIPLES_FN),
        RoutinePointer("finish_triples", FINISH_TRIPLES_FN),
        finish_field(it.finish_triples.per_channel, _outputs),
        Pointer(
            "add", ADD_PARAMETERS, optional=True, note="if not NULL: output = add(result, residual)"
        ),
        RoutinePointer("add_span", SPAN_FN, optional=True),
        offset("residual_stride"),
        Int(
            "patches", 0, len(Patches) - 1, note="a CM_PATCHES_*; strips order a window by columns"
        ),
        count("tile_pixels", most=LARGEST_TILE),
        count("tile_channels", most=LARGEST_TILE),
        offset("offsets_offset", "this and the rest are into scratch, which starts with sums"),
        offset("staged_offset"),
        offset("result_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        Requires(
            all_of(
                it.group_inputs == _window.input_channels,
                it.depth == rounded_up(_x.kernel * _column, 16),
                it.multiply.nibbles | takes_depth(it.multiply, it.depth),
            ),
            "the weights do not match their packing",
        ),
        Requires(implies(it.add, it.add_span.adds), "a residual needs a span that adds"),
        Requires(
            implies(
                it.patches == Patches.IN_PLACE.value,
                shared.is_identity(_window.y) & shared.is_identity(_x),
            )
            & implies(
                it.patches == Patches.IN_STRIPS.value, (_x.dilation == 1) & (_x.stride <= _x.kernel)
            ),
            "the window does not suit its patches",
        ),
        Requires(
            all_of(
                it.tile_pixels % 3 == 0,
                it.tile_channels % UNIT == 0,
                it.offsets_offset % 4 == 0,
                it.offsets_offset >= 4 * it.tile_pixels * it.tile_channels,
                it.staged_offset >= it.offsets_offset + 4 * (it.tile_pixels + 3),
                it.result_offset >= it.staged_offset + _staged_bytes,
            ),
            "the tiles do not fit their scratch",
        ),
    ],
)

_has_result = it.add | (_window.output_channels % UNIT > 0)
CONV2D_PIPELINED = Function(
    "cm_conv2d_pipelined",
    PIPELINED_LAYER,
    [
        shared.window_input(),
        Reads("residual", INT8, choose(it.add, shared.output_rows_bytes(it.residual_stride), 0)),
        shared.window_output(),
        Scratch(it.result_offset + _has_result * it.tile_pixels * it.tile_channels),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/conv2d_pipelined.c"],
    uses=[shared.COPY_BLOCK, shared.FILL],
    requires=[shared.ROWS_IN_RANGE, shared.takes_one_pass(it.multiply.nibbles, _outputs)],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def multiply_for(depth: int) -> Routine:
    return MULTIPLIES.get(round_up(depth, 16), MULTIPLIES[0])


def _packed(op: Weighted, window: Window, patches: Patches, layout: Layout) -> Bytes:
    matrix = op.weights.matrix
    if patches is Patches.IN_STRIPS:
        taps = matrix.reshape(op.channels, window.y.kernel, window.x.kernel, -1)
        matrix = taps.swapaxes(1, 2).reshape(matrix.shape)
    biases = in_units(raw_bias(op)).astype("<i4").view(np.int8).reshape(-1, 8)
    pairs = layout.pack(in_units(matrix)).reshape(len(biases), -1)
    return np.pad(np.hstack([biases, pairs]).ravel(), (0, READ_AHEAD))


def _staged(window: Window, patches: Patches, pixels: int) -> int:
    depth, x = round_up(window.depth, 16), window.x
    if patches is Patches.IN_STRIPS:
        strips = min((pixels - 2) // x.output + 2, pixels)
        columns = (pixels - strips) * x.stride + (strips - 1) * x.kernel
        return columns * window.y.kernel * window.input_channels + depth
    return depth * (pixels if patches is Patches.GATHERED else 3 * (depth > window.depth))


def _tiling(op: Weighted, window: Window, patches: Patches, pixels: int, channels: int) -> Tiling:
    offsets_offset = 4 * pixels * channels
    staged_offset = offsets_offset + 4 * (pixels + 3)
    result_offset = staged_offset + _staged(window, patches, pixels)
    has_result = bool(op.add or op.channels % UNIT)
    is_read_again = patches is Patches.IN_PLACE and channels < op.channels
    return Tiling(
        scratch_bytes=result_offset + has_result * pixels * channels,
        fields={
            "tile_pixels": pixels,
            "tile_channels": channels,
            "offsets_offset": offsets_offset,
            "staged_offset": staged_offset,
            "result_offset": result_offset,
        },
        lookback=pixels * is_read_again,
    )


def _call(
    op: Weighted,
    layer: Layer,
    target: Target,
    multiply: Routine,
    finishing: Finishing,
    patches: Patches,
) -> Call:
    (x, residual), window = layer.operands, op.window(layer.input.shape)
    finish = FINISH_TRIPLES[finishing.form]

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        fields = {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "group_inputs": window.input_channels,
            "depth": round_up(window.depth, 16),
            "weights": _packed(op, window, patches, multiply.layout),
            "multiply": multiply,
            "finish_triples": finish,
            "finish": finishing.fields,
            "patches": patches.value,
            **tiling.fields,
        }
        if op.add and residual:
            fields["add"], fields["add_span"] = add_fields(op.add), add_span(op.add)
            fields["residual_stride"] = stride_of(residual, strides)
        return fields

    readings = [Reading(layer.input, window)]
    if op.add and residual:
        same = Window.of_pixels(window.output_shape)
        readings.append(Reading(residual, same, elementwise=True, ordered=False))
    adding = partial(span_counts, target, add_span(op.add)) if op.add else None
    return Call(
        layer=layer,
        function=CONV2D_PIPELINED,
        arguments=[x, residual, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=multiply.short_name,
        readings=readings,
        tilings=TileSizes(
            partial(_tiling, op, window, patches),
            range(3, min(MOST_PIXELS, round_up(window.pixels, 3)) + 1, 3),
            [round_up(op.channels, UNIT)]
            if op.has_nibbles
            else even_splits(op.channels, UNIT, 256),
        ),
        cost=Cost(target, PipelinedCounter(target, window, patches, multiply, finish, adding)),
        needs_room=True,
    )


def pipelined_calls(op: Weighted, layer: Layer, target: Target, multiply: Routine) -> list[Call]:
    if target.isa != "helium" or not op.widths(layer.input).are_plain:
        return []
    window, finishing = op.window(layer.input.shape), Finishing.of(op)
    if not finishing or window.groups > 1 or window.pixels == 1:
        return []
    choices = [Patches.IN_PLACE if window.is_pointwise else Patches.GATHERED]
    if window.x.dilation == 1 and window.x.stride < window.x.kernel:
        choices.insert(0, Patches.IN_STRIPS)
    return [_call(op, layer, target, multiply, finishing, patches) for patches in choices]


@kernel(Conv2d, Linear)
def pipelined_product(op: Weighted, layer: Layer, target: Target) -> list[Call]:
    return pipelined_calls(op, layer, target, multiply_for(op.weights.matrix.shape[1]))
