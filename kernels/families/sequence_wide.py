"""Products of activations, and recurrent layers, where a sequence is int16."""

from dataclasses import asdict
from typing import Any

import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, fixed_cost, is_narrow, whole_call
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.counting.regions import region_counts
from cortex_m.kernels.families import sequence, shared
from cortex_m.kernels.families.elementwise_wide import element_bytes
from cortex_m.kernels.families.pooling_wide import REGION_SUM
from cortex_m.kernels.formulas import choose, given, it
from cortex_m.kernels.interface import (
    INT16,
    VOID,
    Function,
    Helper,
    Inline,
    Int,
    Reads,
    Scratch,
    Structure,
    WorkingPointer,
    Writes,
    count,
    int8_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.sequence import DEEPEST_WIDE_PRODUCT, Gru, Lstm, Matmul, Recurrent
from cortex_m.targets import Target

# ---- The interface ----

LONG_SUMS = Structure(
    "cm_long_sums",
    [
        WorkingPointer("matrix", "const void"),
        WorkingPointer("vector", "const int16_t"),
        WorkingPointer("sums", "int32_t"),
        Int("rows"),
        Int("depth"),
        Int("dropped_bits"),
    ],
    note="sums[row] = saturate((initial + matrix[row] . vector) >> dropped_bits), for a row-major "
    "matrix that is not packed.",
)
LONG_MATVECS = [
    Helper(
        f"cm_long_matvec_s{bits}",
        "const cm_long_sums *job, int64_t initial",
        sources=["portable/long_matvec_portable.c", "dsp/cm_dsp.h", "helium/long_matvec_helium.S"],
    )
    for bits in (8, 16)
]

MATMUL_LAYER = Structure(
    "cm_wide_matmul_layer",
    [
        count("batches"),
        count("rows"),
        count("columns"),
        count("depth", most=DEEPEST_WIDE_PRODUCT),
        *map(element_bytes, ("a_bytes", "b_bytes", "output_bytes")),
        int8_value("a_zero_point", "these two are for int8 operands"),
        int8_value("b_zero_point"),
        Int("dropped_bits", 0, 31, note="of each sum, before it saturates to 32"),
        Inline("output", shared.SCALING),
    ],
    note="[batches][rows][depth] times the transpose of [batches][columns][depth].",
)
_rows, _columns = it.batches * it.rows, it.batches * it.columns
MATMUL = Function(
    "cm_matmul_wide",
    MATMUL_LAYER,
    [
        Reads("a", VOID, _rows * it.depth * it.a_bytes, alignment=it.a_bytes),
        Reads("b", VOID, _columns * it.depth * it.b_bytes, alignment=it.b_bytes),
        Writes("output", VOID, _rows * it.columns * it.output_bytes, alignment=it.output_bytes),
        Scratch(4 * it.columns + choose(it.a_bytes == 1, 2 * it.depth, 0)),
    ],
    sources=["common/matmul_wide.c"],
    uses=[*LONG_MATVECS, REGION_SUM],
)

RECURRENT_LAYER = Structure(
    "cm_wide_recurrent_layer",
    [
        Inline("recurrent", sequence.RECURRENT_LAYER, {"gates": given.gates}),
        element_bytes("input_bytes"),
        element_bytes("output_bytes"),
    ],
)


def recurrent_function(
    name: str, gates: int, states: tuple[str, ...], structure: Structure, wide: Any, source: str
) -> Function:
    """`wide` is where the `structure` has a RECURRENT_LAYER."""
    layer = wide.recurrent
    steps, state_bytes = layer.batches * layer.steps, 2 * layer.batches * layer.hidden
    input_bytes = steps * layer.features * wide.input_bytes
    output_bytes = steps * layer.hidden * wide.output_bytes
    return Function(
        name,
        structure,
        [
            Reads("input", VOID, input_bytes, alignment=wide.input_bytes),
            *(Reads(f"initial_{state}", INT16, state_bytes, optional=True) for state in states),
            Writes("output", VOID, output_bytes, alignment=wide.output_bytes),
            *(Writes(state, INT16, state_bytes) for state in states),
            Scratch(8 * gates * layer.hidden + 2 * layer.features),
        ],
        given={"gates": gates},
        sources=[source],
        uses=[sequence.MATVEC],
        tolerates_overlap=True,
        note="An initial state of NULL is zero.",
    )


LSTM, GRU = (
    recurrent_function(
        name, kind.gates, kind.operands[1:], RECURRENT_LAYER, it, "common/recurrent_wide.c"
    )
    for name, kind in (("cm_lstm_wide", Lstm), ("cm_gru_wide", Gru))
)


# ---- From layers to calls ----


def _matmul_counts(layer: Layer, target: Target) -> Counts:
    a, b = layer.inputs
    rows, (_, columns, depth) = a.shape[0] * a.shape[1], b.shape
    # `cm_long_matvec_*` passes along the vector for one column of the result, or for two.
    passes, steps, last_steps = rows * columns, depth, 0
    if target.isa == "helium":
        passes, steps = rows * parts_of(columns, 2), parts_of(depth, 8)
    elif target.isa == "dsp":
        steps, last_steps = divmod(depth, 4)
    matvec = f"long_matvec_s{8 * b.dtype.itemsize}"
    counts: Counts = {
        "matmul_wide.call": 1,
        "matmul_wide.row": rows,
        "matmul_wide.widening": rows * lane_steps(target, depth) * (a.dtype == torch.int8),
        "matmul_wide.output_step": rows * lane_steps(target, columns),
        f"{matvec}.call": rows,
        f"{matvec}.pass": passes,
        f"{matvec}.step": passes * steps,
        f"{matvec}.last_step": passes * last_steps,
    }
    if b.dtype == torch.int8:
        counts |= region_counts(target, "sum_s16", rows, 1, depth, 1)
    return counts


@kernel(Matmul)
def _matmul(op: Matmul, layer: Layer, target: Target) -> Call | None:
    if is_narrow(layer):
        return None
    a, b = layer.inputs
    batches, rows, depth = a.shape
    fields = {
        "batches": batches,
        "rows": rows,
        "columns": b.shape[1],
        "depth": depth,
        "a_bytes": a.dtype.itemsize,
        "b_bytes": b.dtype.itemsize,
        "output_bytes": op.dtype.itemsize,
        "a_zero_point": op.a_zero_point,
        "b_zero_point": op.b_zero_point,
        "dropped_bits": op.dropped_bits,
        "output": asdict(op.output),
    }
    return whole_call(layer, MATMUL, fields, fixed_cost(target, _matmul_counts(layer, target)))


def recurrent_fields(op: Recurrent, layer: Layer) -> Fields:
    return {
        "recurrent": sequence.recurrent_fields(op, layer),
        "input_bytes": layer.input.dtype.itemsize,
        "output_bytes": op.dtype.itemsize,
    }


@kernel(Lstm, Gru)
def _recurrent(op: Recurrent, layer: Layer, target: Target) -> Call | None:
    if torch.int16 not in (layer.input.dtype, op.dtype):
        return None
    function, fields = LSTM if isinstance(op, Lstm) else GRU, recurrent_fields(op, layer)
    return whole_call(layer, function, fields, sequence.recurrent_cost(op, layer, target, function))
