"""What convolutions share when their input, their weights or their output is int16."""

import numpy as np
import torch

from cortex_m.kernels.calls import Fields
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.counting.copying import Staging
from cortex_m.kernels.families import shared
from cortex_m.kernels.formulas import Formula, Term, all_of, choose, given, implies, it
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    VOID,
    Array,
    Helper,
    Int,
    Reads,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Structure,
    Writes,
    flag,
    int8_value,
    int16_value,
)
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.arithmetic import HIGHEST_LONG_SHIFT, Rounding
from cortex_m.ops.convolution import Weighted, Widths
from cortex_m.targets import Target

# ---- The interface ----

WIDTHS = Structure(
    "cm_widths",
    [
        Int("input", 1, 2),
        Int("staged", 1, 2, note="the input as the micro-kernel reads it"),
        Int("weight", 1, 2),
        Int("output", 1, 2),
    ],
    requires=[Requires(it.staged >= it.input, "the input is wider than its micro-kernel's")],
    note="The bytes of an element. Strides and offsets are in bytes, and depths and channels in "
    "elements. int16 tensors are aligned to 2 bytes, and have no zero point.",
)

WIDEN_BLOCK = Helper(
    "cm_widen_block",
    "int16_t *to, const int8_t *from, const cm_block *block, int32_t zero_point",
    sources=["portable/widen_portable.c", "helium/widen_helium.S"],
    note="cm_copy_block, but each int8 becomes an int16 less `zero_point`. `bytes` counts int8s.",
)

SUM_WORDS = "1, or 2 for 64-bit sums, which have their low word first and are aligned to 4 bytes"

WIDE_RESCALE_FN = RoutineKind(
    "cm_wide_rescale_fn",
    "const cm_wide_rescale *rescale, const cm_tile *tile",
    {"sum_words": SUM_WORDS, "output_bytes": "1 or 2"},
    note="clamp(scale(sum + bias) + zero_point). An int32 sum may have wrapped, if the bias brings "
    "it back, and is rounded as by cm_scale.",
)

_SOURCES = (
    "portable/rescale_wide_portable.c",
    "dsp/rescale_wide_dsp.S",
    "helium/rescale_wide_helium.S",
)
RESCALE_S8_CLAMPED, RESCALE_S16_CLAMPED = (
    Routine(
        f"cm_rescale_s{8 * size}_clamped",
        WIDE_RESCALE_FN,
        {"sum_words": 1, "output_bytes": size},
        sources=_SOURCES,
    )
    for size in (1, 2)
)
RESCALE_S16_SIGNED, RESCALE_S16_RELU = (
    Routine(
        f"cm_rescale_s16_{name}",
        WIDE_RESCALE_FN,
        {"sum_words": 1, "output_bytes": 2},
        sources=_SOURCES,
        portable_alias=RESCALE_S16_CLAMPED.name,
        note=f"Needs min = {lowest} and max = 32767.",
    )
    for name, lowest in (("signed", -32768), ("relu", 0))
)
RESCALE_LONG_S8, RESCALE_LONG_S16 = (
    Routine(
        f"cm_rescale_long_s{8 * size}",
        WIDE_RESCALE_FN,
        {"sum_words": 2, "output_bytes": size},
        sources=["common/rescale_long.c"],
        note="Rounds once, with a multiplier of 15 bits. Needs |sum + bias| < 2^47.",
    )
    for size in (1, 2)
)

_SCALES = choose(it.per_channel, given.channels, 1)
_HIGHEST_SHIFT = choose(it.run.sum_words == 2, HIGHEST_LONG_SHIFT, shared.HIGHEST_SHIFT)
WIDE_RESCALE = Structure(
    "cm_wide_rescale",
    [
        Array("bias", INT32, given.channels * it.run.sum_words, note="as wide as the sums"),
        Array("multiplier", INT32, _SCALES, low=0),
        Array("shift", INT8, _SCALES, shared.LOWEST_SHIFT, _HIGHEST_SHIFT),
        flag("per_channel", "0 if there is one multiplier and one shift"),
        int8_value("zero_point"),
        int16_value("min"),
        int16_value("max"),
        RoutinePointer("run", WIDE_RESCALE_FN),
    ],
    requires=[
        Requires(
            implies(it.run.output_bytes == 2, it.zero_point == 0),
            "an int16 output has a zero point",
        )
    ],
    assembly_prefix="WIDE_RESCALE",
    note="Arrays with a value per channel are padded to a multiple of 8.",
)

# The rest is for a structure with a `window` and a `rescale`.
SUM_BYTES = 4 * it.rescale.run.sum_words


def strides_hold(input_bytes: Formula, output_bytes: Formula) -> Requires:
    def holds(stride: Term, channels: Term, size: Formula) -> Term:
        return (stride >= channels * size) & (stride % size == 0)

    window = it.window
    return Requires(
        all_of(
            holds(window.input_stride, window.input_channels, input_bytes),
            holds(window.output_stride, window.output_channels, output_bytes),
            it.rescale.run.output_bytes == output_bytes,
        ),
        "the strides or the rescaling do not suit the elements",
    )


def window_operands(input_bytes: Formula, output_bytes: Formula) -> tuple[Reads, Writes]:
    window = it.window
    read = shared.input_rows_read(window.y) * window.x.input
    written = given.rows * window.x.output
    reads = shared.pixels_bytes(read, window.input_stride, window.input_channels * input_bytes)
    writes = shared.pixels_bytes(
        written, window.output_stride, window.output_channels * output_bytes
    )
    return Reads("input", VOID, reads, input_bytes), Writes("output", VOID, writes, output_bytes)


# ---- From layers to calls ----


def multiplies_int8(widths: Widths) -> bool:
    """Whether the int8 micro-kernels make its sums, so that only the rescaling is wide."""
    return widths == Widths(output=widths.output)


def sum_words(widths: Widths) -> int:
    return 2 if widths.rounding is Rounding.LONG else 1


def widths_fields(widths: Widths, weight_bytes: int) -> Fields:
    """A `cm_widths`."""
    return {
        "input": widths.input.itemsize,
        "staged": staged_bytes(widths),
        "weight": weight_bytes,
        "output": widths.output.itemsize,
    }


def staged_bytes(widths: Widths) -> int:
    return 1 if multiplies_int8(widths) else 2


def staging(target: Target, widths: Widths) -> Staging:
    return Staging(target, widths.input.itemsize, staged_bytes(widths))


def rescale_counts(
    target: Target, rescale: Fields, tiles: int, passes: int, pixels: int, channels: int
) -> Counts:
    """Of a `cm_wide_rescale`, on `pixels` in all, in `tiles` that take `passes` over `channels`."""
    run = rescale["run"]
    name, lanes = run.short_name, 4 if target.isa == "helium" else 1
    if target.isa == "portable" and run["sum_words"] == 1:
        name = "rescale_wide" + "_rectified" * (rescale["min"] == rescale["zero_point"])
    elif lanes > 1 and run in (RESCALE_S16_SIGNED, RESCALE_S16_RELU) and rescale["shift"].max() < 0:
        name, lanes = f"{name}_by_8", 8
    groups = parts_of(channels, lanes)
    return {
        f"{name}.call": tiles * passes,
        f"{name}.channels": tiles * groups,
        f"{name}.step": pixels * groups,
    }


def choose_rescale(op: Weighted) -> Routine:
    if op.rounding is Rounding.LONG:
        return RESCALE_LONG_S8 if op.dtype == torch.int8 else RESCALE_LONG_S16
    if op.dtype == torch.int8:
        return RESCALE_S8_CLAMPED
    saturating = {(-32768, 32767): RESCALE_S16_SIGNED, (0, 32767): RESCALE_S16_RELU}
    return saturating.get(op.clamp, RESCALE_S16_CLAMPED)


def rescale_fields(op: Weighted, widths: Widths, groups: int) -> Fields:
    """A `cm_wide_rescale`. Each of the `groups` has its channels padded to a multiple of 8."""
    weights, bias = op.weights, op.weights.bias

    def padded(values: np.ndarray) -> np.ndarray:
        by_group = values.reshape(groups, -1)
        return np.pad(by_group, ((0, 0), (0, -by_group.shape[1] % 8)), mode="edge").ravel()

    if multiplies_int8(widths):  # an input that is widened loses its zero point on the way
        bias = bias - op.input_zero_point * weights.matrix.sum(axis=1, dtype=np.int64)
    return {
        "bias": padded(bias).astype(f"<i{4 * sum_words(widths)}").view("<i4"),
        "multiplier": padded(weights.multiplier) if weights.is_per_channel else weights.multiplier,
        "shift": padded(weights.shift) if weights.is_per_channel else weights.shift,
        "per_channel": int(weights.is_per_channel),
        "zero_point": op.output_zero_point,
        "min": op.clamp[0],
        "max": op.clamp[1],
        "run": choose_rescale(op),
    }
