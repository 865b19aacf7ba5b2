"""Softmax and layer normalisation where the input or the result is int16."""

from collections.abc import Sequence
from dataclasses import asdict

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, whole_call
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.elementwise_wide import (
    NARROWING,
    Widths,
    factor,
    types_in_name,
    wide_mixes,
    widths_of,
)
from cortex_m.kernels.families.normalization import layer_norm_fields, row_cost, row_fields
from cortex_m.kernels.families.pooling_wide import REGION_MAX
from cortex_m.kernels.formulas import it, product
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    INT32,
    INT64,
    Array,
    Function,
    Helper,
    Inline,
    Int,
    Reads,
    Requires,
    Structure,
    Writes,
    count,
    int8_value,
    int16_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops.affine import LARGEST_FACTOR
from cortex_m.ops.normalization import LONGEST_WIDE_NORMALIZED
from cortex_m.ops.wide_normalization import WideLayerNorm, WideLogSoftmax, WideSoftmax
from cortex_m.targets import Target

# ---- The interface ----


def _for_each_mix(
    name: str, structure: Structure, source: str, uses: Sequence[Helper] = ()
) -> dict[Widths, Function]:
    def function(widths: Widths) -> Function:
        taken, made = (INT8 if width == 1 else INT16 for width in widths)
        arguments = [
            Reads("input", taken, it.rows * it.length * taken.bytes),
            Writes("output", made, it.rows * it.length * made.bytes),
        ]
        symbol = f"cm_{name}_{types_in_name(widths)}"
        return Function(symbol, structure, arguments, sources=[source], uses=uses)

    return {widths: function(widths) for widths in wide_mixes(1)}


DECAY = Structure(
    "cm_decay",
    [count("furthest", most=0xFFFF), Int("shift", 0, 30), shared.MULTIPLIER],
    requires=[
        Requires(
            it.furthest * product(it.shift, lambda _: 2) <= (1 << 31) - 1, "its distances overflow"
        )
    ],
    note="An element that lies some distance below its row's maximum has an exponential that is "
    "halved (min(distance, furthest) << shift) * multiplier / 2^55 times.",
)
SOFTMAX_LAYER = Structure(
    "cm_wide_softmax_layer",
    [Inline("decay", DECAY), count("rows"), count("length")],
    note="The result is in Q15 as int16, and in Q8 less 128 as int8.",
)
LOG_SOFTMAX_LAYER = Structure(
    "cm_wide_log_softmax_layer",
    [
        *SOFTMAX_LAYER.fields,
        factor("factor"),
        Int("octave_step", 0, note="what a doubling of the row's sum takes off"),
        Inline("output", NARROWING),
    ],
    requires=[Requires(it.output.offset >= -LARGEST_FACTOR, "its offset could overflow")],
)
SOFTMAX, LOG_SOFTMAX = (
    _for_each_mix(name, structure, "common/softmax_wide.c", [shared.REGION_MAX, REGION_MAX])
    for name, structure in (("softmax", SOFTMAX_LAYER), ("log_softmax", LOG_SOFTMAX_LAYER))
)

LAYER_NORM_LAYER = Structure(
    "cm_wide_layer_norm_layer",
    [
        Array("gain", INT32, it.length),
        Array("offset", INT32, it.length),
        Int("epsilon", 1, 1 << 61, INT64, note="in raised input steps squared, times length^2"),
        count("rows"),
        count("length", most=LONGEST_WIDE_NORMALIZED),
        Int("shift", 1, 31),
        int8_value("output_zero_point"),
        int16_value("output_min"),
        int16_value("output_max"),
    ],
    note="output = (normalised * gain + offset) >> shift, with `normalised` in Q21 and `gain` in "
    "Q31.",
)
LAYER_NORM = _for_each_mix("layer_norm", LAYER_NORM_LAYER, "common/layer_norm_wide.c")


# ---- From layers to calls ----


def _call(
    layer: Layer, target: Target, functions: dict[Widths, Function], fields: Fields
) -> Call | None:
    if (function := functions.get(widths_of(layer))) is None:
        return None
    return whole_call(
        layer, function, fields | row_fields(layer), row_cost(layer, target, function)
    )


@kernel(WideSoftmax)
def _softmax(op: WideSoftmax, layer: Layer, target: Target) -> Call | None:
    return _call(layer, target, SOFTMAX, {"decay": asdict(op.decay)})


@kernel(WideLogSoftmax)
def _log_softmax(op: WideLogSoftmax, layer: Layer, target: Target) -> Call | None:
    fields = {
        "decay": asdict(op.decay),
        "factor": op.factor,
        "octave_step": op.octave_step,
        "output": asdict(op.output),
    }
    return _call(layer, target, LOG_SOFTMAX, fields)


@kernel(WideLayerNorm)
def _layer_norm(op: WideLayerNorm, layer: Layer, target: Target) -> Call | None:
    return _call(layer, target, LAYER_NORM, layer_norm_fields(op))
