"""Runs a chain of layers a few rows at a time, through line buffers, recomputing nothing.

A chain is one loop. By tick t each stage has made `(t * rate + lead) >> TICK_BITS` rows, within
its bounds: just what the stages after it need by then. A line buffer holds the rows from the
first that a reader still needs, and slides them to its start before more are added.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cortex_m.kernels.calls import Call, Tiling
from cortex_m.kernels.costs import cycles
from cortex_m.kernels.counting.copying import move_counts
from cortex_m.ops.geometry import Axis
from cortex_m.schedule.storage import Buffer, Storage
from cortex_m.targets import Target

TICK_BITS = 4
LONGEST_CHAIN = 24
_MOST_TICKS = 1 << 13

Rows = NDArray[np.int64]


@dataclass(eq=False)
class Stage:
    """`readers` are the later stages that read its line buffer, each with its window's rows."""

    call: Call
    target: Target
    rate: int
    lead: int
    readers: list[tuple["Stage", Axis]] = field(default_factory=list)

    @property
    def row_bytes(self) -> int:
        return self.call.window.x.output * self.call.output_pixel_bytes

    @cached_property
    def ticks(self) -> range:
        """From the tick that makes its first row to the one that makes its last."""
        first, last = (
            -((self.lead - (rows << TICK_BITS)) // self.rate) for rows in (1, self.call.rows)
        )
        return range(first, last + 1)

    def made(self, ticks: Rows | int) -> Rows:
        return np.minimum(
            np.maximum((ticks * self.rate + self.lead) >> TICK_BITS, 0), self.call.rows
        )

    def first_needed(self, axis: Axis, ticks: Rows | int) -> Rows:
        """The first row of an operand that is still to be read once these ticks are over."""
        return np.minimum(np.maximum(self.made(ticks) * axis.stride - axis.padding, 0), axis.input)

    def first_kept(self, ticks: Rows | int) -> Rows:
        """The first row in its line buffer as it writes, in each of these ticks."""
        needed = [reader.first_needed(axis, ticks - 1) for reader, axis in self.readers]
        return np.minimum.reduce([self.made(ticks - 1), *needed])

    @cached_property
    def _progress(self) -> Rows:
        """The rows made before its first tick, and after each."""
        return self.made(np.arange(self.ticks.start - 1, self.ticks.stop))

    @cached_property
    def _kept_from(self) -> Rows:
        return self.first_kept(np.arange(self.ticks.start, self.ticks.stop))

    @cached_property
    def buffer_bytes(self) -> int:
        return int((self._progress[1:] - self._kept_from).max()) * self.row_bytes

    @cached_property
    def _turns(self) -> Counter[int]:
        """How many of its turns make each number of rows."""
        return Counter(filter(None, (self._progress[1:] - self._progress[:-1]).tolist()))

    @cached_property
    def _sliding_cycles(self) -> float:
        """A line buffer's rows move only in the turns that drop some."""
        if not self.readers:
            return 0
        before = self._progress[:-1]
        busy = self._progress[1:] > before
        first = self._kept_from[busy]
        moved = (before[busy] - first)[1:][first[1:] > first[:-1]].sum()
        return int(moved) * cycles(self.target, move_counts(self.target, self.row_bytes))

    def cycles(self, tiling: Tiling) -> float:
        turns = sum(times * self.call.cycles(tiling, rows) for rows, times in self._turns.items())
        return turns + self._sliding_cycles


class Use(NamedTuple):
    """A stage reads rows of `row_bytes`, along `axis`, from `offset` in a buffer."""

    reader: Stage
    axis: Axis
    offset: int
    row_bytes: int


@dataclass(eq=False)
class Chain:
    """Only the last stage's output exists whole. `outside` lists the operands made elsewhere."""

    stages: list[Stage]
    outside: dict[Buffer, list[Use]]

    @property
    def ticks(self) -> range:
        return range(min(s.ticks.start for s in self.stages), self.stages[-1].ticks.stop)

    def forward_limit(self, buffer: Buffer) -> int:
        """The greatest distance from the start of `buffer` at which the output may start."""
        last, limits = self.stages[-1], [1 << 40]
        ticks = np.arange(last.ticks.start, last.ticks.stop)
        for reader, axis, offset, row_bytes in self.outside[buffer]:
            finished = ticks - (reader is last)
            unread = offset + reader.first_needed(axis, finished) * row_bytes
            is_reading = reader.made(finished) < reader.call.rows
            slack = (unread - last.made(ticks) * last.row_bytes)[is_reading]
            limits.append(int(slack.min(initial=1 << 40)))
        return min(limits)


def _can_stream(call: Call) -> bool:
    """Whether it slides down one image, reading every operand by rows."""
    if len(call.readings) < len(call.inputs) or any(value.is_constant for value in call.inputs):
        return False
    return call.window.batch == 1 and call.window.y.kernel > 0 and call.rows > 1


def _fits_a_line_buffer(stage: Stage, uses: list[Use], storage: Storage) -> bool:
    """Whether these, the only uses of its output, read it whole and at one rate."""
    place = storage.places[stage.call.output]
    seen_as = {(use.axis.input, use.offset, use.row_bytes) for use in uses}
    operands = (storage.places[value] for use in uses for value in use.reader.call.inputs)
    return (
        place.is_whole
        and len({use.reader.rate * use.axis.stride for use in uses}) == 1
        and seen_as == {(stage.call.rows, 0, stage.row_bytes)}
        and all(operand.is_whole for operand in operands if operand.buffer is place.buffer)
    )


def chains_ending_at(
    end: int, rate: int, storage: Storage, use_counts: dict[Buffer, int]
) -> Iterator[Chain]:
    """Ever longer chains that end with `storage.calls[end]`, which makes `rate` sixteenths of a row
    a tick. `use_counts` counts the operands and model outputs that lie in each buffer."""
    stages: list[Stage] = []
    outside: dict[Buffer, list[Use]] = {}
    for call in reversed(storage.calls[max(0, end + 1 - LONGEST_CHAIN) : end + 1]):
        # A state may be written over only once the layers before have read all of it.
        if not _can_stream(call) or not storage.is_in_arena(call.output):
            return
        stage, buffer = Stage(call, storage.target, rate, 0), storage.places[call.output].buffer
        if stages:
            uses = outside.pop(buffer, [])
            if len(uses) != use_counts.get(buffer) or not _fits_a_line_buffer(stage, uses, storage):
                return
            stage.readers = [(use.reader, use.axis) for use in uses]
            stage.rate = uses[0].reader.rate * uses[0].axis.stride
            stage.lead = max(
                reader.lead * axis.stride + (axis.span - axis.padding - axis.stride << TICK_BITS)
                for reader, axis in stage.readers
            )
        if len(stage.ticks) > _MOST_TICKS:
            return
        for reading in call.readings:
            operand, window = storage.places[reading.value], reading.window
            use = Use(
                stage, window.y, operand.offset, window.x.input * storage.pixel_stride(reading)
            )
            outside[operand.buffer] = [*outside.get(operand.buffer, []), use]
        stages.insert(0, stage)
        if len(stages) > 1:
            yield Chain(list(stages), dict(outside))
