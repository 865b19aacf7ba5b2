"""Where each value lies: reshapes, slices and concatenations become views of shared buffers."""

from dataclasses import dataclass, replace
from math import prod

from cortex_m.ir import Graph, Layer, Value
from cortex_m.kernels.calls import Call, Reading
from cortex_m.kernels.choosing import choose_call
from cortex_m.kernels.families.movement import part_call
from cortex_m.ops.movement import Cat, Rearrange, Reshape
from cortex_m.targets import Target

# Operators that need no call where their result can be a view.
VIEWS = (Cat, Rearrange, Reshape)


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


def _is_reshape(layer: Layer | None) -> bool:
    return layer is not None and isinstance(layer.operator, Reshape)


def _joins_channels(layer: Layer) -> bool:
    return isinstance(layer.operator, Cat) and layer.operator.dim == len(layer.output.shape) - 1


class Storage:
    """`calls` holds what is left to run, in the graph's order, and `places` every activation.

    `computing` has the call of each layer that is not one of VIEWS. With `share_parts`, slices
    and the parts of concatenations lie inside the whole where they can.
    """

    def __init__(
        self, graph: Graph, target: Target, computing: dict[Layer, Call], share_parts: bool
    ) -> None:
        self.target = target
        self.places: dict[Value, Place] = {}
        self.calls: list[Call] = []
        self._computing, self._share_parts = computing, share_parts
        self._readers = graph.readers()
        self._producer = {value: layer for layer in graph.layers for value in layer.outputs}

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

    def pixel_stride(self, reading: Reading) -> int:
        place = self.places.get(reading.value)
        return reading.pixel_bytes if place is None or place.is_dense else place.stride

    def _place(self, value: Value) -> Place:
        if value not in self.places:
            self.places[value] = Place.dense(Buffer(value.nbytes), 0, value.nbytes)
        return self.places[value]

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
        if isinstance(op, Reshape):
            self.places[result] = source
        elif isinstance(op, Rearrange) and self._share_parts and source.is_dense:
            view = Place.dense(source.buffer, source.offset + op.offset * width, result.nbytes)
            if op.strides == (1,):
                self.places[result] = view
            elif op.strides[1:] == (1,):
                runs, run, stride = op.sizes[0], op.sizes[1] * width, op.strides[0] * width
                if stride > run and self._is_read_strided(result, run):
                    self.places[result] = replace(view, runs=runs, run=run, stride=stride)
        return result in self.places
