"""From int32 sums to int8, for every kernel that multiplies."""

from enum import IntEnum

import numpy as np

from cortex_m.kernels.calls import Fields
from cortex_m.kernels.costs import USUAL, Counts
from cortex_m.kernels.families.shared import HIGHEST_SHIFT, LOWEST_SHIFT
from cortex_m.kernels.formulas import (
    choose,
    given,
    it,
)
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    Array,
    Int,
    Routine,
    RoutineKind,
    RoutinePointer,
    Structure,
    WorkingPointer,
    flag,
    int8_value,
)
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.convolution import Weighted
from cortex_m.targets import Target

# ---- The interface ----

# Of pixels or of channels. Some micro-kernels keep a count in half a register.
LARGEST_TILE = 1 << 14

TILE = Structure(
    "cm_tile",
    [
        WorkingPointer("sums", "const int32_t"),
        Int("sums_stride", note="in sums: a multiple of 8"),
        WorkingPointer("output", "int8_t"),
        Int("output_stride"),
        Int("pixels"),
        Int("channels"),
        Int("first_channel", note="into the arrays of cm_rescale: a multiple of 8"),
    ],
    assembly_prefix="TILE",
)

RESCALE_FN = RoutineKind(
    "cm_rescale_fn",
    "const cm_rescale *rescale, const cm_tile *tile",
    {"lowest_shift": "that it is right for", "highest_shift": "likewise"},
    note="From sums to int8: clamp(requantize(sum + bias) + zero_point).",
)

RESCALE_ANY = Routine(
    "cm_rescale_any",
    RESCALE_FN,
    {"lowest_shift": LOWEST_SHIFT, "highest_shift": HIGHEST_SHIFT},
    sources=["common/rescale.c"],
)
RESCALE_CLAMPED, RESCALE_SIGNED, RESCALE_RELU = (
    Routine(
        f"cm_rescale_{name}",
        RESCALE_FN,
        {"lowest_shift": -22, "highest_shift": -1},
        sources=["common/rescale.c", "dsp/rescale_dsp.S", "helium/rescale_helium.S"],
        portable_alias=RESCALE_ANY.name,
        note=note,
    )
    for name, note in (
        ("clamped", "Needs |sum + bias| < 2^30."),
        ("signed", "Also needs min = -128 and max = 127."),
        ("relu", "Also needs zero_point = -128."),
    )
)

# What every Thumb-1 micro-kernel needs besides its own assembly.
THUMB_SOURCES = ("portable/cm_thumb.inc", "portable/host_twins_thumb.c", "common/rescale.c")

_THUMB_SHIFTS = {"lowest_shift": -16, "highest_shift": -1}
THUMB_RESCALES = {
    (order, signs): Routine(
        f"cm_thumb_rescale_{order}_{signs}",
        RESCALE_FN,
        _THUMB_SHIFTS,
        sources=["portable/rescale_thumb.S", *THUMB_SOURCES],
        isa="portable",
        note=f"Needs {scales} above 0, and {clamp} zero_point <= max.",
    )
    for order, scales in (("across", "one multiplier,"), ("down", "multipliers"))
    for signs, clamp in (("signed", "min <="), ("rectified", "min ="))
}

_SCALES = choose(it.per_channel, given.channels, 1)
RESCALE = Structure(
    "cm_rescale",
    [
        Array("bias", INT32, given.channels),
        Array("multiplier", INT32, _SCALES, low=0),
        Array("shift", INT8, _SCALES, it.run.lowest_shift, it.run.highest_shift),
        flag("per_channel", "0 if there is one multiplier and one shift"),
        int8_value("zero_point"),
        int8_value("min"),
        int8_value("max"),
        RoutinePointer("run", RESCALE_FN),
    ],
    assembly_prefix="RESCALE",
    note="Arrays with a value per channel are padded to a multiple of 8.",
)


# ---- From layers to calls ----


class Rescale(IntEnum):
    """Which `cm_rescale_*` a layer runs. `cm::` operators hold these numbers."""

    ANY = 0
    CLAMPED = 1
    SIGNED = 2
    RELU = 3

    @classmethod
    def choose(
        cls, shift: np.ndarray, largest_sum: int, zero_point: int, clamp: Clamp
    ) -> "Rescale":
        low, high = RESCALE_CLAMPED["lowest_shift"], RESCALE_CLAMPED["highest_shift"]
        if not (low <= shift.min() <= shift.max() <= high and largest_sum < 1 << 30):
            return cls.ANY
        if clamp != (-128, 127):
            return cls.CLAMPED
        return cls.RELU if zero_point == -128 else cls.SIGNED

    @classmethod
    def of(cls, op: Weighted) -> "Rescale":
        weights = op.weights
        return cls.choose(weights.shift, weights.largest_sum(), op.output_zero_point, op.clamp)

    @property
    def routine(self) -> Routine:
        return (RESCALE_ANY, RESCALE_CLAMPED, RESCALE_SIGNED, RESCALE_RELU)[self]


def _routine(op: Weighted, target: Target | None, by_channel: bool) -> Routine:
    weights, (low, high) = op.weights, op.clamp
    suits_thumb = (
        _THUMB_SHIFTS["lowest_shift"] <= weights.shift.min()
        and weights.shift.max() <= _THUMB_SHIFTS["highest_shift"]
        and weights.multiplier.min() > 0
        and low <= op.output_zero_point <= high
    )
    if not (target and target.isa == "portable" and suits_thumb):
        return Rescale.of(op).routine
    order = "down" if by_channel or weights.is_per_channel else "across"
    return THUMB_RESCALES[order, "rectified" if low == op.output_zero_point else "signed"]


def _thumb_counts(rescale: Fields, tiles: int, passes: int, pixels: int, channels: int) -> Counts:
    name = rescale["run"].short_name
    loops = name.rpartition("_")[0]
    return {
        f"{loops}.call": tiles * passes,
        f"{loops}.run": pixels * passes if loops.endswith("across") else tiles * channels,
        f"{loops}.own_scale": tiles * (channels - passes) * rescale["per_channel"],
        f"{USUAL}{name}.output": pixels * channels,
    }


def rescale_counts(
    target: Target, rescale: Fields, tiles: int, passes: int, pixels: int, channels: int
) -> Counts:
    """Of a `cm_rescale`, on `pixels` in all, in `tiles` that each take `passes` over `channels`."""
    if rescale["run"] in THUMB_RESCALES.values():
        return _thumb_counts(rescale, tiles, passes, pixels, channels)
    if target.isa == "helium" and rescale["run"] is RESCALE_ANY:
        lanes = parts_of(channels, 4)
        return {
            "rescale_lanes.call": tiles * passes,
            "rescale_lanes.channels": tiles * lanes,
            "rescale_lanes.step": pixels * lanes,
        }
    if target.isa == "portable" or rescale["run"] is RESCALE_ANY:
        name = "rescale_rectified" if rescale["min"] == rescale["zero_point"] else "rescale_any"
        return {
            "rescale_any.call": tiles * passes,
            f"{name}.channel": tiles * channels,
            f"{name}.output": pixels * channels,
        }
    name = rescale["run"].short_name
    groups = parts_of(channels, 8 if target.isa == "helium" else 2)
    setting_up = "rescale.own_scales" if rescale.get("per_channel") else "rescale.one_scale"
    if target.isa == "helium" and pixels == tiles and not rescale.get("per_channel"):
        setting_up = "rescale.one_pixel"
    return {
        f"{name}.call": tiles * passes,
        setting_up: tiles * groups,
        f"{name}.step": pixels * groups,
    }


def rescale_fields(
    op: Weighted, groups: int, target: Target | None = None, by_channel: bool = False
) -> Fields:
    """A `cm_rescale`. Each of the `groups` has its channels padded to a multiple of 8.

    Without a `target`, its routine is one that every core has. A kernel that works `by_channel`
    rescales tiles that have only one.
    """
    weights = op.weights

    def padded(values: np.ndarray) -> np.ndarray:
        by_group = values.reshape(groups, -1)
        return np.pad(by_group, ((0, 0), (0, -by_group.shape[1] % 8)), mode="edge").ravel()

    # Kernels multiply raw inputs, and pad with the zero point: its share moves into the bias.
    bias = weights.bias - op.input_zero_point * weights.matrix.sum(axis=1, dtype=np.int64)
    return {
        "bias": padded(bias.astype(np.int32)),
        "multiplier": padded(weights.multiplier) if weights.is_per_channel else weights.multiplier,
        "shift": padded(weights.shift) if weights.is_per_channel else weights.shift,
        "per_channel": int(weights.is_per_channel),
        "zero_point": op.output_zero_point,
        "min": op.clamp[0],
        "max": op.clamp[1],
        "run": _routine(op, target, by_channel),
    }
