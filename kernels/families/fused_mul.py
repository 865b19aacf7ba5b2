"""Multiplying two activations on DSP cores, with fused.py's rescaling."""

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, is_narrow
from cortex_m.kernels.families import fused, shared
from cortex_m.kernels.families.elementwise import SPAN_FN, walk_call
from cortex_m.kernels.interface import Int, Routine, Structure
from cortex_m.kernels.registry import kernel
from cortex_m.ops.elementwise import Mul
from cortex_m.targets import Target

FUSED_MUL_PARAMETERS = Structure(
    "cm_fused_mul_parameters",
    [
        Int("a_offsets", note="minus the zero point, in both halves"),
        Int("b_offsets"),
        shared.MULTIPLIER,
        Int("rounding"),
        Int("shift", 0, fused.LONGEST_SHIFT),
    ],
)
SPAN_MUL_FUSED = Routine(
    "cm_span_mul_fused",
    SPAN_FN,
    {"reads_b": 1},
    parameters=FUSED_MUL_PARAMETERS,
    sources=["common/mul_fused.c"],
    isa="dsp",
)


def _in_both_halves(value: int) -> int:
    return value << 16 | value & 0xFFFF


@kernel(Mul)
def _fused_multiply(op: Mul, layer: Layer, target: Target) -> Call | None:
    output, shift = op.output, -1 - op.output.shift
    fits = 0 <= shift <= fused.LONGEST_SHIFT and (output.min, output.max) == (-128, 127)
    if target.isa != "dsp" or not is_narrow(layer) or not fits:
        return None
    parameters = {
        "a_offsets": _in_both_halves(-op.a_zero_point),
        "b_offsets": _in_both_halves(-op.b_zero_point),
        "multiplier": output.multiplier,
        "rounding": (2 * output.zero_point + 1) << shift,
        "shift": shift,
    }
    return walk_call(layer, target, SPAN_MUL_FUSED, parameters)
