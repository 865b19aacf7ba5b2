"""The M7 and M85, by LLVM's ARMScheduleM7.td, ARMScheduleM85.td and ARMLatencyMutations.cpp."""

from cortex_m.simulator.instructions import Instruction
from cortex_m.simulator.timings import m55
from cortex_m.simulator.timings.pipeline import Core, Timing, timing_of
from cortex_m.simulator.timings.single_issue import DIVIDE_CYCLES

_MISPREDICTION_CYCLES = 4
_MULTIPLIES = ("multiply", "long multiply")
_IN_SIMD_UNIT = ("saturate", "extend", "packed", "bit field")
_SHIFTS_FIRST = "[su]sat|qd|pkh|[su]xta|[su]bfx|rev|rbit"  # its last register, a stage early


def _is_word_load(instruction: Instruction) -> bool:
    return instruction.loads and instruction.bytes_moved >= 4 and not instruction.is_named("v")


def _share_a_bank(first: Instruction, second: Instruction) -> bool:
    """Even and odd words are in two banks. Only loads from one base show which they are in."""
    has_one_base = first.address == second.address and len(first.address) == 1
    return has_one_base and not first.updated_base and not (first.offset ^ second.offset) & 4


class _TwoSlots(Core):
    """What the two have in common. Branches are predicted, except the one that ends a loop."""

    def timing(self, instruction: Instruction) -> Timing:
        kind = instruction.kind
        if kind in ("multiple", "double"):
            return Timing((instruction.words + 1) // 2)
        if kind == "load":
            return Timing(latency=1 if instruction.bytes_moved >= 4 else 2)
        if kind == "divide":
            return Timing(DIVIDE_CYCLES)
        if kind in _MULTIPLIES:
            return Timing(latency=2, units={"multiply": 1})
        units = {}
        if kind in _IN_SIMD_UNIT:
            units["simd"] = 1
        if instruction.shift or instruction.is_named(f"{_SHIFTS_FIRST}|bf"):
            units["shifter"] = 1
        return Timing(latency=2 if kind in ("saturate", "long shift") else 1, units=units)

    def distance(self, producer: Instruction, register: str, consumer: Instruction) -> int:
        latency = super().distance(producer, register, consumer)
        if register == producer.updated_base:
            return latency
        if register in consumer.address:
            return latency + 1
        if consumer.stores or register not in consumer.sources:  # or else it is an accumulator
            return latency - 1
        shifts = consumer.shift or consumer.is_named(_SHIFTS_FIRST)
        return latency + bool(shifts and register == consumer.sources[-1])

    def pairs(self, first: Instruction, second: Instruction) -> bool:
        kinds = {first.kind, second.kind}
        if kinds == {"load"}:
            return not _share_a_bank(first, second)
        return kinds != {"branch"} and not kinds & {"multiple", "double", "divide"}

    def branch_cycles(self, last: Instruction, is_taken: bool, is_backward: bool) -> int:
        leaves_loop = last.is_conditional_branch and is_backward and not is_taken
        return _MISPREDICTION_CYCLES * leaves_loop


class M7(_TwoSlots):
    def timing(self, instruction: Instruction) -> Timing:
        if instruction.kind == "store":
            # That a store does not issue beside a multiply is jnk0le's measurement.
            return Timing(units={"store": 1, "multiply": 1})
        if instruction.kind == "coprocessor":
            return Timing(latency=3)
        return super().timing(instruction)

    def distance(self, producer: Instruction, register: str, consumer: Instruction) -> int:
        if producer.kind in _MULTIPLIES and register in consumer.address:
            return 4
        distance = super().distance(producer, register, consumer)
        if not _is_word_load(producer) or register == producer.updated_base:
            return distance
        # A loaded word reaches only the plain operands of the next cycle.
        is_plain_beside_shifted = consumer.shift and register != consumer.sources[-1]
        is_index = register in consumer.address[1:]
        return distance + bool(consumer.kind in _MULTIPLIES or is_index or is_plain_beside_shifted)

    def pairs(self, first: Instruction, second: Instruction) -> bool:
        return super().pairs(first, second) and second.kind not in _IN_SIMD_UNIT


def _m85_vector(instruction: Instruction) -> Timing:
    is_reduction = instruction.is_named(m55.REDUCTION)
    if instruction.is_named(m55.MULTIPLY):
        return Timing(latency=4 if is_reduction else 2, units={"simd": 1, "vector multiply": 2})
    if instruction.is_named(r"v(and|bic|cl[sz]|eor|mov(?![ln])|mvn|or[nr]|psel|rev)"):
        # Either pipe takes these.
        return Timing(latency=1 if instruction.operands.startswith("q") else 4, units={"simd": 1})
    if instruction.is_named("vcmp|vpt"):
        return Timing(units={"simd": 1, "vector compare": 2})
    is_slow = instruction.is_named(f"{m55.ROUNDING_OR_SATURATING_SHIFT}|vqmov|v[id]w?dup")
    latency = 4 if is_reduction else 2 if is_slow else 1
    return Timing(latency=latency, units={"simd": 1, "vector integer": 2})


class M85(_TwoSlots):
    """Vector loads and stores have a pipe each. A vector instruction ends its cycle's pair."""

    def timing(self, instruction: Instruction) -> Timing:
        kind, pipe = instruction.kind, "load" if instruction.loads else "store"
        if kind == "vector":
            return _m85_vector(instruction)
        if kind == "vector memory":
            cycles = m55.memory_cycles(instruction)
            latency = 4 if instruction.is_named("vld[24]") else 1
            return Timing(cycles - 1, latency, {pipe: cycles})
        if kind == "loop end":
            return Timing(0)
        if instruction.is_named("[su]bfx"):
            return Timing()
        timing = super().timing(instruction)
        if instruction.address:  # it waits for the pipe, and leaves half of it to another
            return Timing(timing.cycles, timing.latency, {pipe: 0})
        return timing

    def distance(self, producer: Instruction, register: str, consumer: Instruction) -> int:
        if consumer.kind == "loop end":
            return 0
        is_vector = consumer.kind.startswith("vector")
        if not is_vector or register in consumer.address or register == producer.updated_base:
            return super().distance(producer, register, consumer)
        latency = timing_of(self, producer).latency
        if register.startswith("q"):
            return max(latency - 2 * consumer.stores, 1)
        is_accumulator = register in consumer.accumulators
        return latency + _is_word_load(producer) - (2 if is_accumulator else 1)

    def pairs(self, first: Instruction, second: Instruction) -> bool:
        ends_pair = first.kind.startswith("vector") or first.kind == "predicate"
        if "double" in (first.kind, second.kind):
            return not (ends_pair or (first.address and second.address))
        return not ends_pair and not second.is_gather and super().pairs(first, second)
