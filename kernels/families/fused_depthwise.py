"""Depthwise convolution on DSP cores: stage four channels as int16, and filter each with SMLAD."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Reading, Slot, Strides, Tiling, window_fields
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.strips import line_counts, strip_counts
from cortex_m.kernels.families import fused, shared
from cortex_m.kernels.families.fused import Fused
from cortex_m.kernels.families.rescale import LARGEST_TILE
from cortex_m.kernels.formulas import Formula, Reference, Term, all_of, choose, implies, it, larger
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    LARGEST,
    UINT32,
    Array,
    Function,
    Helper,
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
    flag,
    offset,
)
from cortex_m.kernels.packing import Bytes
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import even_splits, parts_of
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.ops.geometry import Axis, Window
from cortex_m.targets import Target

# ---- The interface ----

STRIP = Structure(
    "cm_strip",
    [
        WorkingPointer("staged", "const uint32_t", note="[pair of pixels][4 channels][2] int16"),
        Int("staged_bytes", note="the blocks, times `advance`"),
        WorkingPointer("output", "int8_t"),
        Int("channels", note="up to 4"),
        WorkingPointer("records", "const uint32_t", note="as dsp/strip_dsp.S lays them out"),
        Int("record_bytes"),
        Int("output_step", note="this and the rest are in bytes: between a block's outputs"),
        Int("output_advance", note="between blocks"),
        Int("advance", note="between blocks' inputs"),
        Int("segment_advance", note="between the inputs of one segment of taps and the next"),
    ],
    assembly_prefix="STRIP",
    note="Blocks of neighbouring outputs of a depthwise filter, rescaled as in families/fused.py.",
)
STRIP_ROWS = Structure(
    "cm_strip_rows",
    [
        WorkingPointer("to", "uint32_t", note="the assembly loads all of these together"),
        WorkingPointer("from", "const int8_t"),
        Int("pixel_stride"),
        Int("rows"),
        Int("ends_padded", note="1 if a row's last pair is a pixel and then padding"),
        Int("padding", element=UINT32, note="four zero points"),
        Int("pitch", note="bytes between staged rows"),
        Int("row_stride"),
        Int("whole_pairs", note="up to 7"),
        Int("starts_padded", note="1 if a row's first pair is padding and then a pixel"),
    ],
)
STAGE_STRIP = Helper(
    "cm_stage_strip",
    "const cm_strip_rows *strip",
    sources=["dsp/stage_strip_dsp.S", "portable/stage_strip_portable.c"],
)
STRIP_FN = RoutineKind(
    "cm_strip_fn",
    "const cm_strip *strip",
    {
        "pixels": "of a block",
        "taps": "of a segment",
        "stride": "between a block's windows",
        "is_square": "1 if a segment is a row, with as many rows as taps, and one stride",
        "pairs": "of inputs that a block reads for a segment",
        "is_signed": "1 if it is right below the zero point too, or else its shift is fixed",
    },
    table="STRIPS",
)


def _strips(taps: int, stride: int, pixels: int, is_square: bool, order: str = "") -> list[Routine]:
    name = f"cm_strip_{taps}{f'x{taps}' * is_square}{'_s2' * (stride == 2)}_by{pixels}{order}"
    pairs = parts_of(pixels * stride, 2) + taps // 2
    shape = {"pixels": pixels, "taps": taps, "stride": stride, "pairs": pairs}
    return [
        Routine(
            name + "_signed" * is_signed,
            STRIP_FN,
            shape | {"is_square": is_square, "is_signed": is_signed},
            sources=["dsp/strip_dsp.S", "dsp/cm_fused.inc", fused.TWINS],
            isa="dsp",
        )
        for is_signed in (False, True)
    ]


STRIPS = [
    *(_strips(3, 1, pixels, is_square=True) for pixels in (6, 5, 4, 3)),
    *(_strips(3, 1, pixels, is_square=True, order="_dual") for pixels in (6, 5)),
    *(_strips(3, 2, pixels, is_square=True) for pixels in (6, 3)),
    *(_strips(5, 1, pixels, is_square=True) for pixels in (4, 5)),
    _strips(5, 2, 4, is_square=True),
    *(_strips(taps, 1, 6, is_square=False) for taps in (3, 5, 9)),
]

_window, _y, _x, _kernel = it.window, it.window.y, it.window.x, it.filter
_channels = _window.output_channels
_scales = choose(it.own_scales, _channels, 1)
_weight_words = it.segments * (it.taps - 1)
_PAIR_BYTES = 16

DEPTHWISE_FUSED_LAYER = Structure(
    "cm_depthwise_fused_layer",
    [
        Inline("window", shared.WINDOW),
        Array("weights", INT8, _channels * 2 * _weight_words, alignment=4),
        count("segments"),
        RoutinePointer("filter", STRIP_FN),
        count("pixels", note="this and the next three are the filter's"),
        count("taps"),
        count("pairs"),
        flag("is_signed"),
        Array("bias", INT32, _channels),
        Array("multiplier", INT32, _scales),
        Array(
            "shift",
            INT8,
            _scales,
            0,
            choose(it.is_signed, fused.LONGEST_SHIFT, fused.FIXED_SHIFT.value),
        ),
        flag("own_scales", "0 if there is one multiplier and one shift"),
        Int("offset", -255, 255),
        *fused.CLAMP_FIELDS,
        count("tile", most=LARGEST_TILE, note="rows of a band, or outputs of a line"),
        offset("staged_offset", "this and the next are into scratch, which starts with records"),
        offset("result_offset"),
    ],
    requires=[
        shared.HAS_KERNEL,
        Requires(
            (_channels == _window.input_channels) & (_channels >= 4), "the channels do not suit"
        ),
        Requires(
            all_of(
                it.pixels == _kernel.pixels,
                it.taps == _kernel.taps,
                it.pairs == _kernel.pairs,
                it.is_signed == _kernel.is_signed,
            ),
            "the filter is another shape",
        ),
        Requires(
            (it.staged_offset >= 16 * (4 + _weight_words)) & (it.staged_offset % 4 == 0),
            "the records do not fit their scratch",
        ),
    ],
)


def _function(
    name: str, suits: Term, staged_pairs: Formula, blocks: Formula, uses: Sequence[Helper] = ()
) -> Function:
    fits = it.result_offset >= it.staged_offset + _PAIR_BYTES * staged_pairs
    return Function(
        f"cm_depthwise_{name}",
        DEPTHWISE_FUSED_LAYER,
        [
            shared.window_input(),
            shared.window_output(),
            Scratch(it.result_offset + 4 * it.pixels * blocks),
            *shared.ROW_ARGUMENTS,
        ],
        sources=[f"common/depthwise_{name}.c"],
        uses=[shared.COPY_BLOCK, fused.CLAMP_PIXELS, *uses],
        requires=[
            shared.ROWS_IN_RANGE,
            Requires(suits, "the window does not suit the filter"),
            Requires(fits, "the tiles do not fit their scratch"),
        ],
        tolerates_overlap=True,
    )


DEPTHWISE_STRIPS = _function(
    "strips",
    all_of(
        it.segments == _y.kernel,
        _x.stride == _kernel.stride,
        implies(
            _kernel.is_square,
            all_of(_y.kernel == it.taps, _y.stride == _x.stride, _y.dilation == 1),
        ),
    ),
    staged_pairs=((it.tile - 1) * _y.stride + shared.span(_y)) * it.pairs,
    blocks=it.tile * (_x.output < it.pixels),
    uses=[STAGE_STRIP],
)


def _is_line(along: Reference, across: Reference, pixels_apart: Formula) -> Term:
    step = along.dilation * pixels_apart * larger(_window.input_stride, _window.output_stride)
    return all_of(
        shared.is_identity(across),
        along.stride == 1,
        along.kernel <= _weight_words + 1,
        it.tile * step <= 4 * LARGEST,
    )


DEPTHWISE_LINES = _function(
    "lines",
    all_of(
        ~_kernel.is_square,
        it.tile % it.pixels == 0,
        choose(_x.kernel == 1, _is_line(_y, _x, _x.input), _is_line(_x, _y, 1)),
    ),
    staged_pairs=(it.tile + _weight_words) // 2,
    blocks=1,
)


# ---- From layers to calls ----

_MOST_ROWS, _LONGEST_LINE = 32, 192
_MOST_LEAD = 8  # for a weight to fit an int16


def _packed(segments: Bytes) -> Bytes:
    """From [..., taps]: each word is k0, k1, k1, k2, whose even and odd bytes are an a and a b."""
    firsts, middles, lasts = segments[..., :-1:2], segments[..., 1::2], segments[..., 2::2]
    return np.stack([firsts, middles, middles, lasts], -1).ravel()


@dataclass(frozen=True)
class _Choice:
    """Of a driver and a micro-kernel for one layer. A line runs `along` one axis."""

    op: DepthwiseConv2d
    layer: Layer
    window: Window
    target: Target
    constants: Fused
    filter: Routine
    along: Axis | None = None

    @property
    def segments(self) -> int:
        if self.along is None:
            return self.window.y.kernel
        return parts_of(self.along.kernel - 1, self.filter["taps"] - 1)

    @property
    def weight_words(self) -> int:
        return self.segments * (self.filter["taps"] - 1)

    @property
    def is_channelwise(self) -> bool:
        """Whether a channel's tile is staged whole before any of it is written."""
        x = self.window.x
        if self.along is None:
            return x.output <= self.filter["pixels"]
        return self.along.dilation == 1 and (self.along is x or x.output == 1)

    def weights(self) -> Bytes:
        matrix, taps, x = self.constants.matrix, self.filter["taps"], self.window.x
        if self.along is None:
            rows = matrix.reshape(len(matrix), -1, x.kernel)
            spread = np.zeros((*rows.shape[:2], taps), np.int8)
            spread[..., : x.span : x.dilation] = rows
            return _packed(spread)
        line = np.pad(matrix, ((0, 0), (0, self.weight_words + 1 - matrix.shape[1])))
        segments = np.lib.stride_tricks.sliding_window_view(line, taps, 1)[:, :: taps - 1].copy()
        segments[:, :-1, -1] = 0  # the next segment has that tap
        return _packed(segments)

    def tiling(self, tile: int) -> Tiling:
        y, x, pixels = self.window.y, self.window.x, self.filter["pixels"]
        if self.along is None:
            pairs = ((tile - 1) * y.stride + y.span) * self.filter["pairs"]
            blocks, lookback = tile * (x.output < pixels), tile * x.output
        else:
            pairs, blocks = (tile + self.weight_words) // 2, 1
            lookback = tile * self.along.dilation * (1 if self.along is x else x.output)
        staged_offset = 16 * (4 + self.weight_words)
        result_offset = staged_offset + _PAIR_BYTES * pairs
        fields = {"tile": tile, "staged_offset": staged_offset, "result_offset": result_offset}
        return Tiling(result_offset + 4 * pixels * blocks, fields, lookback)

    def tiles(self) -> Sequence[int]:
        if self.along is None:
            return even_splits(self.window.y.output, 1, _MOST_ROWS)
        outputs = parts_of(self.along.output, self.along.dilation)
        return even_splits(outputs, self.filter["pixels"], _LONGEST_LINE)

    def counts(self, tiling: Tiling, rows: int) -> Counts:
        window, shape = self.window, (self.target, self.window, self.filter, self.segments)
        if self.along is None:
            tiles, counts = strip_counts(*shape, tiling.fields["tile"], rows)
        else:
            tiles, counts = line_counts(*shape, self.along, tiling.fields["tile"], rows)
        outputs = rows * window.x.output * window.output_channels
        add_counts(counts, fused.clamp_counts(self.op.clamp, tiles, tiles, outputs))
        return counts


def _describe(choice: _Choice, strides: Strides, tiling: Tiling) -> Fields:
    op, constants = choice.op, choice.constants
    return {
        "window": window_fields(choice.window, choice.layer, strides, op.input_zero_point),
        "weights": choice.weights(),
        "segments": choice.segments,
        "filter": choice.filter,
        **{name: choice.filter[name] for name in ("pixels", "taps", "pairs", "is_signed")},
        "bias": constants.bias,
        "multiplier": constants.multiplier,
        "shift": constants.shift.astype(np.int8),
        "own_scales": int(constants.has_own_scales),
        "offset": constants.offset,
        **fused.clamp_fields(op.clamp),
        **tiling.fields,
    }


def _call(choice: _Choice) -> Call:
    layer = choice.layer
    return Call(
        layer=layer,
        function=DEPTHWISE_LINES if choice.along else DEPTHWISE_STRIPS,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=partial(_describe, choice),
        kernel=choice.filter.short_name,
        readings=[Reading(layer.input, choice.window, channelwise=choice.is_channelwise)],
        tilings=[choice.tiling(tile) for tile in choice.tiles()],
        cost=Cost(choice.target, choice.counts),
        needs_room=True,
    )


def _line_axis(window: Window) -> Axis | None:
    along, across = (window.y, window.x) if window.x.kernel == 1 else (window.x, window.y)
    return along if across.is_identity and along.stride == 1 < along.kernel else None


def _suits_strips(micro: Routine, window: Window) -> bool:
    y, x = window.y, window.x
    if x.stride != micro["stride"] or x.span > micro["taps"]:
        return False
    return not micro["is_square"] or (y.kernel, y.stride, y.dilation) == (
        micro["taps"],
        x.stride,
        1,
    )


@kernel(DepthwiseConv2d)
def fused_depthwise(op: DepthwiseConv2d, layer: Layer, target: Target) -> list[Call]:
    constants, window = fused.fused_constants(op, layer, target), op.window(layer.input.shape)
    if not (constants and 4 <= window.input_channels == op.channels):
        return []
    constants = constants.for_fixed_shift(_MOST_LEAD)
    filters = [variants[constants.is_signed] for variants in STRIPS]
    choice = partial(_Choice, op, layer, window, target, constants)
    choices = [choice(micro) for micro in filters if _suits_strips(micro, window)]
    if along := _line_axis(window):
        choices += [choice(micro, along) for micro in filters if not micro["is_square"]]
    return list(map(_call, choices))
