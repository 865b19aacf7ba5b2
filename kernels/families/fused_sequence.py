"""Recurrent layers on DSP cores, with two rows' weights in each halfword."""

from dataclasses import replace

import numpy as np
import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, fixed_cost, whole_call
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.families import sequence, sequence_wide
from cortex_m.kernels.formulas import given, it
from cortex_m.kernels.interface import Function, Helper, Inline, Routine, RoutinePointer, Structure
from cortex_m.kernels.packing import Bytes
from cortex_m.kernels.registry import kernel
from cortex_m.ops.convolution import INPUT_REACH, Weights
from cortex_m.ops.sequence import GATE_INPUT_LIMIT, Gru, Lstm, Recurrent
from cortex_m.targets import Target

# ---- The interface ----

MATVEC_PAIRED = Helper(
    "cm_matvec_paired",
    sequence.MATVEC.parameters,
    sources=["common/project_paired.c", "dsp/matvec_paired_dsp.S", "dsp/cm_fused.inc"],
    note="As cm_matvec, for rows and depth in fours, and for paired weights.",
)
PROJECT_PAIRED = Routine(
    "cm_project_paired",
    sequence.PROJECT_FN,
    sources=["common/project_paired.c"],
    isa="dsp",
    uses=[MATVEC_PAIRED],
)
LAYER = Structure(
    "cm_paired_recurrent_layer",
    [
        Inline("wide", sequence_wide.RECURRENT_LAYER, {"gates": given.gates}),
        RoutinePointer("project", sequence.PROJECT_FN),
    ],
)
LSTM, GRU = (
    sequence_wide.recurrent_function(
        name, kind.gates, kind.operands[1:], LAYER, it.wide, "common/recurrent_paired.c"
    )
    for name, kind in (("cm_lstm_paired", Lstm), ("cm_gru_paired", Gru))
)


# ---- From layers to calls ----


def _in_fours(matrix: Bytes) -> tuple[int, int]:
    """The rows and the depth that are paired."""
    rows, depth = (size - size % 4 for size in matrix.shape)
    return (rows, depth) if rows and depth else (0, 0)


def _paired(matrix: Bytes) -> Bytes:
    """[4 rows][2 deep][pair of rows][k] halfwords, and then what is left of each row."""
    rows, depth = _in_fours(matrix)
    halves = 256 * matrix[1:rows:2, :depth].astype(np.int16) + matrix[:rows:2, :depth]
    words = halves.reshape(rows // 4, 2, depth // 2, 2).swapaxes(1, 2).ravel()
    return np.concatenate(
        [words.view(np.int8), matrix[:rows, depth:].ravel(), matrix[rows:].ravel()]
    )


def _can_pair(weights: Weights, dtype: torch.dtype) -> bool:
    """Whether it holds to what common/project_paired.c assumes."""
    largest = np.abs(weights.matrix.astype(np.int64)).sum(axis=1) * INPUT_REACH[dtype]
    rows, depth = _in_fours(weights.matrix)
    odd, even = weights.matrix[1:rows:2, :depth], weights.matrix[:rows:2, :depth]
    overflows = ((odd == -128) & (even < 0)).any()
    if overflows or (largest * 2.0 ** weights.shift.clip(0).astype(float)).max() >= 1 << 30:
        return False
    return int(weights.scaled(torch.from_numpy(largest)).max()) < GATE_INPUT_LIMIT


def _projection_counts(weights: Weights) -> Counts:
    (rows, depth), gates = _in_fours(weights.matrix), len(weights.matrix)
    rest = weights.matrix.size - rows * depth
    scaling = "own_scale" if weights.is_per_channel else "up" if weights.shift[0] >= 0 else "down"
    return {
        "matvec_paired.call": rows > 0,
        "matvec_paired.block": rows // 4,
        "matvec_paired.step": rows * depth // 16,
        "project_paired.row": gates - rows * (depth == weights.matrix.shape[1]),
        "project_paired.product": rest,
        f"project_paired.{scaling}": gates,
    }


def paired_call(
    op: Recurrent, layer: Layer, target: Target, function: Function, own: Fields
) -> Call | None:
    """Of a function whose structure has a `wide` layer, a `project`, and its `own` fields."""
    sides = {"from_input": op.from_input, "from_hidden": op.from_hidden}
    types = layer.input.dtype, torch.int16
    if target.isa != "dsp" or not all(map(_can_pair, sides.values(), types)):
        return None
    wide, (batches, length, _) = sequence_wide.recurrent_fields(op, layer), layer.input.shape
    name = f"{function.short_name.removesuffix('_paired')}_paired"
    counts = sequence.step_counts(op, layer, target, name)
    for side, weights in sides.items():
        wide["recurrent"][side]["weights"] = _paired(weights.matrix)
        add_counts(counts, _projection_counts(weights), batches * length)
    fields = {"wide": wide, "project": PROJECT_PAIRED, **own}
    return replace(whole_call(layer, function, fields, fixed_cost(target, counts)), kernel=name)


@kernel(Lstm, Gru)
def _recurrent(op: Recurrent, layer: Layer, target: Target) -> Call | None:
    return paired_call(op, layer, target, LSTM if isinstance(op, Lstm) else GRU, {})
