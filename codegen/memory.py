"""Lays a schedule's buffers and scratch out in the arena."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cortex_m.codegen import overlap
from cortex_m.codegen.calls import Call
from cortex_m.codegen.placement import ALIGNMENT, Block, Interval, extent, keep_apart, place
from cortex_m.codegen.storage import Buffer, Storage
from cortex_m.codegen.streaming import Chain
from cortex_m.kernels.contracts import lookback
from cortex_m.kernels.geometry import round_up
from cortex_m.kernels.tiling import Tiling
from cortex_m.ops.program import Program, Value

Step = Call | Chain


def calls_of(step: Step) -> list[Call]:
    return [stage.call for stage in step.stages] if isinstance(step, Chain) else [step]


def modest_tiling(call: Call, tolerance: float) -> Tiling:
    """The smallest that costs at most `tolerance` of the call's work more than the fastest."""
    limit = call.tilings[-1].overhead + tolerance * call.work
    return next(tiling for tiling in call.tilings if tiling.overhead <= limit)


def lifetimes(program: Program, storage: Storage, steps: list[Step]) -> dict[Buffer, list[int]]:
    """The first and last step that each buffer is live in. The caller's are -1 and the end."""
    spans: dict[Buffer, list[int]] = {}

    def touch(values: Iterable[Value], step: int) -> None:
        for value in values:
            if value.data is None:
                spans.setdefault(storage.places[value].buffer, [step, step])[1] = step

    touch(program.inputs, -1)
    for index, step in enumerate(steps):
        for call in calls_of(step):
            touch([*call.layer.inputs, *call.layer.outputs], index)
    touch(program.outputs, len(steps))
    return spans


def unsafe_distances(
    call: Call, buffer: Buffer, storage: Storage, tiling: Tiling, backward: bool
) -> list[Interval]:
    """Where the call's output must not start, from the start of a buffer that dies in the call."""
    unsafe, size = [], call.output.nbytes
    within = [v for v in call.layer.inputs if v.data is None and storage.places[v].buffer is buffer]
    if not (call.overlaps and all(map(call.is_strided, within))):
        return [(-size, buffer.size)]
    for value, reading in call.readings:
        if value.data is not None or (operand := storage.places[value]).buffer is not buffer:
            continue
        stride = reading.window.input_channels if operand.is_dense else operand.stride
        low, high = -size, (operand.runs - 1) * operand.stride + operand.run
        if reading.ordered:
            behind = lookback(reading.window, tiling)
            low = max(low, overlap.forward_limit(reading.window, behind, stride))
        if backward and not reading.elementwise:
            high = min(high, overlap.backward_limit(reading.window, stride))
        # Within that range one distance may be safe after all: where channels meet only their own.
        exact = 0 if reading.elementwise else overlap.forward_limit(reading.window, 0, stride)
        has_exact = (reading.elementwise or reading.channelwise) and operand.is_dense
        parts = [(low, exact), (exact, high)] if has_exact and low < exact < high else [(low, high)]
        unsafe += [(operand.offset + a, operand.offset + b) for a, b in parts if a + 1 < b]
    return unsafe


@dataclass
class Plan:
    """`backward` holds the calls that take their rows from the last to the first."""

    program: Program
    storage: Storage
    steps: list[Step]
    arena_bytes: int
    blocks: dict[Block, int]
    offsets: dict[Buffer, int]
    tilings: dict[Call, Tiling]
    scratch: dict[Call, int] = field(default_factory=dict)
    backward: set[Call] = field(default_factory=set)

    def address(self, value: Value) -> int:
        place = self.storage.places[value]
        return self.offsets[place.buffer] + place.offset

    @property
    def work(self) -> float:
        """Rough instructions, with what tiling, streaming and running backward add."""
        chains = [step for step in self.steps if isinstance(step, Chain)]
        return (
            sum(tiling.overhead for tiling in self.tilings.values())
            + sum(stage.extra_work for chain in chains for stage in chain.stages)
            + sum(200 * call.rows / overlap.backward_rows(call.window) for call in self.backward)
            + sum(call.work for call in self.tilings)
        )


def _largest_gap(live: list[tuple[int, int]], arena_bytes: int) -> tuple[int, int]:
    """(size, offset) of the most room that these ranges leave."""
    gaps, end = [], 0
    for start, stop in [*sorted(live), (arena_bytes, arena_bytes)]:
        gaps.append((max(start - end, 0), end))
        end = max(end, round_up(stop, ALIGNMENT))
    return max(gaps)


class Layout:
    """A schedule's buffers, placed so that each step has room for a modest tiling's scratch.

    With `backward`, a call may take its rows in reverse, and so write above its input.
    """

    def __init__(
        self,
        program: Program,
        storage: Storage,
        steps: list[Step],
        tolerances: list[float],
        backward: bool,
    ) -> None:
        self._program, self._storage, self._steps = program, storage, steps
        lines = {
            storage.places[stage.call.output].buffer: stage.buffer_bytes
            for step in steps
            if isinstance(step, Chain)
            for stage in step.stages[:-1]
        }
        self._blocks = {
            buffer: Block(buffer, lines.get(buffer, buffer.size), first, last)
            for buffer, (first, last) in lifetimes(program, storage, steps).items()
        }
        self._tilings: dict[Call, Tiling] = {}
        blocks = list(self._blocks.values())
        for index, (step, tolerance) in enumerate(zip(steps, tolerances, strict=True)):
            self._tilings.update({call: modest_tiling(call, tolerance) for call in calls_of(step)})
            if size := max(self._tilings[call].scratch_bytes for call in calls_of(step)):
                blocks.append(Block(step, size, index, index))
        keep_apart(blocks)
        self._reusable = [self._find_reusable(index) for index in range(len(steps))]
        for step, pairs in zip(steps, self._reusable, strict=True):
            for output, operand in pairs:
                tiling = self._tilings[calls_of(step)[-1]]
                output.forbid(operand, self._unsafe(step, operand, tiling, backward))
        self._offsets = place(blocks)
        self.least_bytes = extent(self._offsets)

    def _find_reusable(self, index: int) -> list[tuple[Block, Block]]:
        """Pairs of a step's output and a buffer that it may overlap, since that dies in it."""
        calls, places = calls_of(self._steps[index]), self._storage.places
        output = places[calls[-1].output]
        if not (calls[-1].readings and output.is_whole):
            return []
        operands = [v for call in calls for v in call.layer.inputs if v.data is None]
        blocks = dict.fromkeys(self._blocks[places[value].buffer] for value in operands)
        return [(self._blocks[output.buffer], b) for b in blocks if b.first < index == b.last]

    def _unsafe(self, step: Step, operand: Block, tiling: Tiling, backward: bool) -> list[Interval]:
        if isinstance(step, Chain):
            return [(step.forward_limit(operand.key), operand.size)]
        return unsafe_distances(step, operand.key, self._storage, tiling, backward)

    def _runs_forward(self, index: int, tiling: Tiling) -> bool:
        return not any(
            low < self._offsets[output] - self._offsets[operand] < high
            for output, operand in self._reusable[index]
            for low, high in self._unsafe(self._steps[index], operand, tiling, False)
        )

    def plan(self, room: int = 0) -> Plan:
        """Lets tiles grow into what is free below the peak, or below `room` if that is more."""
        blocks = {block: self._offsets[block] for block in self._blocks.values()}
        offsets = {buffer: blocks[block] for buffer, block in self._blocks.items()}
        plan = Plan(
            self._program, self._storage, self._steps, self.least_bytes, blocks, offsets, {}
        )
        live: list[list[tuple[int, int]]] = [[] for _ in self._steps]
        for block, offset in blocks.items():
            for ranges in live[max(block.first, 0) : block.last + 1]:
                ranges.append((offset, offset + block.size))
        for index, step in enumerate(self._steps):
            size, offset = _largest_gap(live[index], max(room - room % ALIGNMENT, self.least_bytes))
            for call in calls_of(step):
                if not self._runs_forward(index, self._tilings[call]):
                    plan.backward.add(call)
                plan.scratch[call] = offset
                plan.tilings[call] = tiling = next(
                    tiling
                    for tiling in reversed(call.tilings)
                    if tiling is self._tilings[call]
                    or (
                        tiling.scratch_bytes <= size
                        and (call in plan.backward or self._runs_forward(index, tiling))
                    )
                )
                if tiling.scratch_bytes:
                    plan.arena_bytes = max(plan.arena_bytes, offset + tiling.scratch_bytes)
        plan.arena_bytes = round_up(plan.arena_bytes, ALIGNMENT)
        return plan
