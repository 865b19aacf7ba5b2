"""Softmax, log-softmax and layer normalisation, along the last axis."""

from cortex_m.kernels.formulas import it
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    INT64,
    Array,
    Function,
    Int,
    Reads,
    Structure,
    Writes,
    count,
    int8_value,
)
from cortex_m.kernels.interfaces import shared

ROWS_IN_AND_OUT = (
    Reads("input", INT8, it.rows * it.length),
    Writes("output", INT8, it.rows * it.length),
)

SOFTMAX_LAYER = Structure(
    "cm_softmax_layer",
    [
        Array(
            "exponentials",
            INT32,
            it.exponential_count,
            low=0,
            note="[max - x], in Q31; 0 past the end",
        ),
        count("exponential_count"),
        count("rows"),
        count("length"),
        Int("input_step", 0, 1 << 22, note="log-softmax: output steps, in Q16, per input step"),
        Int("octave_step", 0, note="and per power of two"),
        int8_value("output_zero_point", "log-softmax alone"),
    ],
)
SOFTMAX, LOG_SOFTMAX = (
    Function(
        name, SOFTMAX_LAYER, ROWS_IN_AND_OUT, sources=["common/softmax.c"], uses=[shared.REGION_MAX]
    )
    for name in ("cm_softmax", "cm_log_softmax")
)

LAYER_NORM_LAYER = Structure(
    "cm_layer_norm_layer",
    [
        Array("gain", INT32, it.length),
        Array("offset", INT32, it.length),
        Int("epsilon", 1, 1 << 62, INT64, note="in input steps squared, times 256 length^2"),
        count("rows"),
        count("length", most=1 << 16),
        Int("shift", 1, 31),
        int8_value("output_zero_point"),
        int8_value("output_min"),
        int8_value("output_max"),
    ],
    note="output = (normalised * gain + offset) >> shift, with `normalised` in Q16 and `gain` in "
    "Q31.",
)
LAYER_NORM = Function(
    "cm_layer_norm", LAYER_NORM_LAYER, ROWS_IN_AND_OUT, sources=["common/layer_norm.c"]
)
