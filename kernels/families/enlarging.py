"""Bilinear resizing to a greater width on DSP cores: see common/enlarge.c."""

from dataclasses import replace

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, fixed_cost, is_narrow, whole_call
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.families import pooling
from cortex_m.kernels.formulas import every, it
from cortex_m.kernels.interface import (
    INT32,
    Array,
    Helper,
    Int,
    Requires,
    Structure,
    WorkingPointer,
    count,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.pooling import ResizeBilinear
from cortex_m.targets import Target

# ---- The interface ----

_LANES = 4
_HALFWORD, _LARGEST_SIZE = 1 << 16, (1 << 15) - 1
_LAST_STEP = -1

ENLARGING = Structure(
    "cm_enlarging",
    [
        WorkingPointer("above", "const int8_t"),
        WorkingPointer("below", "const int8_t"),
        Int("weights", note="of the row above, and in the high half of the one below"),
        WorkingPointer("steps", "const int32_t"),
        Int("channels"),
    ],
    assembly_prefix="ENLARGING",
)

_one = 1 << pooling.RESIZE_BITS.value
ENLARGE_LAYER = Structure(
    "cm_enlarge_layer",
    [
        pooling.RESIZE_LAYER["row_taps"],
        Array("steps", INT32, it.output_width + 1, low=_LAST_STEP),
        count("batches"),
        count("input_height"),
        count("input_width", most=_LARGEST_SIZE),
        count("output_height"),
        count("output_width"),
        Int("channels", _LANES, _LARGEST_SIZE),
    ],
    requires=[
        Requires(
            pooling.taps_inside(it.row_taps, it.output_height, it.input_height, pooling.RESIZE_BITS)
            & every(
                it.output_width,
                lambda x: (
                    (it.steps[x] >= 0)
                    & (it.steps[x] // _HALFWORD < it.input_width)
                    & (it.steps[x] % _HALFWORD <= _one)
                ),
            ),
            "a tap is out of range",
        ),
        Requires(it.steps[it.output_width] == _LAST_STEP, "the steps do not end"),
    ],
    note="A row starts with column 0 as both left and right. A step's high half, unless it is 0, "
    "is the next right column, and its low half is the weight of the right.",
)

ENLARGE_ROWS = [
    Helper(
        f"cm_enlarge_row{rounding}",
        "const cm_enlarging *row, int8_t *output",
        sources=["dsp/enlarge_dsp.S", "common/enlarge.c"],
    )
    for rounding in ("", "_ties_away")
]
ENLARGE, ENLARGE_TIES_AWAY = (
    replace(
        pooling.RESIZE_BILINEAR,
        name=helper.name.replace("_row", ""),
        structure=ENLARGE_LAYER,
        sources=["common/enlarge.c"],
        uses=[helper],
    )
    for helper in ENLARGE_ROWS
)


# ---- From layers to calls ----


def _steps(column_taps: list[list[int]]) -> np.ndarray | None:
    """Or None, if an output needs two columns that the one before did not."""
    held, steps = (0, 0), []
    for left, right, weight in column_taps:
        moves = (left, right) != held
        if moves and (left != held[1] or right == 0):
            return None
        held = left, right
        steps.append(moves * right * _HALFWORD + weight)
    return np.array([*steps, _LAST_STEP], np.int32)


@kernel(ResizeBilinear)
def _enlarge(op: ResizeBilinear, layer: Layer, target: Target) -> Call | None:
    batches, _, width, channels = layer.input.shape
    fits = channels >= _LANES and max(width, channels) <= _LARGEST_SIZE
    if target.isa != "dsp" or not is_narrow(layer) or not fits:
        return None
    if (steps := _steps(op.column_taps.tolist())) is None:
        return None
    fields = pooling.resize_fields(op, layer) | {"steps": steps}
    del fields["column_taps"]
    function = ENLARGE_TIES_AWAY if op.ties_away else ENLARGE
    rows = batches * len(op.row_taps)
    passes = rows * parts_of(channels, _LANES)
    counts: Counts = {
        "enlarge.call": 1,
        "enlarge.row": rows,
        "enlarge.pass": passes,
        "enlarge.column": passes * int((steps >= _HALFWORD).sum()),
        f"{function.short_name}.output": passes * len(op.column_taps),
    }
    return whole_call(layer, function, fields, fixed_cost(target, counts))
