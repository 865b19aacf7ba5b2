"""Where each value lies: reshapes, slices and concatenations become views of shared buffers."""

from dataclasses import dataclass, replace
from math import prod

from cortex_m.ir import Graph, Layer, State, Value
from cortex_m.kernels.calls import Call, Reading
from cortex_m.kernels.choosing import choose_call
from cortex_m.kernels.families.movement import part_call
from cortex_m.ops.geometry import round_up
from cortex_m.ops.movement import Cat, Rearrange, Reshape
from cortex_m.schedule.placement import ALIGNMENT
from cortex_m.targets import Target

# Operators that need no call where their result can be a view.
VIEWS = (Cat, Rearrange, Reshape)


@dataclass(eq=False)
class Buffer:
    """It lies in the arena, unless it starts with a `state`."""

    size: int
    state: State | None = None


@dataclass(frozen=True)
class Place:
    """`runs` runs of `run` bytes, `stride` apart. A dense value is one run."""

    buffer: Buffer
    offset: int
    runs: int
    run: int
    stride: int

    @classmethod
    def dense(cls, buffer: Buffer, offset: int, size: int) -> "Place":
        return cls(buffer, offset, 1, size, size)

    @property
    def is_dense(self) -> bool:
        return self.runs == 1

    @property
    def is_whole(self) -> bool:
        return self.run == self.buffer.size


def _is_reshape(layer: Layer | None) -> bool:
    return layer is not None and isinstance(layer.operator, Reshape)


def _joins_channels(layer: Layer) -> bool:
    return isinstance(layer.operator, Cat) and layer.operator.dim == len(layer.output.shape) - 1


class Storage:
    """`calls` holds what is left to run, in the graph's order, and `places` every activation.

    `computing` has the call of each layer that is not one of VIEWS. With `share_parts`, slices
    and the parts of concatenations lie inside the whole where they can.

    A state's new value is written over its old one where that is safe. Otherwise it is moved there
    when the call ends.
    """

    def __init__(
        self, graph: Graph, target: Target, computing: dict[Layer, Call], share_parts: bool
    ) -> None:
        self.target = target
        self.places: dict[Value, Place] = {}
        self.calls: list[Call] = []
        self._computing, self._share_parts = computing, share_parts
        self._graph, self._readers = graph, graph.readers()
        self._producer = {value: layer for layer in graph.layers for value in layer.outputs}
        self.state_offsets: dict[Buffer, int] = {}
        self.state_bytes = 0
        for state in graph.states:
            self._place_state(state)

        # Outer concatenations first, so that an inner one lands inside them.
        copied_parts = {
            layer: self._place_parts(layer.operator, layer)
            for layer in reversed(graph.layers)
            if isinstance(layer.operator, Cat)
        }
        for value in graph.inputs:
            self._place(value)
        for layer in graph.layers:
            if layer in computing:
                self.calls.append(computing[layer])
            elif layer in copied_parts:
                self.calls += copied_parts[layer]
            elif not self._view(layer):
                self.calls.append(choose_call(layer, target))
            for value in layer.outputs:
                self._place(value)
        for state in graph.states:
            self._update_in_place(state)

    def is_in_arena(self, value: Value) -> bool:
        return not value.is_constant and self.places[value].buffer.state is None

    @property
    def moved_states(self) -> list[State]:
        """Those whose new values are made elsewhere."""
        return [x for x in self._graph.states if self.places[x.updated] != self.places[x.value]]

    def pixel_stride(self, reading: Reading) -> int:
        place = self.places.get(reading.value)
        return reading.pixel_bytes if place is None or place.is_dense else place.stride

    def _place(self, value: Value) -> Place:
        if value not in self.places:
            self.places[value] = Place.dense(Buffer(value.nbytes), 0, value.nbytes)
        return self.places[value]

    def _window_of(self, state: State) -> Value | None:
        """If the state is a history: itself with the new elements, from which its next is cut."""
        cut = self._producer.get(self._origin(state.updated))
        if cut is None or not (
            isinstance(cut.operator, Rearrange) and cut.operator.strides == (1,)
        ):
            return None
        window = self._origin(cut.input)
        join = self._producer.get(window)
        if join is None or not isinstance(join.operator, Cat) or None in self._readers[window]:
            return None
        is_one_run = prod(window.shape[: join.operator.dim]) == 1
        return window if is_one_run and self._origin(join.input) is state.value else None

    def _place_state(self, state: State) -> None:
        """A history has room after it for the new elements, so that its window is never copied."""
        window = self._window_of(state)
        buffer = Buffer((window or state.value).nbytes, state)
        self.state_offsets[buffer] = self.state_bytes
        self.state_bytes += round_up(buffer.size, ALIGNMENT)
        for value in filter(None, (state.value, window)):
            self.places[value] = Place.dense(buffer, 0, value.nbytes)

    def _may_lie_in(self, value: Value, buffer: Buffer) -> bool:
        """A state's bytes change as a call ends, so they may hold no result but its own."""
        if buffer.state is None:
            return True
        return self._readers[value].count(None) == (value is buffer.state.updated)

    def _update_in_place(self, state: State) -> None:
        old, new = self.places[state.value], self.places[state.updated]
        others = [*self._graph.inputs, *self._graph.results]
        others.remove(state.updated)
        is_shared = any(self.places[value].buffer is new.buffer for value in others)
        if is_shared or new.buffer.state or not (old.is_whole and new.is_whole):
            return

        def within(values: list[Value], buffer: Buffer) -> list[Value]:
            return [x for x in values if not x.is_constant and self.places[x].buffer is buffer]

        first = next(i for i, call in enumerate(self.calls) if within(call.outputs, new.buffer))
        writer, *later = self.calls[first:]
        one_for_one = [
            reading.value
            for reading in writer.readings
            if reading.elementwise
            and writer.is_strided(reading.value)
            and reading.value.dtype == writer.output.dtype
            and self.places.get(reading.value) == old
            and self.places[writer.output] == new
        ]
        is_safe = writer.overlaps and one_for_one == within(writer.inputs, old.buffer)
        is_safe |= not within(writer.inputs, old.buffer)
        if is_safe and not any(within(call.inputs, old.buffer) for call in later):
            for value in within(list(self.places), new.buffer):
                self.places[value] = replace(self.places[value], buffer=old.buffer)

    def _reshapes_of(self, value: Value) -> list[Value]:
        """`value` and every reshape that stems from it."""
        found = [value]
        for member in found:
            found += [r.output for r in self._readers[member] if r and _is_reshape(r)]
        return found

    def _is_read_strided(self, value: Value, run: int) -> bool:
        """Whether all its readers take it as pixels of `run` bytes, with gaps between them."""

        def accepts(reader: Layer | None, member: Value) -> bool:
            if reader is None:
                return False
            if call := self._computing.get(reader):
                return call.is_strided(member)
            return _is_reshape(reader) or _joins_channels(reader)

        return all(
            member.shape[-1:] == (run // value.dtype.itemsize,)
            and all(accepts(reader, member) for reader in self._readers[member])
            for member in self._reshapes_of(value)
        )

    def _origin(self, value: Value) -> Value:
        while (layer := self._producer.get(value)) and _is_reshape(layer):
            if layer.input.is_constant:
                break
            value = layer.input
        return value

    def _can_be_made_at(self, origin: Value, place: Place) -> bool:
        producer = self._producer.get(origin)
        if not self._share_parts or producer is None or origin in self.places:
            return False
        if not self._may_lie_in(origin, place.buffer):
            return False
        if place.is_dense:
            return not _is_reshape(producer)
        call = self._computing.get(producer)
        writes_strided = bool(call.readings) if call else _joins_channels(producer)
        return writes_strided and self._is_read_strided(origin, place.run)

    def _place_parts(self, cat: Cat, layer: Layer) -> list[Call]:
        """Returns the copies of the parts that cannot be made in place."""
        runs, whole = prod(layer.output.shape[: cat.dim]), self._place(layer.output)
        stride = layer.output.nbytes // runs if whole.is_dense else whole.stride
        offset, copies = whole.offset, []
        for part in layer.inputs:
            run = part.nbytes // runs
            place = Place(whole.buffer, offset, runs, run, stride if runs > 1 else run)
            offset += run
            if self.places.get(self._origin(part)) == place:  # a history, in its window
                continue
            if self._can_be_made_at(self._origin(part), place):
                self.places[self._origin(part)] = place
            else:
                piece = Value(part.shape, part.dtype)
                self.places[piece] = place
                copies.append(part_call(cat, layer, part, piece, self.target))
        return copies

    def _view(self, layer: Layer) -> bool:
        """Places a reshape or slice inside its input, if strides can express it."""
        op, result, width = layer.operator, layer.output, layer.output.dtype.itemsize
        if layer.input.is_constant or result in self.places:
            return False
        source = self.places[layer.input]
        shares_parts = self._share_parts or source.buffer.state
        if not self._may_lie_in(result, source.buffer):
            return False
        if isinstance(op, Reshape):
            self.places[result] = source
        elif isinstance(op, Rearrange) and shares_parts and source.is_dense:
            view = Place.dense(source.buffer, source.offset + op.offset * width, result.nbytes)
            if op.strides == (1,):
                self.places[result] = view
            elif op.strides[1:] == (1,):
                runs, run, stride = op.sizes[0], op.sizes[1] * width, op.strides[0] * width
                if stride > run and self._is_read_strided(result, run):
                    self.places[result] = replace(view, runs=runs, run=run, stride=stride)
        return result in self.places
