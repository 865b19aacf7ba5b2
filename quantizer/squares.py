"""Fuses sums of squares with the root or logarithm after them, so that no square is rounded.

Squaring doubles a tensor's range in decibels, and a root or logarithm then magnifies just the small
values that one scale would lose.
"""

import dataclasses
import math
from dataclasses import astuple, dataclass
from itertools import combinations
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.ops.energy import MOST_WEIGHTS
from cortex_m.ops.float_energy import float_sum_of_squares
from cortex_m.ops.float_spectrum import float_spectrogram
from cortex_m.ops.levels import Curve
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import example_shape, replace
from cortex_m.quantizer.spellings import Replacement, rule
from cortex_m.quantizer.sums import BinCurve, Finder, Sums, numbered, without_zeros


@rule("hypot")
def _hypotenuse(node: Node) -> Replacement:
    return lambda a, b: (a.square() + b.square()).sqrt()


@rule("linalg_vector_norm")
def _length(node: Node) -> Replacement:
    a = aten.arguments_of(node)
    order, over = a["ord"], (a["dim"] or list(range(len(aten.shape_of(a["self"])))), a["keepdim"])
    lengths: dict[float, Replacement] = {
        0: lambda x, *_: x.abs().sign().sum(*over),
        1: lambda x, *_: x.abs().sum(*over),
        2: lambda x, *_: x.square().sum(*over).sqrt(),
        math.inf: lambda x, *_: x.abs().amax(*over),
        -math.inf: lambda x, *_: x.abs().amin(*over),
    }
    return lengths.get(order, lambda x, *_: x.abs().pow(order).sum(*over).pow(1 / order))


@rule("cdist", "_cdist_forward")
def _distances(node: Node) -> Replacement:
    return lambda a, b, p, _: torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@rule("var_mean", "std_mean")
def _spread_and_mean(node: Node) -> Replacement:
    a, spread = aten.arguments_of(node), getattr(torch, aten.name_of(node).removesuffix("_mean"))
    correction, keeps = a.get("correction", a.get("unbiased")), a.get("keepdim", False)
    settings = {"correction": 1 if correction is None else +correction, "keepdim": keeps}
    return lambda x, *_: (spread(x, a.get("dim"), **settings), x.mean(a.get("dim"), keeps))


@rule("var", "std")
def _spread(node: Node) -> Replacement:
    a = aten.arguments_of(node)
    correction = a.get("correction", a.get("unbiased"))
    count = math.prod(example_shape(a["self"])) // math.prod(example_shape(node))
    freedom = count - (1 if correction is None else correction)

    def spread(x: Tensor, *_: Any) -> Tensor:
        squares = (x - x.mean(a.get("dim"), True)).square()
        variance = squares.sum(a.get("dim"), a.get("keepdim", False)) / freedom
        return variance if aten.name_of(node) == "var" else variance.sqrt()

    return spread


@dataclass(frozen=True)
class Rows:
    """One matrix that is applied to many rows, with the fields of `float_sum_of_squares`."""

    picks: Tensor
    places: Tensor
    columns: Tensor
    weights: Tensor
    offsets: Tensor


def as_rows(sums: Sums, elements: Tensor) -> Rows | None:
    """If each sum stays within one row of `elements`, and all rows are treated alike."""
    length, terms = elements.shape[1], sums.index.shape[-1]
    position = elements.flatten().argsort()[sums.index.reshape(-1, terms)]
    weight = sums.weight.reshape(-1, terms)
    row = position.gather(1, weight.argmax(1, keepdim=True)) // length
    used, counts = row.unique(return_counts=True)
    if ((position // length != row) & (weight > 0)).any() or (counts != counts[0]).any():
        return None
    order = row.flatten().argsort(stable=True)
    columns, weights, offsets = (
        part[order].unflatten(0, (len(used), -1))
        for part in (
            position % length * (weight > 0),
            weight.float(),
            sums.offset.flatten().float(),
        )
    )
    if any((part != part[0]).any() for part in (columns, weights, offsets)):
        return None
    places = order.argsort().reshape(sums.shape)
    return Rows(elements[used], places, *(part[0].clone() for part in (columns, weights, offsets)))


def _with_most_rows(sums: Sums, shapes: list[list[int]]) -> Rows:
    """The more rows, the smaller the matrix. One row of everything always works."""
    alike = all(shape == shapes[0] for shape in shapes)
    shape = [len(shapes), *shapes[0]] if alike else [sum(map(math.prod, shapes))]
    heaviest = sums.index.gather(-1, sums.weight.argmax(-1, keepdim=True))
    unmixed = [
        axis
        for axis, size in enumerate(shape)
        for step in [math.prod(shape[axis + 1 :])]
        if size > 1 and (((sums.index // step - heaviest // step) % size) * sums.weight == 0).all()
    ]
    choices = [axes for n in range(len(unmixed) + 1) for axes in combinations(unmixed, n)]
    for axes in sorted(choices, key=lambda axes: -math.prod(shape[axis] for axis in axes)):
        elements = numbered(shape).movedim(axes, tuple(range(len(axes))))
        if rows := as_rows(sums, elements.reshape(math.prod(elements.shape[: len(axes)]), -1)):
            return rows
    raise AssertionError("a single row holds every sum")


def _dynamic_axes(node: Node) -> list[int]:
    return [axis for axis, size in enumerate(aten.shape_of(node)) if not isinstance(size, int)]


def _of_one_sample(sums: Sums, starts: dict[Node, int], samples: int, batched: bool) -> Sums | None:
    """Numbers the elements as in one sample of the tensors in `starts`, laid end to end."""
    sample, position, before = torch.zeros_like(sums.index), torch.zeros_like(sums.index), 0
    for x, start in starts.items():
        size, own = math.prod(example_shape(x)) // samples, sums.index - start
        inside = (own >= 0) & (own < size * samples)
        sample += inside * (own // size)
        position += inside * (own % size + before)
        before += size
    parts = [position, sums.weight, sums.offset]
    if batched:
        is_own = sample.movedim(0, -1) == torch.arange(samples)
        is_own |= sums.weight.movedim(0, -1) == 0
        if not is_own.all() or any((part != part[0]).any() for part in parts):
            return None
        parts = [part[0] for part in parts]
    return dataclasses.replace(sums, index=parts[0], weight=parts[1], offset=parts[2])


def _fuse_with_spectrum(node: Node, sums: Sums, spectrum: Node, batched: bool) -> bool:
    """If the sums are of whole bins within each frame, the spectrum need not be rounded either."""
    *frames, bins, _ = example_shape(spectrum)[batched:]
    rows = as_rows(sums, numbered([math.prod(frames), 2 * bins]))
    if rows is None:
        return False
    bands = len(rows.offsets)
    parts = torch.zeros(bands, 2 * bins).scatter_add(1, rows.columns, rows.weights)
    matrix = parts[:, 0::2]
    if not torch.equal(matrix, parts[:, 1::2]) or matrix.count_nonzero() > MOST_WEIGHTS:
        return False
    columns = without_zeros(matrix, 1).contiguous()
    frame_of = rows.picks[:, 0] // (2 * bins)
    places = frame_of[rows.places // bands] * bands + rows.places % bands
    each, (signal, taper, *framing) = sums.each or BinCurve(), spectrum.args
    constants = (
        *framing,
        batched,
        places,
        each.offset,
        list(astuple(Curve(each.floor, each.power))),
        columns,
        matrix.gather(1, columns),
        rows.offsets,
        list(astuple(sums.curve)),
    )
    replace(node, lambda *inputs: float_spectrogram(*inputs, *constants), [signal, taper])
    return True


def _fuse(node: Node, sums: Sums, all_starts: dict[Node, int]) -> None:
    firsts = torch.tensor(list(all_starts.values()))
    read = (torch.bucketize(sums.index.contiguous(), firsts, right=True) - 1).unique().tolist()
    starts = dict(list(all_starts.items())[i] for i in read)
    dynamic = [_dynamic_axes(x) for x in (node, *starts)]
    batched = any(dynamic)
    if batched and any(axes != [0] for axes in dynamic):
        return
    one = _of_one_sample(sums, starts, sums.shape[0] if batched else 1, batched)
    if one is None:
        return
    if sums.of_spectrum and len(starts) == 1:
        if _fuse_with_spectrum(node, one, next(iter(starts)), batched):
            return
    if sums.each:
        return
    rows = _with_most_rows(one, [example_shape(x)[batched:] for x in starts])
    weights = rows.weights[rows.weights > 0]
    if len(weights) > MOST_WEIGHTS and weights.min() != weights.max():
        return
    constants = (*vars(rows).values(), list(astuple(sums.curve)))
    replace(node, lambda *inputs: float_sum_of_squares(inputs, batched, *constants), list(starts))


def fuse_sums_of_squares(model: GraphModule) -> None:
    """Squares that have other readers stay for those, and are computed again."""
    finder, nodes = Finder(), roles.computed_nodes(model.graph)
    for node in nodes:
        finder.visit(node)
    for node in reversed(nodes):  # so that each fusion takes in as much as it can
        sums = finder.found.get(node)
        if not node.users and not node.is_impure():
            model.graph.erase_node(node)
        elif sums and sums.is_summed and roles.role_of(node) is not roles.Role.MOVEMENT:
            _fuse(node, sums, finder.starts)
