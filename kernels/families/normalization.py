"""Softmax and layer normalisation."""

from dataclasses import replace

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, fixed_cost, whole_call
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.families import shared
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
from cortex_m.kernels.registry import kernel
from cortex_m.ops.normalization import LayerNorm, LogSoftmax, Softmax
from cortex_m.ops.wide_normalization import WideLayerNorm
from cortex_m.targets import Target

# ---- The interface ----

_ON_DSP = "dsp/cm_dsp_rows.h", "dsp/cm_dsp.h"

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
        name,
        SOFTMAX_LAYER,
        ROWS_IN_AND_OUT,
        sources=["common/softmax.c", *_ON_DSP],
        uses=[shared.REGION_MAX],
    )
    for name in ("cm_softmax", "cm_log_softmax")
)

_DIFFERENCES = 256
_LONGEST_TABLED_ROW = 4096  # whose sum fits 32 bits
TABLED_SOFTMAX_LAYER = Structure(
    "cm_tabled_softmax_layer",
    [
        Array("exponentials", INT32, _DIFFERENCES, low=0, note="[255 + x - max], in Q31"),
        count("rows"),
        count("length", most=_LONGEST_TABLED_ROW),
    ],
)
TABLED_SOFTMAX = replace(SOFTMAX, name="cm_softmax_tabled", structure=TABLED_SOFTMAX_LAYER)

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
    "cm_layer_norm", LAYER_NORM_LAYER, ROWS_IN_AND_OUT, sources=["common/layer_norm.c", *_ON_DSP]
)


# ---- From layers to calls ----


def row_fields(layer: Layer) -> Fields:
    length = layer.input.shape[-1]
    return {"rows": layer.input.count // length, "length": length}


def row_counts(layer: Layer, target: Target, function: Function) -> Counts:
    name, length = function.short_name, layer.input.shape[-1]
    rows = layer.input.count // length
    steps = rows * lane_steps(target, length)
    return {f"{name}.call": 1, f"{name}.row": rows, f"{name}.step": steps}


def row_cost(layer: Layer, target: Target, function: Function) -> Cost:
    return fixed_cost(target, row_counts(layer, target, function))


@kernel(Softmax, LogSoftmax)
def _softmax(op: Softmax | LogSoftmax, layer: Layer, target: Target) -> Call:
    fields = {
        "exponentials": op.exponentials.numpy(),
        "exponential_count": len(op.exponentials),
        **row_fields(layer),
    }
    if isinstance(op, LogSoftmax):
        fields["input_step"], fields["octave_step"] = op.input_step, op.octave_step
        fields["output_zero_point"] = op.output_zero_point
    function = LOG_SOFTMAX if isinstance(op, LogSoftmax) else SOFTMAX
    return whole_call(layer, function, fields, row_cost(layer, target, function))


@kernel(Softmax)
def _tabled_softmax(op: Softmax, layer: Layer, target: Target) -> Call | None:
    fields = row_fields(layer)
    rows, length = fields["rows"], fields["length"]
    # One row saves too little time to be worth a longer table.
    if target.isa != "dsp" or rows == 1 or length > _LONGEST_TABLED_ROW:
        return None
    table = np.pad(op.exponentials.numpy(), (0, _DIFFERENCES))[:_DIFFERENCES]
    fields["exponentials"] = table[::-1].copy()
    events = {"call": 1, "row": rows, "four": rows * (length // 4), "one": rows * (length % 4)}
    counts: Counts = {f"softmax_tabled.{event}": times for event, times in events.items()}
    return whole_call(layer, TABLED_SOFTMAX, fields, fixed_cost(target, counts))


def layer_norm_fields(op: LayerNorm | WideLayerNorm) -> Fields:
    return {
        "gain": op.gain.numpy(),
        "offset": op.offset.numpy(),
        "epsilon": op.epsilon,
        "shift": op.shift,
        "output_zero_point": op.output_zero_point,
        "output_min": op.clamp[0],
        "output_max": op.clamp[1],
    }


@kernel(LayerNorm)
def _layer_norm(op: LayerNorm, layer: Layer, target: Target) -> Call:
    fields = layer_norm_fields(op) | row_fields(layer)
    counts = row_counts(layer, target, LAYER_NORM)
    if target.isa == "dsp" and op.clamp != (-128, 127):
        counts["layer_norm.clamped"] = layer.input.count
    return whole_call(layer, LAYER_NORM, fields, fixed_cost(target, counts))
