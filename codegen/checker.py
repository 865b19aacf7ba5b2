"""Proves that a plan overwrites no byte that is still to be read.

It shares no reasoning with the planner: no lifetimes, and no safe distances. Every byte of the
arena carries the identity of what was last written there, the calls are replayed, and each must
find in its operands the very bytes that the program says it reads.
"""

import numpy as np
from numpy.typing import NDArray

from cortex_m.codegen.memory import Plan
from cortex_m.codegen.replay import Invocation, Slide, replay
from cortex_m.kernels.contracts import Reading, lookback
from cortex_m.kernels.geometry import Axis
from cortex_m.ops import movement
from cortex_m.ops.program import Layer, Value

Numbers = NDArray[np.int64]
_NOTHING = -1


class PlanError(AssertionError):
    """A fault in the compiler itself, caught before any code is written."""


def _last_readers(axis: Axis, outputs: range) -> Numbers:
    """For each input along an axis, the last of `outputs` whose window spans it, or -1."""
    last = np.full(axis.input, -1)
    for output in outputs:
        last[slice(*axis.reads(output))] = output
    return last


class _Checker:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.arena = np.full(plan.arena_bytes, _NOTHING)
        self.written_by = np.full(plan.arena_bytes, _NOTHING)  # the output byte, within one call
        self.identities: dict[Value, Numbers | int] = {}
        self.count = 0
        for value in plan.program.inputs:
            self._name(value)
        for layer in plan.program.layers:
            self._name_results(layer)
        for call in plan.storage.calls:  # a copied part of a concatenation
            self.identities.setdefault(call.output, self.identities.get(call.layer.inputs[0], 0))

    def _name(self, value: Value) -> None:
        self.identities[value] = self.count
        self.count += value.nbytes

    def _name_results(self, layer: Layer) -> None:
        """Moved bytes keep their identity, whether they are copied or only viewed."""
        a, result = layer.arguments, layer.outputs[0]
        for value in layer.inputs:
            if value not in self.identities:
                self._name(value)
        if layer.operator is movement.reshape:
            self.identities[result] = self.identities[a.input]
        elif layer.operator is movement.rearrange:
            offsets = movement.strided_offsets(a.offset, a.sizes, a.strides).numpy()
            self.identities[result] = self.of(a.input).reshape(a.input.count, -1)[offsets].ravel()
        elif layer.operator is movement.cat:
            parts = [self.of(part).reshape(*part.shape, -1) for part in a.inputs]
            self.identities[result] = np.concatenate(parts, a.dim).ravel()
        else:
            for value in layer.outputs:
                self._name(value)

    def of(self, value: Value, positions: Numbers | None = None) -> Numbers:
        known = self.identities[value]
        positions = np.arange(value.nbytes) if positions is None else positions
        return known + positions if isinstance(known, int) else known[positions]

    def addresses(self, value: Value, start: int, positions: Numbers | None = None) -> Numbers:
        place = self.plan.storage.places[value]
        positions = np.arange(value.nbytes) if positions is None else positions
        if not place.is_dense:
            positions = positions // place.run * place.stride + positions % place.run
        found = start + positions
        if found.size and not 0 <= found.min() <= found.max() < len(self.arena):
            raise PlanError("a tensor lies outside the arena")
        return found

    def expect(self, value: Value, start: int, positions: Numbers | None, reader: str) -> Numbers:
        addresses = self.addresses(value, start, positions)
        if not np.array_equal(self.arena[addresses], self.of(value, positions)):
            raise PlanError(f"{reader} reads bytes that were overwritten, or never written")
        return addresses

    def _read_windows(self, invocation: Invocation, value: Value, reading: Reading) -> bool:
        """Checks one operand, and says whether the call's writes keep clear of it."""
        call, window = invocation.call, reading.window
        assert invocation.rows is not None
        last_row = np.full(window.batch * window.y.input, -1)
        for row in invocation.rows:
            last_row[slice(*window.rows_read(row))] = row
        last_column = _last_readers(window.x, range(window.x.output))
        rows, columns = np.flatnonzero(last_row >= 0), np.flatnonzero(last_column >= 0)
        pixels = (rows[:, None] * window.x.input + columns).reshape(-1, 1)
        positions = pixels * window.input_channels + np.arange(window.input_channels)
        addresses = self.expect(value, invocation.addresses[value], positions, call.function)

        writer = self.written_by[addresses]
        if reading.elementwise and np.array_equal(
            addresses, self.addresses(call.output, invocation.addresses[call.output], positions)
        ):
            return True
        reader = (last_row[rows, None] * window.x.output + last_column[columns]).reshape(-1, 1)
        pixel, channel = np.divmod(writer, window.output_channels)
        own_channel = reading.channelwise & (channel == np.arange(window.input_channels))
        done_reading = reader <= pixel - lookback(window, self.plan.tilings[call]) * ~own_channel
        return bool(((writer == _NOTHING) | (done_reading & reading.ordered)).all())

    def run(self, invocation: Invocation) -> None:
        call, positions = invocation.call, None
        scratch = self.plan.scratch[call] + np.arange(self.plan.tilings[call].scratch_bytes)
        if scratch.size and (scratch[-1] >= len(self.arena) or scratch[0] % 4):
            raise PlanError("scratch lies outside the arena, or is not aligned")
        self.arena[scratch] = _NOTHING

        if invocation.rows is not None:
            row_bytes = call.output.nbytes // call.rows
            positions = np.arange(
                invocation.rows.start * row_bytes, invocation.rows.stop * row_bytes
            )
        outputs = {
            v: self.addresses(v, invocation.addresses[v], positions) for v in call.layer.outputs
        }
        for addresses in outputs.values():
            if (self.written_by[addresses] != _NOTHING).any():
                raise PlanError(f"two outputs of {call.function} overlap")
            self.written_by[addresses] = 0 if positions is None else positions
        clear = (self.written_by[scratch] == _NOTHING).all()

        for value, reading in call.readings:
            clear &= value.data is not None or self._read_windows(invocation, value, reading)
        for value in call.layer.inputs:
            if value.data is None and not call.is_strided(value):
                addresses = self.expect(value, invocation.addresses[value], None, call.function)
                clear &= (self.written_by[addresses] == _NOTHING).all()
        if not clear:
            raise PlanError(f"{call.function} writes over bytes that it has yet to read")
        for value, addresses in outputs.items():
            self.arena[addresses], self.written_by[addresses] = self.of(value, positions), _NOTHING


def check_plan(plan: Plan) -> None:
    checker = _Checker(plan)
    for value in plan.program.inputs:
        checker.arena[checker.addresses(value, plan.address(value))] = checker.of(value)
    for event in replay(plan):
        if isinstance(event, Slide):
            moved = checker.arena[event.source : event.source + event.size].copy()
            checker.arena[event.to : event.to + event.size] = moved
        else:
            checker.run(event)
    for value in plan.program.outputs:
        checker.expect(value, plan.address(value), None, "the model's caller")
