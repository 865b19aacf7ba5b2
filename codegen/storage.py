"""Where each value lies: reshapes, slices and concatenations become views of shared buffers."""

from dataclasses import dataclass, replace
from math import prod

from cortex_m.codegen.calls import Call
from cortex_m.codegen.lowering.movement import cat_call, copy_call
from cortex_m.ops import movement
from cortex_m.ops.program import Layer, Program, Value


@dataclass(eq=False)
class Buffer:
    size: int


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


class Storage:
    """`calls` holds what is left to run, in the program's order, and `places` every activation.

    `pieces` are, for each concatenation's result, the values that make it up.
    """

    def __init__(self, program: Program, computing: dict[Layer, Call], share_parts: bool) -> None:
        self.places: dict[Value, Place] = {}
        self.calls: list[Call] = []
        self.layer_of: dict[Call, Layer] = {}
        self._program, self._computing, self._share_parts = program, computing, share_parts
        self._readers = program.readers()
        self._producer = {value: layer for layer in program.layers for value in layer.outputs}
        self._copied: dict[Layer, list[Call]] = {}

        # Outer concatenations first, so that an inner one lands inside them.
        for layer in reversed(program.layers):
            if layer.operator is movement.cat:
                self._place_parts(layer)
        for value in program.inputs:
            self._place(value)
        for layer in program.layers:
            calls = self._copied.get(layer, [])
            if layer in computing:
                calls = [computing[layer]]
            elif layer.operator is not movement.cat and not self._view(layer):
                calls = [copy_call(layer)]
            for value in layer.outputs:
                self._place(value)
            self.calls += calls
            self.layer_of.update(dict.fromkeys(calls, layer))

    @property
    def strides(self) -> dict[Value, int]:
        return {value: place.stride for value, place in self.places.items() if not place.is_dense}

    def _place(self, value: Value) -> Place:
        if value not in self.places:
            self.places[value] = Place.dense(Buffer(value.nbytes), 0, value.nbytes)
        return self.places[value]

    def _reshapes_of(self, value: Value) -> list[Value]:
        """`value` and every reshape that stems from it."""
        found = [value]
        for member in found:
            readers = filter(None, self._readers[member])
            found += [r.outputs[0] for r in readers if r.operator is movement.reshape]
        return found

    def _reads_strided(self, value: Value, channels: int) -> bool:
        def accepts(reader: Layer | None, member: Value) -> bool:
            if reader is None:
                return False
            if reader.operator is movement.cat:
                return reader.arguments.dim == len(member.shape) - 1
            call = self._computing.get(reader)
            return call.is_strided(member) if call else reader.operator is movement.reshape

        return all(
            member.shape[-1:] == (channels,)
            and all(accepts(r, member) for r in self._readers[member])
            for member in self._reshapes_of(value)
        )

    def _origin(self, value: Value) -> Value:
        while (layer := self._producer.get(value)) and layer.operator is movement.reshape:
            if layer.inputs[0].data is not None:
                break
            value = layer.inputs[0]
        return value

    def _can_be_made_at(self, origin: Value, place: Place) -> bool:
        producer = self._producer.get(origin)
        if not self._share_parts or producer is None or origin in self.places:
            return False
        if producer.operator is not movement.cat and producer not in self._computing:
            return place.is_dense and producer.operator is not movement.reshape
        if place.is_dense:
            return True
        if producer.operator is movement.cat:
            writes_strided = producer.arguments.dim == len(origin.shape) - 1
        else:
            writes_strided = bool(self._computing[producer].readings)
        return writes_strided and self._reads_strided(origin, place.run)

    def _place_parts(self, layer: Layer) -> None:
        result, outer = layer.outputs[0], prod(layer.outputs[0].shape[: layer.arguments.dim])
        whole, offset = self._place(result), 0
        stride = result.nbytes // outer if whole.is_dense else whole.stride
        self._copied[layer] = []
        for part in layer.inputs:
            run = part.nbytes // outer
            place = Place(
                whole.buffer, whole.offset + offset, outer, run, stride if outer > 1 else run
            )
            offset += run
            if self._can_be_made_at(self._origin(part), place):
                self.places[self._origin(part)] = place
            else:
                piece = Value(part.shape, part.dtype)
                self.places[piece] = place
                self._copied[layer].append(cat_call(layer, part, piece))

    def _view(self, layer: Layer) -> bool:
        """Places a reshape or slice inside its input, if strides can express it."""
        a, result = layer.arguments, layer.outputs[0]
        if a.input.data is not None or result in self.places:
            return False
        source = self.places[a.input]
        if layer.operator is movement.reshape:
            self.places[result] = source
        elif layer.operator is movement.rearrange and self._share_parts and source.is_dense:
            start = source.offset + a.offset * result.dtype.itemsize
            view = Place.dense(source.buffer, start, result.nbytes)
            if a.strides == [1]:
                self.places[result] = view
            elif a.strides[1:] == [1] and a.strides[0] > a.sizes[1] and result.dtype.itemsize == 1:
                if self._reads_strided(result, a.sizes[1]):
                    self.places[result] = replace(
                        view, runs=a.sizes[0], run=a.sizes[1], stride=a.strides[0]
                    )
        return result in self.places
