"""Proves that a schedule overwrites no byte that is still to be read.

It shares no reasoning with the planner: no lifetimes, and no safe distances. Every byte of RAM
carries the identity of what was last written there, the schedule's own statements are run, and each
call must find in its operands the very bytes that the graph says it reads.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, zip_longest

import numpy as np
from numpy.typing import NDArray

from cortex_m.ir import Layer, Value
from cortex_m.kernels.calls import Reading, Slot
from cortex_m.ops.geometry import Axis
from cortex_m.ops.movement import Cat, Rearrange, Reshape
from cortex_m.schedule.expressions import Variable, evaluate
from cortex_m.schedule.statements import (
    Address,
    Assign,
    Gaps,
    IfPositive,
    InConstant,
    Invoke,
    Loop,
    Move,
    Schedule,
    Slide,
    Statement,
    Task,
)

Numbers = NDArray[np.int64]
_NOTHING = -1


class PlanError(AssertionError):
    """A fault in the compiler itself, caught before any code is written."""


class _Identities:
    """A number for every byte of every value. Moved bytes keep theirs, copied or only viewed."""

    def __init__(self, schedule: Schedule) -> None:
        self._known: dict[Value, Numbers | int] = {}
        self._count = 0
        for value in schedule.graph.sources:
            self._name(value)
        for layer in schedule.graph.layers:
            self._name_results(layer)
        for task in schedule.tasks:  # a copied part of a concatenation
            self._known.setdefault(task.call.output, self._known[task.call.inputs[0]])

    def _name(self, value: Value) -> None:
        if value not in self._known:
            self._known[value] = self._count
            self._count += value.nbytes

    def _name_results(self, layer: Layer) -> None:
        op, x = layer.operator, layer.input
        for value in layer.inputs:
            self._name(value)
        if isinstance(op, Reshape):
            self._known[layer.output] = self._known[x]
        elif isinstance(op, Rearrange):
            self._known[layer.output] = (
                self.of(x).reshape(x.count, -1)[op.offsets().numpy()].ravel()
            )
        elif isinstance(op, Cat):
            parts = [self.of(part).reshape(*part.shape, -1) for part in layer.inputs]
            self._known[layer.output] = np.concatenate(parts, op.dim).ravel()
        for value in layer.outputs:
            self._name(value)

    def of(self, value: Value, positions: Numbers | None = None) -> Numbers:
        known = self._known[value]
        positions = np.arange(value.nbytes) if positions is None else positions
        return known + positions if isinstance(known, int) else known[positions]


@dataclass(frozen=True)
class _Pointer:
    """An argument: `offset` in `region` holds the byte of `value` at position `first`."""

    value: Value
    region: str
    offset: int
    first: int = 0
    gaps: Gaps | None = None

    def offsets(self, positions: Numbers) -> Numbers:
        if self.gaps is None:
            return self.offset + positions - self.first
        runs, within = np.divmod(positions - self.first, self.gaps.run)
        return self.offset + runs * self.gaps.stride + within


def _last_readers(axis: Axis) -> Numbers:
    """For each input along an axis, the last output whose window spans it, or -1."""
    last = np.full(axis.input, -1)
    for output in range(axis.output):
        last[slice(*axis.reads(output))] = output
    return last


class _Checker:
    def __init__(self, schedule: Schedule) -> None:
        self._identities, self._sizes = _Identities(schedule), schedule.regions
        starts = list(accumulate(self._sizes.values(), initial=0))
        self._starts = dict(zip(self._sizes, starts, strict=False))  # regions lie end to end here
        self._ram = np.full(starts[-1], _NOTHING)
        self._written_by = np.full(starts[-1], _NOTHING)  # the output's byte, within one call
        self.variables: dict[Variable, int] = defaultdict(int)

    def _in_ram(self, region: str, offsets: Numbers) -> Numbers:
        if offsets.size and not 0 <= offsets.min() <= offsets.max() < self._sizes[region]:
            raise PlanError(f"a tensor lies outside the {region}")
        return self._starts[region] + offsets

    def _bytes_at(self, address: Address, count: int) -> Numbers:
        offset = evaluate(address.offset, self.variables)
        return self._in_ram(address.region, offset + np.arange(count))

    def _located(self, pointer: _Pointer, positions: Numbers | None) -> Numbers:
        positions = np.arange(pointer.value.nbytes) if positions is None else positions
        return self._in_ram(pointer.region, pointer.offsets(positions))

    def _expect(self, pointer: _Pointer, positions: Numbers | None, reader: str) -> Numbers:
        located = self._located(pointer, positions)
        if not np.array_equal(self._ram[located], self._identities.of(pointer.value, positions)):
            raise PlanError(f"{reader} reads bytes that were overwritten, or never written")
        return located

    def provide(self, value: Value, address: Address) -> None:
        self._ram[self._bytes_at(address, value.nbytes)] = self._identities.of(value)

    def collect(self, value: Value, address: Address) -> None:
        pointer = _Pointer(value, address.region, evaluate(address.offset, {}))
        self._expect(pointer, None, "the model's caller, or its next call,")

    def _read_windows(self, task: Task, rows: range, reading: Reading, pointer: _Pointer) -> bool:
        """Checks one operand, and says whether the call's writes keep clear of it."""
        call, window = task.call, reading.window
        last_row = np.full(window.batch * window.y.input, -1)
        for row in rows:
            last_row[slice(*window.rows_read(row))] = row
        last_column = _last_readers(window.x)
        read_rows, read_columns = np.flatnonzero(last_row >= 0), np.flatnonzero(last_column >= 0)
        pixels = (read_rows[:, None] * window.x.input + read_columns).reshape(-1, 1)
        in_pixel = np.arange(reading.pixel_bytes)
        positions = pixels * reading.pixel_bytes + in_pixel
        located = self._expect(pointer, positions, call.function.name)

        writer = self._written_by[located]
        is_as_wide = reading.value.dtype.itemsize == call.output.dtype.itemsize
        if reading.elementwise and is_as_wide and np.array_equal(writer, positions):
            return True
        reader = last_row[read_rows, None] * window.x.output + last_column[read_columns]
        written_pixel, written_byte = np.divmod(writer, call.output_pixel_bytes)
        own_channel = (reading.channelwise and is_as_wide) & (written_byte == in_pixel)
        lookback = task.tiling.lookback * ~own_channel
        is_done_reading = reader.reshape(-1, 1) <= written_pixel - lookback
        may_overlap = reading.ordered and call.overlaps
        return bool(((writer == _NOTHING) | (is_done_reading & may_overlap)).all())

    def _pointer(self, task: Task, value: Value, given: object, first: int) -> _Pointer | None:
        """None for a constant, which need only be given from the right byte on."""
        assert isinstance(given, Address | InConstant)
        offset = evaluate(given.offset, self.variables)
        if isinstance(given, InConstant):
            if (given.value, offset) != (value, first):
                raise PlanError(f"{task.call.function.name} is given the wrong part of a constant")
            return None
        if offset % value.dtype.itemsize:
            raise PlanError(f"an operand of {task.call.function.name} is not aligned")
        return _Pointer(value, given.region, offset, first, task.gaps.get(value))

    def _check_slots(self, invoke: Invoke, rows: range) -> Numbers:
        """Returns the call's scratch, which it may fill with anything."""
        scratch = np.arange(0)
        for slot, given in zip(invoke.task.call.arguments, invoke.arguments, strict=True):
            if slot is Slot.SCRATCH:
                assert isinstance(given, Address)
                if evaluate(given.offset, self.variables) % 4:
                    raise PlanError("scratch is not aligned")
                scratch = self._bytes_at(given, invoke.task.tiling.scratch_bytes)
            elif isinstance(slot, Slot):
                assert not isinstance(given, Address | InConstant | None)
                meant = rows.start if slot is Slot.FIRST_ROW else len(rows)
                if evaluate(given, self.variables) != meant:
                    raise PlanError(f"{invoke.task.call.function.name} is given the wrong rows")
        self._ram[scratch] = _NOTHING
        return scratch

    def _invoke(self, invoke: Invoke) -> None:
        task, call, rows, positions = invoke.task, invoke.task.call, range(0), None
        if invoke.rows:
            first = evaluate(invoke.rows.first, self.variables)
            rows = range(first, first + evaluate(invoke.rows.count, self.variables))
            if not 0 <= rows.start < rows.stop <= call.rows:
                raise PlanError(f"{call.function.name} is asked for rows that it does not have")
            row_bytes = call.output.nbytes // call.rows
            positions = np.arange(rows.start * row_bytes, rows.stop * row_bytes)
        scratch = self._check_slots(invoke, rows)
        given = [
            (value, argument)
            for value, argument in zip(call.arguments, invoke.arguments, strict=True)
            if isinstance(value, Value)
        ]

        written: dict[_Pointer, Numbers] = {}
        for value, argument in given[len(call.inputs) :]:
            pointer = self._pointer(task, value, argument, 0 if positions is None else positions[0])
            assert pointer is not None
            written[pointer] = located = self._located(pointer, positions)
            if (self._written_by[located] != _NOTHING).any():
                raise PlanError(f"two outputs of {call.function.name} overlap")
            self._written_by[located] = 0 if positions is None else positions
        is_clear = (self._written_by[scratch] == _NOTHING).all()

        for (value, argument), reading in zip_longest(given[: len(call.inputs)], call.readings):
            if reading:
                row_bytes = reading.window.x.input * reading.pixel_bytes
                first = reading.window.rows_read(rows.start)[0] * row_bytes
                if pointer := self._pointer(task, value, argument, first):
                    is_clear &= self._read_windows(task, rows, reading, pointer)
            elif pointer := self._pointer(task, value, argument, 0):
                located = self._expect(pointer, None, call.function.name)
                is_clear &= (self._written_by[located] == _NOTHING).all()
        if not is_clear:
            raise PlanError(f"{call.function.name} writes over bytes that it has yet to read")
        for pointer, located in written.items():
            self._ram[located] = self._identities.of(pointer.value, positions)
            self._written_by[located] = _NOTHING

    def _slide(self, slide: Slide) -> None:
        dropped, kept = (
            evaluate(rows, self.variables) * slide.row_bytes for rows in (slide.dropped, slide.kept)
        )
        if dropped > 0 and kept > 0:
            located = self._bytes_at(slide.buffer, dropped + kept)
            self._ram[located[:kept]] = self._ram[located[dropped:]]

    def _move(self, move: Move) -> None:
        assert isinstance(move.source, Address)
        size = evaluate(move.size, self.variables)
        target, source = self._bytes_at(move.target, size), self._bytes_at(move.source, size)
        if source[0] < target[0] <= source[-1]:
            raise PlanError("a move writes over bytes that it has yet to read")
        self._ram[target] = self._ram[source]

    def run(self, statements: tuple[Statement, ...]) -> None:
        for statement in statements:
            match statement:
                case Invoke():
                    self._invoke(statement)
                case Slide():
                    self._slide(statement)
                case Move():
                    self._move(statement)
                case Assign(variable, value):
                    self.variables[variable] = evaluate(value, self.variables)
                case IfPositive(value, body):
                    self.run(body if evaluate(value, self.variables) > 0 else ())
                case Loop(variable, values, body):
                    for number in values:
                        self.variables[variable] = number
                        self.run(body)


def check_schedule(schedule: Schedule) -> None:
    checker, graph = _Checker(schedule), schedule.graph
    for value, address in zip(graph.sources, schedule.inputs + schedule.states, strict=True):
        checker.provide(value, address)
    for step in schedule.steps:
        checker.variables.clear()
        checker.run(step.statements)
    for value, address in zip(graph.results, schedule.outputs + schedule.states, strict=True):
        checker.collect(value, address)
