"""The M55, by LLVM's ARMScheduleM55.td and ARMLatencyMutations.cpp."""

from cortex_m.simulator.instructions import Instruction
from cortex_m.simulator.timings.pipeline import Core, Timing, timing_of
from cortex_m.simulator.timings.single_issue import DIVIDE_CYCLES

REDUCTION = r"vaddl?v|vabav|vm(ax|in)a?v|vr?ml[as]l?(da)?v"
MULTIPLY = r"v(mul|ml[as]|q?r?dml|qr?dmul|r?mulh|rml|addl?v|fm|cvt|rint)"
NARROWING = r"vq?(mov|r?shr)u?n"
ROUNDING_OR_SATURATING_SHIFT = r"v(q|r|qr)sh[lr]"

_SLOW = frozenset(("load", "multiply", "long multiply", "packed", "saturate", "long shift"))


def memory_cycles(instruction: Instruction) -> int:
    """A gather or scatter can move two lanes a cycle, unless they are in one bank of memory.

    The trace does not say where they are, so they are always taken to be in one.
    """
    return instruction.lanes if instruction.is_gather else 2


def _vector(instruction: Instruction) -> Timing:
    if instruction.is_named("vm(ax|in)a?v"):
        # Two lanes a cycle. LLVM has 2 for any width, and Arm's guide has 8 for bytes.
        cycles = instruction.lanes // 2
        return Timing(cycles - 1, latency=2, units={"integer": cycles})
    is_constant = instruction.is_named("vmov") and "#" in instruction.operands
    if instruction.is_named(MULTIPLY) or is_constant:
        return Timing(latency=2, units={"multiply": 2})
    leaves_lanes = instruction.is_named("vmov") and not instruction.operands.startswith("q")
    if instruction.is_named("vcmp|vpt") or leaves_lanes:
        return Timing(units={"multiply": 2})
    if instruction.is_named(f"{NARROWING}|vabav"):
        return Timing(latency=3, units={"integer": 2})
    is_slow = instruction.is_named(f"{ROUNDING_OR_SATURATING_SHIFT}|vadc|vsbc")
    return Timing(latency=2 if is_slow else 1, units={"integer": 2})


def _needs_no_unit(instruction: Instruction) -> bool:
    is_small_step = instruction.is_named("add|sub") and "#" in instruction.operands
    return (
        instruction.kind in ("branch", "if-then", "extend")
        or instruction.is_named("nop|mov")
        or (is_small_step and "sp" not in instruction.registers)
    )


class M55(Core):
    """A vector instruction holds its pipe for two cycles, and what follows overlaps the last."""

    def timing(self, instruction: Instruction) -> Timing:
        kind = instruction.kind
        if kind == "vector":
            return _vector(instruction)
        if kind == "vector memory":
            cycles = memory_cycles(instruction)
            return Timing(cycles - 1, 1 + instruction.is_gather, {"memory": cycles})
        if kind in ("multiple", "double"):
            return Timing((instruction.words + 1) // 2, 2, {"memory": 1})
        if kind in ("load", "store"):
            return Timing(latency=2, units={"memory": 1})
        if kind in ("loop end", "divide"):
            return Timing(DIVIDE_CYCLES if kind == "divide" else 0)
        is_slow = kind in _SLOW or instruction.shift or instruction.is_named("[su]bfx")
        return Timing(latency=2 if is_slow else 1)

    def distance(self, producer: Instruction, register: str, consumer: Instruction) -> int:
        latency = super().distance(producer, register, consumer)
        if register.startswith("q"):
            if register in consumer.address:
                return latency + 4
            return 1 if consumer.stores and latency == 2 else latency
        if consumer.kind == "loop end":
            return 0
        is_scalar = not consumer.kind.startswith("vector") and not consumer.stores
        return 3 if is_scalar and producer.is_named(REDUCTION) else latency

    def pairs(self, first: Instruction, second: Instruction) -> bool:
        """Two 16-bit instructions, of which one is a move, a small step or the like."""
        is_short = first.size == second.size == 2 and timing_of(self, second).cycles == 1
        return is_short and (_needs_no_unit(first) or _needs_no_unit(second))

    def branch_cycles(self, last: Instruction, is_taken: bool, is_backward: bool) -> int:
        return 2 * (is_taken and last.kind != "loop end")
