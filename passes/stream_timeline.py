"""Finds what a windowed graph computes again and again as its window moves.

Every element gets a signature: a `key`, which stands for the function that it is of the input, and
a `time`, the latest position in the window that it depends on. Elements with one key whose times
are a step apart are the same number, one call apart. So only the latest of them is ever computed,
and the others are its earlier values. Padding changes a key, so borders are computed every call.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from cortex_m.frontends.values import PADDING
from cortex_m.ir import Graph, Layer, Value
from cortex_m.ops.movement import Cat, Gather, Rearrange, Reshape
from cortex_m.ops.spectrum import Framed
from cortex_m.passes.stream_units import Index, Units, as_one_unit, positions_in, ways_to_cut

MOVING = (Cat, Gather, Rearrange, Reshape)

_TIMELESS = -1
# A layer with a smaller share of units that come again is not worth a history.
_LEAST_REPEATED = 0.1


def _mixed(*parts: Index | int) -> Index:
    """A 64-bit hash of several numbers, element by element."""
    result = np.zeros(np.broadcast_shapes(*map(np.shape, parts)), np.uint64)
    for part in parts:
        result += np.asarray(part, np.int64).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            result = (result ^ result >> np.uint64(shift)) * np.uint64(factor)
    return result.view(np.int64)


def _joined(keys: Index, times: Index) -> tuple[Index, Index]:
    """The signature of a function of each row's elements."""
    latest = times.max(1)
    lags = np.where(times == _TIMELESS, -1, latest[:, None] - times)
    return _mixed(keys, lags, np.arange(keys.shape[1])).sum(1), latest


@dataclass(frozen=True)
class Repeats:
    """A tensor's units. Each is what the unit `latest` was `ages` calls ago.

    Units with one key come `period` positions apart, if any do.
    """

    keys: Index
    times: Index
    latest: Index
    ages: Index
    share: float
    period: int | None

    @classmethod
    def among(cls, keys: Index, times: Index, step: int) -> "Repeats":
        order = np.lexsort((times, keys))
        gaps = np.where(np.diff(keys[order]) == 0, np.diff(times[order]), -1)
        # Twins, as upsampling makes, are told apart, so that each has its own history.
        starts = np.flatnonzero(np.append(True, gaps != 0))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
        _, kinds = np.unique(_mixed(keys, ranks, times % step), return_inverse=True)
        by_kind = np.lexsort((times, kinds))
        latest = by_kind[np.flatnonzero(np.diff(kinds[by_kind], append=-1))][kinds]
        repeated = gaps[gaps > 0]
        period = int(repeated.min()) if len(repeated) else None
        share = len(repeated) / len(starts)
        return cls(keys, times, latest, (times[latest] - times) // step, share, period)

    def in_order(self, units: Index) -> Index:
        """Of time."""
        return units[np.argsort(self.times[units], kind="stable")]


class Timeline:
    """Numbers the elements of a graph's inputs, constants and computed results, in `ids`.

    Moved elements keep their numbers. By those, each element is what `latest` was `ages` calls ago.
    """

    def __init__(self, graph: Graph, axes: dict[Value, int], step: int) -> None:
        """`axes` has the inputs that are streamed, each with its axis of time in memory."""
        self._step = step
        self.ids: dict[Value, Index] = {}
        self.units: dict[Layer, Units] = {}
        self.repeats: dict[Layer | Value, Repeats] = {}
        self.fills: dict[Layer, Value] = {}
        for layer in graph.layers:
            if isinstance(op := layer.operator, Gather | Framed):
                fill = torch.tensor([getattr(op, "fill", 0)], dtype=layer.input.dtype)
                self.fills[layer] = Value((1,), fill.dtype, layer.input.quantization, fill)
        moved = {layer.output for layer in graph.layers if isinstance(layer.operator, MOVING)}
        count = 0
        for value in (*graph.values, *self.fills.values()):
            if value not in moved:
                self.ids[value] = count + positions_in(value)
                count += value.count
        self.latest, self.ages = np.arange(count), np.zeros(count, np.int64)
        # Other inputs and states are new in every call, which a time after all others says.
        window = max(value.shape[axis] for value, axis in axes.items())
        self._keys, self.times = _mixed(self.latest), np.full(count, window)

        for value, ids in self.ids.items():
            if value.data is not None:
                self._keys[ids], self.times[ids] = _mixed(value.data.long().numpy()), _TIMELESS
        for value, axis in axes.items():
            times = np.arange(value.shape[axis])
            self.repeats[value] = Repeats.among(np.zeros_like(times), times, step)
            self._record(self.repeats[value], self.rows_of(value, axis))
        for layer in graph.layers:
            if isinstance(layer.operator, MOVING):
                self._move(layer)
            else:
                self._compute(layer)

    def rows_of(self, value: Value, axis: int) -> Index:
        return np.moveaxis(self.ids[value], axis, 0).reshape(value.shape[axis], -1)

    def ids_at(self, layer: Layer, value: Value, index: Index) -> Index:
        """Of these positions in one of a layer's operands or results."""
        ids = self.ids[value].ravel()[index]
        if layer not in self.fills:
            return ids
        return np.where(index == PADDING, self.ids[self.fills[layer]][0], ids)

    def _move(self, layer: Layer) -> None:
        op = layer.operator
        if isinstance(op, Gather):
            op = replace(op, fill=int(self.ids[self.fills[layer]][0]))
        moved = op.reference(*(torch.from_numpy(self.ids[x])[None] for x in layer.inputs))
        self.ids[layer.output] = np.asarray(moved[0])

    def _record(self, repeats: Repeats, written: Index) -> None:
        """`written` is [units, elements]."""
        self._keys[written] = _mixed(repeats.keys[:, None], written[0])
        self.times[written], self.ages[written] = repeats.times[:, None], repeats.ages[:, None]
        self.latest[written] = written[repeats.latest]

    def _repeats_of(self, layer: Layer, units: Units) -> Repeats:
        signatures = []
        for value, reads in zip(layer.operands, units.reads, strict=True):
            if value is not None and reads is not None:
                ids = self.ids[value].ravel()[reads.slabs]
                keys, times = _joined(self._keys[ids], self.times[ids])
                # PADDING is -1, and so picks what is appended.
                padded = np.append(keys, 0), np.append(times, _TIMELESS)
                signatures.append(_joined(*(part[reads.taps] for part in padded)))
        keys, times = (np.stack(parts, 1) for parts in zip(*signatures, strict=True))
        return Repeats.among(*_joined(keys, times), self._step)

    def _compute(self, layer: Layer) -> None:
        ways = [(units, self._repeats_of(layer, units)) for units in ways_to_cut(layer)]
        ways = [way for way in ways if way[1].share >= _LEAST_REPEATED]
        if not ways:
            ways = [(whole := as_one_unit(layer), self._repeats_of(layer, whole))]
        # Among ways that are as good, the first has the larger units.
        units, repeats = max(ways, key=lambda way: round(way[1].share, 6))
        self.units[layer], self.repeats[layer] = units, repeats
        for value, written in zip(layer.outputs, units.writes, strict=True):
            self._record(repeats, self.ids[value].ravel()[written])
