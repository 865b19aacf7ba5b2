"""The ways to cut a layer's work into units, of which any can be computed without the others.

An index here holds flat positions in one operand or result, or PADDING.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cortex_m.frontends.values import PADDING
from cortex_m.ir import Independent, Layer, Operator, Value
from cortex_m.ops.convolution import Convolution
from cortex_m.ops.geometry import Axis
from cortex_m.ops.pooling import Argmax, Pool, Sum
from cortex_m.ops.spectrum import Framed

Index = NDArray[np.int64]


@dataclass(frozen=True)
class Part:
    """A layer that computes some units. Each index has the shape of its operand or result."""

    operator: Operator
    operands: list[Index | None]
    results: list[Index]


@dataclass(frozen=True)
class Reads:
    """An operand in `slabs`, as [slabs, elements], and which of those each unit `taps`."""

    slabs: Index
    taps: Index


@dataclass(frozen=True)
class Units:
    """`writes` has each result as [units, elements]. `parts` takes the numbers of some units."""

    reads: list[Reads | None]
    writes: list[Index]
    parts: Callable[[Index], list[Part]]


def positions_in(value: Value) -> Index:
    return np.arange(value.count).reshape(value.shape)


def _rows(index: Index) -> Index:
    return index.reshape(len(index), -1)


def _one_each(index: Index | None) -> Reads | None:
    return None if index is None else Reads(_rows(index), np.arange(len(index))[:, None])


def _separate(
    layer: Layer,
    operands: list[Index | None],
    results: list[Index],
    packed: Callable[[Index], Index] = lambda index: index,
) -> Units:
    """Units along the first axis of each index, of which one layer takes any number."""

    def parts(units: Index) -> list[Part]:
        taken = [None if x is None else packed(x[units]) for x in operands]
        return [Part(layer.operator, taken, [packed(y[units]) for y in results])]

    return Units(list(map(_one_each, operands)), list(map(_rows, results)), parts)


def _independent(layer: Layer) -> Iterator[Units]:
    kind, shape = layer.operator.independent, layer.output.shape
    operands = [None if x is None else positions_in(x) for x in layer.operands]
    results = list(map(positions_in, layer.outputs))
    if kind is Independent.ENTRIES:
        yield _separate(layer, operands, results)
    if kind in (Independent.VECTORS, Independent.ELEMENTS) and shape:
        whole = [np.broadcast_to(positions_in(x), shape) for x in layer.inputs]
        vectors: list[Index | None] = [x.reshape(-1, shape[-1]) for x in whole]
        yield _separate(layer, vectors, [results[0].reshape(-1, shape[-1])])
        # Single elements of a constant are often equal by chance, which is nothing to build on.
        if kind is Independent.ELEMENTS and not any(x.is_constant for x in layer.inputs):
            yield _separate(layer, [x.reshape(-1) for x in whole], [results[0].reshape(-1)])


def _columns(layer: Layer) -> Units:
    """Of a reduction along the middle of three axes: each result is a unit."""
    columns = positions_in(layer.input).transpose(0, 2, 1).reshape(layer.output.count, -1)
    results = [positions_in(layer.output).reshape(-1)]
    return _separate(layer, [columns], results, lambda index: index.T[None])


def _runs(units: Index) -> Iterator[slice]:
    ordered = np.sort(units)
    for run in np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1):
        yield slice(int(run[0]), int(run[-1]) + 1)


def _window_taps(axis: Axis) -> Index:
    taps = (np.arange(axis.output) * axis.stride - axis.padding)[:, None] + np.arange(axis.span)
    return np.where((taps >= 0) & (taps < axis.input), taps, PADDING)


def _along(index: Index, which: int) -> Index:
    return np.moveaxis(index, 1 + which, 0)


def _narrowed(op: Convolution | Pool, which: int, axis: Axis, run: slice) -> tuple[Operator, slice]:
    """The operator that gives only this `run` of outputs along an axis, and the inputs it reads."""
    first = run.start * axis.stride - axis.padding
    end = (run.stop - 1) * axis.stride - axis.padding + axis.span

    def setting(pair: tuple[int, int], value: int) -> tuple[int, int]:
        return (value, pair[1]) if which == 0 else (pair[0], value)

    sliding = op.sliding
    after = min(max(end - axis.input, 0), sliding.after[which])
    before, after_both = setting(sliding.before, max(-first, 0)), setting(sliding.after, after)
    op = replace(op, sliding=replace(sliding, before=before, after=after_both))
    if isinstance(op, Pool):
        op = replace(op, output_size=setting(op.output_size, run.stop - run.start))
    return op, slice(max(first, 0), end)


def _sliding(layer: Layer, op: Convolution | Pool, which: int) -> Iterator[Units]:
    """Rows of outputs, or if `which` is 1 their columns."""
    window = op.window(layer.input.shape)
    axis = (window.y, window.x)[which]
    taps = _window_taps(axis)
    if axis.kernel == 0 or (taps == PADDING).all(1).any():
        return
    x, y = positions_in(layer.input), positions_in(layer.output)
    residuals = [None if value is None else y for value in layer.operands[1:]]
    # A history lies in order of time, so an image with time along its width is turned upright.
    turns = which == 1 and max(window.y.input, window.y.output) > 1

    def part(run: slice) -> Part:
        narrowed, read = _narrowed(op, which, axis, run)
        assert isinstance(narrowed, Convolution | Pool)

        def cut(index: Index, span: slice) -> Index:
            index = index[:, span] if which == 0 else index[:, :, span]
            return index.swapaxes(1, 2) if turns else index

        operands = [cut(x, read), *(None if r is None else cut(r, run) for r in residuals)]
        return Part(narrowed.transposed() if turns else narrowed, operands, [cut(y, run)])

    others = [_one_each(None if r is None else _along(r, which)) for r in residuals]
    reads = [Reads(_rows(_along(x, which)), taps), *others]
    yield Units(reads, [_rows(_along(y, which))], lambda units: list(map(part, _runs(units))))


def _frames(layer: Layer, op: Framed) -> Units:
    """A part has its padding written out, as a frame's own can only be the same at both ends."""
    framing, samples = op.framing, layer.input.shape[1]
    x, y = positions_in(layer.input), positions_in(layer.output)
    places = np.arange(-framing.padding, samples + framing.padding)
    mirrored = (samples - 1 - np.abs(samples - 1 - np.abs(places))).clip(0)
    padded = np.where((mirrored == places) | framing.reflects, mirrored, PADDING)
    size = len(framing.taper)
    unpadded = replace(op, framing=replace(framing, padding=0, reflects=False))

    def part(run: slice) -> Part:
        read = padded[run.start * framing.hop : (run.stop - 1) * framing.hop + size]
        operand = np.where((read == PADDING)[:, None, None], PADDING, x[:, read])
        return Part(unpadded, [operand], [y[:, run]])

    taps = padded[np.arange(y.shape[1])[:, None] * framing.hop + np.arange(size)]
    reads: list[Reads | None] = [Reads(_rows(_along(x, 0)), taps)]
    return Units(reads, [_rows(_along(y, 0))], lambda units: list(map(part, _runs(units))))


def ways_to_cut(layer: Layer) -> Iterator[Units]:
    op = layer.operator
    if isinstance(op, Convolution | Pool):
        yield from _sliding(layer, op, 0)
        yield from _sliding(layer, op, 1)
    if isinstance(op, Framed):
        yield _frames(layer, op)
    yield from _independent(layer)
    if isinstance(op, Sum | Argmax):
        yield _columns(layer)


def as_one_unit(layer: Layer) -> Units:
    operands = [None if x is None else positions_in(x)[None] for x in layer.operands]
    results = [positions_in(y)[None] for y in layer.outputs]
    return _separate(layer, operands, results, lambda index: index[0])
