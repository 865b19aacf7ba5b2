"""Multiplying two activations on Helium, where the scale allows finishing.py's short form."""

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, is_narrow
from cortex_m.kernels.families.elementwise import MUL_PARAMETERS, SPAN_FN, mul_fields, walk_call
from cortex_m.kernels.families.finishing import LONGEST_NUDGED_SHIFT
from cortex_m.kernels.interface import Routine
from cortex_m.kernels.registry import kernel
from cortex_m.ops.elementwise import Mul
from cortex_m.targets import Target

SPAN_MUL_SHORT = Routine(
    "cm_span_mul_short",
    SPAN_FN,
    {"reads_b": 1},
    parameters=MUL_PARAMETERS,
    sources=["helium/mul_helium.S", "portable/host_twins_mul.c"],
    isa="helium",
    note=f"Right for shifts from -{LONGEST_NUDGED_SHIFT} to -1.",
)


@kernel(Mul)
def short_multiply(op: Mul, layer: Layer, target: Target) -> Call | None:
    if target.isa == "helium" and is_narrow(layer) and -LONGEST_NUDGED_SHIFT <= op.output.shift < 0:
        return walk_call(layer, target, SPAN_MUL_SHORT, mul_fields(op))
    return None
