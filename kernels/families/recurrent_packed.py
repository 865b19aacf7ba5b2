"""LSTM and GRU on Helium, with packed weights and the bits of sequence.py's kernels."""

from dataclasses import asdict, replace

import numpy as np
import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, fixed_cost, whole_call
from cortex_m.kernels.costs import Counts, add_counts, lane_steps
from cortex_m.kernels.counting.copying import copy_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.sequence import GRU, LSTM
from cortex_m.kernels.formulas import all_of, choose, divided_up, given, implies, it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    INT32,
    Array,
    Function,
    Helper,
    Inline,
    Int,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Scratch,
    Structure,
    WorkingPointer,
    count,
    flag,
)
from cortex_m.kernels.packing import Layout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.convolution import INPUT_REACH, Weights
from cortex_m.ops.geometry import round_up
from cortex_m.ops.sequence import GATE_INPUT_LIMIT, Gru, Lstm, Recurrent, sigmoid_table
from cortex_m.targets import Target

# ---- The interface ----

_BLOCK = 6  # rows
_SOURCES = ["helium/gates_helium.S", "portable/gates_portable.c"]

DOTS = Structure(
    "cm_dots",
    [
        WorkingPointer("weights", "const int8_t", note="for bytes, each block's follow 6 int32"),
        WorkingPointer("vector", "const void"),
        WorkingPointer("sums", "int32_t"),
        Int("blocks", note="of six rows"),
        Int("steps", note="of sixteen bytes of the vector"),
    ],
    note="sums[row] = weights[row] . vector, and for a vector of bytes, plus the row's int32.",
)
DOTS_FN = RoutineKind(
    "cm_dots_fn",
    "const cm_dots *products",
    {"bytes": "of the vector's elements", "only_steps": "or 0 for any"},
    table="DOTS",
)
DOT_PRODUCTS = {
    (size, steps): Routine(
        f"cm_helium_dots_x{8 * size}" + f"_k{16 // size * steps}" * (steps > 0),
        DOTS_FN,
        {"bytes": size, "only_steps": steps},
        sources=_SOURCES,
        isa="helium",
        packing=Layout(_BLOCK, 16 // size, 16 // size),
    )
    for size, steps in ((1, 0), (1, 1), (1, 2), (1, 4), (2, 0), (2, 4), (2, 8))
}

GATE_INPUTS = Structure(
    "cm_gate_inputs",
    [
        WorkingPointer("sums", "const int32_t"),
        WorkingPointer("addends", "const int32_t"),
        WorkingPointer("results", "int32_t"),
        Int("count", note="a multiple of 8"),
        WorkingPointer("multipliers", "const int32_t"),
        WorkingPointer("shifts", "const int8_t"),
        Int("per_channel"),
    ],
    note="results = addends + scaled sums, where no left shift overflows.",
)
SCALE_GATES = Helper("cm_helium_scale_gates", "const cm_gate_inputs *gates", sources=_SOURCES)
HALF_TANH = Helper(
    "cm_helium_half_tanh",
    "const int32_t *table, int32_t *values, int32_t count, int32_t left_shift",
    sources=_SOURCES,
    note="tanh(x / 2) in Q15, in place, of a multiple of 8 values that are shifted left first.",
)

_scales = choose(it.per_channel, given.rows, 1)
_row_bytes = 16 // given.bytes * it.steps + 4 * (given.bytes == 1)
PACKED_PROJECTION = Structure(
    "cm_packed_projection",
    [
        Array("weights", INT8, rounded_up(given.rows, _BLOCK) * _row_bytes, alignment=4),
        count("steps"),
        RoutinePointer("multiply", DOTS_FN),
        Array("multiplier", INT32, _scales, low=0),
        Array("shift", INT8, _scales, shared.LOWEST_SHIFT, shared.HIGHEST_SHIFT),
        flag("per_channel"),
    ],
    requires=[
        Requires(
            all_of(
                it.steps == divided_up(given.depth * given.bytes, 16),
                it.multiply.bytes == given.bytes,
                implies(it.multiply.only_steps, it.steps == it.multiply.only_steps),
            ),
            "the weights do not match their packing",
        )
    ],
)

_rows = given.gates * it.padded_hidden
PACKED_RECURRENT_LAYER = Structure(
    "cm_packed_recurrent_layer",
    [
        count("batches"),
        count("steps"),
        count("features"),
        count("hidden"),
        count("padded_hidden"),
        flag("reverse"),
        Inline("from_input", PACKED_PROJECTION, {"rows": _rows, "depth": it.features, "bytes": 1}),
        Inline("from_hidden", PACKED_PROJECTION, {"rows": _rows, "depth": it.hidden, "bytes": 2}),
        Array(
            "bias", INT32, 4 * it.padded_hidden, note="both of each gate; a GRU's last two apart"
        ),
        Array("table", INT32, 256, note="entries i and i + 1 of `sigmoid`, negated, as halves"),
        Inline("output", shared.SCALING),
    ],
    requires=[Requires(it.padded_hidden == rounded_up(it.hidden, 8), "the units are not padded")],
)


def _packed_function(plain: Function, gates: int) -> Function:
    rows, cells = gates * it.padded_hidden, int(gates == 4) * it.padded_hidden
    words = rows + rounded_up(rows, _BLOCK) + cells
    return replace(
        plain,
        name=f"{plain.name}_packed",
        structure=PACKED_RECURRENT_LAYER,
        arguments=[
            *plain.arguments[:-1],
            Scratch(4 * words + 2 * it.padded_hidden + rounded_up(it.features, 16)),
        ],
        sources=["common/recurrent_packed.c"],
        uses=[SCALE_GATES, HALF_TANH, shared.COPY_BLOCK, shared.FILL],
    )


PACKED_LSTM, PACKED_GRU = _packed_function(LSTM, 4), _packed_function(GRU, 3)


# ---- From layers to calls ----


def _needs_no_limit(weights: Weights, dtype: torch.dtype) -> bool:
    """Whether its scaled sums stay within the limit that the plain kernels clamp them to."""
    largest = np.abs(weights.matrix.astype(np.int64)).sum(axis=1) * INPUT_REACH[dtype]
    return bool((largest * 2.0 ** weights.shift.astype(int)).max() < GATE_INPUT_LIMIT)


def _padded(op: Recurrent, values: np.ndarray) -> np.ndarray:
    """Rows for each gate's units, with zeros up to a multiple of 8."""
    by_gate = values.reshape(op.gates, op.units, -1)
    padded = np.pad(by_gate, ((0, 0), (0, -op.units % 8), (0, 0)))
    return padded.reshape(-1, *values.shape[1:])


def _dots(weights: Weights, size: int) -> tuple[Routine, int]:
    """For a vector whose elements take `size` bytes: the routine, and its steps."""
    steps = parts_of(weights.matrix.shape[1] * size, 16)
    return DOT_PRODUCTS.get((size, steps), DOT_PRODUCTS[size, 0]), steps


def _projection(op: Recurrent, weights: Weights, size: int) -> Fields:
    (multiply, steps), matrix = _dots(weights, size), _padded(op, weights.matrix)
    blocks = multiply.layout.pack(matrix).reshape(parts_of(len(matrix), _BLOCK), -1)
    if size == 1:  # raw inputs are multiplied, so the sums start from the zero point's share
        starts = np.pad(-op.input_zero_point * matrix.sum(axis=1), (0, -len(matrix) % _BLOCK))
        blocks = np.hstack([starts.astype("<i4").view(np.int8).reshape(len(blocks), -1), blocks])
    fields = {"weights": blocks.ravel(), "steps": steps, "multiply": multiply}
    for name in ("multiplier", "shift"):
        values = getattr(weights, name)
        fields[name] = _padded(op, values) if weights.is_per_channel else values
    return fields | {"per_channel": int(weights.is_per_channel)}


def _bias(op: Recurrent) -> np.ndarray:
    first, second = _padded(op, op.from_input.bias), _padded(op, op.from_hidden.bias)
    joined = len(first) if isinstance(op, Lstm) else len(first) // 3 * 2
    return np.concatenate([(first + second)[:joined], first[joined:], second[joined:]])


def _counts(op: Recurrent, layer: Layer, target: Target, name: str) -> Counts:
    (batches, length, features), units = layer.input.shape, round_up(op.units, 8)
    each = copy_counts(target, 1, 1, features, 0) | {
        f"{name}.step": 1,
        f"{name}.unit": units,
        f"{name}.output": lane_steps(target, op.units),
    }
    rows = op.gates * units
    for weights, size in ((op.from_input, 1), (op.from_hidden, 2)):
        (multiply, steps), blocks = _dots(weights, size), parts_of(rows, _BLOCK)
        dots = f"dots_x{8 * size}" + "_looped" * (not multiply["only_steps"])
        events = {f"{dots}.block": blocks, f"{dots}.step": blocks * steps}
        add_counts(each, events | {"gates.own_scale": rows * weights.is_per_channel})
    counts: Counts = {f"{name}.call": 1, f"{name}.state": batches * units, f"{name}.batch": batches}
    add_counts(counts, each, batches * length)
    return counts


@kernel(Lstm, Gru)
def packed_recurrent(op: Recurrent, layer: Layer, target: Target) -> Call | None:
    if target.isa != "helium" or torch.int16 in (layer.input.dtype, op.dtype):
        return None
    if not (
        _needs_no_limit(op.from_input, torch.int8) and _needs_no_limit(op.from_hidden, torch.int16)
    ):
        return None
    (batches, steps, features), table = layer.input.shape, -sigmoid_table().numpy()
    fields = {
        "batches": batches,
        "steps": steps,
        "features": features,
        "hidden": op.units,
        "padded_hidden": round_up(op.units, 8),
        "reverse": int(op.reverse),
        "from_input": _projection(op, op.from_input, 1),
        "from_hidden": _projection(op, op.from_hidden, 2),
        "bias": _bias(op),
        "table": np.stack([table[:-1], table[1:]], axis=1).ravel().view("<i4"),
        "output": asdict(op.output),
    }
    function = PACKED_LSTM if isinstance(op, Lstm) else PACKED_GRU
    cost = fixed_cost(target, _counts(op, layer, target, function.short_name))
    return replace(whole_call(layer, function, fields, cost), needs_room=True)
