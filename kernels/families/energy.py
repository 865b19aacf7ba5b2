"""Weighted sums of squares, and the logarithms and powers of wide sums."""

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Reading, Slot, Strides, Tiling, stride_of
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.families import shared
from cortex_m.kernels.formulas import choose, every, given, it, total
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    INT32,
    LARGEST,
    VOID,
    Array,
    Define,
    Function,
    Helper,
    Inline,
    Int,
    Reads,
    Requires,
    Structure,
    Writes,
    count,
    flag,
    int8_value,
    int16_value,
    offset,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops import levels
from cortex_m.ops.energy import Bands, SumOfSquares
from cortex_m.ops.levels import FURTHEST_ORIGIN, LARGEST_BIAS, LOG_OF_ZERO, Level
from cortex_m.targets import Target

# ---- The interface ----

DEFINES = [Define("CM_LOG_BITS", levels.LOG_BITS), Define("CM_LOG_OF_ZERO", LOG_OF_ZERO)]
TABLE_LENGTH = (1 << levels.TABLE_BITS) + 1

LEVEL = Structure(
    "cm_level",
    [
        Array("to_logarithm", INT16, TABLE_LENGTH, low=0),
        Array("from_logarithm", INT16, it.is_power * TABLE_LENGTH, low=0),
        Array(
            "offsets", INT32, choose(it.offset_per_band, given.bands, 1), LOG_OF_ZERO, -LOG_OF_ZERO
        ),
        flag("offset_per_band"),
        Int("floor", LOG_OF_ZERO, -LOG_OF_ZERO),
        Int("origin", -FURTHEST_ORIGIN, FURTHEST_ORIGIN),
        Int("sign", -1, 1),
        shared.MULTIPLIER,
        shared.SHIFT,
        flag("is_power"),
        Int("bias", -LARGEST_BIAS, LARGEST_BIAS),
        int16_value("min"),
        int16_value("max"),
        Int("output_bytes", 1, 2),
    ],
    note="From the rough logarithms of sums to outputs: see cm_levels.h.",
)
WRITE_LEVELS = Helper(
    "cm_write_levels",
    "const cm_level *level, int32_t *values, const int32_t *offsets, int32_t count, void *output",
    sources=["common/levels.c"],
    note="Spoils `values`. Each has its own offset, or with NULL the level's first.",
)

BANDS = Structure(
    "cm_bands",
    [
        Array("run_counts", INT32, it.count, low=0),
        Array("runs", INT32, 2 * it.run_count, low=0, note="a first column and a length each"),
        Array("exponents", INT8, it.count, high=0),
        Array("weights", INT16, it.weighted * total(it.run_count, lambda i: it.runs[2 * i + 1]), 0),
        count("count"),
        offset("run_count"),
        flag("weighted", "0 if all weights are 1"),
    ],
    requires=[
        Requires(
            total(it.count, lambda i: it.run_counts[i]) == it.run_count, "the runs are miscounted"
        ),
        Requires(
            every(
                it.run_count,
                lambda i: (
                    (it.runs[2 * i + 1] > 0)
                    & (it.runs[2 * i] + it.runs[2 * i + 1] <= given.columns)
                ),
            ),
            "a run is empty, or leaves its input",
        ),
    ],
    assembly_prefix="BANDS",
    note="A matrix without its zeros. Each band is a row, whose weights are worth 2^exponent.",
)

SUM_OF_SQUARES_LAYER = Structure(
    "cm_sum_of_squares_layer",
    [
        count("columns"),
        count("inner"),
        Int("input_bytes", 1, 2),
        int8_value("input_zero_point", "of int8"),
        count("input_stride"),
        count("output_stride"),
        Inline("bands", BANDS, given={"columns": it.columns}),
        Inline("level", LEVEL, given={"bands": it.bands.count}),
    ],
    requires=[
        Requires(it.columns * it.inner <= LARGEST, "a row is too long"),
        Requires(
            (it.input_stride % it.input_bytes == 0)
            & (it.output_stride % it.level.output_bytes == 0),
            "a stride is not of whole elements",
        ),
    ],
    note="Each row is [columns, inner], and becomes [bands, inner].",
)
_INPUT_ROW = it.columns * it.inner * it.input_bytes
_OUTPUT_ROW = it.bands.count * it.inner * it.level.output_bytes
SUM_OF_SQUARES = Function(
    "cm_sum_of_squares",
    SUM_OF_SQUARES_LAYER,
    [
        Reads(
            "input",
            VOID,
            shared.pixels_bytes(given.rows, it.input_stride, _INPUT_ROW),
            it.input_bytes,
        ),
        Writes(
            "output",
            VOID,
            shared.pixels_bytes(given.rows, it.output_stride, _OUTPUT_ROW),
            it.level.output_bytes,
        ),
        count("rows"),
    ],
    sources=["common/sum_of_squares.c"],
    uses=[WRITE_LEVELS],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def level_fields(level: Level) -> Fields:
    numbers = ("floor", "origin", "sign", "multiplier", "shift", "bias", "min", "max")
    return {name: getattr(level, name) for name in numbers} | {
        "to_logarithm": levels.corrections(True).numpy(),
        "from_logarithm": levels.corrections(False).numpy() if level.is_power else None,
        "offsets": level.offsets.numpy(),
        "offset_per_band": int(len(level.offsets) > 1),
        "is_power": int(level.is_power),
        "output_bytes": level.dtype.itemsize,
    }


def bands_fields(bands: Bands) -> Fields:
    return {
        "run_counts": bands.run_counts.numpy(),
        "runs": np.ascontiguousarray(bands.runs.numpy()).ravel() if len(bands.runs) else None,
        "exponents": bands.exponents.numpy(),
        "weights": bands.weights.numpy() if bands.weights is not None and bands.terms else None,
        "count": bands.count,
        "run_count": len(bands.runs),
        "weighted": int(bands.weights is not None),
    }


def _counts(op: SumOfSquares, target: Target, rows: int) -> Counts:
    bands, times = op.bands, rows * op.inner
    lengths = bands.runs[:, 1].numpy()
    in_lanes = (lengths > 2) & (target.isa == "helium" and op.inner == 1)
    kind = "plain" if bands.weights is None else "weighted"
    level_steps = rows * lane_steps(target, bands.count * op.inner)
    return {
        "squares.call": 1,
        "squares.row": rows,
        "squares.band": rows * bands.count,
        "squares.sum": times * bands.count,
        f"squares.{kind}_run": times * len(lengths),
        f"squares.{kind}_term": times * int(lengths[~in_lanes].sum()),
        f"squares.{kind}_step": times * sum(lane_steps(target, int(n)) for n in lengths[in_lanes]),
        "level.power_step" if op.level.is_power else "level.logarithm_step": level_steps,
    }


@kernel(SumOfSquares)
def _sum_of_squares(op: SumOfSquares, layer: Layer, target: Target) -> Call:
    x, y = layer.input, layer.output

    def describe(strides: Strides, _: Tiling) -> Fields:
        return {
            "columns": x.shape[1] // op.inner,
            "inner": op.inner,
            "input_bytes": x.dtype.itemsize,
            "input_zero_point": op.input_zero_point,
            "input_stride": stride_of(x, strides),
            "output_stride": stride_of(y, strides),
            "bands": bands_fields(op.bands),
            "level": level_fields(op.level),
        }

    return Call(
        layer=layer,
        function=SUM_OF_SQUARES,
        arguments=[x, y, Slot.ROWS],
        describe=describe,
        readings=[Reading(x, op.window(x.shape))],
        overlaps=False,
        cost=Cost(target, lambda _, rows: _counts(op, target, rows)),
    )
