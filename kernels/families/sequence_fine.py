"""Recurrent layers with 31-bit gates and state."""

from dataclasses import asdict

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, whole_call
from cortex_m.kernels.families import fused_sequence, sequence, sequence_wide
from cortex_m.kernels.formulas import given, it
from cortex_m.kernels.interface import INT32, Array, Inline, Int, RoutinePointer, Structure
from cortex_m.kernels.registry import kernel
from cortex_m.ops.fine_recurrence import MOST_BITS, FineGru, FineLstm, FineRecurrent, tail_table
from cortex_m.targets import Target

LAYER = Structure(
    "cm_fine_recurrent_layer",
    [
        Inline("wide", sequence_wide.RECURRENT_LAYER, {"gates": given.gates}),
        Int("hidden_bits", 0, MOST_BITS),
        Int("cell_bits", 0, MOST_BITS),
        Array("tail", INT32, 257, 0, 1 << 30, note="sigmoid(-i / 16) in Q31, for i up to 256"),
        RoutinePointer("project", sequence.PROJECT_FN, optional=True, note="for packed weights"),
    ],
)
LSTM, GRU = (
    sequence_wide.recurrent_function(
        name, kind.gates, kind.operands[1:], LAYER, it.wide, "common/recurrent_fine.c"
    )
    for name, kind in (("cm_lstm_fine", FineLstm), ("cm_gru_fine", FineGru))
)


@kernel(FineLstm, FineGru)
def _recurrent(op: FineRecurrent, layer: Layer, target: Target) -> list[Call]:
    own = {"tail": tail_table().numpy(), **asdict(op.format)}
    function = LSTM if isinstance(op, FineLstm) else GRU
    fields = {"wide": sequence_wide.recurrent_fields(op, layer), **own}
    plain = whole_call(
        layer, function, fields, sequence.recurrent_cost(op, layer, target, function)
    )
    return [plain, *filter(None, [fused_sequence.paired_call(op, layer, target, function, own)])]
