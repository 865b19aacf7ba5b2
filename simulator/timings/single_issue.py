"""The M0+, M3, M4 and M33."""

from collections.abc import Mapping

from cortex_m.simulator.instructions import Instruction
from cortex_m.simulator.timings.pipeline import Core, Timing, timing_of

DIVIDE_CYCLES = 7  # it takes 2 to 12, by its operands


class M0Plus(Core):
    """Arm's Technical Reference Manual, with the one-cycle multiplier."""

    def timing(self, instruction: Instruction) -> Timing:
        if instruction.kind == "multiple":
            return Timing(1 + instruction.words)
        return Timing(2 if instruction.kind in ("load", "store") else 1)

    def branch_cycles(self, last: Instruction, is_taken: bool, is_backward: bool) -> int:
        return is_taken * (2 if last.name in ("bl", "pop") else 1)


class _FoldingIfThen(Core):
    """Three stages. An `it` issues with a 16-bit instruction before it."""

    def pairs(self, first: Instruction, second: Instruction) -> bool:
        return second.kind == "if-then" and first.size == 2

    def branch_cycles(self, last: Instruction, is_taken: bool, is_backward: bool) -> int:
        return 2 * is_taken


class M4(_FoldingIfThen):
    """Arm's instruction timings, and its notes on those of loads and stores."""

    _CYCLES: Mapping[str, int] = {"load": 2, "double": 3, "divide": DIVIDE_CYCLES}

    def timing(self, instruction: Instruction) -> Timing:
        if instruction.kind == "multiple":
            return Timing(1 + instruction.words)
        is_indexed_store = instruction.kind == "store" and len(instruction.address) > 1
        moves_two = instruction.kind == "coprocessor" and len(instruction.registers) > 2
        return Timing(2 if is_indexed_store or moves_two else self._CYCLES.get(instruction.kind, 1))

    def cycles_after(self, previous: Instruction, instruction: Instruction) -> int:
        follows_load = previous.kind == "load" and instruction.kind in ("load", "store")
        if follows_load and self._overlaps(previous, instruction):
            return 1
        return timing_of(self, instruction).cycles

    def _overlaps(self, load: Instruction, transfer: Instruction) -> bool:
        """That an updated base also ends the overlap is jnk0le's measurement."""
        return not {*load.results, load.updated_base} & set(transfer.address)

    def distance(self, producer: Instruction, register: str, consumer: Instruction) -> int:
        """Nothing forwards a computed value to the next instruction's address."""
        return 2 if register in consumer.address and not producer.address else 1


class M3(M4):
    _CYCLES: Mapping[str, int] = {**M4._CYCLES, "long multiply": 5}

    def timing(self, instruction: Instruction) -> Timing:
        return Timing(2) if instruction.is_named("ml[as]") else super().timing(instruction)

    def _overlaps(self, load: Instruction, transfer: Instruction) -> bool:
        """Only the first of a chain may update its base, by the same measurements."""
        return super()._overlaps(load, transfer) and not transfer.updated_base


class M33(_FoldingIfThen):
    """SLOTHY's model, which was measured on an RP2350.

    That has no saturation and no extension of packed bytes, which are taken to be as slow as the
    packed arithmetic that it has.
    """

    _SLOW = frozenset(("load", "multiply", "long multiply", "packed", "saturate"))

    def timing(self, instruction: Instruction) -> Timing:
        if instruction.kind in ("multiple", "double"):
            return Timing(instruction.words, latency=2)
        if instruction.kind == "divide":
            return Timing(DIVIDE_CYCLES)
        is_slow = instruction.kind in self._SLOW or instruction.shift not in (None, "lsl")
        return Timing(latency=2 if is_slow else 1)

    def distance(self, producer: Instruction, register: str, consumer: Instruction) -> int:
        is_early_word = producer.loads and register != producer.results[-1]
        if is_early_word or register not in consumer.sources:  # or else it is an accumulator
            return 1
        return super().distance(producer, register, consumer)
