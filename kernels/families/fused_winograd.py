"""3x3 convolution on DSP cores by Winograd's method, which common/conv2d_winograd.c explains.

It takes 4 products for every 9, and its weights take 3.56 times the flash.
"""

from functools import partial

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Slot, Strides, Tiling, window_fields
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.copying import copy_counts, fill_counts
from cortex_m.kernels.families import fused, shared
from cortex_m.kernels.families.fused import Fused
from cortex_m.kernels.formulas import Formula, Reference, Term, all_of, implies, it, rounded_up
from cortex_m.kernels.interface import (
    UINT32,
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
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of, sizes_of_parts
from cortex_m.ops.convolution import Conv2d
from cortex_m.ops.geometry import Window
from cortex_m.targets import Target

# ---- The interface ----

_STRIP_PIXELS = 8

WINOGRAD = Structure(
    "cm_winograd",
    [
        WorkingPointer("transformed", "const uint32_t", note="16 more bytes may be read"),
        WorkingPointer("weights", "const uint32_t"),
        WorkingPointer("sums", "uint32_t", note="128 words to work in"),
        Int("inputs", note="channels: a multiple of 4"),
        Int("channels"),
        WorkingPointer("output", "int8_t"),
        Int("pixel_stride"),
        Int("row_stride"),
    ],
    assembly_prefix="WINOGRAD",
    note="From a transformed strip to its 2 rows of 8 outputs, rescaled as in families/fused.py.",
)
WINOGRAD_FN = RoutineKind(
    "cm_winograd_fn",
    "const cm_winograd *strip",
    {"only_inputs": "or 0 for any", "is_signed": "1 if it is right below the zero point too"},
    table="WINOGRADS",
)
WINOGRADS = [
    Routine(
        f"cm_winograd_{inputs or 'any'}{order}{'_signed' * is_signed}",
        WINOGRAD_FN,
        {"only_inputs": inputs, "is_signed": is_signed},
        sources=["dsp/winograd_dsp.S", "dsp/cm_fused.inc", fused.TWINS],
        isa="dsp",
    )
    for order in ("", "_dual")
    for inputs in (16, 0)
    for is_signed in (False, True)
]


def _scratch_bytes(inputs: Formula, outputs: Formula) -> Formula:
    """The transformed strip, the sums, a pixel of padding, and a strip of results."""
    return 128 * inputs + 512 + inputs + 2 * _STRIP_PIXELS * outputs


def _is_three_taps(axis: Reference) -> Term:
    return all_of(axis.kernel == 3, axis.stride == 1, axis.dilation == 1)


_inputs, _outputs = it.window.input_channels, it.window.output_channels
CONV2D_WINOGRAD_LAYER = Structure(
    "cm_conv2d_winograd_layer",
    [
        Inline("window", shared.WINDOW),
        Array("weights", UINT32, rounded_up(_outputs, 2) * (8 * _inputs + 4)),
        RoutinePointer("multiply", WINOGRAD_FN),
        Inline("finishing", fused.FINISHING),
    ],
    requires=[
        Requires(_is_three_taps(it.window.y) & _is_three_taps(it.window.x), "it is not 3x3"),
        Requires(
            (_inputs % 4 == 0)
            & implies(it.multiply.only_inputs, _inputs == it.multiply.only_inputs),
            "the channels do not suit the micro-kernel",
        ),
    ],
)
CONV2D_WINOGRAD = Function(
    "cm_conv2d_winograd",
    CONV2D_WINOGRAD_LAYER,
    [
        shared.window_input(),
        fused.RESIDUAL,
        shared.window_output(),
        Scratch(_scratch_bytes(_inputs, _outputs)),
        *shared.ROW_ARGUMENTS,
    ],
    sources=["common/conv2d_winograd.c"],
    uses=[shared.COPY_BLOCK, shared.FILL, fused.CLAMP_PIXELS, fused.ADD_RESIDUAL],
    requires=[shared.ROWS_IN_RANGE],
    tolerates_overlap=True,
)


# ---- From layers to calls ----

_TO_POSITIONS = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
_INPUTS_OF_A_PASS = 32  # of a micro-kernel's unrolled loop


def _packed(constants: Fused) -> np.ndarray:
    """For each two channels: [position][pair of inputs][channel] words, then each one's constants.

    Of four inputs, the first pair is 0 and 2, and the second 1 and 3.
    """
    channels = len(constants.matrix)
    filters = np.pad(constants.matrix, ((0, channels % 2), (0, 0))).astype(np.int32)
    filters = filters.reshape(len(filters), 3, 3, -1)
    spread = np.einsum("iy,kyxc,jx->kijc", _TO_POSITIONS, filters, _TO_POSITIONS, optimize=True)
    pairs = len(filters) // 2
    weights = spread.reshape(pairs, 2, 16, -1, 2, 2).transpose(0, 2, 3, 5, 1, 4).astype(np.int16)
    own = constants.multiplier, constants.offset << constants.shift, constants.shift, constants.bias
    words = np.pad(np.stack(np.broadcast_arrays(*own), 1), ((0, channels % 2), (0, 0)))
    parts = weights.reshape(pairs, -1).view(np.uint32), words.astype(np.uint32).reshape(pairs, -1)
    return np.hstack(parts).ravel()


def _counts(
    op: Conv2d, window: Window, target: Target, micro: Routine, _: Tiling, rows: int
) -> Counts:
    inputs, outputs = window.input_channels, window.output_channels
    name, in_image = micro.short_name.removesuffix("_signed"), min(rows, window.y.output)
    counts: Counts = {"conv2d_winograd.call": 1, **fill_counts(1, inputs)}
    pairs, is_looped = parts_of(outputs, 2), not micro["only_inputs"]
    strip = {
        "conv2d_winograd.strip": 1,
        "conv2d_winograd.input": inputs,
        "winograd.channel": outputs,
        "winograd.signed_channel": outputs * micro["is_signed"],
        f"{name}.pair": pairs,
        f"{name}.pair_input": pairs * inputs * is_looped,
        f"{name}.pair_loop": pairs * (parts_of(inputs, _INPUTS_OF_A_PASS) - 1),
    }
    for height, bands in sizes_of_parts(in_image, 2):
        add_counts(counts, {"conv2d_winograd.band": bands * rows / in_image})
        for width, across in sizes_of_parts(window.x.output, _STRIP_PIXELS):
            strips = bands * across * rows / in_image
            row = fused.finishing_counts(op, target, 1, 1, width * outputs)
            if not op.add and (height, width) != (2, _STRIP_PIXELS):
                row |= copy_counts(target, 1, width, outputs, outputs)
            add_counts(counts, strip, strips)
            add_counts(counts, row, strips * height)
    return counts


def _call(op: Conv2d, layer: Layer, target: Target, constants: Fused, micro: Routine) -> Call:
    window = op.window(layer.input.shape)

    def describe(strides: Strides, _: Tiling) -> Fields:
        return {
            "window": window_fields(window, layer, strides, op.input_zero_point),
            "weights": _packed(constants),
            "multiply": micro,
            "finishing": fused.finishing_fields(op, layer, strides),
        }

    scratch_bytes = _scratch_bytes(window.input_channels, window.output_channels)
    assert isinstance(scratch_bytes, int)
    return Call(
        layer=layer,
        function=CONV2D_WINOGRAD,
        arguments=[*layer.operands, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        kernel=micro.short_name,
        readings=fused.readings_of(layer, window),
        # A strip's lower row is written before the rest of the upper one has been read for.
        tilings=(Tiling(scratch_bytes, lookback=window.x.output),),
        cost=Cost(target, partial(_counts, op, window, target, micro)),
        needs_room=True,
        needs_flash=True,
    )


@kernel(Conv2d)
def winograd(op: Conv2d, layer: Layer, target: Target) -> list[Call]:
    sliding, inputs = op.sliding, layer.input.shape[-1]
    is_3x3 = (sliding.kernel, sliding.stride, sliding.dilation) == ((3, 3), (1, 1), (1, 1))
    if not (is_3x3 and op.groups == 1 and inputs % 4 == 0):
        return []
    constants = fused.fused_constants(op, layer, target)
    # Its sums are four times the products', of inputs up to 128.
    if not constants or np.abs(constants.matrix.astype(np.int32)).sum(axis=1).max() >= 1 << 22:
        return []
    return [
        _call(op, layer, target, constants, micro)
        for micro in WINOGRADS
        if micro["only_inputs"] in (0, inputs) and micro["is_signed"] == constants.is_signed
    ]
