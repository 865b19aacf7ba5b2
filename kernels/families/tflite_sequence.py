"""An LSTM, and the product of two int16 activations, as TensorFlow Lite Micro rounds them."""

from dataclasses import asdict

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Slot, Strides, Tiling, fixed_cost, whole_call
from cortex_m.kernels.costs import Counts, add_counts, lane_steps
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.sequence import MATVEC, matvec_counts
from cortex_m.kernels.families.tflite_elementwise import SIGMOID_KNOTS
from cortex_m.kernels.formulas import given, it
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    INT32,
    VOID,
    Array,
    Function,
    Inline,
    Int,
    Reads,
    Scratch,
    Structure,
    Writes,
    count,
    flag,
    int8_value,
    int16_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.arithmetic import HIGHEST_LONG_SHIFT
from cortex_m.ops.convolution import Weights
from cortex_m.ops.sequence import DEEPEST_WIDE_PRODUCT
from cortex_m.ops.tflite.elementwise import sigmoid_knots
from cortex_m.ops.tflite.sequence import GATES, MOST_CELL_BITS, TfliteLstm, TfliteMatmul16
from cortex_m.targets import Target

# ---- The interface ----

_SOURCES = ["common/tflite_sequence.c", "dsp/cm_dsp.h"]
_USES = [MATVEC]  # by that file

MATMUL_16 = Function(
    "cm_tflite_matmul_16",
    Structure(
        "cm_tflite_matmul_16_layer",
        [
            count("batches"),
            count("rows"),
            count("columns"),
            count("depth", most=DEEPEST_WIDE_PRODUCT),
            shared.MULTIPLIER,
            Int("shift", shared.LOWEST_SHIFT, HIGHEST_LONG_SHIFT),
        ],
        note="[batches][rows][depth] times the transpose of [batches][columns][depth].",
    ),
    [
        Reads("a", INT16, 2 * it.batches * it.rows * it.depth),
        Reads("b", INT16, 2 * it.batches * it.columns * it.depth),
        Writes("output", INT16, 2 * it.batches * it.rows * it.columns),
    ],
    sources=_SOURCES,
    uses=_USES,
)

PROJECTION = Structure(
    "cm_tflite_projection",
    [
        Array("weights", INT8, given.rows * given.depth),
        Array("bias", INT32, it.has_bias * given.rows * given.width, note="64 bits with int16"),
        Array("multiplier", INT32, GATES, low=0),
        Array("shift", INT8, GATES, shared.LOWEST_SHIFT, HIGHEST_LONG_SHIFT),
        flag("has_bias"),
        int8_value("zero_point", "of an int8 vector"),
    ],
    note="For each block of units in turn, the rows of all gates in PyTorch's order. Each gate has "
    "one scale.",
)

_sizes = {"rows": GATES * it.units, "width": given.width}
LSTM_LAYER = Structure(
    "cm_tflite_lstm_layer",
    [
        count("batches"),
        count("steps"),
        count("features"),
        count("units"),
        count("block", note="how many of them it works on at a time"),
        Inline("from_input", PROJECTION, _sizes | {"depth": it.features}),
        Inline("from_hidden", PROJECTION, _sizes | {"depth": it.units}),
        SIGMOID_KNOTS,
        *(Inline(name, shared.SCALING) for name in ("kept", "added", "output")),
        Int("cell_bits", 0, MOST_CELL_BITS, note="its fraction bits"),
        int16_value("cell_min"),
        int16_value("cell_max"),
    ],
    note="On [batches][steps][features]. Scratch holds two int32 for each gate of a block, and "
    "then an int8 input and hidden state as int16.",
)


def _lstm_function(width: int) -> Function:
    states = it.batches * it.units
    vector_bytes = 2 * (it.features + it.units) if width == 1 else 0
    return Function(
        f"cm_tflite_lstm_s{8 * width}",
        LSTM_LAYER,
        [
            Reads("input", VOID, width * it.batches * it.steps * it.features, alignment=width),
            Reads("initial_hidden", VOID, width * states, alignment=width),
            Reads("initial_cell", INT16, 2 * states),
            Writes("output", VOID, width * states * it.steps, alignment=width),
            Writes("hidden", VOID, width * states, alignment=width),
            Writes("cell", INT16, 2 * states),
            Scratch(8 * GATES * it.block + vector_bytes),
        ],
        given={"width": width},
        sources=_SOURCES,
        uses=_USES,
        tolerates_overlap=True,
    )


LSTMS = {width: _lstm_function(width) for width in (1, 2)}


# ---- From layers to calls ----

_BLOCKS = (4, 8, 16, 32)


@kernel(TfliteMatmul16)
def _matmul(op: TfliteMatmul16, layer: Layer, target: Target) -> Call:
    (batches, rows, columns), depth = layer.output.shape, layer.input.shape[2]
    fields = {"batches": batches, "rows": rows, "columns": columns, "depth": depth, **vars(op)}
    steps = parts_of(depth, {"helium": 8, "dsp": 2}.get(target.isa, 1))
    counts: Counts = {
        "tflite_matmul_16.call": 1,
        "tflite_matmul_16.row": batches * rows,
        "tflite_matmul_16.output": layer.output.count,
        "tflite_matmul_16.step": layer.output.count * steps,
    }
    return whole_call(layer, MATMUL_16, fields, fixed_cost(target, counts))


def _projection(weights: Weights, zero_point: int, block: int) -> Fields:
    def by_block(rows: np.ndarray) -> np.ndarray:
        by_gate = rows.reshape(GATES, len(rows) // GATES, -1)
        starts = range(0, by_gate.shape[1], block)
        return np.concatenate([by_gate[:, first : first + block].ravel() for first in starts])

    has_bias = bool(weights.bias.any())
    return {
        "weights": by_block(weights.matrix),
        "bias": by_block(weights.bias).view("<i4") if has_bias else None,
        "multiplier": weights.multiplier,
        "shift": weights.shift,
        "has_bias": int(has_bias),
        "zero_point": zero_point,
    }


@kernel(TfliteLstm)
def _lstm(op: TfliteLstm, layer: Layer, target: Target) -> Call:
    (batches, length, features), width = layer.input.shape, layer.input.dtype.itemsize
    function, steps = LSTMS[width], batches * length

    def describe(_: Strides, tiling: Tiling) -> Fields:
        block = tiling.fields["block"]
        return {
            "batches": batches,
            "steps": length,
            "features": features,
            "units": op.units,
            "block": block,
            "from_input": _projection(op.from_input, op.input_zero_point, block),
            "from_hidden": _projection(op.from_hidden, op.output.zero_point, block),
            "knots": sigmoid_knots().numpy(),
            "kept": asdict(op.kept),
            "added": asdict(op.added),
            "output": asdict(op.output),
            "cell_bits": op.cell_bits,
            "cell_min": op.cell_clamp[0],
            "cell_max": op.cell_clamp[1],
        }

    def count_events(tiling: Tiling, _: int) -> Counts:
        name = function.short_name
        own = (
            {"widening": lane_steps(target, features)} if width == 1 else {"long_scaling": op.units}
        )
        own |= {
            "step": 1,
            "block": parts_of(op.units, tiling.fields["block"]),
            "update": lane_steps(target, op.units),
        }
        counts: Counts = {f"{name}.{event}": steps * times for event, times in own.items()}
        for depth in (features, op.units):
            add_counts(counts, matvec_counts(target, GATES * op.units, depth), steps)
        return counts | {f"{name}.call": 1}

    vector_bytes = 2 * (features + op.units) if width == 1 else 0
    blocks = sorted({min(block, op.units) for block in _BLOCKS})
    return Call(
        layer=layer,
        function=function,
        arguments=[*layer.operands, *layer.outputs, Slot.SCRATCH],
        describe=describe,
        cost=Cost(target, count_events),
        tilings=[Tiling(8 * GATES * block + vector_bytes, {"block": block}) for block in blocks],
    )
