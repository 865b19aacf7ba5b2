"""Follows squares through a float graph, to say of each tensor what sum of them it holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from cortex_m.frontends.pytorch.pooling import sliding_of
from cortex_m.ops import aten
from cortex_m.ops.levels import LEAST_POWER, Curve
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import activations_of, evaluate, example_shape, is_constant
from cortex_m.quantizer.layers import WeightedLayer

_MOST_TERMS = 1 << 23
_POWERS = {"sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1.0, "square": 2.0}
_LOGARITHMS = {"log": math.log(2), "log1p": math.log(2), "log10": math.log10(2), "log2": 1.0}


def numbered(shape: list[int] | torch.Size) -> Tensor:
    return torch.arange(math.prod(shape)).reshape(shape)


def without_zeros(weights: Tensor, least: int) -> Tensor:
    """Positions along the last axis: all that are not zero, and others to make up the number."""
    most = max(int((weights != 0).sum(-1).max()), least)
    return (weights == 0).byte().argsort(dim=-1, stable=True)[..., :most]


def example_value(item: Any) -> Any:
    """A constant argument, with any size that training may vary as it was at export."""
    if not isinstance(item, Node) or item.op == "get_attr":
        return evaluate(item)
    if _varies(item):
        return item.meta["val"].node.hint
    args, kwargs = map_arg((item.args, item.kwargs), example_value)
    return item.target(*args, **kwargs)


def _varies(item: Any) -> bool:
    return isinstance(item, Node) and isinstance(item.meta.get("val"), torch.SymInt)


def moved(node: Node, x: Tensor) -> Any:
    """What a node that moves data makes of `x`, or None if that depends on more than constants."""
    if not all(map(is_constant, node.all_input_nodes[1:])):
        return None
    args, kwargs = map_arg((node.args[1:], node.kwargs), example_value)
    return node.target(x.contiguous(), *args, **kwargs)


def scalar(item: Any) -> float | None:
    """The one number that a constant argument holds."""
    if item is None or not is_constant(item) or _varies(item):
        return None
    values = _constant(item).unique()
    return float(values) if len(values) == 1 and values.isfinite().all() else None


@dataclass(frozen=True)
class BinCurve:
    """max(power of a bin + offset, floor)^power"""

    offset: float = 0.0
    floor: float = 0.0
    power: float = 1.0


@dataclass(frozen=True, eq=False)
class Sums:
    """A tensor that is `curve(offset + sum(weight * element[index]^2))`, along one more axis.

    The elements are those of the tensors that were squared, as `Finder.starts` numbers them. No
    weight or offset is negative.

    In place of the squares of its two parts, a bin of a spectrum may count as `each` makes of its
    power: as its magnitude, say. Both parts then carry the bin's weight.
    """

    index: Tensor
    weight: Tensor
    offset: Tensor
    curve: Curve = field(default_factory=Curve)
    is_summed: bool = False
    of_spectrum: bool = False
    each: BinCurve | None = None

    @property
    def shape(self) -> torch.Size:
        return self.offset.shape

    def picked(self, picks: Tensor) -> "Sums":
        index, weight = (x.reshape(-1, x.shape[-1])[picks] for x in (self.index, self.weight))
        return replace(self, index=index, weight=weight, offset=self.offset.flatten()[picks])

    def expanded(self, shape: list[int]) -> "Sums":
        return self.picked(numbered(self.shape).expand(shape))

    def linear(self) -> "Sums | None":
        """The same with no curve, so that it can be summed further."""
        if self.curve.power != 1 or self.curve.floor:
            return self._by_bins()
        gain = self.curve.gain
        return replace(self, weight=self.weight * gain, offset=self.offset * gain, curve=Curve())

    def _by_bins(self) -> "Sums | None":
        """If each element is one whole bin, its curve can be that of every bin."""
        curve, weight = self.curve, self.weight[..., 0]
        if not self.of_spectrum or self.each or self.index.shape[-1] != 2:
            return None
        is_bin = (self.index[..., 0] ^ self.index[..., 1] == 1) & (self.weight[..., 1] == weight)
        offset, floor = scalar(self.offset / weight), scalar(curve.floor / weight)
        if not (is_bin.all() and 0 < curve.power <= 1) or offset is None or floor is None:
            return None
        return replace(
            self,
            weight=self.weight**curve.power * curve.gain,
            offset=torch.zeros_like(weight),
            curve=Curve(),
            each=BinCurve(offset, floor, curve.power),
        )

    def combined(self, picks: Tensor, weights: Tensor) -> "Sums | None":
        """The weighted sum of its elements at `picks`, along their last axis."""
        x, weights = self.linear(), weights.double().expand(picks.shape)
        if x is None or not (weights.isfinite() & (weights >= 0)).all():
            return None
        kept = without_zeros(weights, 1)
        if kept.numel() * x.index.shape[-1] > _MOST_TERMS:
            return None
        x, weights = x.picked(picks.gather(-1, kept)), weights.gather(-1, kept)
        return replace(
            x,
            index=x.index.flatten(-2),
            weight=(x.weight * weights[..., None]).flatten(-2),
            offset=(x.offset * weights).sum(-1),
            is_summed=x.is_summed or picks.shape[-1] > 1,
        )

    def times(self, factor: Tensor) -> "Sums | None":
        one, curve = scalar(factor), self.curve
        if one and (one > 0 or not curve.power):
            return replace(
                self, curve=replace(curve, gain=curve.gain * one, shift=curve.shift * one)
            )
        return self.reweighted(factor)

    def reweighted(self, factor: Tensor) -> "Sums | None":
        return self.combined(numbered(self.shape)[..., None], factor[..., None])

    def plus(self, addend: Tensor) -> "Sums | None":
        if not self.curve.power and (one := scalar(addend)) is not None:
            return replace(self, curve=replace(self.curve, shift=self.curve.shift + one))
        x = self.linear()
        if x is None or not (addend.isfinite() & (addend >= 0)).all():
            return None
        return replace(x, offset=x.offset + addend)

    def at_least(self, least: float | None) -> "Sums | None":
        curve = self.curve
        if least is None or curve.power <= 0:
            return None
        floor = (max(least, 0) / curve.gain) ** (1 / curve.power)
        return replace(self, curve=replace(curve, floor=max(curve.floor, floor)))

    def raised(self, power: float | None) -> "Sums | None":
        curve = self.curve
        if power is None or not LEAST_POWER <= abs(curve.power * power) <= 1 / LEAST_POWER:
            return None
        return replace(self, curve=Curve(curve.floor, curve.power * power, curve.gain**power))

    def logarithm(self, of_two: float) -> "Sums | None":
        floor, power, gain = self.curve.floor, self.curve.power, self.curve.gain
        if not power:
            return None
        return replace(self, curve=Curve(floor, 0.0, of_two * power, of_two * math.log2(gain)))


def _constant(item: Any) -> Tensor:
    return torch.as_tensor(example_value(item), dtype=torch.float64)


def _added(a: Sums | None, b: Sums | None) -> Sums | None:
    a, b = a and a.linear(), b and b.linear()
    if a is None or b is None or a.index.numel() + b.index.numel() > _MOST_TERMS:
        return None
    if a.each != b.each:
        return None
    a = replace(a, of_spectrum=a.of_spectrum and b.of_spectrum)
    index, weight = torch.cat([a.index, b.index], -1), torch.cat([a.weight, b.weight], -1)
    return replace(a, index=index, weight=weight, offset=a.offset + b.offset, is_summed=True)


def _reduced(node: Node, x: Sums) -> Sums | None:
    rank = len(x.shape)
    axes = sorted({axis % rank for axis in aten.arguments_of(node).get("dim") or range(rank)})
    picks = numbered(x.shape).movedim(axes, list(range(-len(axes), 0)))
    picks = picks.reshape(*example_shape(node), -1)
    weight = 1 / picks.shape[-1] if aten.name_of(node) == "mean" else 1.0
    return x.combined(picks, _constant(weight))


def _pooled(node: Node, x: Sums) -> Sums | None:
    shape, sliding = example_shape(node), sliding_of(aten.arguments_of(node))
    taps = []
    for which in (0, 1):
        axis = sliding.axis(which, x.shape[which - 2], shape[which - 2])
        inside = [torch.tensor(axis.taps_inside(i)) for i in range(axis.output)]
        taps.append(torch.nn.utils.rnn.pad_sequence(inside, batch_first=True, padding_value=-1))
    rows, columns = taps[0][:, None, :, None], taps[1][None, :, None, :]
    picks = numbered(x.shape)[..., rows.clamp(min=0), columns.clamp(min=0)].flatten(-2)
    counted = ((rows >= 0) & (columns >= 0)).flatten(-2)
    # What it makes of ones says what it divides by, whatever its settings.
    totals = node.target(torch.ones(x.shape, dtype=torch.float64), *node.args[1:], **node.kwargs)
    return x.combined(picks, counted * (totals / counted.sum(-1))[..., None])


def _by_matrix(x: Sums, rows: Tensor, matrix: Tensor) -> Sums | None:
    """`rows` is [..., depth], of x's elements. `matrix` is [outputs, depth]."""
    if (matrix < 0).any():
        return None
    kept = without_zeros(matrix, 2)  # so that it counts as a sum
    if rows[..., 0].numel() * kept.numel() > _MOST_TERMS:
        return None
    picks = rows[..., kept]
    return x.combined(picks.clamp(min=0), matrix.gather(1, kept) * (picks >= 0))


def _rearranged(x: Sums | None, move: Callable[[Tensor], Tensor]) -> Sums | None:
    return x and x.picked(move(numbered(x.shape)))


def _weighted(layer: WeightedLayer, x: Sums) -> Sums | None:
    weight, shape = layer.weight(), example_shape(layer.node)
    # A window's weights are stored again at each of its positions, unless they are all alike.
    is_pointwise, is_even = weight.shape[3] == 1, len(weight[weight != 0].unique()) == 1
    if layer.is_transposed or not (is_pointwise or is_even):
        return None
    patches = layer.patches(numbered(x.shape).double() + 1).long() - 1
    matrix = torch.block_diag(*weight.flatten(2))
    axis = layer.channel_axis
    channels_last = [*shape[:axis], *shape[axis:][1:], shape[axis]]
    y = _by_matrix(x, patches.flatten(0, 1).T, matrix)
    y = y and y.plus(layer.bias())
    return _rearranged(y, lambda index: index.reshape(channels_last).movedim(-1, axis))


def _multiplied(node: Node, x: Sums) -> Sums | None:
    """A matrix product with a constant on either side, which is the same across any batch."""
    on_left = is_constant(node.args[0])
    matrix, rows = _constant(node.args[0 if on_left else 1]), numbered(x.shape)
    matrix = matrix[None] if matrix.dim() == 1 else matrix if on_left else matrix.mT
    matrices = matrix.reshape(-1, *matrix.shape[-2:])
    if (matrices != matrices[0]).any():
        return None
    turned = on_left and rows.dim() > 1
    y, shape = _by_matrix(x, rows.mT if turned else rows, matrices[0]), example_shape(node)
    if y is None or y.offset.numel() != math.prod(shape):
        return None
    return _rearranged(y, lambda index: (index.mT if turned else index).reshape(shape))


def _picked(node: Node, known: dict[Node, Sums]) -> Sums | None:
    """For a node that only moves one of those that are `known`."""
    mover = node.args[0] if aten.name_of(node) == "getitem" else node
    x = known.get(mover.args[0]) if aten.name_of(mover) in aten.MOVEMENT else None
    if x is None or (picks := moved(mover, numbered(x.shape))) is None:
        return None
    return x.picked(picks if mover is node else picks[node.args[1]])


class Finder:
    """Give `visit` each node in order. `found` then has those that are sums of squares."""

    def __init__(self) -> None:
        self.found: dict[Node, Sums] = {}
        self.starts: dict[Node, int] = {}  # of each squared tensor, in a numbering of them all
        self._count = 0
        self._parts: dict[Node, Sums] = {}  # the squares of tensors that hold parts of a spectrum

    def visit(self, node: Node) -> None:
        if not roles.is_float(node):
            return
        if parts := self._parts_of_spectrum(node):
            self._parts[node] = parts
        try:
            sums = self._follow(node) or self._start(node)
        except OverflowError:  # a gain beyond any float
            return
        if sums is not None and sums.curve.gain:
            self.found[node] = sums

    def _start(self, node: Node) -> Sums | None:
        if power_of(node) != 2 or not math.prod(example_shape(node)) <= _MOST_TERMS:
            return None
        x = node.args[0]
        return self._squares_of(x.args[0] if aten.name_of(x) == "abs" else x)

    def _parts_of_spectrum(self, node: Node) -> Sums | None:
        name, sources = aten.name_of(node), activations_of(node)
        if name == "float_spectrum":
            squares = self._squares_of(node)
            return squares and replace(squares, of_spectrum=True)
        if picked := _picked(node, self._parts):
            return picked
        if not sources or not all(source in self._parts for source in sources):
            return None
        x, constants = self._parts[sources[0]], [item for item in node.args if is_constant(item)]
        if name == "cat" and len(sources) == len(node.all_input_nodes):
            parts = [self._parts[item] for item in node.args[0]]
            axis = aten.arguments_of(node)["dim"] % len(x.shape)
            index = torch.cat([part.index for part in parts], axis)
            weight = torch.cat([part.weight for part in parts], axis)
            return replace(x, index=index, weight=weight, offset=0 * weight[..., 0])
        if name in ("mul", "div") and len(constants) == 1 and not _varies(constants[0]):
            if name == "mul" or (
                is_constant(node.args[1]) and not node.kwargs.get("rounding_mode")
            ):
                factor = _constant(constants[0]) ** (2 if name == "mul" else -2)
                return x.expanded(example_shape(node)).reweighted(factor)
        return x if name == "neg" else None

    def _squares_of(self, x: Node) -> Sums | None:
        if x in self._parts:
            return self._parts[x]
        if not roles.is_float(x):
            return None
        index = numbered(example_shape(x))[..., None]
        if x not in self.starts:
            self.starts[x], self._count = self._count, self._count + index.numel()
        zeros = torch.zeros(index.shape, dtype=torch.float64)
        return Sums(index + self.starts[x], zeros + 1, zeros[..., 0])

    def _follow(self, node: Node) -> Sums | None:
        name, sources = aten.name_of(node), activations_of(node)
        if name == "getitem" or name in aten.MOVEMENT:
            return _picked(node, self.found)
        if not sources or not all(source in self.found for source in sources):
            return None
        x, a = self.found[sources[0]], aten.arguments_of(node)
        if name == "add" and not any(map(is_constant, node.args[:2])):
            first, second = (self.found[y].expanded(example_shape(node)) for y in node.args[:2])
            return _added(first, second.times(_constant(a["alpha"])))
        if len(sources) > 1 or not x.offset.numel():
            return None
        if aten.is_pointwise(node):
            return _pointwise(node, x.expanded(example_shape(node)))
        if name in ("sum", "mean") and x.shape:
            return _reduced(node, x)
        if name in ("avg_pool2d", "adaptive_avg_pool2d"):
            return _pooled(node, x)
        if name in ("matmul", "mm", "bmm") and any(map(is_constant, node.args)):
            return _multiplied(node, x)
        layer = WeightedLayer.of(node)
        return _weighted(layer, x) if layer else None


def power_of(node: Node) -> float | None:
    name = aten.name_of(node)
    if name == "pow":
        return scalar(node.args[1])
    return 2 if name == "mul" and node.args[0] is node.args[1] else _POWERS.get(name)


def _pointwise(node: Node, x: Sums) -> Sums | None:
    name, a = aten.name_of(node), aten.arguments_of(node)
    if (power := power_of(node)) is not None:
        return x.raised(power)
    if name in _LOGARITHMS:
        y = x.plus(_constant(1)) if name == "log1p" else x
        return y and y.logarithm(_LOGARITHMS[name])
    if name == "neg":
        return x.times(_constant(-1))
    if name in ("abs", "relu"):
        return x if x.curve.power else None
    if name in ("clamp", "clamp_min") and a.get("max") is None:
        return x.at_least(scalar(a["min"]))
    constants = [item for item in node.args[:2] if is_constant(item)]
    if len(constants) != 1 or _varies(constants[0]):
        return None
    if a.get("rounding_mode") or a.get("alpha", 1) != 1:
        return None
    if name == "maximum":
        return x.at_least(scalar(constants[0]))
    if name not in ("add", "sub", "mul", "div"):
        return None
    other, is_first = _constant(constants[0]), is_constant(node.args[0])
    if name == "sub":
        y = x.times(_constant(-1)) if is_first else x
        return y and y.plus(other if is_first else -other)
    if name == "div":
        y = x.raised(-1) if is_first else x
        return y and y.times(other if is_first else 1 / other)
    return x.plus(other) if name == "add" else x.times(other)
