"""Matrix products of activations, and recurrent layers."""

from dataclasses import asdict

import numpy as np
import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, fixed_cost, is_narrow, whole_call
from cortex_m.kernels.costs import Counts, add_counts, lane_steps
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.rescale import RESCALE, Rescale, rescale_counts
from cortex_m.kernels.formulas import choose, given, it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    INT32,
    Array,
    Define,
    Function,
    Helper,
    Inline,
    Reads,
    Requires,
    RoutineKind,
    Scratch,
    Structure,
    Writes,
    count,
    flag,
    int8_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.convolution import Weights
from cortex_m.ops.sequence import LARGEST_PRODUCT, Gru, Lstm, Matmul, Recurrent, sigmoid_table
from cortex_m.targets import Target

# ---- The interface ----

MATVEC = Helper(
    "cm_matvec",
    "const int8_t *matrix, const int16_t *vector, int32_t *sums, int32_t rows, int32_t depth",
    sources=["portable/matvec_portable.c", "dsp/matvec_dsp.S", "helium/matvec_helium.S"],
    note="sums[row] = matrix[row] . vector, for a row-major matrix that is not packed.",
)

MATMUL_LAYER = Structure(
    "cm_matmul_layer",
    [
        count("batches"),
        count("rows"),
        count("columns"),
        count("depth"),
        int8_value("a_zero_point"),
        int8_value("b_zero_point"),
        Inline("rescale", RESCALE, {"channels": 0}, note="without a bias"),
    ],
    requires=[Requires(~it.rescale.per_channel, "a product of activations has one scale")],
    note="[batches][rows][depth] times the transpose of [batches][columns][depth]. Scratch holds "
    "two int32 per column (columns rounded up to 8), then one int16 per depth.",
)
MATMUL = Function(
    "cm_matmul",
    MATMUL_LAYER,
    [
        Reads("a", INT8, it.batches * it.rows * it.depth),
        Reads("b", INT8, it.batches * it.columns * it.depth),
        Writes("output", INT8, it.batches * it.rows * it.columns),
        Scratch(8 * rounded_up(it.columns, 8) + 2 * it.depth),
    ],
    sources=["common/matmul.c"],
    uses=[MATVEC],
)

HIDDEN_BITS = Define(
    "CM_HIDDEN_BITS", 12, note="Fraction bits of the hidden state and of the gates' inputs."
)
CELL_BITS = Define("CM_CELL_BITS", 10, note="Fraction bits of an LSTM's cell state.")

# With more, the sum of two gates' inputs could overflow when it is doubled.
_LARGEST_BIAS = 1 << 28
_scales = choose(it.per_channel, given.rows, 1)

PROJECTION = Structure(
    "cm_projection",
    [
        Array("weights", INT8, given.rows * given.depth),
        Array("bias", INT32, given.rows, -_LARGEST_BIAS, _LARGEST_BIAS),
        Array("multiplier", INT32, _scales, low=0),
        Array("shift", INT8, _scales, shared.LOWEST_SHIFT, shared.HIGHEST_SHIFT),
        flag("per_channel"),
    ],
    note="One matrix, for all gates in PyTorch's order, that yields their inputs.",
)

PROJECT_FN = RoutineKind(
    "cm_project_fn",
    "const cm_projection *projection, const int16_t *vector, int32_t depth, int32_t *gates, "
    "int32_t count",
    note="Gives `count` gates their inputs, from weights in an order of its own.",
)

_rows = given.gates * it.hidden
RECURRENT_LAYER = Structure(
    "cm_recurrent_layer",
    [
        count("batches"),
        count("steps"),
        count("features"),
        count("hidden"),
        flag("reverse"),
        int8_value("input_zero_point"),
        Inline("from_input", PROJECTION, {"rows": _rows, "depth": it.features}),
        Inline("from_hidden", PROJECTION, {"rows": _rows, "depth": it.hidden}),
        Array("sigmoid", INT16, 257, note="sigmoid(i / 16) - 1/2 in Q16, for i up to 256"),
        Inline("output", shared.SCALING),
    ],
    note="One direction of one layer, on [batches][steps][features]. Scratch holds two int32 per "
    "gate and hidden unit, then one int16 per input feature.",
)


def _recurrent_function(name: str, gates: int, states: tuple[str, ...]) -> Function:
    state_bytes = 2 * it.batches * it.hidden
    return Function(
        name,
        RECURRENT_LAYER,
        [
            Reads("input", INT8, it.batches * it.steps * it.features),
            *(Reads(f"initial_{state}", INT16, state_bytes, optional=True) for state in states),
            Writes("output", INT8, it.batches * it.steps * it.hidden),
            *(Writes(state, INT16, state_bytes) for state in states),
            Scratch(8 * gates * it.hidden + 2 * it.features),
        ],
        given={"gates": gates},
        sources=["common/recurrent.c"],
        uses=[MATVEC],
        tolerates_overlap=True,
        note="An initial state of NULL is zero.",
    )


LSTM = _recurrent_function("cm_lstm", 4, ("hidden", "cell"))
GRU = _recurrent_function("cm_gru", 3, ("hidden",))


# ---- From layers to calls ----


def matmul_rescale(op: Matmul, depth: int) -> Rescale:
    to = op.output
    return Rescale.choose(np.array([to.shift]), depth * LARGEST_PRODUCT, to.zero_point, to.clamp)


def matvec_counts(target: Target, rows: int, depth: int) -> Counts:
    """Of one `cm_matvec`, which passes along the vector for a few rows together or for one."""
    if target.isa == "helium":
        (together, alone), steps, last_steps = divmod(rows, 4), parts_of(depth, 8), 0
    else:
        together, alone, (steps, last_steps) = parts_of(rows, 2), 0, divmod(depth, 4)
    return {
        "matvec.rows": together,
        "matvec.rows_step": together * steps,
        "matvec.rows_last_step": together * last_steps,
        "matvec.row": alone,
        "matvec.row_step": alone * steps,
    }


@kernel(Matmul)
def _matmul(op: Matmul, layer: Layer, target: Target) -> Call | None:
    if not is_narrow(layer):
        return None
    a, b = layer.inputs
    (batches, rows, depth), columns = a.shape, b.shape[1]
    rescale = asdict(op.output) | {
        "multiplier": np.array([op.output.multiplier], np.int32),
        "shift": np.array([op.output.shift], np.int8),
        "run": matmul_rescale(op, depth).routine,
    }
    fields = {
        "batches": batches,
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "a_zero_point": op.a_zero_point,
        "b_zero_point": op.b_zero_point,
        "rescale": rescale,
    }
    rows *= batches
    counts = rescale_counts(target, rescale, rows, 1, rows, columns) | {
        "matmul.call": 1,
        "matmul.row": rows,
        "matmul.widening": rows * lane_steps(target, depth),
        "matmul.correction": rows * lane_steps(target, columns),
    }
    add_counts(counts, matvec_counts(target, columns, depth), rows)
    return whole_call(layer, MATMUL, fields, fixed_cost(target, counts))


def _projection(weights: Weights) -> Fields:
    return {
        "weights": weights.matrix,
        "bias": weights.bias,
        "multiplier": weights.multiplier,
        "shift": weights.shift,
        "per_channel": int(weights.is_per_channel),
    }


def recurrent_fields(op: Recurrent, layer: Layer) -> Fields:
    batches, steps, features = layer.input.shape
    return {
        "batches": batches,
        "steps": steps,
        "features": features,
        "hidden": op.units,
        "reverse": int(op.reverse),
        "input_zero_point": op.input_zero_point,
        "from_input": _projection(op.from_input),
        "from_hidden": _projection(op.from_hidden),
        "sigmoid": sigmoid_table().numpy(),
        "output": asdict(op.output),
    }


def step_counts(op: Recurrent, layer: Layer, target: Target, name: str) -> Counts:
    """Of all but the products."""
    batches, length, features = layer.input.shape
    steps = batches * length
    return {
        f"{name}.call": 1,
        f"{name}.state": batches * op.units,
        f"{name}.step": steps,
        f"{name}.widening": steps * lane_steps(target, features),
        f"{name}.update": steps * lane_steps(target, op.units),
    }


def recurrent_cost(op: Recurrent, layer: Layer, target: Target, function: Function) -> Cost:
    batches, length, features = layer.input.shape
    steps, counts = batches * length, step_counts(op, layer, target, function.short_name)
    for weights, depth in ((op.from_input, features), (op.from_hidden, op.units)):
        gates = op.gates * op.units
        add_counts(counts, matvec_counts(target, gates, depth), steps)
        if weights.is_per_channel:
            add_counts(counts, {"recurrent.own_scales": lane_steps(target, gates)}, steps)
    return fixed_cost(target, counts)


@kernel(Lstm, Gru)
def _recurrent(op: Recurrent, layer: Layer, target: Target) -> Call | None:
    if torch.int16 in (layer.input.dtype, op.dtype):
        return None
    fields = recurrent_fields(op, layer)
    function = LSTM if isinstance(op, Lstm) else GRU
    return whole_call(layer, function, fields, recurrent_cost(op, layer, target, function))
