"""Lays a schedule's buffers and scratch out in the arena."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from cortex_m.ir import Graph, Value
from cortex_m.kernels import costs
from cortex_m.kernels.calls import Call, Tiling
from cortex_m.kernels.counting.copying import move_counts
from cortex_m.kernels.tiles import sizes_of_parts
from cortex_m.ops.geometry import round_up
from cortex_m.schedule import overlap
from cortex_m.schedule.expressions import Expression
from cortex_m.schedule.placement import (
    ALIGNMENT,
    Block,
    Interval,
    busiest_first,
    extent,
    keep_apart,
    place,
)
from cortex_m.schedule.regions import Regions
from cortex_m.schedule.statements import STATE, Address
from cortex_m.schedule.storage import Buffer, Storage
from cortex_m.schedule.streaming import Chain

Unit = Call | Chain  # what runs in one step

_SHARE_FOR_BACKWARD = 0.5  # of a call's tolerance, which it may spend again on running backward


def calls_of(step: Unit) -> list[Call]:
    return [stage.call for stage in step.stages] if isinstance(step, Chain) else [step]


def modest_tiling(call: Call, tolerance: float) -> Tiling:
    """The smallest that costs at most `tolerance` of the call's cycles more than the fastest."""
    limit = call.least_cycles * (1 + tolerance)
    return next(tiling for tiling in call.tilings if call.cycles(tiling) <= limit)


def cycles_in_parts(call: Call, tiling: Tiling, rows: int) -> float:
    """Of invoking it on that many rows at a time."""
    return sum(times * call.cycles(tiling, size) for size, times in sizes_of_parts(call.rows, rows))


def backward_rows(call: Call, tiling: Tiling, tolerance: float) -> int:
    """Rows an invocation, when they are taken from the last to the first.

    The fewer they are, the more the output can overlap the input, and the more cycles that costs.
    """
    limit = call.cycles(tiling) + tolerance * _SHARE_FOR_BACKWARD * call.least_cycles
    return next(n for n in range(1, call.rows + 1) if cycles_in_parts(call, tiling, n) <= limit)


def lifetimes(graph: Graph, storage: Storage, steps: list[Unit]) -> dict[Buffer, list[int]]:
    """The first and last step of each buffer in the arena. The caller's are -1 and the end."""
    spans: dict[Buffer, list[int]] = {}

    def touch(values: Iterable[Value], step: int) -> None:
        for value in values:
            if storage.is_in_arena(value):
                spans.setdefault(storage.places[value].buffer, [step, step])[1] = step

    touch(graph.inputs, -1)
    for index, step in enumerate(steps):
        for call in calls_of(step):
            touch([*call.inputs, *call.outputs], index)
    touch(graph.results, len(steps))
    return spans


def unsafe_distances(
    call: Call, buffer: Buffer, storage: Storage, tiling: Tiling, backward: int
) -> list[Interval]:
    """Where the call's output must not start, from the start of a buffer that dies in the call.

    Unless `backward` is 0, the call may also run from the last row up, that many rows at a time.
    """
    unsafe, size = [], call.output.nbytes
    within = [v for v in call.inputs if not v.is_constant and storage.places[v].buffer is buffer]
    if not (call.overlaps and all(map(call.is_strided, within))):
        return [(-size, buffer.size)]
    written = call.output_pixel_bytes
    for reading in (reading for reading in call.readings if reading.value in within):
        operand, window = storage.places[reading.value], reading.window
        stride = storage.pixel_stride(reading)
        low, high = -size, (operand.runs - 1) * operand.stride + operand.run
        if reading.ordered:
            low = max(low, overlap.forward_limit(window, tiling.lookback, stride, written))
        if backward and not reading.elementwise:
            high = min(high, overlap.backward_limit(window, backward, stride, written))
        # Within that range one distance may be safe after all: where channels meet only their own.
        exact = 0 if reading.elementwise else overlap.forward_limit(window, 0, stride, written)
        has_exact = (reading.elementwise or reading.channelwise) and stride == written
        has_exact &= operand.is_dense
        parts = [(low, exact), (exact, high)] if has_exact and low < exact < high else [(low, high)]
        unsafe += [(operand.offset + a, operand.offset + b) for a, b in parts if a + 1 < b]
    return unsafe


@dataclass
class Plan:
    """`backward` holds the calls that run from the last row up, each with its rows at a time.

    Offsets, and `arena_bytes`, count along all the `regions`.
    """

    graph: Graph
    storage: Storage
    regions: Regions
    steps: list[Unit]
    arena_bytes: int
    blocks: dict[Block, int]
    offsets: dict[Buffer, int]
    tilings: dict[Call, Tiling]
    scratch: dict[Call, int] = field(default_factory=dict)
    backward: dict[Call, int] = field(default_factory=dict)

    @property
    def ram_bytes(self) -> int:
        """The state lies in the last region."""
        return max(self.arena_bytes, self.regions.last_start) + self.storage.state_bytes

    def address(self, value: Value, further: Expression = 0) -> Address:
        place = self.storage.places[value]
        if place.buffer.state:
            return Address(STATE, self.storage.state_offsets[place.buffer] + place.offset + further)
        region, start = self.regions.locate(self.offsets[place.buffer])
        return Address(region, start + place.offset + further)

    @property
    def cycles(self) -> float:
        """With what tiling, streaming, running backward and moving states add."""
        chains = [step for step in self.steps if isinstance(step, Chain)]
        stages = {stage.call: stage for chain in chains for stage in chain.stages}

        def cycles_of(call: Call, tiling: Tiling) -> float:
            if call in stages:
                return stages[call].cycles(tiling)
            if call in self.backward:
                return cycles_in_parts(call, tiling, self.backward[call])
            return call.cycles(tiling)

        target, moved = self.storage.target, self.storage.moved_states
        moving = sum(costs.cycles(target, move_counts(target, x.value.nbytes)) for x in moved)
        return moving + sum(cycles_of(call, tiling) for call, tiling in self.tilings.items())


def _largest_gap(live: list[tuple[int, int]], first: int, last: int) -> tuple[int, int]:
    """(size, offset) of the most room that these ranges leave between two addresses."""
    gaps, end = [], first
    for start, stop in [*sorted(x for x in live if first <= x[0] < last), (last, last)]:
        gaps.append((max(start - end, 0), end))
        end = max(end, round_up(stop, ALIGNMENT))
    return max(gaps)


class Arrangement:
    """A schedule's buffers, placed so that each step has room for a modest tiling's scratch.

    With `backward`, a call may take its rows in reverse, and so write above its input.
    """

    def __init__(
        self,
        graph: Graph,
        storage: Storage,
        steps: list[Unit],
        tolerances: list[float],
        backward: bool,
        regions: Regions,
    ) -> None:
        self._regions = regions
        self._graph, self._storage, self._steps = graph, storage, steps
        lines = {
            storage.places[stage.call.output].buffer: stage.buffer_bytes
            for step in steps
            if isinstance(step, Chain)
            for stage in step.stages[:-1]
        }
        self._blocks = {
            buffer: Block(buffer, lines.get(buffer, buffer.size), first, last)
            for buffer, (first, last) in lifetimes(graph, storage, steps).items()
        }
        self._tilings: dict[Call, Tiling] = {}
        blocks = list(self._blocks.values())
        for index, (step, tolerance) in enumerate(zip(steps, tolerances, strict=True)):
            self._tilings.update({call: modest_tiling(call, tolerance) for call in calls_of(step)})
            if size := max(self._tilings[call].scratch_bytes for call in calls_of(step)):
                cycles = sum(call.least_cycles for call in calls_of(step))
                blocks.append(Block(step, size, index, index, traffic=cycles))
            for value in (x for call in calls_of(step) for x in (*call.inputs, *call.outputs)):
                if storage.is_in_arena(value):
                    self._blocks[storage.places[value].buffer].traffic += value.nbytes
        keep_apart(blocks)
        self._reusable = [self._find_reusable(index) for index in range(len(steps))]
        self._backward_rows: dict[Unit, int] = {}
        for step, tolerance, pairs in zip(steps, tolerances, self._reusable, strict=True):
            tiling, rows = self._tilings[calls_of(step)[-1]], 0
            if backward and pairs and isinstance(step, Call):
                rows = self._backward_rows[step] = backward_rows(step, tiling, tolerance)
            for output, operand in pairs:
                output.forbid(operand, self._unsafe(step, operand, tiling, rows))
        self._offsets = self._least = place(blocks, regions.boundaries)
        self.least_bytes = extent(self._least)

    def _find_reusable(self, index: int) -> list[tuple[Block, Block]]:
        """Pairs of a step's output and a buffer that it may overlap, since that dies in it."""
        calls, places = calls_of(self._steps[index]), self._storage.places
        output = places[calls[-1].output]
        if not (calls[-1].readings and output.is_whole) or output.buffer.state:
            return []
        operands = [v for call in calls for v in call.inputs if self._storage.is_in_arena(v)]
        blocks = dict.fromkeys(self._blocks[places[value].buffer] for value in operands)
        return [(self._blocks[output.buffer], b) for b in blocks if b.first < index == b.last]

    def _unsafe(self, step: Unit, operand: Block, tiling: Tiling, backward: int) -> list[Interval]:
        if isinstance(step, Chain):
            return [(step.forward_limit(operand.key), operand.size)]
        return unsafe_distances(step, operand.key, self._storage, tiling, backward)

    def _runs_forward(self, index: int, tiling: Tiling) -> bool:
        return not any(
            low < self._offsets[output] - self._offsets[operand] < high
            for output, operand in self._reusable[index]
            for low, high in self._unsafe(self._steps[index], operand, tiling, 0)
        )

    def _largest_tiling(self, call: Call, index: int, room: int, is_backward: bool) -> Tiling:
        modest = self._tilings[call]
        for tiling in reversed(call.tilings):
            if tiling is modest:
                break
            if tiling.scratch_bytes <= room and (is_backward or self._runs_forward(index, tiling)):
                return tiling
        return modest

    def plan(self, room: int = 0) -> Plan:
        """Lets tiles grow into what is free below the peak, or below `room` if that is more."""
        self._offsets = busiest_first(self._least, self._regions.boundaries, room)
        peak = extent(self._offsets)
        blocks = {block: self._offsets[block] for block in self._blocks.values()}
        offsets = {buffer: blocks[block] for buffer, block in self._blocks.items()}
        plan = Plan(
            self._graph, self._storage, self._regions, self._steps, peak, blocks, offsets, {}
        )
        live: list[list[tuple[int, int]]] = [[] for _ in self._steps]
        for block, offset in blocks.items():
            for ranges in live[max(block.first, 0) : block.last + 1]:
                ranges.append((offset, offset + block.size))
        for index, step in enumerate(self._steps):
            needed = max(self._tilings[call].scratch_bytes for call in calls_of(step))
            ends = (0, *self._regions.boundaries, max(room - room % ALIGNMENT, peak))
            gaps = (_largest_gap(live[index], start, end) for start, end in pairwise(ends))
            size, offset = next(gap for gap in gaps if gap[0] >= needed)
            for call in calls_of(step):
                if not self._runs_forward(index, self._tilings[call]):
                    plan.backward[call] = self._backward_rows[step]
                plan.scratch[call] = offset
                tiling = self._largest_tiling(call, index, size, call in plan.backward)
                plan.tilings[call] = tiling
                if tiling.scratch_bytes:
                    plan.arena_bytes = max(plan.arena_bytes, offset + tiling.scratch_bytes)
        plan.arena_bytes = round_up(plan.arena_bytes, ALIGNMENT)
        return plan
