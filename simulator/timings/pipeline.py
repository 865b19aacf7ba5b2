"""An in-order pipeline: an instruction issues once its operands, its units and a slot are free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from cortex_m.simulator.instructions import Instruction

# An instruction, and whether it branched.
Executed = Sequence[tuple[Instruction, bool]]

_LONGEST_WAIT = 4  # that any operand has beyond its producer's latency


@dataclass(frozen=True)
class Timing:
    """`cycles` pass before the next instruction issues, and `latency` before the result is used.

    Each of `units` is held for so many cycles.
    """

    cycles: int = 1
    latency: int = 1
    units: Mapping[str, int] = field(default_factory=dict)


class Core:
    """The rules of one core. By default, every instruction takes a cycle."""

    def timing(self, instruction: Instruction) -> Timing:
        return Timing()

    def cycles_after(self, previous: Instruction, instruction: Instruction) -> int:
        """Its cycles, where they depend on the instruction before."""
        return timing_of(self, instruction).cycles

    def distance(self, producer: Instruction, register: str, consumer: Instruction) -> int:
        """The least cycles from the issue of one to the issue of the other."""
        return 1 if register == producer.updated_base else timing_of(self, producer).latency

    def pairs(self, first: Instruction, second: Instruction) -> bool:
        """Whether they may issue in one cycle, if their operands and units allow."""
        return False

    def branch_cycles(self, last: Instruction, is_taken: bool, is_backward: bool) -> int:
        """What is lost after the last instruction of a block."""
        return 0

    def __call__(self, run: Executed) -> int:
        """The cycles of a run of instructions that starts in an empty pipeline."""
        pipeline = Pipeline(self, State())
        for instruction, is_taken in run:
            pipeline.issue(instruction)
            if is_taken:
                pipeline.leave(is_taken, is_backward=True)
        return pipeline.cycles


@cache
def timing_of(core: Core, instruction: Instruction) -> Timing:
    return core.timing(instruction)


class State(NamedTuple):
    """All that the past can do to what follows. Times count from the next free cycle."""

    previous: Instruction | None = None
    has_free_slot: bool = False
    producers: frozenset[tuple[str, tuple[Instruction, int]]] = frozenset()
    busy_until: frozenset[tuple[str, int]] = frozenset()


class Pipeline:
    """`cycles` counts to the end of the last issue, and so leaves out what still overlaps."""

    def __init__(self, core: Core, state: State) -> None:
        self.cycles = 0
        self._core = core
        self._previous, self._has_free_slot = state.previous, state.has_free_slot
        self._producers, self._busy_until = dict(state.producers), dict(state.busy_until)

    def issue(self, instruction: Instruction) -> None:
        core, previous = self._core, self._previous
        timing = timing_of(core, instruction)
        may_pair = previous and self._has_free_slot and core.pairs(previous, instruction)
        start = self.cycles - bool(may_pair)
        for register in instruction.sources + instruction.accumulators:
            if register in self._producers:
                producer, issued = self._producers[register]
                start = max(start, issued + core.distance(producer, register, instruction))
        start = max([start, *(self._busy_until.get(unit, start) for unit in timing.units)])

        cycles = core.cycles_after(previous, instruction) if previous else timing.cycles
        self._previous, self._has_free_slot = instruction, start >= self.cycles and cycles == 1
        self.cycles = start + cycles
        for unit, held in timing.units.items():
            self._busy_until[unit] = start + held
        for written in (*instruction.results, instruction.updated_base):
            if written:
                self._producers[written] = instruction, self.cycles - 1

    def leave(self, is_taken: bool, is_backward: bool) -> None:
        """Ends a block, whose last instruction has issued."""
        assert self._previous is not None
        if lost := self._core.branch_cycles(self._previous, is_taken, is_backward):
            self.cycles += lost
            self._has_free_slot = False

    @property
    def state(self) -> State:
        now = self.cycles
        producers = frozenset(
            (register, (producer, issued - now))
            for register, (producer, issued) in self._producers.items()
            if issued + timing_of(self._core, producer).latency + _LONGEST_WAIT > now
        )
        busy = frozenset((unit, end - now) for unit, end in self._busy_until.items() if end >= now)
        return State(self._previous, self._has_free_slot, producers, busy)
